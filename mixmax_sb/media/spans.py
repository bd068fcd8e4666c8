"""Enhance a track of any length in constant memory."""

import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch

from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.media.tracks import Track, join

_MAX_THREADS = 4  # More would wait for the file's codec, each holding a span in memory.


def read_spans(track: Track, enhancer: Enhancer) -> Iterator[tuple[np.ndarray, slice]]:
    """Yield each of the enhancer's spans with its context, and the part of that to keep."""
    blocks, parts, origin = track.blocks(), list[np.ndarray](), 0
    for read, keep in enhancer.spans(sys.maxsize, track.rate):
        parts, origin = [held[read.start - origin :] for held in parts], read.start
        count, wanted = sum(map(len, parts)), read.stop - origin
        while count < wanted and (block := next(blocks, None)) is not None:
            parts.append(block)
            count += len(block)
        if count <= keep.start:
            return
        parts = [join(parts, track.channels)]
        yield parts[0][:wanted], keep


def enhanced_blocks(
    track: Track, enhancer: Enhancer, job: Job, threads: int = 1, device: str = "cpu"
) -> Iterator[np.ndarray]:
    """Yield, span by span, the samples that ``Enhancer`` gives for the whole track."""

    def enhance(samples: np.ndarray, keep: slice) -> np.ndarray:
        if device == "cpu":
            return enhancer.enhance_span(samples, job)[keep]
        span = torch.from_numpy(samples)[None].to(device)
        with torch.no_grad(), torch.autocast(span.device.type, enabled=False):
            return enhancer.enhance_span(span, job)[0, keep].cpu().numpy()

    if threads < 2 or device != "cpu":
        yield from (enhance(*span) for span in read_spans(track, enhancer))
        return
    threads, waiting = min(threads, _MAX_THREADS), deque[Future]()
    with ThreadPoolExecutor(threads) as pool:
        for span in read_spans(track, enhancer):
            waiting.append(pool.submit(enhance, *span))
            if len(waiting) >= threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
