"""Random filters and noises for training, made by formula. All signals are one example long."""

import numpy as np
import scipy.fft

Signal = np.ndarray


def unit(signal: Signal) -> Signal:
    """Scale to a power of 1. Silence stays silence."""
    return (signal / np.sqrt(np.mean(np.square(signal)) + 1e-20)).astype(np.float32)


class Sounds:
    """Draws from one random generator, for signals of ``length`` samples at ``rate``."""

    def __init__(self, random: np.random.Generator, length: int, rate: int) -> None:
        self.random, self.length, self.rate = random, length, rate
        self.hertz = np.fft.rfftfreq(length, 1 / rate).astype(np.float32)

    def chance(self, probability: float) -> bool:
        """Return True with that probability."""
        return self.random.random() < probability

    def decibels(self, low: float, high: float) -> float:
        """Return an amplitude between two levels."""
        return 10 ** (self.random.uniform(low, high) / 20)

    def between(self, low: float, high: float) -> float:
        """Return a number that is uniform in the logarithm."""
        return low * (high / low) ** self.random.random()

    def white(self, length: int | None = None) -> Signal:
        """Gaussian noise."""
        return self.random.standard_normal(length or self.length, np.float32)

    def wander(self, knots: int, deviation: float) -> Signal:
        """Return a gain over time that passes through random levels, ``deviation`` in dB."""
        levels = 10 ** (self.random.normal(0, deviation, knots) / 20)
        coarse = np.interp(np.linspace(0, knots - 1, self.length // 16), np.arange(knots), levels)
        return np.resize(coarse.astype(np.float32).repeat(16), self.length)

    def colour(self, deviation: float, slopes: tuple[float, float], knots: int = 10) -> Signal:
        """Return a frequency response: a slope in dB an octave, and ripples of some dB."""
        octaves = np.log2((self.hertz[::16] + 60) / 1000)
        places = np.linspace(octaves[0], octaves[-1], knots)
        ripples = np.interp(octaves, places, self.random.normal(0, deviation, knots))
        response = 10 ** ((ripples + self.random.uniform(*slopes) * octaves) / 20)
        return response.astype(np.float32).repeat(16)[: len(self.hertz)]

    def band(self, low: float, high: float, order: float, depth: float = 0.0) -> Signal:
        """Return a band-pass response, whose stop bands keep the amplitude ``depth``."""
        rising = np.minimum(low / (self.hertz + 1), 30) ** np.float32(min(order, 6))
        falling = np.clip(self.hertz / high, 0.3, 2) ** np.float32(order)
        return 1 / ((1 + rising) * (1 + falling)) + np.float32(depth)

    def room(self, seconds: float, wetness: float) -> Signal:
        """Return a room's response: the direct sound, and a tail that falls 60 dB in that time."""
        size = min(int(seconds * self.rate), self.length)
        tail = self.white(size) * np.exp(np.linspace(0, -6.9, size, dtype=np.float32))
        return 1 + scipy.fft.rfft(unit(tail) * np.float32(wetness / size**0.5), self.length)

    def filter(self, signal: Signal, response: Signal) -> Signal:
        """Filter circularly, and stretch a signal of another length to the example's."""
        spectrum = scipy.fft.rfft(signal)[: len(response)]
        return unit(scipy.fft.irfft(spectrum * response[: len(spectrum)], self.length))

    def steady(self) -> Signal:
        """Coloured noise."""
        knots = int(self.between(5, 40))
        return self.filter(self.white(), self.colour(self.random.uniform(1, 7), (-8, 1.5), knots))

    def rumble(self) -> Signal:
        """The lowest frequencies alone, as of wind, traffic or an engine."""
        corner = self.between(20, 200)
        low = self.filter(
            self.white(), 1 / (1 + (self.hertz / corner) ** 2) ** self.between(0.8, 2)
        )
        return unit(low * self.wander(int(self.between(2, 20)), 4))

    def restless(self) -> Signal:
        """Coloured noise whose level wanders, slowly or quickly."""
        knots = int(self.between(3, 80))
        return unit(self.steady() * self.wander(knots, self.random.uniform(2, 9)))

    def _harmonics(self, pitch: Signal, count: int) -> Signal:
        """Read one period of random harmonics at a pitch, in Hz, that may change."""
        count = max(1, min(count, int(0.48 * self.rate / pitch.max())))
        levels = self.random.lognormal(0, 1, count) / np.arange(1, count + 1) ** self.between(
            0.3, 2
        )
        phases = np.exp(2j * np.pi * self.random.random(count))
        period = np.fft.irfft(np.append(0, levels * phases), 1 << 13)
        return unit(period[(pitch.cumsum() * (len(period) / self.rate)).astype(int) % len(period)])

    def tonal(self) -> Signal:
        """Hum, whine or a siren."""
        pitch = self.random.choice([50, 60, self.between(30, 400), self.between(300, 3500)])
        drift = self.wander(int(self.between(2, 10)), self.between(0.003, 0.7)).astype(float)
        tone = self._harmonics(pitch * drift, int(self.between(1, 60)))
        return unit(tone * self.wander(int(self.between(2, 12)), self.between(0.2, 5)))

    def events(self) -> Signal:
        """Clicks, clatter, thuds or notes: sounds that strike and die away."""
        out = np.zeros(self.length, np.float32)
        ring, notes = self.between(0.003, 0.25), self.chance(0.3)
        knots, ripples = int(self.between(6, 300)), self.random.uniform(3, 12)
        body = self.filter(self.white(), self.colour(ripples, (-6, 4), knots))
        for _ in range(int(self.between(2, 12 if ring > 0.06 else 45))):
            start = int(self.random.integers(self.length - 16))
            decay = ring * self.between(0.5, 2) * self.rate
            time = np.arange(min(int(7 * decay), self.length - start), dtype=np.float32)
            if notes:
                pitch = np.full(len(time), self.between(150, 3500))
                sound = self._harmonics(pitch, int(self.between(1, 10)))
            else:
                sound = body[self.random.integers(self.length - len(time) + 1) :][: len(time)]
            envelope = np.exp(-time / np.float32(decay)) * self.decibels(-14, 0)
            out[start : start + len(time)] += sound * envelope
        return unit(out)
