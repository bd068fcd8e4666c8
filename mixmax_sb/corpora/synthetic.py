"""Speech-like sound and noise made by formula, for the demo and the tests."""

import numpy as np
from scipy import signal

_FORMANTS = (730, 270, 300, 530, 570), (1090, 2290, 870, 1840, 840), (2440, 3010, 2240, 2480, 2410)
"""The first three, in Hz, of five vowels."""


def _syllable(random: np.random.Generator, pitch: float, rate: int) -> np.ndarray:
    """A vowel that glides into another, sometimes after a hiss."""
    place = np.linspace(0, 1, int(random.uniform(0.12, 0.3) * rate))
    hertz = pitch * random.uniform(0.85, 1.2) * (1 + random.uniform(-0.2, 0.15) * place)
    first, last = random.choice(np.transpose(_FORMANTS), 2)
    formants = np.append(first, 3600)[:, None] + np.append(last - first, 0)[:, None] * place
    phase, vowel = 2 * np.pi * hertz.cumsum() / rate, np.zeros(len(place))
    for harmonic in range(1, int(min(7000, 0.48 * rate) / hertz.max())):
        response = (1 / np.hypot(1, (harmonic * hertz - formants) / 70)).sum(0)
        vowel += response / harmonic * np.sin(harmonic * phase + random.uniform(0, 6))
    vowel *= np.sin(np.pi * place).clip(0) ** 0.7 * random.uniform(0.4, 1) / vowel.std()
    hiss = random.standard_normal(int(0.08 * rate))
    hiss = signal.sosfilt(signal.butter(3, 3200, "highpass", fs=rate, output="sos"), hiss)
    return np.append(0.4 * hiss * np.hanning(len(hiss)), vowel) if random.random() < 0.4 else vowel


def synthetic_speech(seconds: float, rate: int = 16000, seed: int = 0) -> np.ndarray:
    """Return babbled vowels with pauses, over a faint floor. It is speech-like, not speech."""
    random, length = np.random.default_rng(seed), round(seconds * rate)
    pitch, parts = random.uniform(100, 210), [np.zeros(int(0.25 * rate))]
    while sum(map(len, parts)) < length:
        parts += [_syllable(random, pitch, rate) for _ in range(random.integers(1, 4))]
        parts.append(np.zeros(int(random.uniform(0.05, 0.35) * rate)))
    floor = 1e-4 * random.standard_normal(length)
    return (0.07 * np.concatenate(parts)[:length] + floor).astype(np.float32)


def synthetic_noise(seconds: float, rate: int = 16000, seed: int = 0) -> np.ndarray:
    """Return a steady rush, some 5 dB under ``synthetic_speech``."""
    white = np.random.default_rng([seed, 1]).standard_normal(round(seconds * rate))
    rush = signal.lfilter([1], [1, -np.exp(-2 * np.pi * 2000 / rate)], white)
    return (0.018 * rush / rush.std()).astype(np.float32)
