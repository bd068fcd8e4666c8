"""The Fourier transform for the loops, on as many frames at once as a register has lanes.

A library's transform would bring the Python between the loops back. A real frame of ``2 n``
samples is taken for ``n`` complex values. In ``work``, row ``2 i`` holds the real part of value
``i`` for every frame, and the next row its imaginary part.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Buffer, Value
from mixmax_sb.kernels.compiling import inlined
from mixmax_sb.kernels.operations import formula

_PAIR = 2 * lanes.NARROW  # the floats of one complex value in every lane


class Plan(NamedTuple):
    """How to transform ``n`` complex values."""

    radices: np.ndarray
    """The factors of ``n``, one for each pass."""
    turns: np.ndarray
    """``[2 n, 2]``: the powers of ``exp(-i pi / n)``."""
    places: np.ndarray
    """Where the passes leave each of ``n + 1`` bins, of which the last is the first again."""


@cache
def plan(size: int) -> Plan:
    """Return the plan for so many complex values."""
    radices, left = [], size
    for radix in (4, *range(2, size + 1)):
        while left % radix == 0:
            radices.append(radix)
            left //= radix
    places = np.arange(size).reshape(radices).T.ravel()
    turns = np.exp(-1j * np.pi * np.arange(2 * size) / size).astype(np.complex64)
    pairs = turns.view(np.float32).reshape(-1, 2)
    return Plan(np.array(radices), pairs, np.append(places, 0))


@formula
def times(a: Value, b: Value, c: Value, d: Value) -> tuple[Value, Value]:
    """Return ``a + ib`` times ``c + id``."""
    return a * c - b * d, a * d + b * c


@formula
def _four_points(*parts: Value) -> tuple[Value, ...]:
    """The transform of four complex values, given by their real and imaginary parts in turn."""
    (ar, br, cr, dr), (ai, bi, ci, di) = parts[::2], parts[1::2]
    even, odd = (ar + cr, ai + ci, br + dr, bi + di), (ar - cr, ai - ci, br - dr, bi - di)
    return (
        *(even[0] + even[2], even[1] + even[3], odd[0] + odd[3], odd[1] - odd[2]),
        *(even[0] - even[2], even[1] - even[3], odd[0] - odd[3], odd[1] + odd[2]),
    )


@formula
def untangle(
    real: Value, imag: Value, mirror_real: Value, mirror_imag: Value, cos: Value, sin: Value
) -> tuple[Value, Value]:
    """Return a bin of the real transform, from that bin and its mirror in the complex one.

    ``cos + i sin`` is the bin's turn. From the conjugates of the real transform's bins, the same
    step gives those of the complex one's.
    """
    odd = times(imag + mirror_imag, mirror_real - real, cos, sin)
    return 0.5 * (real + mirror_real + odd[0]), 0.5 * (imag - mirror_imag + odd[1])


@inlined
def transform(work: Buffer, spare: Buffer, radices: Buffer, turns: Buffer) -> None:
    """In a loop: transform in place, by decimation in frequency. ``spare`` is as large."""
    size, zero, half = len(turns) // 2, lanes.narrow(0.0), lanes.NARROW
    span = size
    for radix in radices:
        stride, span = 2 * size // span, span // radix
        apart = _PAIR * span
        for j in range(span):
            for at in range(_PAIR * j, _PAIR * size, radix * apart):
                if radix == 4:
                    b, c, d = at + apart, at + 2 * apart, at + 3 * apart
                    sums = _four_points(
                        lanes.read(work, at, zero),
                        lanes.read(work, at + half, zero),
                        lanes.read(work, b, zero),
                        lanes.read(work, b + half, zero),
                        lanes.read(work, c, zero),
                        lanes.read(work, c + half, zero),
                        lanes.read(work, d, zero),
                        lanes.read(work, d + half, zero),
                    )
                    lanes.write(work, at, sums[0])
                    lanes.write(work, at + half, sums[1])
                    for k in range(1, 4):
                        turn = np.uint64(j * k * stride)
                        value = times(sums[2 * k], sums[2 * k + 1], turns[turn, 0], turns[turn, 1])
                        lanes.write(work, at + k * apart, value[0])
                        lanes.write(work, at + k * apart + half, value[1])
                    continue
                for i in range(radix):
                    lanes.write(spare, _PAIR * i, lanes.read(work, at + i * apart, zero))
                    lanes.write(
                        spare, _PAIR * i + half, lanes.read(work, at + i * apart + half, zero)
                    )
                for k in range(radix):
                    real, imag, angle = zero, zero, j * k * stride
                    for i in range(radix):
                        turn = np.uint64(angle)
                        value = times(
                            lanes.read(spare, _PAIR * i, zero),
                            lanes.read(spare, _PAIR * i + half, zero),
                            turns[turn, 0],
                            turns[turn, 1],
                        )
                        real, imag = real + value[0], imag + value[1]
                        angle += k * span * stride
                        angle -= 2 * size if angle >= 2 * size else 0
                    lanes.write(work, at + k * apart, real)
                    lanes.write(work, at + k * apart + half, imag)
