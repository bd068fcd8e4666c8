"""The sufficient statistics of Gaussians with banded covariances, for ``[frames, bins]``."""

import numpy as np
import torch
from torch.nn import functional

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.compiling import compiled

_NEGLIGIBLE = np.float32(1e-8)  # a weight that float32 loses beside the frame's others
_CACHED_FRAMES = 2048  # whose statistics stay in the last cache, and outweigh the calls from Python
_TENSOR_FRAMES = 81_920  # which keep a GPU busy


def fastest_kind(frames: torch.Tensor) -> Array:
    """Return the frames for the loops if they are on the CPU."""
    return frames.float().contiguous().numpy() if frames.is_cpu else frames


def chunks(frames: Array) -> list[slice]:
    """Return the rows to take at a time."""
    step = _CACHED_FRAMES if on_loops(frames) else _TENSOR_FRAMES
    return [slice(start, start + step) for start in range(0, len(frames), step)]


@compiled
def _describe(frames: Buffer, centre: Buffer, lags: int) -> Buffer:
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


def describe(frames: Buffer, centre: Buffer, lags: int) -> Array:
    """Return for each frame: 1, its bins less ``centre``, and their products at each lag from 0."""
    if on_loops(frames):
        return _describe(frames, centre, lags)
    x = frames - centre
    products = (x * functional.pad(x[:, lag:], (0, lag)) for lag in range(lags))
    return torch.cat([x.new_ones(len(x), 1), x, *products], 1)


@compiled
def _weighted_sums(weights: Buffer, x: Buffer) -> Buffer:
    sums, zero = np.zeros((weights.shape[1], x.shape[1]), np.float32), lanes.wide(0.0)
    for t in range(len(x)):
        for k in range(len(sums)):
            if weights[t, k] > _NEGLIGIBLE:
                for f in range(0, x.shape[1], lanes.WIDE):
                    term = weights[t, k] * lanes.load(x, t, f, zero)
                    lanes.store(sums, k, f, lanes.load(sums, k, f, zero) + term)
    return sums


def weighted_sums(weights: Buffer, x: Buffer) -> Array:
    """Return ``weights.T @ x``, for posteriors: few of a frame's are far from zero."""
    return _weighted_sums(weights, x) if on_loops(x) else weights.T @ x
