"""The stages in a row, over recordings of any length."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch

from mixmax_sb.errors import InputError
from mixmax_sb.limits import check_format, check_samples, sounding_length
from mixmax_sb.maths.bands import LOG_BIAS
from mixmax_sb.maths.cellwise import cellwise, fusion, hold
from mixmax_sb.maths.compiling import BLOCK
from mixmax_sb.maths.primitives import Array, exp, formula
from mixmax_sb.stages.adaptation import Adaptation
from mixmax_sb.stages.base import Frames
from mixmax_sb.stages.gain import GainRule, Strength
from mixmax_sb.stages.inference import Inference
from mixmax_sb.stages.stft import Stft
from mixmax_sb.stages.timeline import Timeline

SPAN_FRAMES = 4096
"""Frames enhanced at a time, context aside: about a minute."""
_MAX_TENSOR_SAMPLES = 1 << 24  # enhanced at a time by torch

# glibc hands large freed arrays back to the system, and faulting their pages in again would take
# a third of the time. Once it has seen one this large freed, it keeps those of a span for reuse.
np.empty(31 << 20, np.uint8)


class Job(NamedTuple):
    """What one call asks for, beside the audio."""

    sample_rate: int
    strength: Strength
    noise: np.ndarray | None = None
    """``[samples, channels]`` of the noise alone, at the same rate."""


class Span(NamedTuple):
    """A part of a recording, in samples."""

    read: slice
    """The part with its context."""
    keep: slice
    """The part, within ``read``."""


class Estimates(NamedTuple):
    """What the enhancer finds in a recording, as ``[frames, bins]`` tensors."""

    presence: torch.Tensor
    """The probability that speech dominates the bin."""
    noise: torch.Tensor
    """The noise's mean power, on the scale of ``power``."""
    power: torch.Tensor
    """The recording's power, averaged over its channels."""
    times: torch.Tensor
    """Each frame's centre in seconds."""
    frequencies: torch.Tensor
    """Each bin's frequency in Hz."""


@formula
def _noise_power(mean: Array, channel: Array, bias: Array) -> Array:
    return exp(mean - bias) * channel


