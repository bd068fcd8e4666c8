"""The same stages, chunk by chunk, with statistics from the past alone."""

from typing import Any

import numpy as np
import torch

from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.errors import InputError
from mixmax_sb.inference.batches import as_batch
from mixmax_sb.limits import check_format, check_samples
from mixmax_sb.maths.sliding import ROOM
from mixmax_sb.maths.tape import Tape
from mixmax_sb.stages import GmmPrior, LocalAdaptation, NeuralPrior, PresenceGain, PriorInference
from mixmax_sb.stages.base import Frames, Stage
from mixmax_sb.stages.estimators import ESTIMATORS, Estimator
from mixmax_sb.stages.timeline import CausalTimeline

_TAPED_FRAMES = 4  # For more at a time, the Python between the loops costs little.
_TAPEABLE = {
    LocalAdaptation,
    PriorInference,
    GmmPrior,
    NeuralPrior,
    PresenceGain,
    *ESTIMATORS.values(),
}
"""The stages that do all their work on a stream through ``tape.run``."""


class Stream:
    """One recording's state: the samples of an unfinished frame, and the stages' past."""

    def __init__(self, enhancer: Enhancer, job: Job, channels: int) -> None:
        self.enhancer, self.stft, self.job = enhancer, enhancer.stft, job
        self.hop = enhancer.stft.hop(job.sample_rate)
        # The first frame starts a hop before the recording, as it does offline.
        self.waiting = np.zeros((self.hop, channels), np.float32)
        self.overlap = self.waiting
        self.early = self.hop
        self.clip = enhancer.clip_frames(job, self.waiting)
        self.timeline = CausalTimeline(np.zeros((0, 1), np.float32), enhancer.stft.frame_rate)
        stages = (m for m in enhancer.modules() if isinstance(m, Stage | Estimator))
        self.tapeable = {type(stage) for stage in stages if stage is not self.stft} <= _TAPEABLE
        self.tapes: dict[int, Tape] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "tapes": {}}

    def _gains(self, frames: Frames) -> np.ndarray:
        self.timeline.advance(frames.live)
        if tape := self.tapes.get(count := len(frames.live)):
            return tape.replay(frames.power)

        def gains(power: np.ndarray) -> np.ndarray:
            own = frames._replace(power=power)
            return self.enhancer.gains(own, self.timeline, self.job.strength, self.clip)

        if count > _TAPED_FRAMES or not self.tapeable:
            return gains(frames.power)
        self.tapes[count] = Tape(gains, frames.power)
        return self.tapes[count].result

    def _run(self, samples: np.ndarray) -> np.ndarray:
        """Enhance the whole frames of ``samples``, and return all their hops but the last."""
        stft, hop = self.stft, self.hop
        spectra, frames = stft.analyse(samples, hop, padded=False)
        gain = self._gains(frames)
        base = np.concatenate([self.overlap, samples[hop:]])
        out = stft.synthesise(base, spectra, gain, hop, padded=False)
        self.overlap = out[-hop:]
        return out[:-hop]

    def push(self, chunk: np.ndarray) -> np.ndarray:
        """Take ``[samples, channels]``, and return those that are now final."""
        samples, hop = np.concatenate([self.waiting, chunk]), self.hop
        ready = (len(samples) // hop - 1) * hop
        parts = [
            self._run(samples[start : min(start + ROOM * hop, ready) + hop])
            for start in range(0, ready, ROOM * hop)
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
