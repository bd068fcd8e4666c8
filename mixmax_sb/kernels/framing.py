"""Half-overlapping frames of one channel: from samples to spectra and back.

Samples are ``[samples]`` in numpy and ``[batch, samples]`` in torch. Frame ``t`` covers hops
``t + start`` and ``t + start + 1``, with zeros outside the samples.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.fourier import plan, transform, untangle
from mixmax_sb.kernels.graphs import for_onnx, recording, unrecorded
from mixmax_sb.kernels.loops import Loop
from mixmax_sb.kernels.operations import maximum, multiply_add, where
from mixmax_sb.kernels.programs import FIRST_FRAME, empty, run_rows

TINY_POWER = 1e-20
"""Added to every power, far under any recording's, so that its log is finite."""
_EDGE = 16  # zeros in a row that mark digital silence
_FAINTEST = np.float32(1e-15)  # under it, a sample counts as zero: its square would be denormal
_LANES = lanes.NARROW


class Spectra(NamedTuple):
    """``[..., frames, bins]`` parts of complex values."""

    real: Buffer
    imag: Buffer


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


def _transform_back(parts: Spectra, size: int) -> torch.Tensor:
    if not for_onnx():
        return torch.fft.irfft(torch.complex(*parts))
    return torch.cat(parts, -1) @ unrecorded(_fourier_matrix, size, True).to(parts[0].device)


def _frames(samples: torch.Tensor, frames: int, hop: int) -> torch.Tensor:
    if not recording():
        return samples.unfold(-1, 2 * hop, hop)
    hops = samples.reshape(samples.shape[0], frames + 1, hop)
    return torch.cat([hops[:, :-1], hops[:, 1:]], -1)


