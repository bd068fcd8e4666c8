"""Learn the noise, the level and the channel from the recording."""

from typing import NamedTuple

import torch

from mixmax_sb.maths.bands import LOG_BIAS, LOG_STD, mel_bands
from mixmax_sb.maths.cellwise import cellwise
from mixmax_sb.maths.linear import Matrix, project
from mixmax_sb.maths.primitives import (
    DB_PER_NEPER,
    Array,
    exp,
    formula,
    log,
    maximum,
    minimum,
    sigmoid,
    sqrt,
)
from mixmax_sb.stages.base import Frames, Scene, Stage, tables
from mixmax_sb.stages.timeline import Timeline


class Adaptation(Stage):
    """The interface of this stage."""

    normalises: bool
    """Whether the speech model is relative to the recording's level and channel."""
    context: float | None
    """Seconds on either side of a frame that matter to it; None for the whole recording."""

    def forward(self, frames: Frames, timeline: Timeline, clip: Frames | None = None) -> Scene:
        """Describe the recording. ``clip``, if given, holds its noise alone."""
        raise NotImplementedError


def weighted_mean(x: Array, weights: Array) -> Array:
    """Return the ``[..., 1, bins]`` mean over all frames, under ``[..., frames, 1]`` weights."""
    return ((x * weights).sum(-2) / (weights.sum(-2) + 1e-9))[..., None, :]


@formula
def log_of(x: Array) -> Array:
    """``log``, as a formula for ``cellwise``."""
    return log(x)


@formula
def _log_normal(mean: Array, square: Array, count: Array) -> tuple[Array, Array]:
    """A noise power and deviation from the moments of its log; no noise if there are no frames."""
    power = exp(mean + 0.577215665 - 60.0 * maximum(1.0 - count, 0.0))
    return power, sqrt(maximum(square, 0.01))


class LeadingNoise(Adaptation):
    """The papers' noise model: one Gaussian a bin, from the first frames or a noise-only clip.

    The recording must match the training speech in level and channel.

    Arguments
    ---------
    frames : int
        How many frames at the start hold noise alone.
    """

    normalises, context = False, None

    def __init__(self, frames: int = 10) -> None:
        super().__init__()
        self.frames = frames

    def forward(self, frames: Frames, timeline: Timeline, clip: Frames | None = None) -> Scene:
        """Take the sample mean and deviation of the noise's log power."""
        chosen = clip.live if clip else frames.live * (frames.live.cumsum(-2) <= self.frames)
        y = cellwise(log_of, (clip or frames).power)
        mean, count = weighted_mean(y, chosen), chosen.sum(-2)[..., None]
        noise, std = cellwise(_log_normal, mean, weighted_mean((y - mean) ** 2, chosen), count)
        return Scene(noise, std, noise * 0 + 1, count * 0)


@formula
def _ratio(power: Array, floor: Array) -> Array:
    return power / floor


@formula
def _noise_votes(
    power: Array, rise: Array, broad_rise: Array, threshold: Array
) -> tuple[Array, Array]:
    """A cell's weight as noise, from how far it and its region are above the floor."""
    weight = 1e-4 + sigmoid(threshold - 2.1 * log(rise) - 2.4 * broad_rise)
    return weight, weight * log(power)


@formula
def _noise_power(votes: Array, weight: Array, bias: Array, heard: Array) -> Array:
    """In under two seconds of sound the floor may well be speech, so the noise is set lower.

    ``heard`` is a half at the ends of a long recording, and a third in one of a second.
    """
    log_power = votes / weight + bias
    return exp(minimum(log_power, log_power - 14.0 * (0.48 - heard)))


@formula
def _excess(power: Array, noise: Array) -> Array:
    """Speech power. Where none shows, it is taken to be 17 dB under the noise."""
    return maximum(power - noise, 0.0) + 0.02 * noise


@formula
def _decibels(speech: Array, noise: Array) -> Array:
    return DB_PER_NEPER * log(speech / noise)


