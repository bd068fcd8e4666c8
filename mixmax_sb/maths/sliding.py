"""Operations along time: weighted means and extremes over a sliding window.

``x`` is ``[..., rows, bins]`` and ``weights`` is ``[..., rows, 1]``. The window of row ``t``
starts at row ``t - before``. Rows outside the array count as rows of weight zero, and a row
whose window has no weight keeps its own value.
"""

import numpy as np
import torch
from torch.nn import functional

from mixmax_sb.maths.compiling import compiled
from mixmax_sb.maths.primitives import Array, maximum

_LOWEST = -3e38


@compiled
def _mean(x: Array, weights: Array, taps: Array, before: int, start: int, stride: int) -> Array:
    rows, bins = x.shape
    out = np.zeros(((rows - start + stride - 1) // stride, bins), np.float32)
    totals = np.empty((len(out), 1), np.float32)
    for row in range(len(out)):
        centre = start + row * stride
        first, stop = max(centre - before, 0), min(centre - before + len(taps), rows)
        window, counts, shape = x[first:stop], weights[first:stop], taps[first + before - centre :]
        total = 0.0
        for i in range(len(window)):
            total += shape[i] * counts[i, 0]
        totals[row, 0] = total
        if total == 0.0:
            for f in range(bins):
                out[row, f] = x[centre, f]
            continue
        last, scale = len(window) - 1, 1.0 / total
        for i in range(0, len(window), 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = scale * shape[i] * counts[i, 0]
            b = scale * shape[j] * counts[j, 0] if j > i else 0.0
            c = scale * shape[k] * counts[k, 0] if k > j else 0.0
            d = scale * shape[m] * counts[m, 0] if m > k else 0.0
            for f in range(bins):
                near, far = a * window[i, f] + b * window[j, f], c * window[k, f] + d * window[m, f]
                out[row, f] += near + far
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
    out = np.full((rows - start, bins), -3e38, np.float32)
    factor = np.float32(sign)
    for row in range(len(out)):
        origin = start + row - before
        for i in range(max(origin, 0), min(origin + width, rows)):
            if weights[i, 0] > 0.0:
                for f in range(bins):
                    out[row, f] = maximum(out[row, f], factor * x[i, f])
        for f in range(bins):
            out[row, f] = factor * out[row, f] if out[row, f] > -1e38 else x[start + row, f]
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
