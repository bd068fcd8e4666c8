"""The stages in a row, over recordings of any length."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from speechbrain.utils.checkpoints import mark_as_transfer, register_checkpoint_hooks

from mixmax_sb.checkpoint import transfer_model
from mixmax_sb.errors import InputError
from mixmax_sb.kernels.arrays import BLOCK, Array, kind_of, like_recording, on_loops
from mixmax_sb.kernels.cellwise import fusion
from mixmax_sb.kernels.graphs import check_real_weights, recording
from mixmax_sb.kernels.offsets import without_offset
from mixmax_sb.kernels.programs import EXAMPLE_FRAMES, Program
from mixmax_sb.kernels.samples import keep_padding
from mixmax_sb.kernels.shifts import channels_of, join, stack_columns
from mixmax_sb.kernels.spans import Grid, Process, Span, map_in_graph, map_spans
from mixmax_sb.limits import check_format, check_samples
from mixmax_sb.stages import (
    Adaptation,
    ChannelLinks,
    GainRule,
    Inference,
    Stft,
    TrackedUpperBand,
    UpperBand,
)
from mixmax_sb.stages.base import Change, Frames, Scene, Stage, may_replay
from mixmax_sb.stages.gain import Strength
from mixmax_sb.stages.timeline import Timeline

T = TypeVar("T")

SPAN_FRAMES = 4096
"""Frames enhanced at a time, context aside: about a minute."""
_MAX_PROGRAMS = 32  # kept at once, each for one rate, number of channels and strength


class Job(NamedTuple):
    """What one call asks for, beside the audio."""

    sample_rate: int
    strength: Strength
    noise: np.ndarray | None = None
    """``[samples, channels]`` of the noise alone, at the same rate."""


@register_checkpoint_hooks
class Enhancer(Stage):
    """Analysis, adaptation, inference, gain rule and synthesis.

    Each channel goes through them alone. ``ChannelLinks`` then ties those that hold one sound.

    Arguments
    ---------
    stft, adaptation, inference, gain : Stage
        See ``mixmax_sb.stages``.
    max_attenuation : float
        The greatest attenuation in dB, where a call sets none.
    upper_band : UpperBand or TrackedUpperBand, optional
        For audio above the model's rate. Without it, the top quarter of the model's band decides.
    fade : pair of float, optional
        Between these two estimated SNRs, in dB, the attenuation fades to nothing. None leaves it
        to the model to pass a clean recording.
    remove_offset : bool
        Whether to subtract a whole recording's mean first. It leaks into the lowest bins.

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
        upper_band: UpperBand | TrackedUpperBand | None = None,
        fade: Sequence[float] | None = (25.0, 33.0),
        remove_offset: bool = False,
    ) -> None:
        super().__init__()
        self.stft, self.adaptation, self.inference, self.gain = stft, adaptation, inference, gain
        self.upper_band, self.links = upper_band, ChannelLinks(stft)
        self.remove_offset = remove_offset
        self.strength = Strength(max_attenuation, *fade or ())
        self.fused = False
        """Whether tensors go through ``torch.compile``."""

    @property
    def parts(self) -> list[torch.nn.Module]:
        """The stages."""
        stages = self.stft, self.adaptation, self.inference, self.gain, self.upper_band, self.links
        return [stage for stage in stages if stage is not None]

    @property
    def context(self) -> float:  # type: ignore[override]
        """The seconds on either side of a frame that matter to it, as the stages state them."""
        return max(getattr(stage, "context", 0.0) for stage in self.parts)

    @property
    def learning(self) -> bool:
        """Whether a call must give gradients to the weights."""
        unfrozen = (weights.requires_grad for weights in self.parameters())
        return self.training and torch.is_grad_enabled() and any(unfrozen)

    @mark_as_transfer
    def _transfer(self, path: Path) -> None:
        transfer_model(self, path, self)

    def _grid(self, sample_rate: int) -> Grid | None:
        if math.isinf(self.context):
            return None
        hop = self.stft.hop(sample_rate)
        blocks = round(self.context * self.stft.frame_rate / BLOCK)
        return Grid(SPAN_FRAMES * hop, blocks * BLOCK * hop)

    def spans(self, length: int, sample_rate: int) -> Iterator[Span]:
        """Cut a recording into parts, on one grid whatever its length."""
        if (grid := self._grid(sample_rate)) is None:
            yield Span(slice(0, length), slice(0, length))
            return
        step, margin = grid
        for start in range(0, length, step):
            first, stop = max(start - margin, 0), min(start + step, length)
            yield Span(slice(first, min(stop + margin, length)), slice(start - first, stop - first))

    def centred(self, samples: Array) -> Array:
        """Return a span without its offset, if the system removes that."""
        return without_offset(samples) if self.remove_offset else samples

    def analyse(self, samples: Array, hop: int, padded: bool = True) -> tuple[tuple, tuple]:
        """Return the spectra and the ``Frames`` of each channel of ``[..., samples, channels]``."""
        phase_bins = getattr(self.gain, "phase_bins", 0)
        if samples.shape[-1] > 1 and not phase_bins:
            phase_bins = self.links.phase_bins
        options = hop, padded, phase_bins, self.upper_band is not None
        channels = (self.stft.analyse(channel, *options) for channel in channels_of(samples))
        spectra, frames = zip(*channels, strict=True)
        return spectra, frames

    def clip_frames(self, job: Job, like: Array) -> Sequence[Frames | None]:
        """Analyse the job's noise-only clip, if it has one, for each channel of ``like``."""
        if (noise := job.noise) is None:
            return [None] * like.shape[-1]
        if noise.shape[1] != like.shape[-1]:  # Each channel then gets the mean power of them all.
            noise = noise.T.reshape(-1, 1)
        clips = self.analyse(like_recording(noise, like), self.stft.hop(job.sample_rate))[1]
        if all((clip.not_silent.sum(-2) < 2).any() for clip in clips):
            raise InputError("The noise clip is silent or too short: give at least 50 ms of noise.")
        return clips * (like.shape[-1] // len(clips))

    def scene(self, frames: Frames, timeline: Timeline, clip: Frames | None = None) -> Scene:
        """Run the adaptation on one channel."""
        scene = self.adaptation(frames, timeline, clip)
        if frames.upper is None:
            return scene
        upper = self.adaptation(frames.upper, timeline.within("upper"), clip and clip.upper)
        return scene._replace(upper=upper)

    def change(
        self, frames: Frames, scene: Scene, timeline: Timeline, strength: Strength
    ) -> Change:
        """Run the stages after the adaptation on one channel."""
        belief = self.inference(frames, scene, timeline, self.gain.moment)
        change = self.gain(belief, scene, timeline, strength)
        change = change if isinstance(change, Change) else Change(change)
        if self.upper_band is None or frames.upper is None:
            return change
        upper = self.upper_band(frames, scene, timeline.within("upper"), strength, change.gain)
        return change._replace(gain=join(change.gain, upper))

    def changes(
        self,
        channels: Sequence[Frames],
        timelines: Sequence[Timeline],
        strength: Strength,
        clips: Sequence[Frames | None],
    ) -> Sequence[Change]:
        """Run all the stages between analysis and synthesis."""
        changes = [
            self.change(frames, self.scene(frames, timeline, clip), timeline, strength)
            for frames, timeline, clip in zip(channels, timelines, clips, strict=True)
        ]
        return self.links(channels, timelines, changes) if len(changes) > 1 else changes

    def enhance_span(self, samples: Any, job: Job, out: np.ndarray | None = None) -> Any:
        """Enhance ``[samples, channels]`` or ``[batch, samples, channels]`` in one piece.

        Zeros at the end, which is how batches are padded, stay zeros. The loops may put the
        result in ``out``.
        """
        if job.strength.max_attenuation == 0:
            return samples
        samples = np.require(samples, np.float32, ["C", "W"]) if on_loops(samples) else samples
        if on_loops(samples) and (program := self._program(job, samples.shape[1])):
            frames = self.stft.frame_count(len(samples), self.stft.hop(job.sample_rate))
            return keep_padding(program(samples, samples, frames, out), samples)
        return keep_padding(self._enhance(samples, job), samples)

    def _recorded(self, key: tuple, job: Job, record: Callable[[], T]) -> T | None:
        """Return what ``record`` makes, kept until a stage changes, if the stages allow that."""
        if job.noise is not None:
            return None
        edition, recorded = self.constants.get(key := (*job, *key), (None, None))
        if edition is not Stage.edition:
            if len(self.constants) >= _MAX_PROGRAMS:
                self.constants.clear()
            edition, recorded = Stage.edition, record() if may_replay(self) else None
            self.constants[key] = edition, recorded
        return recorded

    def _program(self, job: Job, channels: int) -> Program | None:
        """Return the recorded loops of ``_enhance``."""

        def record() -> Program:
            length = (EXAMPLE_FRAMES - 1) * self.stft.hop(job.sample_rate)
            return Program(lambda samples, _: self._enhance(samples, job), (length, channels))

        return self._recorded((channels,), job, record)

    def _fused_span(self, job: Job, samples: Any) -> Process | None:
        """Return ``enhance_span`` as one compiled graph, for tensors that need no gradient."""
        if not self.fused or on_loops(samples) or samples.requires_grad:
            return None
        from mixmax_sb.kernels.fusing import FusedSpan  # It imports the compiler.

        process, hop = partial(self.enhance_span, job=job), self.stft.hop(job.sample_rate)
        key = samples.shape[2], kind_of(samples)
        return self._recorded(key, job, partial(FusedSpan, process, samples, hop))

    def _enhance(self, samples: Any, job: Job) -> Any:
        samples, hop = self.centred(samples), self.stft.hop(job.sample_rate)
        spectra, channels = self.analyse(samples, hop)
        timelines = [Timeline(frames.not_silent, self.stft.frame_rate) for frames in channels]
        changes = self.changes(channels, timelines, job.strength, self.clip_frames(job, samples))
        return self.synthesise(samples, spectra, changes, hop)

    def synthesise(
        self, base: Array, spectra: tuple, changes: Sequence[Change], hop: int, padded: bool = True
    ) -> Array:
        """Make each channel's change, as ``Stft.synthesise`` does."""
        channels = zip(channels_of(base), spectra, changes, strict=True)
        return stack_columns([self.stft.synthesise(*channel, hop, padded) for channel in channels])

    def forward(self, batch: torch.Tensor, job: Job, by_torch: bool = False) -> torch.Tensor:
        """Return the enhanced ``[batch, samples, channels]``; ``by_torch`` even on the CPU."""
        check_format(job.sample_rate, batch.shape[2])
        if recording():
            check_real_weights(self)
            hop, grid = self.stft.hop(job.sample_rate), self._grid(job.sample_rate)
            return map_in_graph(partial(self.enhance_span, job=job), batch, hop, grid)
        if batch.numel() == 0:
            return batch.clone()

        def process(samples: Array, out: np.ndarray | None = None) -> Array:
            check_samples(samples)  # span by span, which leaves it in the cache
            fused = self._fused_span(job, samples)
            return fused(samples) if fused else self.enhance_span(samples, job, out)

        with fusion(self.fused):
            cut = partial(self.spans, sample_rate=job.sample_rate)
            return map_spans(process, batch, cut, by_torch or self.learning)
