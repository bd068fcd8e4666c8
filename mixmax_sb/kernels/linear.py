"""Operations across the bins of a frame: matrix products and the softmax.

The loops stand in for BLAS because they skip a matrix's zeros, start no threads of their own,
and give a row the same bits whether it comes alone or with others, which streaming relies on.
"""

from typing import NamedTuple

import numpy as np

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.compiling import compiled
from mixmax_sb.kernels.operations import (
    LEAST_EXPONENT,
    formula,
    log,
    maximum,
    multiply_add,
    unbounded_exp,
)
from mixmax_sb.kernels.tape import run

_WIDE_SPEED = 1.3  # of a product in wide strips over one in narrow strips, value for value


class Matrix(NamedTuple):
    """A constant ``[inputs, outputs]`` matrix for ``project``."""

    values: Buffer
    """For the loop: strips of columns, one under the other, without zero rows at their ends."""
    spans: Buffer = None
    """For the loop: each strip's first row, and the row after its last."""
    outputs: int = 0

    def packed(self) -> "Matrix":
        """Lay a tensor's values out for the loop: in wide strips, unless that adds many zeros."""
        wide, narrow = (
            _strips(self.values.numpy(force=True), n) for n in (lanes.WIDE, lanes.NARROW)
        )
        return wide if wide.values.size < _WIDE_SPEED * narrow.values.size else narrow


def _strips(values: np.ndarray, width: int) -> Matrix:
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % width)))
    strips = np.split(padded, padded.shape[1] // width, axis=1)
    used = np.array([strip.any(1) for strip in strips])
    spans = np.stack([used.argmax(1), len(values) - used[:, ::-1].argmax(1)], 1)
    rows = np.concatenate([s[first:stop] for s, (first, stop) in zip(strips, spans, strict=True)])
    room = np.empty(rows.size + 16, np.float32)
    aligned = room[-room.ctypes.data % 64 // 4 :][: rows.size].reshape(rows.shape)  # to cache lines
    aligned[:] = rows
    return Matrix(aligned, spans, values.shape[1])


@formula
def _multiply(x: Buffer, values: Buffer, spans: Buffer, out: Buffer, zero: Buffer) -> None:
    frames, width = len(x), values.shape[1]
    for t in range(0, frames - 3, 4):
        row = 0
        for strip in range(len(spans)):
            a = b = c = d = zero
            for i in range(np.uint64(spans[strip, 0]), np.uint64(spans[strip, 1])):
                column = lanes.load(values, row, 0, zero)
                a, b = multiply_add(x[t, i], column, a), multiply_add(x[t + 1, i], column, b)
                c, d = multiply_add(x[t + 2, i], column, c), multiply_add(x[t + 3, i], column, d)
                row += 1
            lanes.store(out, t, strip * width, a)
            lanes.store(out, t + 1, strip * width, b)
            lanes.store(out, t + 2, strip * width, c)
            lanes.store(out, t + 3, strip * width, d)
    for t in range(frames - frames % 4, frames):
        row = 0
        for strip in range(len(spans)):
            a = zero
            for i in range(np.uint64(spans[strip, 0]), np.uint64(spans[strip, 1])):
                a = multiply_add(x[t, i], lanes.load(values, row, 0, zero), a)
                row += 1
            lanes.store(out, t, strip * width, a)


@compiled
def product(x: Buffer, values: Buffer, spans: Buffer, out: Buffer) -> None:
    """Store ``x`` times a packed ``Matrix``."""
    if values.shape[1] == lanes.WIDE:
        _multiply(x, values, spans, out, lanes.wide(0.0))
    else:
        _multiply(x, values, spans, out, lanes.narrow(0.0))


def project(x: Buffer, matrix: Matrix) -> Array:
    """Return ``x @ matrix``."""
    if not on_loops(x):
        return x @ matrix.values
    out = np.empty((len(x), matrix.outputs), np.float32)
    run(product, x, matrix.values, matrix.spans, out)
    return out


@compiled
def _softmax(scores: Buffer, offsets: Buffer, out: Buffer, log_totals: Buffer) -> None:
    zero = lanes.narrow(0.0)
    for t in range(len(scores)):
        best, total = -3e38, 0.0
        for k in range(len(offsets)):
            out[t, k] = scores[t, k] + offsets[k]
            best = max(best, out[t, k])
        for k in range(0, len(offsets), lanes.NARROW):
            exponent = maximum(lanes.load(out, t, k, zero) - best, LEAST_EXPONENT)
            lanes.store(out, t, k, unbounded_exp(exponent))
        for k in range(len(offsets)):
            total += out[t, k]
        for k in range(0, len(offsets), lanes.NARROW):
            lanes.store(out, t, k, lanes.load(out, t, k, zero) / total)
        log_totals[t] = best + log(total)


def softmax(scores: Buffer, offsets: Buffer) -> tuple[Array, Array]:
    """Return the softmax of ``scores + offsets`` over the last axis, and the log of its divisor."""
    if not on_loops(scores):
        joint = scores + offsets
        return joint.softmax(-1), joint.logsumexp(-1)
    out, log_totals = np.empty_like(scores), np.empty(len(scores), np.float32)
    run(_softmax, scores, offsets, out, log_totals)
    return out, log_totals
