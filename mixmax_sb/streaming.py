"""The same stages, chunk by chunk, with statistics from the past alone."""

import numpy as np
import torch

from mixmax_sb.checks import as_batch, check_format, check_samples
from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.errors import InputError
from mixmax_sb.stages.timeline import CausalTimeline

_MAX_FRAMES = 256  # at a time, so that a huge chunk needs no more working memory


class Stream:
    """One recording's state: the samples of an unfinished frame, and the stages' past."""

    def __init__(self, enhancer: Enhancer, job: Job, channels: int) -> None:
        self.enhancer, self.job = enhancer, job
        self.hop = enhancer.stft.hop(job.sample_rate)
        # The first frame starts a hop before the recording, as it does offline.
        self.waiting = np.zeros((self.hop, channels), np.float32)
        self.overlap = self.waiting
        self.early = self.hop
        self.clip = enhancer.clip_frames(job, self.waiting)
        self.timeline = CausalTimeline(np.zeros((0, 1), np.float32), enhancer.stft.frame_rate)

    def _run(self, samples: np.ndarray) -> np.ndarray:
        """Enhance the whole frames of ``samples``, and return all their hops but the last."""
        stft, hop = self.enhancer.stft, self.hop
        spectra, frames = stft.analyse(samples, hop, padded=False)
        self.timeline.advance(frames.live)
        gain = self.enhancer.gains(frames, self.timeline, self.job.strength, self.clip)
        base = np.concatenate([self.overlap, samples[hop:]])
        out = stft.synthesise(base, spectra, gain, hop, padded=False)
        self.overlap = out[-hop:]
        return out[:-hop]

    def push(self, chunk: np.ndarray) -> np.ndarray:
        """Take ``[samples, channels]``, and return those that are now final."""
        samples, hop = np.concatenate([self.waiting, chunk]), self.hop
        ready = (len(samples) // hop - 1) * hop
        parts = [
            self._run(samples[start : min(start + _MAX_FRAMES * hop, ready) + hop])
            for start in range(0, ready, _MAX_FRAMES * hop)
        ]
        self.waiting = samples[ready:].copy()
        if not parts:
            return chunk[:0]
        parts[0], self.early = parts[0][self.early :], 0
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def flush(self) -> np.ndarray:
        """Return the rest."""
        owed = len(self.waiting) - self.early
        return self.push(np.zeros((2 * self.hop, self.waiting.shape[1]), np.float32))[:owed]


class StreamingContext:
    """The state of a batch of streams. ``MixMaxEnhancement.make_streaming_context`` makes one.

    Attributes
    ----------
    latency : float
        The most seconds between a sample's arrival and its return: one frame.
    """

    def __init__(self, enhancer: Enhancer, job: Job) -> None:
        check_format(job.sample_rate, 1)
        if enhancer.context is None:
            raise InputError(
                "This model cannot stream: it learns its noise from the whole recording. "
                "Use a model with LocalAdaptation and no noise iterations, as the bundled ones."
            )
        self.enhancer, self.job = enhancer, job
        self.latency = 2 * enhancer.stft.hop(job.sample_rate) / job.sample_rate
        self._streams: list[Stream] = []
        self._like = torch.zeros(1, 0)
        self._flushed = False

    def _check_open(self) -> None:
        if self._flushed:
            raise InputError("This stream has been flushed. Make a new context for the next one.")

    def _as_input(self, parts: list[np.ndarray]) -> torch.Tensor:
        out = np.stack(parts) if len(parts) > 1 else parts[0][None]
        return torch.from_numpy(out if self._like.ndim == 3 else out[..., 0]).to(self._like)

    def push(self, chunk: torch.Tensor) -> torch.Tensor:
        """Take ``[batch, n]`` or ``[batch, n, channels]``; return the samples now final."""
        self._check_open()
        batch = as_batch(chunk).detach().to("cpu", torch.float32).contiguous().numpy()
        check_samples(batch)
        if not self._streams:
            check_format(self.job.sample_rate, batch.shape[2])
            if not len(batch):
                raise InputError("The chunk's batch is empty.")
            self._streams = [Stream(self.enhancer, self.job, batch.shape[2]) for _ in batch]
            self._like = chunk.new_zeros(chunk[:, :0].shape)
        if chunk.shape[::2] != self._like.shape[::2]:
            raise InputError(
                f"The chunk's shape is {list(chunk.shape)}, but this context began with batch size "
                f"and channels {list(self._like.shape[::2])}."
            )
        return self._as_input([s.push(x) for s, x in zip(self._streams, batch, strict=True)])

    def flush(self) -> torch.Tensor:
        """End the streams, and return their last samples."""
        self._check_open()
        self._flushed = True
        return self._as_input([s.flush() for s in self._streams]) if self._streams else self._like
