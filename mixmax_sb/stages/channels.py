"""Tie the gains of channels that hold the same sound."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import torch

from mixmax_sb.kernels.cellwise import broadcast, cellwise
from mixmax_sb.kernels.framing import TINY_POWER
from mixmax_sb.kernels.linear import Matrix, project
from mixmax_sb.kernels.shifts import join, window
from mixmax_sb.maths.bands import Bands, mel_bands
from mixmax_sb.maths.primitives import (
    Array,
    Value,
    clip,
    formula,
    log,
    maximum,
    minimum,
    sigmoid,
    sqrt,
)
from mixmax_sb.stages.base import Change, Frames, Stage, fixed
from mixmax_sb.stages.stft import Stft
from mixmax_sb.stages.timeline import Timeline

_TOP_HERTZ = 3000  # The channels are compared below this, where speech is strongest.
_SECONDS = 1.0  # the reach of every mean: a turn in a conversation lasts longer
# Unrelated sounds reach the first of these coherences by chance. One talker passes the second.
_UNRELATED, _SAME = 0.55, 0.75
_BANDS = 12  # in each of which the cleaner channel leads
_LEAD_SLOPE = 2.0  # of the log odds that a channel leads, for each neper by which it is cleaner
_LEAST_REMOVED = 1e-4  # Channels that keep all but this share of their power are equally clean.
_HEADROOM = 1.5  # A follower may stay this much louder than the leader's speech would be in it.
_MOST_TIED = 0.999


@formula
def _kept_and_removed(gain: Value, power: Value) -> tuple[Value, Value]:
    return gain * gain * power, ((1.0 - gain) * (1.0 - gain) + _LEAST_REMOVED) * power


@formula
def _log_ratio(kept: Value, removed: Value) -> Value:
    return log((kept + TINY_POWER) / removed)


@formula
def _products(
    a: Value, b: Value, gain: Value, c: Value, d: Value, other_gain: Value
) -> tuple[Value, Value, Value, Value]:
    """Return the cross spectrum of ``a + ib`` and ``c + id`` and their powers, where both keep."""
    kept = gain * other_gain
    return (
        kept * (a * c + b * d),
        kept * (b * c - a * d),
        kept * (a * a + b * b),
        kept * (c * c + d * d),
    )


@formula
def _cross_magnitude(real: Value, imaginary: Value, scale: Value) -> Value:
    """The scale keeps the squares within float32."""
    real, imaginary = real / (scale + TINY_POWER), imaginary / (scale + TINY_POWER)
    return sqrt(real * real + imaginary * imaginary + TINY_POWER)


@formula
def _geometric_mean(first: Value, second: Value) -> Value:
    return sqrt(first + TINY_POWER) * sqrt(second + TINY_POWER)


@formula
def _pull(cleanness: Value, leader_cleanness: Value, coherence: Value) -> Value:
    """Return the weight of the leader's gain, against 1 for a channel's own."""
    tie = clip((coherence - _UNRELATED) / (_SAME - _UNRELATED), 0.0, _MOST_TIED)
    share = tie * sigmoid(_LEAD_SLOPE * (leader_cleanness - cleanness))
    return share / (1.0 - share)


@formula
def _transfer(coherence: Value, power: Value, leader_power: Value) -> Value:
    return coherence * sqrt(power + TINY_POWER) / sqrt(leader_power + TINY_POWER)


@formula
def _follow(
    total: Value,
    weights: Value,
    gain: Value,
    power: Value,
    leader_gain: Value,
    leader_power: Value,
    leader_not_silent: Value,
    weight: Value,
    transfer: Value,
) -> tuple[Value, Value]:
    """Add the step to the leader's gain, held down where only this channel has noise."""
    enough = _HEADROOM * transfer * leader_gain * sqrt(leader_power / power)
    weight = weight * leader_not_silent
    return total + weight * (minimum(leader_gain, maximum(gain, enough)) - gain), weights + weight


@formula
def _tied(gain: Value, total: Value, weights: Value) -> Value:
    return gain + total / weights


@formula
def _without_excess(
    real: Value, imaginary: Value, a: Value, b: Value, gain: Value, tied: Value
) -> tuple[Value, Value]:
    """Take from what a filter adds to the cell ``a + ib`` the part that a higher gain now gives."""
    in_phase = (real * a + imaginary * b) / (a * a + b * b + TINY_POWER)
    excess = maximum(minimum(in_phase, tied - gain), 0.0)
    return real - excess * a, imaginary - excess * b


