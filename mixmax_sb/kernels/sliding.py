"""Operations along time: weighted means and extremes over a sliding window.

``x`` is ``[..., rows, bins]`` and ``weights`` is ``[..., rows, 1]``. The window of row ``t``
starts at row ``t - before``. Rows outside the array count as rows of weight zero, and a row
whose window has no weight keeps its own value.
"""

import numpy as np
import torch
from torch.nn import functional

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.compiling import compiled
from mixmax_sb.kernels.graphs import recording
from mixmax_sb.kernels.operations import maximum, multiply_add, where

LOWEST = -3e38


@compiled
def mean_loop(
    x: Buffer, weights: Buffer, taps: Buffer, before: int, start: int, stride: int, out: Buffer
) -> None:
    (rows, bins), shares, zero = x.shape, np.empty(len(taps), np.float32), lanes.wide(0.0)
    for row in range(len(out)):
        centre = start + row * stride
        first, stop = max(centre - before, 0), min(centre - before + len(taps), rows)
        counts, shape, total = weights[first:stop], taps[first + before - centre :], 0.0
        for i in range(len(counts)):
            shares[i] = shape[i] * counts[i, 0]
        # Summed apart: in a loop that stores, the order would depend on where the arrays lie.
        for i in range(len(counts)):
            total += shares[i]
        for f in range(0, bins, lanes.WIDE):
            mean = zero
            for i in range(len(counts)):
                mean = multiply_add(shares[i], lanes.load(x, first + i, f, zero), mean)
            lanes.store(out, row, f, mean / total if total else lanes.load(x, centre, f, zero))


def _blocks(x: np.ndarray, stride: int) -> np.ndarray:
    return np.empty((-(-len(x) // stride), x.shape[1]), np.float32)


def _convolve(x: torch.Tensor, taps: np.ndarray, before: int, stride: int) -> torch.Tensor:
    bins = int(x.shape[-1])
    padded = functional.pad(x.transpose(1, 2), (before, len(taps) - 1 - before))
    kernel = torch.as_tensor(taps).to(x).expand(bins, 1, -1)
    return functional.conv1d(padded, kernel, stride=stride, groups=bins).transpose(1, 2)


def sliding_mean(
    x: Buffer, weights: Buffer, taps: np.ndarray, before: int, stride: int = 1
) -> Array:
    """Return the mean under ``taps``, for the rows ``::stride``."""
    if on_loops(x):
        mean_loop(x, weights, taps, before, 0, stride, out := _blocks(x, stride))
        return out
    sums = _convolve(torch.cat([x * weights, weights], -1), taps, before, stride)
    totals = sums[..., -1:]
    return torch.where(totals > 0, sums[..., :-1] / totals.clamp(min=1e-9), x[:, ::stride])


@compiled
def weight_loop(
    weights: Buffer, taps: Buffer, before: int, start: int, stride: int, out: Buffer
) -> None:
    for row in range(len(out)):
        origin, total = start + row * stride - before, 0.0
        for i in range(max(-origin, 0), min(len(weights) - origin, len(taps))):
            total += taps[i] * weights[origin + i, 0]
        out[row, 0] = total


def sliding_weight(weights: Buffer, taps: np.ndarray, before: int, stride: int = 1) -> Array:
    """Return the total weight of such a mean."""
    if on_loops(weights):
        weight_loop(weights, taps, before, 0, stride, out := _blocks(weights, stride))
        return out
    return _convolve(weights, taps, before, stride)


@compiled
def extreme_loop(
    x: Buffer, weights: Buffer, sign: float, width: int, before: int, start: int, out: Buffer
) -> None:
    bins, factor, zero = x.shape[1], np.float32(sign), lanes.wide(0.0)
    for row in range(len(out)):
        origin = start + row - before
        first, counts = max(origin, 0), weights[max(origin, 0) : origin + width]
        for f in range(0, bins, lanes.WIDE):
            best = lanes.wide(LOWEST)
            for i in range(len(counts)):
                if counts[i, 0] > 0.0:
                    best = maximum(best, factor * lanes.load(x, first + i, f, zero))
            own = lanes.load(x, start + row, f, zero)
            lanes.store(out, row, f, where(best > LOWEST / 2, factor * best, own))


def sliding_extreme(x: Buffer, weights: Buffer, sign: float, width: int, before: int) -> Array:
    """Return the maximum (``sign`` 1) or the minimum (-1)."""
    if on_loops(x):
        extreme_loop(x, weights, sign, width, before, 0, out := np.empty_like(x))
        return out
    signed = torch.where(weights > 0, sign * x, LOWEST).transpose(1, 2)
    padded = functional.pad(signed, (before, width - 1 - before), value=LOWEST)
    if recording():  # torch.export takes the length of a 1-D pool for fixed.
        best = functional.max_pool2d(padded[:, :, None], (1, width), 1)[:, :, 0].transpose(1, 2)
    else:
        best = functional.max_pool1d(padded, width, stride=1).transpose(1, 2)
    return torch.where(best > LOWEST / 2, sign * best, x)
