"""The sufficient statistics of Gaussians with banded covariances, for ``[frames, bins]``."""

import numpy as np
import torch
from torch.nn import functional

from mixmax_sb.maths import lanes
from mixmax_sb.maths.compiling import compiled
from mixmax_sb.maths.primitives import Array

_NEGLIGIBLE = np.float32(1e-8)  # a weight that float32 loses beside the frame's others


@compiled
def _describe(frames: Array, centre: Array, lags: int) -> Array:
    bins, zero = len(centre), lanes.wide(0.0)
    out = np.empty((len(frames), 1 + (1 + lags) * bins), np.float32)
    for t in range(len(frames)):
        out[t, 0] = 1.0
        # Each part spills past its end, into the next, which is written after it.
        for f in range(0, bins, lanes.WIDE):
            x = lanes.load(frames, t, f, zero) - lanes.load(centre, 0, f, zero)
            lanes.store(out, t, 1 + f, x)
        for lag in range(lags):
            for f in range(0, bins, lanes.WIDE):
                x = lanes.load(frames, t, f, zero) - lanes.load(centre, 0, f, zero)
                above = lanes.load(frames, t, f + lag, zero) - lanes.load(centre, 0, f + lag, zero)
                lanes.store(out, t, 1 + (1 + lag) * bins + f, x * above)
    return out


def describe(frames: Array, centre: Array, lags: int) -> Array:
    """Return for each frame: 1, its bins less ``centre``, and their products at each lag from 0."""
    if type(frames) is np.ndarray:
        return _describe(frames, centre, lags)
    x = frames - centre
    products = (x * functional.pad(x[:, lag:], (0, lag)) for lag in range(lags))
    return torch.cat([x.new_ones(len(x), 1), x, *products], 1)


@compiled
def _weighted_sums(weights: Array, x: Array) -> Array:
    sums, zero = np.zeros((weights.shape[1], x.shape[1]), np.float32), lanes.wide(0.0)
    for t in range(len(x)):
        for k in range(len(sums)):
            if weights[t, k] > _NEGLIGIBLE:
                for f in range(0, x.shape[1], lanes.WIDE):
                    term = weights[t, k] * lanes.load(x, t, f, zero)
                    lanes.store(sums, k, f, lanes.load(sums, k, f, zero) + term)
    return sums


def weighted_sums(weights: Array, x: Array) -> Array:
    """Return ``weights.T @ x``, for posteriors: few of a frame's are far from zero."""
    return _weighted_sums(weights, x) if type(x) is np.ndarray else weights.T @ x
