"""Operations along time: weighted means and extremes over a sliding window.

``x`` is ``[..., rows, bins]`` and ``weights`` is ``[..., rows, 1]``. The window of row ``t``
starts at row ``t - before``. Rows outside the array count as rows of weight zero, and a row
whose window has no weight keeps its own value.
"""

import numpy as np
import torch
from torch.nn import functional

from mixmax_sb.maths import lanes
from mixmax_sb.maths.compiling import compiled
from mixmax_sb.maths.primitives import Array, maximum, multiply_add, where

_LOWEST = -3e38


@compiled
def _mean(x: Array, weights: Array, taps: Array, before: int, start: int, stride: int) -> Array:
    rows, bins = x.shape
    out = np.empty(((rows - start + stride - 1) // stride, bins), np.float32)
    totals, shares = np.empty((len(out), 1), np.float32), np.empty_like(taps)
    zero = lanes.wide(0.0)
    for row in range(len(out)):
        centre = start + row * stride
        first, stop = max(centre - before, 0), min(centre - before + len(taps), rows)
        counts, shape, total = weights[first:stop], taps[first + before - centre :], 0.0
        for i in range(len(counts)):
            shares[i] = shape[i] * counts[i, 0]
            total += shares[i]
        totals[row, 0] = total
        for f in range(0, bins, lanes.WIDE):
            mean = zero
            for i in range(len(counts)):
                mean = multiply_add(shares[i], lanes.load(x, first + i, f, zero), mean)
            lanes.store(out, row, f, mean / total if total else lanes.load(x, centre, f, zero))
    return out, totals


def sliding_mean(
    x: Array, weights: Array, taps: np.ndarray, before: int, start: int = 0, stride: int = 1
) -> tuple[Array, Array]:
    """Return the mean under ``taps`` and its total weight, for the rows ``start::stride``."""
    if type(x) is np.ndarray:
        return _mean(x, weights, taps, before, start, stride)
    stacked = torch.cat([x * weights, weights], -1)
    bins = stacked.shape[-1]
    padded = functional.pad(stacked.mT, (before, len(taps) - 1 - before))
    kernel = torch.as_tensor(taps).to(x).expand(bins, 1, -1)
    sums = functional.conv1d(padded[..., start:], kernel, stride=stride, groups=bins).mT
    totals = sums[..., -1:]
    mean = sums[..., :-1] / totals.clamp(min=1e-9)
    return torch.where(totals > 0, mean, x[:, start::stride]), totals


@compiled
def _extreme(x: Array, weights: Array, sign: float, width: int, before: int, start: int) -> Array:
    rows, bins = x.shape
    out, factor, zero = np.empty((rows - start, bins), np.float32), np.float32(sign), lanes.wide(0.0)
    for row in range(len(out)):
        origin = start + row - before
        first, counts = max(origin, 0), weights[max(origin, 0) : origin + width]
        for f in range(0, bins, lanes.WIDE):
            best = lanes.wide(_LOWEST)
            for i in range(len(counts)):
                if counts[i, 0] > 0.0:
                    best = maximum(best, factor * lanes.load(x, first + i, f, zero))
            own = lanes.load(x, start + row, f, zero)
            lanes.store(out, row, f, where(best > _LOWEST / 2, factor * best, own))
    return out


def sliding_extreme(
    x: Array, weights: Array, sign: float, width: int, before: int, start: int = 0
) -> Array:
    """Return the maximum (``sign`` 1) or minimum (-1), for the rows from ``start``."""
    if type(x) is np.ndarray:
        return _extreme(x, weights, sign, width, before, start)
    signed = torch.where(weights > 0, sign * x, _LOWEST).mT
    padded = functional.pad(signed, (before, width - 1 - before), value=_LOWEST)
    best = functional.max_pool1d(padded[..., start:], width, stride=1).mT
    return torch.where(best > _LOWEST / 2, sign * best, x[:, start:])
