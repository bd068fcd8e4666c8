"""Half-overlapping frames: from samples to spectra and back.

Samples are ``[samples, channels]`` in numpy and ``[batch, samples, channels]`` in torch. Spectra
are ``[..., channels, frames, bins]``. Frame ``t`` covers hops ``t + start`` and ``t + start + 1``,
with zeros outside the samples.
"""

import numpy as np
import scipy.fft
import torch
from torch.nn import functional

from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.compiling import compiled

TINY_POWER = 1e-20
"""Added to every power, far under any recording's, so that its log is finite."""
_TILE = 1 << 16  # samples transformed at a time, so that they stay in the cache
_EDGE = 16  # zeros in a row that mark digital silence
_FAINTEST = np.float32(1e-15)  # under it, a sample counts as zero: its square would be denormal


@compiled
def _cut(samples: Buffer, window: Buffer, start: int, not_silent: Buffer) -> Buffer:
    length, size = len(samples), len(window)
    out = np.zeros((len(not_silent), size), np.float32)
    for t in range(len(not_silent)):
        origin = (start + t) * (size // 2)
        first, stop = max(-origin, 0), min(length - origin, size)
        source, taper, row = samples[origin + first :], window[first:], out[t, first:]
        for i in range(stop - first):
            row[i] = source[i] * taper[i] if abs(source[i]) > _FAINTEST else 0.0
        head, tail = False, False
        for i in range(_EDGE):
            head |= out[t, 1 + i] != 0.0
            tail |= out[t, size - 1 - i] != 0.0
        if head and tail:
            not_silent[t, 0] = 1.0
    return out


@compiled
def _add_power(parts: Buffer, scale: float, power: Buffer) -> None:
    factor = np.float32(scale)
    for t in range(len(parts)):
        for f in range(min(power.shape[1], parts.shape[1] // 2)):
            power[t, f] += factor * (parts[t, 2 * f] ** 2 + parts[t, 2 * f + 1] ** 2)


def _tiles(frames: int, size: int) -> range:
    return range(0, frames, max(1, _TILE // size))


def _analyse_tensor(
    samples: Buffer, window: Buffer, start: int, frames: int, bins: int, scale: float
) -> tuple[Array, Array, Array]:
    hop = len(window) // 2
    padded = functional.pad(
        samples.mT, (-start * hop, (frames + start + 1) * hop - samples.shape[1])
    )
    cut = padded.unfold(-1, 2 * hop, hop)
    spectra = torch.fft.rfft(cut * window)
    power = torch.view_as_real(spectra[..., :bins]).square().sum(-1).mean(1) * scale
    ends = cut[..., 1 : _EDGE + 1], cut[..., -_EDGE:]
    head, tail = ((end.abs() > float(_FAINTEST)).any(-1, keepdim=True) for end in ends)
    power = functional.pad(power, (0, bins - power.shape[-1])) + TINY_POWER
    return spectra, power, (head & tail).any(1).to(power)


def analyse(
    samples: Buffer, window: Buffer, start: int, frames: int, bins: int, scale: float
) -> tuple[Buffer, Array, Array]:
    """Return the spectra, their power and which frames are not silent.

    The power, ``[..., frames, bins]``, is ``scale`` times the mean over the channels. The last
    result, ``[..., frames, 1]``, is 0 where a frame begins or ends in digital silence.
    """
    if not on_loops(samples):
        return _analyse_tensor(samples, window, start, frames, bins, scale)
    size, channels = len(window), samples.shape[-1]
    power, not_silent = np.empty((frames, bins), np.float32), np.zeros((frames, 1), np.float32)
    spectra, tiles = [], _tiles(frames, size)
    for channel in range(channels):
        signal = np.ascontiguousarray(samples[:, channel])
        for t in tiles:
            rows = slice(t, t + tiles.step)
            spectra.append(scipy.fft.rfft(_cut(signal, window, start + t, not_silent[rows])))
            if channel == 0:
                power[rows] = TINY_POWER
            _add_power(spectra[-1].view(np.float32), scale / channels, power[rows])
    return spectra, power, not_silent


@compiled
def _weigh(parts: Buffer, gain: Buffer, top: int) -> None:
    bins = gain.shape[1]
    for t in range(len(parts)):
        for f in range(min(bins, parts.shape[1] // 2)):
            parts[t, 2 * f] *= gain[t, f] - 1.0
            parts[t, 2 * f + 1] *= gain[t, f] - 1.0
        above = parts[t, 2 * bins :]
        if len(above):
            total = 0.0
            for f in range(top, bins):
                total += gain[t, f]
            change = total / np.float32(bins - top) - 1.0
            for i in range(len(above)):
                above[i] *= change


@compiled
def _overlap_add(frames: Buffer, window: Buffer, start: int, out: Buffer) -> None:
    size = len(window)
    for t in range(len(frames)):
        origin = (start + t) * (size // 2)
        first, stop = max(-origin, 0), min(len(out) - origin, size)
        target, taper, row = out[origin + first :], window[first:], frames[t, first:]
        for i in range(stop - first):
            target[i] += row[i] * taper[i]


def synthesise(base: Buffer, spectra: Buffer, gain: Buffer, window: Buffer, start: int) -> Array:
    """Return ``base`` plus the change that ``gain`` makes to the signal of ``spectra``.

    Adding the change, rather than the result, keeps a gain of 1 exact.
    Bins above those of ``gain`` take the mean gain of its top quarter. Numpy spectra are used up.
    """
    size, (frames, bins) = len(window), gain.shape[-2:]
    hop, top = size // 2, bins * 3 // 4
    if not on_loops(base):
        above = gain[..., top:].mean(-1, keepdim=True).expand(-1, -1, max(0, hop + 1 - bins))
        change = torch.cat([gain[..., : hop + 1], above], -1) - 1
        cut = torch.fft.irfft(spectra * change[:, None]) * window
        first, second = cut[..., :hop].flatten(2), cut[..., hop:].flatten(2)
        added = functional.pad(first, (0, hop)) + functional.pad(second, (hop, 0))
        return base + added[..., -start * hop :][..., : base.shape[1]].mT

    out, tiles, pending = base.T.copy(), _tiles(frames, size), iter(spectra)
    for signal in out:
        for t in tiles:
            spectrum = next(pending)
            _weigh(spectrum.view(np.float32), gain[t : t + tiles.step], top)
            _overlap_add(scipy.fft.irfft(spectrum), window, start + t, signal)
    return out.T
