"""The stages in a row, over recordings of any length."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from mixmax_sb.errors import InputError
from mixmax_sb.kernels.arrays import BLOCK, Array, like_recording
from mixmax_sb.kernels.cellwise import fusion
from mixmax_sb.kernels.samples import keep_padding
from mixmax_sb.kernels.spans import Span, map_spans
from mixmax_sb.limits import check_format, check_samples
from mixmax_sb.stages import Adaptation, GainRule, Inference, Stft
from mixmax_sb.stages.base import Frames
from mixmax_sb.stages.gain import Strength
from mixmax_sb.stages.timeline import Timeline

SPAN_FRAMES = 4096
"""Frames enhanced at a time, context aside: about a minute."""


class Job(NamedTuple):
    """What one call asks for, beside the audio."""

    sample_rate: int
    strength: Strength
    noise: np.ndarray | None = None
    """``[samples, channels]`` of the noise alone, at the same rate."""


class Enhancer(torch.nn.Module):
    """Analysis, adaptation, inference, gain rule and synthesis.

    All channels get one gain, found from their mean power, which keeps the stereo image.

    Arguments
    ---------
    stft, adaptation, inference, gain : Stage
        See ``mixmax_sb.stages``.
    max_attenuation : float
        The greatest attenuation in dB, where a call sets none.

    Example
    -------
    >>> from mixmax_sb import MixMaxEnhancement
    >>> enhancer = MixMaxEnhancement.from_hparams().enhancer
    >>> enhancer(torch.randn(1, 8000, 2), Job(8000, enhancer.strength)).shape
    torch.Size([1, 8000, 2])
    """

    replayable = True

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
    def parts(self) -> tuple[Adaptation, Inference, GainRule]:
        """The stages between analysis and synthesis."""
        return self.adaptation, self.inference, self.gain

    @property
    def context(self) -> float:
        """The seconds on either side of a frame that matter to it, as the stages state them."""
        return max(getattr(stage, "context", 0.0) for stage in self.parts)

    def spans(self, length: int, sample_rate: int) -> Iterator[Span]:
        """Cut a recording into parts, on one grid whatever its length."""
        if math.isinf(self.context):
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
        clip = like_recording(job.noise, like)
        frames = self.stft.analyse(clip, self.stft.hop(job.sample_rate))[1]
        if (frames.not_silent.sum(-2) < 2).any():
            raise InputError("The noise clip is silent or too short: give at least 50 ms of noise.")
        return frames

    def gains(
        self, frames: Frames, timeline: Timeline, strength: Strength, clip: Frames | None
    ) -> Array:
        """Run the stages between analysis and synthesis."""
        scene = self.adaptation(frames, timeline, clip)
        belief = self.inference(frames, scene, timeline, self.gain.moment)
        return self.gain(belief, scene, timeline, strength)

    def enhance_span(self, samples: Any, job: Job) -> Any:
        """Enhance ``[samples, channels]`` or ``[batch, samples, channels]`` in one piece.

        Zeros at the end, which is how batches are padded, stay zeros.
        """
        if job.strength.max_attenuation == 0:
            return samples
        hop = self.stft.hop(job.sample_rate)
        spectra, frames = self.stft.analyse(samples, hop)
        timeline = Timeline(frames.not_silent, self.stft.frame_rate)
        gain = self.gains(frames, timeline, job.strength, self.clip_frames(job, samples))
        return keep_padding(self.stft.synthesise(samples, spectra, gain, hop), samples)

    def forward(self, batch: torch.Tensor, job: Job, by_torch: bool = False) -> torch.Tensor:
        """Return the enhanced ``[batch, samples, channels]``; ``by_torch`` even on the CPU."""
        check_format(job.sample_rate, batch.shape[2])
        if batch.numel() == 0:
            return batch.clone()

        def process(samples: Array) -> Array:
            check_samples(samples)  # span by span, which leaves it in the cache
            return self.enhance_span(samples, job)

        with fusion(self.fused):
            cut = partial(self.spans, sample_rate=job.sample_rate)
            return map_spans(process, batch, cut, by_torch)
