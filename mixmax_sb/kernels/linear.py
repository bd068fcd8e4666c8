"""Operations across the bins of a frame: matrix products and the softmax.

The loops stand in for BLAS because they skip a matrix's zeros, start no threads of their own,
and give a row the same bits whether it comes alone or with others, which streaming relies on.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.compiling import inlined
from mixmax_sb.kernels.loops import Loop
from mixmax_sb.kernels.operations import (
    LEAST_EXPONENT,
    LOWEST,
    log,
    maximum,
    multiply_add,
    unbounded_exp,
)
from mixmax_sb.kernels.programs import empty, run_rows

_SPEEDS = 1.0, 1.7, 2.0  # of a product in strips of one, two and three registers, value for value


class Matrix(NamedTuple):
    """A constant ``[inputs, outputs]`` matrix for ``project``."""

    values: Buffer
    """For the loop: strips of columns, one under the other, without zero rows at their ends."""
    spans: Buffer = None
    """For the loop: each strip's first row, and the row after its last."""
    outputs: int = 0

    def packed(self) -> "Matrix":
        """Lay a tensor's values out for the loop: in wide strips, unless that adds many zeros."""
        values = self.values.numpy(force=True)
        spans = {width: _spans(values, width) for width in lanes.FILLERS}
        costs = (w * np.diff(spans[w]).sum() / s for w, s in zip(spans, _SPEEDS, strict=True))
        _, width = min(zip(costs, spans, strict=True))
        return _strips(values, spans[width], width)


def _spans(values: np.ndarray, width: int) -> np.ndarray:
    used = np.logical_or.reduceat(values.T != 0, np.arange(0, values.shape[1], width))
    return np.stack([used.argmax(1), len(values) - used[:, ::-1].argmax(1)], 1)


def _strips(values: np.ndarray, spans: np.ndarray, width: int) -> Matrix:
    strips = np.hsplit(np.pad(values, ((0, 0), (0, -values.shape[1] % width))), len(spans))
    rows = np.concatenate([s[first:stop] for s, (first, stop) in zip(strips, spans, strict=True)])
    room = np.empty(rows.size + 16, np.float32)
    aligned = room[-room.ctypes.data % 64 // 4 :][: rows.size].reshape(rows.shape)  # to cache lines
    aligned[:] = rows
    return Matrix(aligned, spans, values.shape[1])


@inlined
def row_product(
    x: Buffer, t: int, values: Buffer, spans: Buffer, out: Buffer, zero: Buffer
) -> None:
    """In a loop: store row ``t`` of ``x`` times a packed ``Matrix`` in that row of ``out``."""
    width, place, strip = values.shape[1], 0, 0
    while strip < len(spans):
        first, stop = spans[strip, 0], spans[strip, 1]
        a = b = c = zero
        alike = strip + 2 < len(spans)
        for other in range(strip + 1, strip + 3):
            alike = alike and spans[other, 0] == first and spans[other, 1] == stop
        if alike:  # Three strips at once keep the CPU busy.
            size = (stop - first) * width
            for i in range(np.uint64(first), np.uint64(stop)):
                a = multiply_add(x[t, i], lanes.read(values, place, zero), a)
                b = multiply_add(x[t, i], lanes.read(values, place + size, zero), b)
                c = multiply_add(x[t, i], lanes.read(values, place + 2 * size, zero), c)
                place += width
            lanes.store(out, t, (strip + 1) * width, b)
            lanes.store(out, t, (strip + 2) * width, c)
            place += 2 * size
        else:
            for i in range(np.uint64(first), np.uint64(stop)):
                a = multiply_add(x[t, i], lanes.read(values, place, zero), a)
                place += width
        lanes.store(out, t, strip * width, a)
        strip += 3 if alike else 1


@cache
def _product(width: int) -> Loop:
    filled = lanes.FILLERS[width]

    def product(x: Buffer, values: Buffer, spans: Buffer, out: Buffer) -> None:
        frames, zero = len(x), filled(0.0)
        for t in range(0, frames - 3, 4):
            place = 0
            for strip in range(len(spans)):
                a = b = c = d = zero
                for i in range(np.uint64(spans[strip, 0]), np.uint64(spans[strip, 1])):
                    row = lanes.read(values, place, zero)
                    a, b = multiply_add(x[t, i], row, a), multiply_add(x[t + 1, i], row, b)
                    c, d = multiply_add(x[t + 2, i], row, c), multiply_add(x[t + 3, i], row, d)
                    place += width
                lanes.store(out, t, strip * width, a)
                lanes.store(out, t + 1, strip * width, b)
                lanes.store(out, t + 2, strip * width, c)
                lanes.store(out, t + 3, strip * width, d)
        for t in range(frames - frames % 4, frames):
            row_product(x, t, values, spans, out, zero)

    return Loop(product, width)


def project(x: Buffer, matrix: Matrix) -> Array:
    """Return ``x @ matrix``."""
    if not on_loops(x):
        return x @ matrix.values
    out = empty(len(x), matrix.outputs)
    run_rows(_product(matrix.values.shape[1]), x, matrix.values, matrix.spans, out)
    return out


@Loop
def _softmax(scores: Buffer, offsets: Buffer, out: Buffer, log_totals: Buffer) -> None:
    zero, lowest = lanes.narrow(0.0), lanes.narrow(LOWEST)
    for t in range(len(scores)):
        bests, sums = lowest, zero
        for k in range(0, len(offsets), lanes.NARROW):
            joint = lanes.load(scores, t, k, lowest) + lanes.load(offsets, 0, k, zero)
            bests = maximum(bests, joint)
        best = lanes.greatest(bests)
        for k in range(0, len(offsets), lanes.NARROW):
            joint = lanes.load(scores, t, k, lowest) + lanes.load(offsets, 0, k, zero)
            shares = unbounded_exp(maximum(joint - best, LEAST_EXPONENT))
            lanes.store(out, t, k, shares)
            sums += shares  # The lanes past the row's end add next to nothing.
        total = lanes.total(sums) if len(offsets) > 1 else 1.0  # A single column fills all lanes.
        for k in range(0, len(offsets), lanes.NARROW):
            lanes.store(out, t, k, lanes.load(out, t, k, zero) * (1.0 / total))
        log_totals[t] = best + log(total)


def softmax(scores: Buffer, offsets: Buffer) -> tuple[Array, Array]:
    """Return the softmax of ``scores + offsets`` over the last axis, and the log of its divisor."""
    if not on_loops(scores):
        joint = scores + offsets
        return joint.softmax(-1), joint.logsumexp(-1)
    out, log_totals = empty(*scores.shape), empty(len(scores))
    run_rows(_softmax, scores, offsets, out, log_totals)
    return out, log_totals
