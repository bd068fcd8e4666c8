"""Noisy speech for training, mixed as it is needed from a seed."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter

from mixmax_sb.corpora.recordings import Recording
from mixmax_sb.errors import choose
from mixmax_sb.stages.stft import Stft
from mixmax_sb.training.sounds import Signal, Sounds, unit

_CACHED_SAMPLES = 600_000_000  # of decoded audio, at two bytes each


class Pool:
    """Draws segments: each source equally often, and within it long segments more often."""

    def __init__(
        self, sources: Sequence[Sequence[Recording]], load: Callable[[Recording], Signal]
    ) -> None:
        self.segments, self.load = [segment for source in sources for segment in source], load
        roots = [np.sqrt([segment.seconds for segment in source]) for source in sources if source]
        self._edges = np.cumsum([share for root in roots for share in root / root.sum()])
        self._cache: OrderedDict[int, Signal] = OrderedDict()
        self._cached = 0

    def draw(self, random: np.random.Generator) -> Signal:
        """Return one segment's samples."""
        index = int(np.searchsorted(self._edges, random.random() * self._edges[-1]))
        if index not in self._cache:
            self._cache[index] = self.load(self.segments[index]).astype(np.float16)
            self._cached += len(self._cache[index])
            while self._cached > _CACHED_SAMPLES:
                self._cached -= len(self._cache.popitem(last=False)[1])
        return self._cache[index]


def _excerpt(signal: Signal, length: int, random: np.random.Generator) -> Signal:
    """Cut from a random place, going round if the signal is too short."""
    start = random.integers(len(signal) - length + 1 if len(signal) >= length else len(signal))
    part = signal[start : start + length] if len(signal) >= length else np.roll(signal, -start)
    return np.resize(part, length).astype(np.float32)


