"""Learn the noise, the level and the channel from the recording."""

from typing import NamedTuple

import torch

from mixmax_sb.kernels.arrays import full_like
from mixmax_sb.kernels.cellwise import broadcast, cellwise
from mixmax_sb.kernels.linear import Matrix, project
from mixmax_sb.maths.bands import LOG_BIAS, LOG_STD, mel_bands
from mixmax_sb.maths.primitives import (
    DB_PER_NEPER,
    Array,
    Value,
    exp,
    formula,
    log,
    maximum,
    minimum,
    sigmoid,
    sqrt,
)
from mixmax_sb.stages.base import Frames, Scene, Stage, fixed
from mixmax_sb.stages.timeline import Timeline, chained

MIN_VARIANCE = 0.01
"""Of the noise's log power. It keeps a steady tone from getting an infinite density."""
_NO_NOISE = 60.0  # nepers under the mean: the noise of a recording that has no frames to show it

_SMOOTHING_SECONDS = 0.12  # steadies the spectrogram, and is still shorter than a syllable
_REGIONS = 16  # mel bands, over which a rise above the floor is pooled
# A cell's vote is a logistic function of the log of its rise and of its region's. These were fitted
# on synthetic mixtures. The minimum of the past lies lower than the two-sided floor.
_THRESHOLD, _CAUSAL_THRESHOLD, _RISE_SLOPE, _REGION_SLOPE = 2.4, 3.0, 2.1, 2.4
_EMPTY_SHARE = 1e-4  # of the mean power: a region under it is empty, and follows the others
_LEAST_VOTE = 1e-4  # so that a bin which never nears its floor still has a mean
_VOTE_BIAS = 0.4  # nepers: the mean is over logs of block powers, without the noise's own peaks
# In under two seconds of sound the floor may well be speech, so the noise is set lower. The
# observed share is a half at the ends of a long recording, and a third in one of a second.
_TRUSTED_SHARE, _NEPERS_PER_MISSING_SHARE = 0.48, 14.0
_HIDDEN_SPEECH = 0.02  # Where no speech shows, it is taken to be 17 dB under the noise.
# Clean recordings often have rumble that nobody hears, so it counts for little in the SNR.
_RUMBLE_HERTZ, _RUMBLE_WEIGHT = 180, 0.03


class Adaptation(Stage):
    """The base class of the stages that describe a recording's noise, level and channel.

    A subclass sets ``normalises``, sets ``context`` if it looks beyond a frame, and implements
    ``forward``.

    Example
    -------
    >>> class NoiseOfOne(Adaptation):
    ...     normalises = False
    ...
    ...     def forward(self, frames, timeline, clip=None):
    ...         ones = full_like(frames.power, 1)
    ...         return Scene(ones, ones, ones, full_like(frames.not_silent, 0))
    """

    normalises: bool
    """Whether the speech model is relative to the recording's level and channel."""

    def forward(self, frames: Frames, timeline: Timeline, clip: Frames | None = None) -> Scene:
        """Describe the recording.

        Arguments
        ---------
        frames : Frames
            The recording, or a chunk of a stream.
        timeline : Timeline
            Gives every statistic over time.
        clip : Frames, optional
            The noise alone, where the user has given it.

        Returns
        -------
        Scene
            Of ``[..., rows, bins]`` arrays, with a row for each frame or block, or one for all.
        """
        raise NotImplementedError


def weighted_mean(x: Array, weights: Array) -> Array:
    """Return the ``[..., 1, bins]`` mean over all frames, under ``[..., frames, 1]`` weights."""
    return ((x * weights).sum(-2) / (weights.sum(-2) + 1e-9))[..., None, :]


@formula
def _log(x: Value) -> Value:
    return log(x)


@formula
def _log_normal(mean: Value, variance: Value, count: Value) -> tuple[Value, Value]:
    """Return the noise's power and deviation, from the moments of its log over some frames."""
    power = exp(mean - LOG_BIAS - _NO_NOISE * maximum(1.0 - count, 0.0))
    return power, sqrt(maximum(variance, MIN_VARIANCE))


class LeadingNoise(Adaptation):
    """The papers' noise model: one Gaussian a bin, from the first frames or a noise-only clip.

    The recording must match the training speech in level and channel.

    Arguments
    ---------
    frames : int
        How many frames at the start hold noise alone.

    Example
    -------
    >>> LeadingNoise(frames=10).context  # Every frame depends on the first ones.
    inf
    """

    normalises, context = False, float("inf")

    def __init__(self, frames: int = 10) -> None:
        super().__init__()
        self.frames = frames

    def forward(self, frames: Frames, timeline: Timeline, clip: Frames | None = None) -> Scene:
        """Take the sample mean and deviation of the noise's log power."""
        leading = frames.not_silent * (frames.not_silent.cumsum(-2) < self.frames + 1)
        y, chosen = cellwise(_log, (clip or frames).power), clip.not_silent if clip else leading
        mean, count = weighted_mean(y, chosen), chosen.sum(-2)[..., None]
        variance = weighted_mean((y - mean) * (y - mean), chosen)
        noise, std = cellwise(_log_normal, mean, variance, count)
        return Scene(noise, std, full_like(noise, 1), full_like(count, 0))


@formula
def _ratio(power: Value, floor: Value) -> Value:
    return power / floor


@formula
def _log_of_region(power: Value, mean: Value) -> Value:
    return log(power + _EMPTY_SHARE * mean)