class Enhancer(torch.nn.Module):
    """Analysis, adaptation, inference, gain rule and synthesis.

    All channels get one gain, found from their mean power, which keeps the stereo image.

    Arguments
    ---------
    stft, adaptation, inference, gain : Stage
        See ``mixmax_sb.stages``.
    max_attenuation : float
        The greatest attenuation in dB, where a call sets none.
    """

    def __init__(
        self,
        stft: Stft,
        adaptation: Adaptation,
        inference: Inference,
        gain: GainRule,
        max_attenuation: float,
    ) -> None:
        super().__init__()
        self.stft, self.adaptation, self.inference, self.gain = stft, adaptation, inference, gain
        self.strength = Strength(max_attenuation)
        self.fused = False
        """Whether tensors go through ``torch.compile``."""

    @property
    def context(self) -> float | None:
        """Seconds on either side of a frame that matter to it; None for the whole recording."""
        return self.adaptation.context if self.inference.local else None

    def spans(self, length: int, sample_rate: int) -> Iterator[Span]:
        """Cut a recording into parts, on one grid whatever its length."""
        if self.context is None:
            yield Span(slice(0, length), slice(0, length))
            return
        hop = self.stft.hop(sample_rate)
        step = SPAN_FRAMES * hop
        margin = round(self.context * self.stft.frame_rate / BLOCK) * BLOCK * hop
        for start in range(0, length, step):
            first, stop = max(start - margin, 0), min(start + step, length)
            yield Span(slice(first, min(stop + margin, length)), slice(start - first, stop - first))

    def clip_frames(self, job: Job, like: Array) -> Frames | None:
        """Analyse the job's noise-only clip, if it has one, into arrays of the kind of ``like``."""
        if job.noise is None:
            return None
        clip = job.noise if type(like) is np.ndarray else torch.from_numpy(job.noise).to(like)[None]
        frames = self.stft.analyse(clip, self.stft.hop(job.sample_rate))[1]
        if frames.live.sum() < 2:
            raise InputError("The noise clip is silent or too short: give at least 50 ms of noise.")
        return frames

    def gains(
        self, frames: Frames, timeline: Timeline, strength: Strength, clip: Frames | None
    ) -> Array:
        """Run the stages between analysis and synthesis."""
        scene = self.adaptation(frames, timeline, clip)
        belief = self.inference(frames, scene, timeline, self.gain.moment)
        return self.gain(belief, scene, timeline, strength)

    def enhance_span(self, samples: Array, job: Job) -> Array:
        """Enhance ``[samples, channels]`` in numpy or ``[batch, samples, channels]`` in torch.

        Zeros at the end, which is how batches are padded, stay zeros.
        """
        if job.strength.max_attenuation == 0:
            return samples
        hop = self.stft.hop(job.sample_rate)
        spectra, frames = self.stft.analyse(samples, hop)
        timeline = Timeline(frames.live, self.stft.frame_rate)
        gain = self.gains(frames, timeline, job.strength, self.clip_frames(job, samples))
        enhanced = self.stft.synthesise(samples, spectra, gain, hop)
        if type(samples) is not np.ndarray:
            return enhanced * ((samples != 0).any(-1, keepdim=True).flip(1).cumsum(1).flip(1) > 0)
        enhanced[sounding_length(samples) :] = 0
        return enhanced

    def _on_loops(self, batch: np.ndarray, job: Job) -> np.ndarray:
        out, tasks = np.empty_like(batch), []
        for samples, enhanced in zip(batch, out, strict=True):
            length = sounding_length(samples)
            enhanced[length:] = 0
            tasks += [
                (samples[r], enhanced[r], keep) for r, keep in self.spans(length, job.sample_rate)
            ]

        def work(task: tuple[np.ndarray, np.ndarray, slice]) -> None:
            samples, enhanced, keep = task
            check_samples(samples)
            enhanced[keep] = self.enhance_span(samples, job)[keep]

        if (threads := min(torch.get_num_threads(), len(tasks))) < 2:
            list(map(work, tasks))
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(work, sorted(tasks, key=lambda task: -len(task[0]))))
        return out

    def on_torch(self, batch: torch.Tensor, job: Job) -> torch.Tensor:
        """Enhance ``[batch, samples, channels]`` by torch alone, on the batch's device."""
        check_samples(batch)
        parts = []
        with torch.autocast(batch.device.type, enabled=False), fusion(self.fused):
            for read, keep in self.spans(batch.shape[1], job.sample_rate):
                span = batch[:, read]
                groups = span.split(max(1, _MAX_TENSOR_SAMPLES // span[0].numel()))
                parts.append(torch.cat([self.enhance_span(g, job)[:, keep] for g in groups]))
        return torch.cat(parts, 1)

    def forward(self, batch: torch.Tensor, job: Job) -> torch.Tensor:
        """Enhance ``[batch, samples, channels]``: by numba on the CPU, unless for gradients."""
        check_format(job.sample_rate, batch.shape[2])
        if batch.numel() == 0:
            return batch.clone()
        if batch.is_cpu and not (batch.requires_grad and torch.is_grad_enabled()):
            samples = batch.detach().float().contiguous().numpy()
            return torch.from_numpy(self._on_loops(samples, job)).to(batch.dtype)
        return self.on_torch(batch.float(), job).to(batch.dtype)

    def estimates(self, samples: np.ndarray, job: Job) -> Estimates:
        """Return what the stages find in ``[samples, channels]``."""
        check_format(job.sample_rate, samples.shape[1])
        check_samples(samples)
        if not len(samples):
            raise InputError("The recording is empty.")
        hop, clip = self.stft.hop(job.sample_rate), self.clip_frames(job, samples)
        parts: list[Any] = []
        for read, keep in self.spans(len(samples), job.sample_rate):
            frames = self.stft.analyse(samples[read], hop)[1]
            timeline = Timeline(frames.live, self.stft.frame_rate)
            scene = self.adaptation(frames, timeline, clip)
            presence, _, mean = self.inference(frames, scene, timeline, "presence")
            mean = hold(mean, len(presence)) + 0 * presence
            noise = cellwise(_noise_power, mean, scene.channel, LOG_BIAS)
            rows = slice(keep.start // hop, -(-keep.stop // hop))
            parts.append([x[rows, : hop + 1] for x in (presence, noise, frames.power)])
        presence, noise, power = (
            torch.from_numpy(np.concatenate(x)) for x in zip(*parts, strict=True)
        )
        times = torch.arange(len(power)) * (hop / job.sample_rate)
        frequencies = torch.arange(power.shape[1]) * (job.sample_rate / (2 * hop))
        return Estimates(presence, noise, power, times, frequencies)
