"""Operations across the bins of a frame: matrix products and the softmax.

The loops stand in for BLAS because they skip a matrix's zeros, start no threads of their own,
and give a row the same bits whether it comes alone or with others, which streaming relies on.
"""

from typing import NamedTuple

import numpy as np
import torch

from mixmax_sb.maths.compiling import compiled
from mixmax_sb.maths.primitives import Array, decay

_LANES = 16  # float32 values in the widest vector register


class Matrix(NamedTuple):
    """A constant ``[inputs, outputs]`` matrix for ``project``."""

    values: Array
    spans: Array = None
    """For the loop: the columns that are not all zero, for each four rows."""

    def packed(self) -> "Matrix":
        """Lay a tensor's values out for the loop."""
        values = self.values.detach().cpu().numpy()
        values = np.pad(values, ((0, -len(values) % 4), (0, 0))).astype(np.float32, order="C")
        columns = values.shape[1]
        used = values.reshape(-1, 4, columns).any(1)
        first = used.argmax(1) // _LANES * _LANES
        stop = np.minimum(-((used[:, ::-1].argmax(1) - columns) // _LANES) * _LANES, columns)
        return Matrix(values, np.stack([first, stop], 1).astype(np.uint64))


def _accumulate(x: Array, values: Array, spans: Array, out: Array) -> None:
    frames, last = x.shape[0], x.shape[1] - 1
    for t in range(0, frames - 3, 4):
        for group in range(len(spans)):
            i = 4 * group
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = x[t, i], x[t, j], x[t, k], x[t, m]
            b = x[t + 1, i], x[t + 1, j], x[t + 1, k], x[t + 1, m]
            c = x[t + 2, i], x[t + 2, j], x[t + 2, k], x[t + 2, m]
            d = x[t + 3, i], x[t + 3, j], x[t + 3, k], x[t + 3, m]
            for f in range(spans[group, 0], spans[group, 1]):
                p, q, r, s = values[i, f], values[i + 1, f], values[i + 2, f], values[i + 3, f]
                out[t, f] = out[t, f] + a[0] * p + a[1] * q + a[2] * r + a[3] * s
                out[t + 1, f] = out[t + 1, f] + b[0] * p + b[1] * q + b[2] * r + b[3] * s
                out[t + 2, f] = out[t + 2, f] + c[0] * p + c[1] * q + c[2] * r + c[3] * s
                out[t + 3, f] = out[t + 3, f] + d[0] * p + d[1] * q + d[2] * r + d[3] * s
    for t in range(frames - frames % 4, frames):
        for group in range(len(spans)):
            i = 4 * group
            a = x[t, i], x[t, min(i + 1, last)], x[t, min(i + 2, last)], x[t, min(i + 3, last)]
            for f in range(spans[group, 0], spans[group, 1]):
                p, q, r, s = values[i, f], values[i + 1, f], values[i + 2, f], values[i + 3, f]
                out[t, f] = out[t, f] + a[0] * p + a[1] * q + a[2] * r + a[3] * s


accumulate_product = compiled(_accumulate, fastmath={"contract"})
"""Add ``x @ values`` to ``out``, with the sums in a fixed order."""


def project(x: Array, matrix: Matrix) -> Array:
    """Return ``x @ matrix``."""
    if type(x) is not np.ndarray:
        return x @ matrix.values
    out = np.zeros((len(x), matrix.values.shape[1]), np.float32)
    accumulate_product(x, *matrix, out)
    return out


@compiled
def _softmax(scores: Array, offsets: Array) -> Array:
    out = np.empty(scores.shape, np.float32)
    for t in range(len(scores)):
        best, total = -3e38, 0.0
        for k in range(len(offsets)):
            best = max(best, scores[t, k] + offsets[k])
        for k in range(len(offsets)):
            out[t, k] = decay(best - (scores[t, k] + offsets[k]))
            total += out[t, k]
        for k in range(len(offsets)):
            out[t, k] /= total
    return out


def softmax(scores: Array, offsets: Array) -> Array:
    """Return the softmax of ``scores + offsets`` over the last axis."""
    if type(scores) is np.ndarray:
        return _softmax(scores, offsets)
    return torch.softmax(scores + offsets, dim=-1)
