"""Run a function over the parts of a batch: by the loops on threads, or by torch."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch.nn import functional

from mixmax_sb.kernels.arrays import BLOCK, Buffer
from mixmax_sb.kernels.graphs import fixed_sizes
from mixmax_sb.kernels.samples import sounding_length

_MAX_TENSOR_SAMPLES = 1 << 24  # that torch takes at a time

# glibc hands large freed arrays back to the system, and faulting their pages in again would take
# a third of the time. Once it has seen one this large freed, it keeps those of a span for reuse.
np.empty(31 << 20, np.uint8)


class Span(NamedTuple):
    """A part of a recording, in samples."""

    read: slice
    """The part with its context."""
    keep: slice
    """The part, within ``read``."""


class Grid(NamedTuple):
    """How recordings are cut into spans, in samples."""

    step: int
    margin: int
    """The context on either side."""


Process: TypeAlias = Callable[..., Buffer]
"""Of samples. For the loops it may also be given an array that the result can go in."""
Cut: TypeAlias = Callable[[int], Iterable[Span]]
"""Gives the spans of a recording of that length."""


def _by_loops(process: Process, batch: np.ndarray, cut: Cut) -> np.ndarray:
    out, tasks = np.empty_like(batch), []
    for samples, result in zip(batch, out, strict=True):
        length = sounding_length(samples)
        result[length:] = 0
        tasks += [(samples[read], result[read], keep) for read, keep in cut(length)]

    def work(task: tuple[np.ndarray, np.ndarray, slice]) -> None:
        samples, result, keep = task
        whole = keep == slice(0, len(samples))
        if (enhanced := process(samples, result if whole else None)) is not result:
            result[keep] = enhanced[keep]

    if (threads := min(torch.get_num_threads(), len(tasks))) < 2:
        list(map(work, tasks))
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, sorted(tasks, key=lambda task: -len(task[0]))))
    return out


def _by_torch(process: Process, batch: torch.Tensor, cut: Cut) -> torch.Tensor:
    parts, precision = [], torch.promote_types(batch.dtype, torch.float32)
    with torch.autocast(batch.device.type, enabled=False):
        for read, keep in cut(batch.shape[1]):
            groups = batch[:, read].split(max(1, _MAX_TENSOR_SAMPLES // batch[0, read].numel()))
            parts.append(torch.cat([process(group.to(precision))[:, keep] for group in groups]))
    return torch.cat(parts, 1).to(batch.dtype)


def padded_blocks(length: int, hop: int) -> int:
    """Return the whole blocks of frames to which a graph pads a recording: at least three.

    That changes no sample, and lets ``hold`` tell rows of blocks from rows of frames however short
    the traced example is.
    """
    return length // (BLOCK * hop) + 3


def _in_one_piece(process: Process, batch: torch.Tensor, hop: int) -> torch.Tensor:
    length, precision = batch.shape[1], torch.promote_types(batch.dtype, torch.float32)
    blocks = padded_blocks(length, hop)
    padded = functional.pad(batch.to(precision), (0, 0, 0, (BLOCK * blocks - 1) * hop - length))
    with fixed_sizes(), torch.autocast(batch.device.type, enabled=False):
        enhanced = process(padded)
    return enhanced.index_select(1, torch.arange(length, device=batch.device)).to(batch.dtype)


def map_in_graph(process: Process, batch: Buffer, hop: int, grid: Grid | None) -> torch.Tensor:
    """Process a batch in a graph. That cannot loop, so the spans become rows of one batch."""
    recordings, length, channels = batch.shape
    if grid is None or isinstance(length, torch.SymInt):  # torch.export would fix their number.
        return _in_one_piece(process, batch, hop)
    (step, margin), count = grid, length // grid.step + 1
    longest = step + 2 * margin
    width = min(length, longest) if type(length) is int else length.clamp(max=longest)
    starts, offsets, places = (torch.arange(n, device=batch.device) for n in (count, width, length))
    firsts = (starts * step - margin).clamp(min=0)
    read = firsts[:, None] + offsets
    inside = (read < length) & (read < (starts[:, None] + 1) * step + margin)
    spans = batch.index_select(1, (read * inside).flatten()) * inside.flatten()[:, None]
    spans = _in_one_piece(process, spans.reshape(recordings * count, width, int(channels)), hop)
    own = places // step
    keep = own * width + places - firsts.index_select(0, own)
    return spans.reshape(recordings, count * width, int(channels)).index_select(1, keep)


def map_spans(process: Process, batch: torch.Tensor, cut: Cut, by_torch: bool) -> torch.Tensor:
    """Process ``[batch, samples, channels]``: by the loops on the CPU, unless for gradients."""
    if by_torch or not batch.is_cpu or (batch.requires_grad and torch.is_grad_enabled()):
        return _by_torch(process, batch, cut)
    samples = batch.detach().float().contiguous().numpy()
    return torch.from_numpy(_by_loops(process, samples, cut)).to(batch.dtype)
