"""The recordings that a mixer draws from, decoded on first use and kept in memory."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft
import torch
from scipy.ndimage import uniform_filter

from mixmax_sb.corpora.recordings import Recording
from mixmax_sb.stages.base import Change
from mixmax_sb.stages.stft import MAX_FRAME_LENGTH, Stft
from mixmax_sb.training.mixing.sounds import Signal, Sounds, unit

_HOP_SECONDS = 0.016
_RUMBLE_HERTZ = 125  # What lies under it does not count toward a frame's loudness.
_HISS_QUANTILE = 0.08  # of a recording's frames, the softest, are taken to hold its hiss alone
_TRIM_LEVEL, _TRIM_HOPS = 0.003, 12  # Speech is cut 0.2 s beyond its last frame within 25 dB.
_DIRECT_SECONDS = 0.0025  # of an impulse response, after its peak
_RECORDED_ROOMS = 0.6  # the share of rooms that are recorded, where there are any
_ROLL_OFF = 0.07  # the share of the band, at its top, that an anti-aliasing filter takes

Segments = Sequence[Sequence[Recording]]
"""The segments of each source."""


def _samples(segment: Recording, rate: int) -> Signal:
    return np.append(segment.read(rate), np.float32(0))  # so that there is at least one


def load_noise(segment: Recording, rate: int) -> Signal:
    """Return a segment's samples at a power of 1, with the top of the band filled from just below.

    Audio of a higher rate than the model's has sound right up to that edge. If the recordings had
    none there, the model would learn to keep whatever it finds, and leave a whistle.
    """
    samples = _samples(segment, rate)
    size = scipy.fft.next_fast_len(len(samples), True)
    spectrum = scipy.fft.rfft(samples, size)
    if width := int(_ROLL_OFF * len(spectrum)):
        spectrum[-width:] = spectrum[-2 * width : -width]
    return unit(scipy.fft.irfft(spectrum, size)[: len(samples)])


def load_tail(segment: Recording, rate: int) -> Signal:
    """Return an impulse response from its peak on, without the direct sound."""
    samples = _samples(segment, rate)
    tail = samples[np.abs(samples).argmax() :]
    tail[: round(_DIRECT_SECONDS * rate)] = 0
    return unit(tail)


def load_speech(segment: Recording, rate: int, gate: Sequence[float]) -> Signal:
    """Gate the recording's own hiss, which the model would learn to keep, and trim its ends.

    ``gate`` holds the factor on the hiss that is subtracted, and the least gain.
    """
    hop = min(round(_HOP_SECONDS * rate), MAX_FRAME_LENGTH // 2)
    stft, samples = Stft(rate, 2 * hop, "root_hann").eval(), load_noise(segment, rate)
    spectra, frames = stft.analyse(samples, hop)
    power, not_silent = np.asarray(frames.power), frames.not_silent[:, 0] > 0
    if not not_silent.any():
        return samples
    loudness = power[:, round(_RUMBLE_HERTZ / stft.bin_hertz) :].sum(1)
    softest = not_silent & (loudness <= np.quantile(loudness[not_silent], _HISS_QUANTILE))
    hiss_share = power[softest].mean(0) / np.maximum(uniform_filter(power, 3), 1e-20)
    gain = np.maximum(1 - gate[0] * hiss_share, gate[1], dtype=np.float32)
    gated = np.asarray(stft.synthesise(samples, spectra, Change(gain), hop))
    loud = np.flatnonzero(loudness >= _TRIM_LEVEL * loudness.max())
    return unit(gated[max(loud[0] - _TRIM_HOPS, 0) * hop : (loud[-1] + _TRIM_HOPS) * hop])


class Pool:
    """Draws segments: each source equally often, and within it long segments more often.

    Arguments
    ---------
    sources : list of lists of Recording
        The segments of each source.
    load : callable
        Returns a segment's samples.
    cache_bytes : float
        The most decoded audio to keep, at two bytes a sample.
    repeat : float
        The chance that a segment too short for an excerpt is followed by itself, not by another.

    Example
    -------
    >>> second = Recording("a", "a.wav", "speaker", 16000, 0, 16000)
    >>> pool = Pool([[second]], lambda segment: np.ones(16000, np.float32), 1e6)
    >>> pool.excerpt(40000, np.random.default_rng(0)).shape
    (40000,)
    """

    def __init__(
        self,
        sources: Segments,
        load: Callable[[Recording], Signal],
        cache_bytes: float,
        repeat: float = 0.0,
    ) -> None:
        self.segments = [segment for source in sources for segment in source]
        self.load, self.repeat, self._room = load, repeat, cache_bytes
        roots = [np.sqrt([segment.seconds for segment in source]) for source in sources if source]
        self._edges = np.cumsum([share for root in roots for share in root / root.sum()])
        self._cache: OrderedDict[Recording, Signal] = OrderedDict()

    def draw(self, random: np.random.Generator) -> Signal:
        """Return one segment's samples, in half precision."""
        segment = self.segments[np.searchsorted(self._edges, random.random() * self._edges[-1])]
        if (samples := self._cache.get(segment)) is None:
            samples = self._cache[segment] = torch.from_numpy(self.load(segment)).half().numpy()
            self._room -= samples.nbytes
            while self._room < 0:
                self._room += self._cache.popitem(last=False)[1].nbytes
        return samples

    def excerpt(self, length: int, random: np.random.Generator) -> Signal:
        """Cut from a random place. Where the segment is too short, more follow it."""
        first = self.draw(random)
        parts = [first[random.integers(max(len(first) - length, 0) + 1) :][:length]]
        missing = length - len(parts[0])
        while missing > 0:
            parts.append(parts[-1] if random.random() < self.repeat else self.draw(random))
            missing -= len(parts[-1])
        # torch widens half precision many times faster than numpy.
        return torch.from_numpy(np.concatenate(parts)[:length]).float().numpy()

    def stretched(self, sounds: Sounds, speeds: tuple[float, float]) -> Signal:
        """Cut an excerpt that ``Sounds.filter`` will make faster or slower, within that range."""
        size = scipy.fft.next_fast_len(int(sounds.length * sounds.between(*speeds)), True)
        return self.excerpt(size, sounds.random)


class Sources(NamedTuple):
    """All recordings, at one rate."""

    speech: Pool
    noise: Pool
    rooms: Pool

    def tail(self, sounds: Sounds, seconds: tuple[float, float]) -> Signal:
        """Return a room's tail, recorded or by formula, that dies away within that range."""
        if not (self.rooms.segments and sounds.chance(_RECORDED_ROOMS)):
            return sounds.tail(sounds.random.uniform(*seconds))
        tail = self.rooms.draw(sounds.random)[: int(seconds[1] * sounds.rate)]
        return tail * np.linspace(1, 0, len(tail), dtype=np.float32) ** sounds.between(0.5, 4)
