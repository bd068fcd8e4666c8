"""Measures of enhanced speech. Those here compare it with the clean speech."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import get_window

from mixmax_sb.errors import InputError, choose, need
from mixmax_sb.evaluation.opinions import distill_mos, dnsmos
from mixmax_sb.media.audio import resample

# P.862's code writes past its table of 50 utterances, unchecked. It counts one for 200 ms of
# speech and 188 ms of pause, and pads by 0.6 s, so no signal of this length can fill the table.
_PESQ_SECONDS = 18
_PAUSE_SECONDS = 0.1  # A longer signal is cut in its softest stretch of this length.
_SPEECH_RANGE_DB = 30  # under the loudest such stretch: its parts weigh by the time above that
_BAND_IMPORTANCE = np.array([
    0.0083, 0.0095, 0.0150, 0.0289, 0.0440, 0.0578, 0.0653, 0.0711, 0.0818,
    0.0844, 0.0882, 0.0898, 0.0868, 0.0844, 0.0771, 0.0527, 0.0364, 0.0185,
])  # fmt: skip
"""Of the one-third-octave bands from 160 Hz to 8 kHz: ANSI S3.5-1997, Table 3."""
# Du and Huo's frames, their range of a frame's SNR (eq. 13) and of a spectrum (eq. 15).
_FRAME_SECONDS, _SEGMENT_RANGE_DB, _SPECTRUM_RANGE_DB = 0.032, (-20, 30), 50
_LIMIT_DB = 100  # keeps a perfect or an empty output from swamping a mean
_TINY = 1e-30


class Unscorable(ValueError):
    """A measure is not defined for this utterance. The message says why."""


def _frames(samples: np.ndarray, rate: int) -> np.ndarray:
    """Cut half-overlapping frames."""
    hop = round(_FRAME_SECONDS / 2 * rate)
    if len(samples) < 2 * hop:
        raise Unscorable("shorter than a frame")
    return np.lib.stride_tricks.sliding_window_view(samples.astype(float), 2 * hop)[::hop]


def _decibels(signal: np.ndarray, error: np.ndarray) -> np.ndarray:
    return 10 * np.log10((signal + _TINY) / (error + _TINY))


def segmental_snr(enhanced: np.ndarray, clean: np.ndarray, rate: int) -> float:
    """Eqs. 12 and 13 of Du and Huo."""
    signal, error = (np.square(_frames(x, rate)).sum(1) for x in (clean, clean - enhanced))
    return float(_decibels(signal, error).clip(*_SEGMENT_RANGE_DB).mean())


def spectrogram(samples: np.ndarray, rate: int) -> np.ndarray:
    """Return the powers that the log-spectral distortion compares, ``[frames, bins]``."""
    frames = _frames(samples, rate)
    return np.abs(np.fft.rfft(frames * get_window("hamming", frames.shape[1]))) ** 2


def log_spectral_distortion(
    enhanced: np.ndarray, clean: np.ndarray, rate: int, one_floor: bool = False
) -> float:
    """Eqs. 14 and 15 of Du and Huo. With ``one_floor``, the clean spectrum's floor serves both."""
    powers = [spectrogram(x, rate) for x in (clean, enhanced)]
    peaks = [powers[0].max(), powers[0 if one_floor else 1].max()]
    floors = np.array(peaks)[:, None, None] / 10 ** (_SPECTRUM_RANGE_DB / 10)
    return float(np.sqrt(np.square(_decibels(*np.maximum(powers, floors))).mean(1)).mean())


def weighted_snr(enhanced: np.ndarray, clean: np.ndarray, rate: int) -> float:
    """The SNRs of the one-third-octave bands centred under Nyquist, weighted by importance."""
    centres = 1000 * 2 ** (np.arange(-8, 10) / 3)
    size, used = max(len(clean), rate), centres < rate / 2
    hertz = np.fft.rfftfreq(size, 1 / rate)
    edges = np.append(centres / 2 ** (1 / 6), centres[-1] * 2 ** (1 / 6))
    signal, error = (
        np.histogram(hertz, edges, weights=np.abs(np.fft.rfft(x.astype(float), size)) ** 2)[0]
        for x in (clean, clean - enhanced)
    )
    snrs = _decibels(signal, error).clip(-_LIMIT_DB, _LIMIT_DB)
    return float(np.average(snrs[used], weights=_BAND_IMPORTANCE[used]))


