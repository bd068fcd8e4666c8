"""Half-overlapping frames of one channel: from samples to spectra and back.

Samples are ``[samples]`` in numpy and ``[batch, samples]`` in torch. Frame ``t`` covers hops
``t + start`` and ``t + start + 1``, with zeros outside the samples. Spectra are ``Spectra`` of
tensors, or a list of numpy arrays that each fit the cache.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft
import torch
from torch.nn import functional

from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.compiling import compiled
from mixmax_sb.kernels.graphs import for_onnx, recording, unrecorded

TINY_POWER = 1e-20
"""Added to every power, far under any recording's, so that its log is finite."""
_TILE = 1 << 16  # samples transformed at a time, so that they stay in the cache
_EDGE = 16  # zeros in a row that mark digital silence
_FAINTEST = np.float32(1e-15)  # under it, a sample counts as zero: its square would be denormal
_TINY = np.float32(TINY_POWER)


class Spectra(NamedTuple):
    """``[batch, frames, bins]`` parts of complex values."""

    real: torch.Tensor
    imag: torch.Tensor


def _fourier_matrix(size: int, inverse: bool) -> torch.Tensor:
    """Return the real FFT, or its inverse, as a matrix: the real parts, and then the imaginary."""
    if inverse:
        ones = torch.eye(size // 2 + 1, dtype=torch.complex128)
        return torch.fft.irfft(torch.cat([ones, 1j * ones])).float()
    whole = torch.fft.rfft(torch.eye(size, dtype=torch.float64))
    return torch.cat([whole.real, whole.imag], 1).float()


def _transform(frames: torch.Tensor) -> Spectra:
    if not for_onnx():
        whole = torch.fft.rfft(frames)
        return Spectra(whole.real, whole.imag)
    size = int(frames.shape[-1])
    both = frames @ unrecorded(_fourier_matrix, size, False).to(frames.device)
    return Spectra(both[..., : size // 2 + 1], both[..., size // 2 + 1 :])


def _transform_back(parts: list[torch.Tensor], size: int) -> torch.Tensor:
    if not for_onnx():
        return torch.fft.irfft(torch.complex(*parts))
    return torch.cat(parts, -1) @ unrecorded(_fourier_matrix, size, True).to(parts[0].device)


def _frames(samples: torch.Tensor, frames: int, hop: int) -> torch.Tensor:
    if not recording():
        return samples.unfold(-1, 2 * hop, hop)
    hops = samples.reshape(samples.shape[0], frames + 1, hop)
    return torch.cat([hops[:, :-1], hops[:, 1:]], -1)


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
        not_silent[t, 0] = head and tail
    return out


@compiled
def _power(pairs: Buffer, first: int, scale: float, out: Buffer) -> None:
    factor, count = np.float32(scale), min(out.shape[1], pairs.shape[1] // 2 - first)
    for t in range(len(pairs)):
        source, row = pairs[t, 2 * first :], out[t]
        for f in range(count):
            row[f] = _TINY + factor * (source[2 * f] ** 2 + source[2 * f + 1] ** 2)
        row[count:] = _TINY


def _fit(x: torch.Tensor, bins: int) -> torch.Tensor:
    """Cut the last axis to that size, or fill it up with zeros."""
    return functional.pad(x, (0, bins - int(x.shape[-1])))


def _tiles(spectra: Sequence[np.ndarray]) -> list[tuple[slice, np.ndarray]]:
    """Return each tile's frames, and its real and imaginary parts by turns."""
    step = len(spectra[0])
    return [(slice(i * step, (i + 1) * step), x.view(np.float32)) for i, x in enumerate(spectra)]


def power(spectra: Buffer, first: int, bins: int, scale: float) -> Array:
    """Return ``scale`` times the power of ``bins`` bins from ``first`` on; 0 past the last."""
    if not isinstance(spectra, list):
        real, imaginary = (part[..., first : first + bins] for part in spectra)
        return _fit(real.square() + imaginary.square(), bins) * scale + TINY_POWER
    out = np.empty((sum(map(len, spectra)), bins), np.float32)
    for rows, pairs in _tiles(spectra):
        _power(pairs, first, scale, out[rows])
    return out


@compiled
def _split(pairs: Buffer, real: Buffer, imaginary: Buffer) -> None:
    for t in range(len(pairs)):
        for f in range(min(real.shape[1], pairs.shape[1] // 2)):
            real[t, f], imaginary[t, f] = pairs[t, 2 * f], pairs[t, 2 * f + 1]


def parts(spectra: Buffer, bins: int) -> tuple[Array, Array]:
    """Return the real and the imaginary parts of the lowest bins."""
    if not isinstance(spectra, list):
        return _fit(spectra.real, bins), _fit(spectra.imag, bins)
    real, imaginary = np.zeros((2, sum(map(len, spectra)), bins), np.float32)
    for rows, pairs in _tiles(spectra):
        _split(pairs, real[rows], imaginary[rows])
    return real, imaginary


def analyse(
    samples: Buffer, window: Buffer, start: int, frames: int, bins: int, scale: float
) -> tuple[Buffer, Array, Array]:
    """Return the spectra, the ``power`` of the lowest bins, and which frames are not silent.

    The last, ``[..., frames, 1]``, is 0 where a frame begins or ends in digital silence.
    """
    hop = len(window) // 2
    if not on_loops(samples):
        margins = -start * hop, (frames + start + 1) * hop - samples.shape[1]
        cut = _frames(functional.pad(samples, margins), frames, hop)
        whole, ends = _transform(cut * window), (cut[..., 1 : _EDGE + 1], cut[..., -_EDGE:])
        head, tail = ((end.abs() > float(_FAINTEST)).any(-1, keepdim=True) for end in ends)
        return whole, power(whole, 0, bins, scale), (head & tail).to(samples.dtype)
    out, not_silent = np.empty((frames, bins), np.float32), np.empty((frames, 1), np.float32)
    spectra, samples, step = [], np.ascontiguousarray(samples), max(1, _TILE // len(window))
    for t in range(0, frames, step):
        spectra.append(scipy.fft.rfft(_cut(samples, window, start + t, not_silent[t : t + step])))
        _power(spectra[-1].view(np.float32), 0, scale, out[t : t + step])
    return spectra, out, not_silent


@compiled
def _weigh(pairs: Buffer, gain: Buffer, top: int) -> None:
    bins = gain.shape[1]
    for t in range(len(pairs)):
        for f in range(min(bins, pairs.shape[1] // 2)):
            pairs[t, 2 * f] *= gain[t, f] - 1.0
            pairs[t, 2 * f + 1] *= gain[t, f] - 1.0
        above = pairs[t, 2 * bins :]
        if len(above):
            total = 0.0
            for f in range(top, bins):
                total += gain[t, f]
            change = total / np.float32(bins - top) - 1.0
            for i in range(len(above)):
                above[i] *= change


@compiled
def _add(pairs: Buffer, real: Buffer, imaginary: Buffer) -> None:
    for t in range(len(pairs)):
        for f in range(min(real.shape[1], pairs.shape[1] // 2)):
            pairs[t, 2 * f] += real[t, f]
            pairs[t, 2 * f + 1] += imaginary[t, f]


@compiled
def _overlap_add(frames: Buffer, window: Buffer, start: int, out: Buffer) -> None:
    size = len(window)
    for t in range(len(frames)):
        origin = (start + t) * (size // 2)
        first, stop = max(-origin, 0), min(len(out) - origin, size)
        target, taper, row = out[origin + first :], window[first:], frames[t, first:]
        for i in range(stop - first):
            target[i] += row[i] * taper[i]


def synthesise(
    base: Buffer, spectra: Buffer, gain: Buffer, added: Buffer, window: Buffer, start: int
) -> Array:
    """Return ``base`` plus the change that a gain, and any ``added`` parts, make to ``spectra``.

    Adding the change, rather than the result, keeps a gain of 1 exact. Bins above those of
    ``gain`` take the mean gain of its top quarter. Numpy spectra are used up.
    """
    bins, hop = int(gain.shape[-1]), len(window) // 2
    top = bins * 3 // 4
    if not on_loops(base):
        if hop >= bins:
            above = gain[..., top:].mean(-1, keepdim=True)
            gain = torch.cat([gain, above.expand(-1, -1, hop + 1 - bins)], -1)
        factor = gain[..., : hop + 1] - 1
        change = [part * factor for part in (spectra.real, spectra.imag)]
        if added:
            change = [x + _fit(more, hop + 1) for x, more in zip(change, added, strict=True)]
        first, second = (_transform_back(change, 2 * hop) * window).split(hop, -1)
        joined = functional.pad(first.flatten(1), (0, hop))
        joined = joined + functional.pad(second.flatten(1), (hop, 0))
        return base + joined[:, -start * hop :][:, : base.shape[1]]

    out = base.copy()
    for rows, pairs in _tiles(spectra):
        _weigh(pairs, gain[rows], top)
        if added:
            _add(pairs, added[0][rows], added[1][rows])
        _overlap_add(scipy.fft.irfft(pairs.view(np.complex64)), window, start + rows.start, out)
    return out