@formula
def _noise_votes(power: Value, rise: Value, region: Value, threshold: Value) -> tuple[Value, Value]:
    """Return a cell's weight as noise, and its log power times that weight."""
    weight = _LEAST_VOTE + sigmoid(threshold - _RISE_SLOPE * log(rise) - _REGION_SLOPE * region)
    return weight, weight * log(power)


@formula
def _noise_power(votes: Value, weight: Value, observed_share: Value) -> Value:
    log_power = votes / weight + _VOTE_BIAS
    doubt = _NEPERS_PER_MISSING_SHARE * (_TRUSTED_SHARE - observed_share)
    return exp(minimum(log_power, log_power - doubt))


@formula
def _speech_power(power: Value, noise: Value) -> Value:
    return maximum(power - noise, 0.0) + _HIDDEN_SPEECH * noise


@formula
def _decibels(speech: Value, noise: Value) -> Value:
    return DB_PER_NEPER * log(speech / noise)


class _Constants(NamedTuple):
    blur: Matrix
    pool: Matrix
    spread: Matrix
    loudness: Matrix
    mean_of_regions: Matrix
    key: Matrix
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
    step_decibels : float, optional
        Where the floor steps by more than this, the two sides count less for each other, and from
        twice this not at all. So a faint gap, a cut or a drop in level misleads neither mean.
        Steps of the power itself bound the smoothing in the same way.

    Example
    -------
    >>> LocalAdaptation(noise_seconds=6).context
    8.0
    """

    normalises = replayable = True

    def __init__(
        self,
        floor_seconds: float = 1.6,
        noise_seconds: float = 2.5,
        channel_seconds: float = 3.0,
        step_decibels: float | None = None,
    ) -> None:
        super().__init__()
        self.floor_seconds, self.noise_seconds = floor_seconds, noise_seconds
        self.channel_seconds, self.step_decibels = channel_seconds, step_decibels
        self.context = chained(floor_seconds, noise_seconds, channel_seconds)

    @fixed
    def _constants(self, bins: int, bin_hertz: float) -> _Constants:
        distance = (torch.arange(bins) - torch.arange(bins)[:, None]).abs()
        blur, bands = (2.0 - distance).clamp(min=0), mel_bands(bins, _REGIONS)
        region = blur[:_REGIONS, :_REGIONS]
        rumble = torch.arange(bins)[:, None] * bin_hertz < _RUMBLE_HERTZ
        mean = torch.full((_REGIONS, 1), 1 / _REGIONS)
        return _Constants(
            Matrix(blur / blur.sum(0)),
            bands.pool,
            Matrix(region / region.sum(0) @ bands.spread.values),
            Matrix(torch.where(rumble, _RUMBLE_WEIGHT, 1.0)),
            Matrix(mean),
            Matrix(mean * DB_PER_NEPER / (self.step_decibels or 1)),
            torch.full((1, bins), LOG_STD),
        )

    def _between_steps(
        self, power: Array, timeline: Timeline, own: _Constants, name: str
    ) -> Timeline:
        """Return the timeline whose means stop where the level of ``power`` steps."""
        if not self.step_decibels:
            return timeline
        regions = project(power, own.pool)
        levels = cellwise(_log_of_region, regions, project(regions, own.mean_of_regions))
        return timeline.among_alike(project(levels, own.key), name)

    def _noise(self, blocks: Array, rise: Array, timeline: Timeline, own: _Constants) -> Array:
        region = project(cellwise(_log, project(rise, own.pool)), own.spread)
        threshold = _CAUSAL_THRESHOLD if timeline.causal else _THRESHOLD
        weight, votes = cellwise(_noise_votes, blocks, rise, region, threshold)
        votes = timeline.average(votes, self.noise_seconds, "noise votes")
        weight = timeline.average(weight, self.noise_seconds, "weight of the votes")
        # A stream is always short at first. There the gain rule holds back instead.
        observed_share = 1.0 if timeline.causal else timeline.observed_share(self.noise_seconds)
        return cellwise(_noise_power, votes, weight, observed_share)

    def forward(self, frames: Frames, timeline: Timeline, clip: Frames | None = None) -> Scene:
        """Estimate them for every block of frames."""
        own = self._constants(frames.power, frames.power.shape[-1], frames.bin_hertz)
        blocks = timeline.blocks(frames.power, "power")
        steady = self._between_steps(blocks, timeline, own, "level of the blocks")
        smooth = steady.average(project(blocks, own.blur), _SMOOTHING_SECONDS, "smooth power")
        if clip:
            noise = broadcast(weighted_mean(clip.power, clip.not_silent), blocks)
        else:
            floor = timeline.floor(smooth, self.floor_seconds, "floor")
            timeline = self._between_steps(floor, timeline, own, "level of the floor")
            noise = self._noise(blocks, cellwise(_ratio, smooth, floor), timeline, own)
        speech = cellwise(_speech_power, smooth, project(noise, own.blur))
        channel = timeline.average(speech, self.channel_seconds, "channel")
        snr = cellwise(_decibels, project(channel, own.loudness), project(noise, own.loudness))
        return Scene(noise, own.noise_std, channel, snr)


@formula
def relative_log(power: Value, channel: Value, bias: Value) -> Value:
    """Return a log power in the speech model's terms."""
    return log(power / channel) + bias


def noise_mean(scene: Scene) -> Array:
    """Return the mean of the noise's log power, relative to the channel."""
    return cellwise(relative_log, scene.noise, scene.channel, LOG_BIAS)