class _Channel(NamedTuple):
    frames: Frames
    gain: Array
    power: Array
    """In the bins of ``gain``."""
    low_gain: Array
    """In the bins of ``frames.parts``."""
    cleanness: Array
    """In each band, the log of the power that is kept over the power that is removed."""


def _with_gain(channel: _Channel, change: Change, tied: Array) -> Change:
    if not change.added:
        return Change(tied)
    gains = channel.low_gain, window(tied, 0, 0, channel.low_gain.shape[-1])
    added = cellwise(_without_excess, *change.added, *channel.frames.parts, *gains)
    return Change(tied, tuple(added))


class ChannelLinks(Stage):
    """Lets a channel follow a cleaner one, while both hold the same sound.

    Each channel's gain has been found from its own evidence. Where two are coherent in the cells
    that both keep, the noisier takes the cleaner's gain. That is better evidence, and it keeps the
    talker's place in the stereo image. Channels with different talkers stay apart.

    Arguments
    ---------
    stft : Stft
        Gives the bins' frequencies.

    Example
    -------
    >>> ChannelLinks(Stft(16000, 512, "root_hann")).phase_bins
    96
    """

    replayable, context = True, _SECONDS

    def __init__(self, stft: Stft) -> None:
        super().__init__()
        self.phase_bins = min(round(_TOP_HERTZ / stft.bin_hertz), stft.bins)

    @fixed
    def _ones(self, bins: int) -> Matrix:
        return Matrix(torch.ones(bins, 1))

    @fixed
    def _bands(self, bins: int) -> Bands:
        return mel_bands(bins, _BANDS)

    def _sum(self, x: Array) -> Array:
        return project(x, self._ones(x, x.shape[-1]))

    @staticmethod
    def _mean(x: Array, timeline: Timeline, name: str) -> Array:
        return timeline.average(timeline.blocks(x, f"{name} blocks"), _SECONDS, name)

    def _describe(self, frames: Frames, timeline: Timeline, gain: Array) -> _Channel:
        power = frames.power if frames.upper is None else join(frames.power, frames.upper.power)
        pool = self._bands(gain, gain.shape[-1]).pool
        kept, removed = (project(x, pool) for x in cellwise(_kept_and_removed, gain, power))
        means = self._mean(kept, timeline, "kept"), self._mean(removed, timeline, "removed")
        low_gain = window(gain, 0, 0, frames.parts[0].shape[-1])
        return _Channel(frames, gain, power, low_gain, cellwise(_log_ratio, *means))

    def _compare(self, first: _Channel, second: _Channel, timeline: Timeline) -> list[Array]:
        """Return the coherence of two channels, and the power of each."""
        cells = *first.frames.parts, first.low_gain, *second.frames.parts, second.low_gain
        real, imaginary, *powers = cellwise(_products, *cells)
        real, imaginary = (
            self._mean(real, timeline, "real"),
            self._mean(imaginary, timeline, "imaginary"),
        )
        powers = [self._mean(self._sum(x), timeline, f"power {i}") for i, x in enumerate(powers)]
        # The magnitude is taken bin by bin, so that a delay between the channels does not matter.
        magnitudes = cellwise(_cross_magnitude, real, imaginary, cellwise(_geometric_mean, *powers))
        return [self._sum(magnitudes), *powers]

    def forward(
        self, frames: Sequence[Frames], timelines: Sequence[Timeline], changes: Sequence[Change]
    ) -> list[Change]:
        """Return each channel's change, with its gain tied."""
        channels = list(map(self._describe, frames, timelines, (change.gain for change in changes)))
        sums: list[Sequence] = [(broadcast(0.0, channel.gain), 1.0) for channel in channels]
        for pair in combinations(range(len(channels)), 2):
            timeline = timelines[pair[0]].within(f"channel {pair[1]}")
            coherence, *powers = self._compare(channels[pair[0]], channels[pair[1]], timeline)
            for side, index in enumerate(pair):
                own, leader = channels[index], channels[pair[1 - side]]
                pull = cellwise(_pull, own.cleanness, leader.cleanness, coherence)
                pull = project(pull, self._bands(pull, own.gain.shape[-1]).spread)
                transfer = cellwise(_transfer, coherence, powers[side], powers[1 - side])
                cells = own.gain, own.power, leader.gain, leader.power, leader.frames.not_silent
                sums[index] = cellwise(_follow, *sums[index], *cells, pull, transfer)
        gains = (cellwise(_tied, x.gain, *own) for x, own in zip(channels, sums, strict=True))
        return list(map(_with_gain, channels, changes, gains))
