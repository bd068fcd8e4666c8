"""Random filters and signals for training, all one example long."""

from collections.abc import Mapping
from typing import TypeAlias, TypeVar

import numpy as np
import scipy.fft

Signal: TypeAlias = np.ndarray
T = TypeVar("T")

_COARSE = 16  # samples, or bins, that share one value of a smooth curve
_PERIOD = 1 << 13  # samples in the table that a harmonic sound is read from
_SIXTY_DB = 6.9  # in nepers of amplitude


def unit(signal: Signal) -> Signal:
    """Scale to a power of 1. Silence stays silence."""
    power = float(np.dot(signal, signal)) / max(len(signal), 1)
    return signal.astype(np.float32, copy=False) * np.float32((power + 1e-20) ** -0.5)


def energies(signal: Signal, step: int) -> Signal:
    """Return the energy in each whole run of ``step`` samples."""
    return np.square(signal[: len(signal) // step * step]).reshape(-1, step).sum(1)


def pick(random: np.random.Generator, weights: Mapping[T, float]) -> T:
    """Draw a key, as often as its weight says."""
    edges = np.cumsum(list(weights.values()))
    return list(weights)[np.searchsorted(edges, random.random() * edges[-1], "right")]


class Sounds:
    """Draws levels, filters and signals from one random generator.

    Arguments
    ---------
    random : numpy.random.Generator
        The source of every choice.
    length, rate : int
        The samples in an example, and their rate in Hz.

    Example
    -------
    >>> sounds = Sounds(np.random.default_rng(0), 16000, 16000)
    >>> sounds.filter(sounds.white(), sounds.band(300, 3400, order=8)).shape
    (16000,)
    """

    def __init__(self, random: np.random.Generator, length: int, rate: int) -> None:
        self.random, self.length, self.rate = random, length, rate
        self.hertz = np.arange(length // 2 + 1, dtype=np.float32) * np.float32(rate / length)

    def chance(self, probability: float) -> bool:
        """Return True with that probability."""
        return self.random.random() < probability

    def decibels(self, low: float, high: float) -> float:
        """Return an amplitude between two levels."""
        return 10 ** (self.random.uniform(low, high) / 20)

    def between(self, low: float, high: float) -> float:
        """Return a number that is uniform in the logarithm."""
        return low * (high / low) ** self.random.random()

    def one_side(self, later: float) -> slice:
        """Return the samples before a random place, or with the chance ``later`` those after it."""
        place = self.random.integers(self.length)
        return slice(place, None) if self.chance(later) else slice(place)

    def white(self, length: int | None = None) -> Signal:
        """Return Gaussian noise."""
        return self.random.standard_normal(length or self.length, np.float32)

    def curve(self, values: np.ndarray, places: np.ndarray | None = None) -> Signal:
        """Join values by straight lines. ``places`` run from 0 to 1, by default evenly."""
        places = np.linspace(0, 1, len(values)) if places is None else places
        coarse = np.interp(np.linspace(0, 1, -(-self.length // _COARSE)), places, values)
        return coarse.astype(np.float32).repeat(_COARSE)[: self.length]

    def wander(self, knots: float, deviation: float) -> Signal:
        """Return a gain over time that passes through random levels, ``deviation`` in dB."""
        return self.curve(10 ** (self.random.normal(0, deviation, max(int(knots), 2)) / 20))

    def gate(self, seconds: tuple[float, float], ramp: float) -> Signal:
        """Return 1 and 0 by turns, each for a time in that range, with ramps of ``ramp`` s."""
        duration = self.length / self.rate
        spans = [self.between(*seconds) for _ in range(int(duration / seconds[0]) + 2)]
        edges = np.cumsum(spans) - spans[0] * self.random.random()
        states = (np.arange(len(edges)) + self.random.integers(2)) % 2
        places = np.stack([edges, edges + ramp], 1).ravel() / duration
        return self.curve(np.stack([states, 1 - states], 1).ravel(), places)

    def colour(self, deviation: float, slopes: tuple[float, float], knots: float = 10) -> Signal:
        """Return a frequency response: a slope in dB an octave, and ripples of some dB."""
        octaves = np.log2((self.hertz[::_COARSE] + 60) / 1000)
        places = np.linspace(octaves[0], octaves[-1], int(knots))
        ripples = np.interp(octaves, places, self.random.normal(0, deviation, len(places)))
        response = 10 ** ((ripples + self.random.uniform(*slopes) * octaves) / 20)
        return response.astype(np.float32).repeat(_COARSE)[: len(self.hertz)]

    def band(self, low: float, high: float, order: float, depth: float = 0.0) -> Signal:
        """Return a band-pass response, whose stop bands keep the amplitude ``depth``."""
        hertz = self.hertz[:: _COARSE // 2]
        rising = np.minimum(low / (hertz + 1), 30) ** np.float32(min(order, 6))
        falling = np.clip(hertz / high, 0.3, 2) ** np.float32(order)
        response = 1 / ((1 + rising) * (1 + falling)) + np.float32(depth)
        return response.repeat(_COARSE // 2)[: len(self.hertz)]

    def tail(self, seconds: float) -> Signal:
        """Return a room's tail by formula: noise that falls by 60 dB in that time."""
        size = min(int(seconds * self.rate), self.length)
        return self.white(size) * np.exp(np.linspace(0, -_SIXTY_DB, size, dtype=np.float32))

    def room(self, tail: Signal, wetness: float) -> Signal:
        """Return the response of the direct sound and a tail, ``wetness`` times its amplitude."""
        tail = tail[: self.length]
        return 1 + scipy.fft.rfft(unit(tail) * np.float32(wetness / len(tail) ** 0.5), self.length)

    def filter(self, signal: Signal, response: Signal) -> Signal:
        """Filter circularly, and stretch a signal of another length to the example's."""
        spectrum = scipy.fft.rfft(signal)[: len(response)]
        return unit(scipy.fft.irfft(spectrum * response[: len(spectrum)], self.length))

    def noise(self, response: Signal) -> Signal:
        """Return Gaussian noise with that frequency response."""
        spectrum = self.white(2 * len(response)).view(np.complex64)
        return unit(scipy.fft.irfft(spectrum * response, self.length))

    def harmonics(self, pitch: Signal, levels: np.ndarray, scatter: float = 1.0) -> Signal:
        """Return harmonics of a pitch in Hz that may change. ``scatter`` 0 leaves them in phase."""
        levels = levels[: max(1, int(0.49 * self.rate / pitch.max()))]
        phases = np.exp(2j * np.pi * scatter * self.random.random(len(levels)))
        period = scipy.fft.irfft(np.append(0, levels * phases), _PERIOD)
        place = pitch.cumsum(dtype=float) * (_PERIOD / self.rate)
        return unit(period[place.astype(int) & (_PERIOD - 1)])