class _Tables(NamedTuple):
    blur: Matrix
    pool: Matrix
    spread: Matrix
    loudness: Matrix
    noise_std: Array


class LocalAdaptation(Adaptation):
    """Noise, level and channel from the seconds around each frame, pauses or not.

    The floor of the spectrogram tells which cells are noise, and their mean is the noise. The
    mean of what rises above it is the long-term speech spectrum: level and channel in one.

    Arguments
    ---------
    floor_seconds : float
        A sound that holds longer than this in one bin is noise. It must outlast any vowel.
    noise_seconds : float
        The reach of the noise's mean.
    channel_seconds : float
        The reach of the speech spectrum's mean. It must span several syllables.
    """

    normalises, context = True, 4.0

    # Fitted on synthetic mixtures. The minimum of the past lies lower than the two-sided floor.
    _THRESHOLD, _CAUSAL_THRESHOLD = 2.4, 3.0
    # The mean is over logs of block powers, and leaves out the noise's own peaks.
    _BIAS = 0.4

    def __init__(
        self, floor_seconds: float = 1.6, noise_seconds: float = 2.5, channel_seconds: float = 3.0
    ) -> None:
        super().__init__()
        self.floor_seconds, self.noise_seconds = floor_seconds, noise_seconds
        self.channel_seconds = channel_seconds

    @tables
    def _tables_for(self, bins: int) -> _Tables:
        distance = (torch.arange(bins) - torch.arange(bins)[:, None]).abs()
        blur = (2.0 - distance).clamp(min=0)
        bands = mel_bands(bins, 16)
        region = (2.0 - distance[:16, :16]).clamp(min=0)
        # Clean recordings often have rumble that nobody hears: the lowest bins weigh less.
        loudness = torch.where(torch.arange(bins) < 6, 0.03, 1.0)[:, None]
        return _Tables(
            Matrix(blur / blur.sum(0)),
            bands.pool,
            Matrix(region / region.sum(0) @ bands.spread.values),
            Matrix(loudness),
            torch.full((1, bins), LOG_STD),
        )

    def _noise(self, blocks: Array, smooth: Array, timeline: Timeline, table: _Tables) -> Array:
        rise = cellwise(_ratio, smooth, timeline.floor(smooth, self.floor_seconds))
        broad_rise = project(cellwise(log_of, project(rise, table.pool)), table.spread)
        threshold = self._CAUSAL_THRESHOLD if timeline.causal else self._THRESHOLD
        weight, votes = cellwise(_noise_votes, blocks, rise, broad_rise, threshold)
        means = (timeline.average(x, self.noise_seconds) for x in (votes, weight))
        # A stream is always short at first. There the gain rule holds back instead.
        heard = 1.0 if timeline.causal else timeline.heard(self.noise_seconds)
        return cellwise(_noise_power, *means, self._BIAS, heard)

    def forward(self, frames: Frames, timeline: Timeline, clip: Frames | None = None) -> Scene:
        """Estimate them for every block of frames."""
        table = self._tables_for(frames.power, len(frames.known))
        blocks = timeline.blocks(frames.power)
        smooth = timeline.average(project(blocks, table.blur), 0.12)
        if clip:
            noise = blocks * 0 + weighted_mean(clip.power, clip.live)
        else:
            noise = self._noise(blocks, smooth, timeline, table)
        excess = cellwise(_excess, smooth, project(noise, table.blur))
        channel = timeline.average(excess, self.channel_seconds)
        snr = cellwise(_decibels, project(channel, table.loudness), project(noise, table.loudness))
        return Scene(noise, table.noise_std, channel, snr)


@formula
def relative_log(power: Array, channel: Array, bias: Array) -> Array:
    """Return a log power in the speech model's terms."""
    return log(power / channel) + bias


def noise_mean(scene: Scene) -> Array:
    """Return the mean of the noise's log power, relative to the channel."""
    return cellwise(relative_log, scene.noise, scene.channel, LOG_BIAS)