class Mixer:
    """Makes pairs of speech and noise.

    Arguments
    ---------
    stft : Stft
        The model's analysis.
    speech, noise : list of lists of Recording
        The segments of each source. Without noise, all is made by formula and from the speech.
    frames : int
        In an example.
    noises : dict
        The weight of each kind of noise: ``steady``, ``restless``, ``tonal``, ``events``,
        ``babble`` and ``recorded``.
    snr, high_snr, level : pair of float
        Ranges in dB: of the SNR, of the SNR of nearly clean examples, and of the speech's level.
    chances : dict
        The share of examples that are ``clean``, of ``high_snr``, of ``noise_only``, in a
        ``room``, ``band_limited``, ``clipped``, or that hold ``digital_silence``.
    """

    def __init__(
        self,
        stft: Stft,
        speech: Sequence[Sequence[Recording]],
        noise: Sequence[Sequence[Recording]],
        frames: int,
        noises: Mapping[str, float],
        snr: Sequence[float],
        high_snr: Sequence[float],
        level: Sequence[float],
        chances: Mapping[str, float],
    ) -> None:
        self.stft, self.rate, self.length = stft, stft.sample_rate, frames * stft.frame_length // 2
        self.snr, self.high_snr, self.level, self.chances = snr, high_snr, level, chances
        self.noises = {kind: w for kind, w in noises.items() if kind != "recorded" or any(noise)}
        self.speech, self.noise = Pool(speech, self._load_speech), Pool(noise, self._load_noise)

    def _load_noise(self, segment: Recording) -> Signal:
        return unit(np.append(segment.read(self.rate), np.float32(0)))

    def _load_speech(self, segment: Recording) -> Signal:
        """Gate the recording's own hiss, which the model would learn to keep, and trim its ends."""
        samples, hop = self._load_noise(segment)[:, None], self.stft.hop(self.rate)
        spectra, frames = self.stft.analyse(samples, hop)
        power = np.asarray(frames.power)
        loudness, live = power[:, 4:].sum(1), frames.not_silent[:, 0] > 0
        if not live.any():
            return samples[:, 0]
        hiss = power[live & (loudness <= np.quantile(loudness[live], 0.08))].mean(0)
        smooth = np.maximum(uniform_filter(power, 3), 1e-20)
        gain = np.maximum(1 - 3 * hiss / smooth, 0.03, dtype=np.float32)
        gated = np.asarray(self.stft.synthesise(samples, spectra, gain, hop))[:, 0]
        loud = np.flatnonzero(loudness >= 0.003 * loudness.max())
        return unit(gated[max(loud[0] - 12, 0) * hop : (loud[-1] + 12) * hop])

    def _stretched(self, pool: Pool, sounds: Sounds, most: float) -> Signal:
        """Draw an excerpt that ``Sounds.filter`` will make faster or slower."""
        size = scipy.fft.next_fast_len(int(self.length * sounds.between(1 / most, most)), True)
        return _excerpt(pool.draw(sounds.random), size, sounds.random)

    def _talker(self, sounds: Sounds) -> Signal:
        random, speech = sounds.random, self._stretched(self.speech, sounds, 1.15)
        if sounds.chance(0.55):  # a pause, begun and ended where the speech is softest
            steps = np.square(speech[: len(speech) // 256 * 256]).reshape(-1, 256).sum(1)
            first = random.integers(len(steps) * 3 // 4)
            place = 0 if sounds.chance(0.5) else 256 * (first + steps[first:][:30].argmin())
            pause = np.zeros(int(random.uniform(0.05, 0.35) * len(speech)), np.float32)
            speech = np.insert(speech, place, pause)[: len(speech)]
        response = sounds.colour(random.uniform(0, 4), (-2, 2))
        response = response * sounds.band(sounds.between(30, 110), 2 * self.rate, 4)
        if sounds.chance(self.chances["room"]):
            response = response * sounds.room(random.uniform(0.1, 0.6), sounds.decibels(-18, -4))
        speech = sounds.filter(speech, response)
        return unit(speech * sounds.wander(int(sounds.between(2, 6)), random.uniform(0, 4)))

    def _babble(self, sounds: Sounds) -> Signal:
        random, voices = sounds.random, np.zeros(self.length, np.float32)
        for _ in range(int(sounds.between(4, 20))):
            voices += _excerpt(self.speech.draw(random), self.length, random) * sounds.decibels(
                -8, 0
            )
        room = sounds.room(random.uniform(0.2, 1.2), sounds.decibels(-6, 15))
        return sounds.filter(voices, room * sounds.colour(3, (-3, 2)))

    def _recorded(self, sounds: Sounds) -> Signal:
        noise = self._stretched(self.noise, sounds, 1.5 if sounds.chance(0.6) else 1.0)
        return sounds.filter(noise, sounds.colour(sounds.random.uniform(0, 5), (-4, 3)))

    def _one_noise(self, sounds: Sounds) -> Signal:
        kinds: dict[str, Callable[[], Signal]] = {
            "steady": sounds.steady,
            "restless": sounds.restless,
            "tonal": sounds.tonal,
            "events": sounds.events,
            "babble": lambda: self._babble(sounds),
            "recorded": lambda: self._recorded(sounds),
        }
        makers = [choose("kind of noise", kind, kinds) for kind in self.noises]
        weights = np.array(list(self.noises.values()))
        return makers[sounds.random.choice(len(makers), p=weights / weights.sum())]()

    def _noise(self, sounds: Sounds) -> Signal:
        noise = self._one_noise(sounds)
        if sounds.chance(0.5):
            noise = noise + self._one_noise(sounds) * sounds.decibels(-15, 0)
        if sounds.chance(0.5):
            noise = noise + sounds.steady() * sounds.decibels(-25, -3)
        if sounds.chance(0.07):  # the noise changes, and is louder or softer
            change = sounds.random.integers(self.length)
            noise[change:] = self._one_noise(sounds)[change:] * sounds.decibels(-12, 12)
        noise = unit(noise)
        return noise + sounds.rumble() * sounds.decibels(-8, 12) if sounds.chance(0.35) else noise

    def mix(self, seed: Sequence[int]) -> tuple[Signal, Signal, int]:
        """Return the noisy signal, its speech and their rate, which may be half the model's."""
        sounds = Sounds(np.random.default_rng(seed), self.length, self.rate)
        speech = self._talker(sounds)
        # The target keeps a faint floor, as any clean recording has.
        speech = speech + sounds.steady() * sounds.decibels(-58, -40)
        kind = sounds.random.random()
        noise = self._noise(sounds) * (kind > self.chances["clean"])
        nearly_clean = kind < self.chances["clean"] + self.chances["high_snr"]
        least, most = self.high_snr if nearly_clean else self.snr
        noise *= sounds.decibels(-most, -least)
        if kind > 1 - self.chances["noise_only"]:
            speech = speech * 0
        pair, step = [speech + noise, speech], 1
        if sounds.chance(self.chances["band_limited"]):
            narrow = self.rate >= 16000 and sounds.chance(0.75)
            step = 2 if narrow and sounds.chance(0.6) else 1
            high = self.rate * (sounds.between(0.2, 0.24) if narrow else sounds.between(0.3, 0.48))
            low = sounds.between(150, 400) if narrow and sounds.chance(0.7) else 10
            band = sounds.band(low, high, sounds.between(20, 80), sounds.decibels(-100, -50))
            band *= sounds.colour(1, (0, 3) if narrow else (0, 0))
            pair = [scipy.fft.irfft(scipy.fft.rfft(x) * band, self.length)[::step] for x in pair]
        if sounds.chance(self.chances["clipped"]):
            limit = np.abs(pair[0]).max() * sounds.decibels(-12, -3)
            pair[0] = pair[0].clip(-limit, limit)
        level = np.full(len(pair[0]), sounds.decibels(*self.level), np.float32)
        if sounds.chance(self.chances["digital_silence"]):
            start = sounds.random.integers(len(level))
            level[start : start + sounds.random.integers(len(level) // 3)] = 0
        return pair[0] * level, pair[1] * level, self.rate // step
