"""The signal-to-noise ratio as Aurora-2 measures it."""

import numpy as np
from scipy import signal
from scipy.ndimage import maximum_filter1d

# ITU-T P.56, method B.
_ENVELOPE_SECONDS, _HANGOVER_SECONDS, _MARGIN_DB = 0.03, 0.2, 15.9
_THRESHOLDS_DB = -6.0206 * np.arange(15, -1, -1)  # each half the next, up to the envelope's peak


def telephone_band(samples: np.ndarray, rate: int) -> np.ndarray:
    """Keep the band of G.712, 300 to 3400 Hz, by a Butterworth filter."""
    return signal.sosfilt(signal.butter(4, [300, 3400], "bandpass", fs=rate, output="sos"), samples)


def active_power(speech: np.ndarray, rate: int) -> float:
    """Return the mean power of speech while it is active. Silence has none."""
    keep, hangover = np.exp(-1 / (_ENVELOPE_SECONDS * rate)), round(_HANGOVER_SECONDS * rate)
    energy = np.square(speech, dtype=float).sum()
    if not energy:
        return 0.0
    envelope = signal.lfilter([(1 - keep) ** 2], [1, -2 * keep, keep**2], np.abs(speech))
    held = maximum_filter1d(envelope, hangover + 1, origin=hangover // 2, mode="constant")
    thresholds = 20 * np.log10(held.max()) + _THRESHOLDS_DB - 1e-6
    levels = 10 * np.log10([energy / (held >= 10 ** (t / 20)).sum() for t in thresholds])
    # The active level is the one that lies the margin above its own threshold.
    return float(10 ** (np.interp(-_MARGIN_DB, thresholds - levels, levels) / 10))


def noise_gain(speech: np.ndarray, noise: np.ndarray, rate: int, snr: float) -> float:
    """Return the factor on the noise that gives ``snr`` dB, both measured in the telephone band."""
    wanted = active_power(telephone_band(speech, rate), rate) * 10 ** (-snr / 10)
    return float(np.sqrt(wanted / np.mean(np.square(telephone_band(noise, rate)))))