@Loop
def _analyse(
    samples: Buffer,
    window: Buffer,
    start: int,
    first_frame: int,
    radices: Buffer,
    turns: Buffer,
    places: Buffer,
    real: Buffer,
    imag: Buffer,
    not_silent: Buffer,
) -> None:
    hop, zero = len(window) // 2, lanes.narrow(0.0)
    half = (hop // _LANES + 1) * _LANES
    space = np.zeros((3, _LANES, 2 * half), np.float32)
    rows, work, spare = space[0], space[1], space[2]
    for t in range(0, len(real), _LANES):
        count = min(_LANES, len(real) - t)
        for lane in range(count):
            origin = (start + first_frame + t + lane) * hop
            for i in range(0, 2 * hop, _LANES):
                if 0 <= origin + i <= len(samples) - _LANES:
                    x = lanes.read(samples, origin + i, zero)
                else:
                    for j in range(_LANES):
                        inside = 0 <= origin + i + j < len(samples)
                        spare[0, j] = samples[origin + i + j] if inside else 0.0
                    x = lanes.read(spare, 0, zero)
                x = where(maximum(x, -x) > _FAINTEST, x * lanes.load(window, 0, i, zero), 0.0)
                lanes.write(rows, lane * 2 * half + i, x)
            head, tail = False, False
            for i in range(_EDGE):
                head |= rows[lane, 1 + i] != 0.0
                tail |= rows[lane, 2 * hop - 1 - i] != 0.0
            not_silent[t + lane, 0] = head and tail
        for i in range(0, 2 * hop, _LANES):
            lanes.transpose(rows, i, 2 * half, work, i * _LANES, _LANES)
        transform(work, spare, radices, turns)
        for k in range(hop + 1):
            own, mirror = 2 * _LANES * places[k], 2 * _LANES * places[hop - k]
            value = untangle(
                lanes.read(work, own, zero),
                lanes.read(work, own + _LANES, zero),
                lanes.read(work, mirror, zero),
                lanes.read(work, mirror + _LANES, zero),
                turns[k, 0],
                turns[k, 1],
            )
            # The arithmetic hides the wait for the memory that comes next.
            lanes.prefetch(real, t * (hop + 1) + k * _LANES)
            lanes.prefetch(imag, t * (hop + 1) + k * _LANES)
            lanes.prefetch(samples, (start + first_frame + t + _LANES + 1) * hop + k * _LANES)
            lanes.write(spare, k * _LANES, value[0])
            lanes.write(spare, (half + k) * _LANES, value[1])
        for i in range(0, 2 * half, _LANES):
            lanes.transpose(spare, i * _LANES, _LANES, rows, i, 2 * half)
        for lane in range(count):
            for f in range(0, half, _LANES):
                lanes.store(real, t + lane, f, lanes.read(rows, lane * 2 * half + f, zero))
                lanes.store(imag, t + lane, f, lanes.read(rows, (lane * 2 + 1) * half + f, zero))


def analyse(samples: Buffer, window: Buffer, start: int, frames: int) -> tuple[Spectra, Array]:
    """Return the spectra, and which frames are not silent.

    The second, ``[..., frames, 1]``, is 0 where a frame begins or ends in digital silence.
    """
    hop = len(window) // 2
    if on_loops(samples):
        spectra, not_silent = Spectra(*(empty(frames, hop + 1) for _ in "ri")), empty(frames, 1)
        samples = np.ascontiguousarray(samples, np.float32)
        run_rows(_analyse, samples, window, start, FIRST_FRAME, *plan(hop), *spectra, not_silent)
        return spectra, not_silent
    margins = -start * hop, (frames + start + 1) * hop - samples.shape[1]
    cut = _frames(functional.pad(samples, margins), frames, hop)
    ends = cut[..., 1 : _EDGE + 1], cut[..., -_EDGE:]
    head, tail = ((end.abs() > float(_FAINTEST)).any(-1, keepdim=True) for end in ends)
    return _transform(cut * window), (head & tail).to(samples.dtype)


@Loop
def _synthesise(
    base: Buffer,
    window: Buffer,
    start: int,
    first_frame: int,
    radices: Buffer,
    turns: Buffer,
    places: Buffer,
    real: Buffer,
    imag: Buffer,
    out: Buffer,
) -> None:
    """The inverse transform is the conjugate of the transform of the conjugate."""
    hop, zero = len(window) // 2, lanes.narrow(0.0)
    half, scale = (hop // _LANES + 1) * _LANES, np.float32(1.0 / hop)
    space = np.zeros((3, _LANES, 2 * half), np.float32)
    rows, work, spare = space[0], space[1], space[2]
    copied = (start + first_frame + 1) * hop if first_frame else 0
    for t in range(0, len(real), _LANES):
        count = min(_LANES, len(real) - t)
        for lane in range(count):
            for f in range(0, half, _LANES):
                lanes.write(rows, lane * 2 * half + f, lanes.load(real, t + lane, f, zero))
                lanes.write(rows, (lane * 2 + 1) * half + f, -lanes.load(imag, t + lane, f, zero))
            rows[lane, half] = rows[lane, half + hop] = 0.0  # A real signal has neither.
        for i in range(0, 2 * half, _LANES):
            lanes.transpose(rows, i, 2 * half, spare, i * _LANES, _LANES)
        for k in range(hop):
            value = untangle(
                lanes.read(spare, k * _LANES, zero),
                lanes.read(spare, (half + k) * _LANES, zero),
                lanes.read(spare, (hop - k) * _LANES, zero),
                lanes.read(spare, (half + hop - k) * _LANES, zero),
                turns[k, 0],
                turns[k, 1],
            )
            lanes.prefetch(base, (start + first_frame + t + 1) * hop + k * _LANES)
            lanes.prefetch(out, (start + first_frame + t + 1) * hop + k * _LANES)
            lanes.write(work, 2 * k * _LANES, value[0])
            lanes.write(work, (2 * k + 1) * _LANES, value[1])
        transform(work, spare, radices, turns)
        for k in range(hop):
            own = 2 * _LANES * places[k]
            lanes.write(spare, 2 * k * _LANES, scale * lanes.read(work, own, zero))
            lanes.write(spare, (2 * k + 1) * _LANES, -scale * lanes.read(work, own + _LANES, zero))
        for i in range(0, 2 * hop, _LANES):
            lanes.transpose(spare, i * _LANES, _LANES, rows, i, 2 * half)
        for lane in range(count):
            origin = (start + first_frame + t + lane) * hop
            first, stop = max(-origin, 0), min(len(out) - origin, 2 * hop)
            for i in range(copied, origin + stop, _LANES):
                lanes.store(out, 0, i, lanes.load(base, 0, i, zero))
            copied, target = origin + stop, out[origin + first : origin + stop]
            for i in range(0, stop - first, _LANES):
                frame = lanes.load(rows, lane, first + i, zero)
                taper, sums = lanes.load(window, 0, first + i, zero), lanes.load(target, 0, i, zero)
                lanes.store(target, 0, i, multiply_add(frame, taper, sums))


def synthesise(base: Buffer, spectra: Spectra, window: Buffer, start: int) -> Array:
    """Return ``base`` plus the overlapping frames of ``spectra``, which must reach to its end."""
    hop = len(window) // 2
    if on_loops(base):
        base, out = np.ascontiguousarray(base, np.float32), empty(len(base))
        run_rows(_synthesise, base, window, start, FIRST_FRAME, *plan(hop), *spectra, out)
        return out
    first, second = (_transform_back(spectra, 2 * hop) * window).split(hop, -1)
    joined = functional.pad(first.flatten(1), (0, hop)) + functional.pad(
        second.flatten(1), (hop, 0)
    )
    return base + joined[:, -start * hop :][:, : base.shape[1]]