def si_sdr(enhanced: np.ndarray, clean: np.ndarray, rate: int) -> float:
    """The scale-invariant signal-to-distortion ratio, held within 100 dB of zero."""
    enhanced, clean = (x - x.mean(dtype=float) for x in (enhanced, clean))
    if not enhanced.any():
        raise Unscorable("the output is silent")
    target = clean * (clean @ enhanced) / (clean @ clean)
    return float(
        _decibels(target @ target, np.square(enhanced - target).sum()).clip(-_LIMIT_DB, _LIMIT_DB)
    )


def _pesq_parts(clean: np.ndarray, rate: int) -> Iterator[tuple[slice, int]]:
    """Yield parts that P.862's code can take, each with its number of samples of speech."""
    power = uniform_filter1d(np.square(clean, dtype=float), round(_PAUSE_SECONDS * rate))
    speech = power > power.max() / 10 ** (_SPEECH_RANGE_DB / 10)
    start, most = 0, _PESQ_SECONDS * rate
    while start < len(clean):
        stop = len(clean)
        if stop - start > most:  # No part is under a third of the longest.
            first, last = start + most // 3, min(start + most, stop - most // 3)
            stop = first + int(power[first:last].argmin())
        yield slice(start, stop), int(speech[start:stop].sum())
        start = stop


def pesq(enhanced: np.ndarray, clean: np.ndarray, rate: int) -> float:
    """ITU-T P.862: wide-band at 16 kHz from that rate up, else narrow-band at 8 kHz.

    A long recording gets the mean of its parts, weighted by the speech in each.
    """
    library, scores, weights = need("pesq", "scoring"), [], []
    own, mode = (16000, "wb") if rate >= 16000 else (8000, "nb")
    clean, enhanced = (resample(x, rate, own) for x in (clean, enhanced))
    for part, speech in _pesq_parts(clean, own):
        if not speech:
            continue
        if not enhanced[part].any():
            raise Unscorable("the output is silent")
        try:
            scores.append(library.pesq(own, clean[part], enhanced[part], mode))
            weights.append(speech)
        except library.NoUtterancesError:
            continue
        except library.PesqError as error:
            raise Unscorable(error.args[0].decode().lower()) from error
    if not scores:
        raise Unscorable("no utterances detected")
    return float(np.average(scores, weights=weights))


def stoi(enhanced: np.ndarray, clean: np.ndarray, rate: int) -> float:
    """Short-time objective intelligibility."""
    library = need("pystoi", "scoring")
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # With it, pystoi would return 1e-5.
        try:
            return float(library.stoi(clean, enhanced, rate))
        except (RuntimeWarning, ValueError) as error:
            raise Unscorable("under 0.4 s of speech") from error


class Measure(NamedTuple):
    """A measure, and how to show it."""

    function: Callable[..., float]
    """Of ``(enhanced, clean, rate)``; or, if it needs no clean speech, of ``(enhanced, rate)``."""
    title: str
    digits: int = 2
    sign: int = 1
    """-1 where less is better."""
    needs_clean: bool = True


MEASURES = {
    "pesq": Measure(pesq, "PESQ"),
    "stoi": Measure(stoi, "STOI", 3),
    "si_sdr": Measure(si_sdr, "SI-SDR (dB)"),
    "segsnr": Measure(segmental_snr, "SegSNR (dB)"),
    "lsd": Measure(log_spectral_distortion, "LSD (dB)", sign=-1),
    "wsnr": Measure(weighted_snr, "W-SNR (dB)"),
    "distill_mos": Measure(distill_mos, "Distill-MOS", needs_clean=False),
    "sig": Measure(partial(dnsmos, scale="sig"), "DNSMOS SIG", needs_clean=False),
    "bak": Measure(partial(dnsmos, scale="bak"), "DNSMOS BAK", needs_clean=False),
    "ovrl": Measure(partial(dnsmos, scale="ovrl"), "DNSMOS OVRL", needs_clean=False),
}


def choose_measures(names: list[str], has_clean: bool) -> dict[str, Measure]:
    """Return the named measures. With no names: those against clean speech, if there is any.

    Example
    -------
    >>> list(choose_measures(["pesq", "dnsmos"], has_clean=True))
    ['pesq', 'sig', 'bak', 'ovrl']
    """
    usable = [name for name in MEASURES if has_clean or not MEASURES[name].needs_clean]
    known = {**{name: [name] for name in MEASURES}, "dnsmos": ["sig", "bak", "ovrl"], "all": usable}
    chosen = [one for name in names for one in choose("measure", name, known)]
    if unusable := [name for name in chosen if name not in usable]:
        raise InputError(f"{unusable[0]} needs --clean. Without it there are {', '.join(usable)}.")
    chosen = chosen or [name for name in usable if MEASURES[name].needs_clean == has_clean]
    return {name: MEASURES[name] for name in chosen}
