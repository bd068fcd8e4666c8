"""The same stages, chunk by chunk, with statistics from the past alone."""

import math
from typing import Any

import numpy as np
import torch

from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.errors import InputError
from mixmax_sb.inference.batches import as_batch
from mixmax_sb.kernels.memory import MAX_CHUNK_FRAMES, Memory
from mixmax_sb.kernels.programs import EXAMPLE_FRAMES, Program
from mixmax_sb.limits import check_format, check_samples
from mixmax_sb.stages.base import may_replay
from mixmax_sb.stages.timeline import MAX_SECONDS, CausalTimeline, window_rows


class Stream:
    """One recording's state.

    Attributes
    ----------
    waiting : numpy.ndarray
        The samples of the frame that is not yet whole.
    overlap : numpy.ndarray
        The last hop of output, to which the next frame has yet to be added.
    lead_in : int
        The samples of output still to drop: the first frame starts a hop before the recording.
    memories : list of Memory
        What the stages keep of each channel, by name.
    """

    def __init__(self, enhancer: Enhancer, job: Job, channels: int) -> None:
        self.enhancer, self.stft, self.job = enhancer, enhancer.stft, job
        self.hop = self.lead_in = enhancer.stft.hop(job.sample_rate)
        self.waiting = self.overlap = np.zeros((self.hop, channels), np.float32)
        self.clips = enhancer.clip_frames(job, self.waiting)
        longest = window_rows(MAX_SECONDS, self.stft.frame_rate)
        self.memories = [Memory(longest) for _ in range(channels)]
        self.replays = may_replay(enhancer)
        self._program: Program | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_program": None}

    def _enhance(self, samples: np.ndarray, base: np.ndarray) -> Any:
        enhancer, timelines = self.enhancer, []
        spectra, channels = enhancer.analyse(samples, self.hop, padded=False)
        for frames, memory in zip(channels, self.memories, strict=True):
            memory.advance(frames.not_silent)
            timelines.append(CausalTimeline(frames.not_silent, self.stft.frame_rate, memory))
        changes = enhancer.changes(channels, timelines, self.job.strength, self.clips)
        return enhancer.synthesise(base, spectra, changes, self.hop, padded=False)

    def _run(self, samples: np.ndarray) -> np.ndarray:
        """Enhance the whole frames of ``samples``, and return all their hops but the last."""
        hop, base = self.hop, np.concatenate([self.overlap, samples[self.hop :]])
        if self.replays and not self._program:
            self._program = Program(self._enhance, ((EXAMPLE_FRAMES + 1) * hop, base.shape[1]))
        if self._program:
            out = self._program(samples, base, len(samples) // hop - 1)
        else:
            out = self._enhance(samples, base)
        self.overlap = out[-hop:]
        return out[:-hop]

    def push(self, chunk: np.ndarray) -> np.ndarray:
        """Take ``[samples, channels]``, and return those that are now final."""
        samples, hop = np.concatenate([self.waiting, chunk]), self.hop
        ready = (len(samples) // hop - 1) * hop
        parts = [
            self._run(samples[start : min(start + MAX_CHUNK_FRAMES * hop, ready) + hop])
            for start in range(0, ready, MAX_CHUNK_FRAMES * hop)
        ]
        self.waiting = samples[ready:].copy()
        if not parts:
            return chunk[:0]
        parts[0], self.lead_in = parts[0][self.lead_in :], 0
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def flush(self) -> np.ndarray:
        """Return the rest."""
        owed = len(self.waiting) - self.lead_in
        return self.push(np.zeros((2 * self.hop, self.waiting.shape[1]), np.float32))[:owed]


class StreamingContext:
    """The state of a batch of streams. ``MixMaxEnhancement.make_streaming_context`` makes one.

    Arguments
    ---------
    enhancer : Enhancer
        The stages.
    job : Job
        The rate and the options.

    Attributes
    ----------
    latency : float
        The most seconds between a sample's arrival and its return: one frame.

    Example
    -------
    >>> from mixmax_sb import MixMaxEnhancement
    >>> context = MixMaxEnhancement.from_hparams().make_streaming_context()
    >>> context.push(torch.randn(1, 1000)).shape, context.flush().shape
    (torch.Size([1, 512]), torch.Size([1, 488]))
    """

    def __init__(self, enhancer: Enhancer, job: Job) -> None:
        check_format(job.sample_rate, 1)
        if math.isinf(enhancer.context):
            raise InputError(
                "This model cannot stream: it learns its noise from the whole recording. "
                "Use a model with LocalAdaptation and no noise iterations, as the bundled ones."
            )
        self.enhancer, self.job = enhancer, job
        self.latency = 2 * enhancer.stft.hop(job.sample_rate) / job.sample_rate
        self._streams: list[Stream] = []
        self._like = torch.zeros(1, 0)
        self._shape: tuple[int, ...] = ()
        self._plain = True
        """Whether the chunks need no conversion."""
        self._flushed = False

    def _check_open(self) -> None:
        if self._flushed:
            raise InputError("This stream has been flushed. Make a new context for the next one.")

    def _begin(self, chunk: torch.Tensor) -> None:
        streams, _, channels = as_batch(chunk).shape
        check_format(self.job.sample_rate, channels)
        if not streams:
            raise InputError("The chunk's batch is empty.")
        if self._streams and chunk.shape[::2] != self._shape:
            raise InputError(
                f"The chunk's shape is {list(chunk.shape)}, but this context began with batch size "
                f"and channels {list(self._shape)}."
            )
        self._streams = self._streams or [Stream(self.enhancer, self.job, channels) for _ in chunk]
        self._like, self._shape = chunk.new_zeros(chunk[:, :0].shape), chunk.shape[::2]
        self._plain = chunk.is_cpu and chunk.dtype == torch.float32

    def _as_input(self, parts: list[np.ndarray]) -> torch.Tensor:
        out = np.stack(parts) if len(parts) > 1 else parts[0][None]
        tensor = torch.from_numpy(out if len(self._shape) == 2 else out[..., 0])
        return tensor if self._plain else tensor.to(self._like)

    def push(self, chunk: torch.Tensor) -> torch.Tensor:
        """Take ``[batch, n]`` or ``[batch, n, channels]``; return the samples now final."""
        self._check_open()
        like = self._like
        if not (
            isinstance(chunk, torch.Tensor)
            and (chunk.dtype, chunk.ndim, chunk.shape[::2]) == (like.dtype, like.ndim, self._shape)
        ):
            self._begin(chunk)
        batch = np.ascontiguousarray((chunk if self._plain else chunk.float()).numpy(force=True))
        check_samples(batch)
        if batch.ndim == 2:
            batch = batch[..., None]
        return self._as_input([stream.push(batch[i]) for i, stream in enumerate(self._streams)])

    def flush(self) -> torch.Tensor:
        """End the streams, and return their last samples."""
        self._check_open()
        self._flushed = True
        return self._as_input([s.flush() for s in self._streams]) if self._streams else self._like
