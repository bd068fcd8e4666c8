"""The sufficient statistics of Gaussians with banded covariances, for ``[frames, bins]``."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.loops import Loop
from mixmax_sb.kernels.programs import EXAMPLE_FRAMES, Program, empty, run_rows

_NEGLIGIBLE = np.float32(1e-8)  # a weight that float32 loses beside the frame's others
_SUMMED_FRAMES = 8192  # in float32
_TENSOR_FRAMES = 81_920  # which keep a GPU busy


def fastest_kind(frames: torch.Tensor) -> Array:
    """Return the frames for the loops if they are on the CPU."""
    return frames.float().contiguous().numpy() if frames.is_cpu else frames


def chunks(frames: Array) -> list[slice]:
    """Return the rows to take at a time."""
    step = _SUMMED_FRAMES if on_loops(frames) else _TENSOR_FRAMES
    return [slice(start, start + step) for start in range(0, len(frames), step)]


def in_tiles(step: Callable[[Buffer], Array], like: Buffer) -> Callable[[Buffer], Array]:
    """Return ``step``, which gives a number for each frame. Its loops stay within the cache."""
    if not on_loops(like):
        return step
    program = Program(lambda frames, _: step(frames), (EXAMPLE_FRAMES, like.shape[1]))
    return lambda frames: program(frames, frames, len(frames), empty(len(frames)))


@Loop
def _describe(frames: Buffer, centre: Buffer, lags: int, out: Buffer) -> None:
    bins, zero = len(centre), lanes.wide(0.0)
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


def describe(frames: Buffer, centre: Buffer, lags: int) -> Array:
    """Return for each frame: 1, its bins less ``centre``, and their products at each lag from 0."""
    if on_loops(frames):
        out = empty(len(frames), 1 + (1 + lags) * len(centre))
        run_rows(_describe, frames, centre, lags, out)
        return out
    x = frames - centre
    products = (x * functional.pad(x[:, lag:], (0, lag)) for lag in range(lags))
    return torch.cat([x.new_ones(len(x), 1), x, *products], 1)


@Loop
def _add_weighted(weights: Buffer, x: Buffer, sums: Buffer) -> None:
    zero = lanes.wide(0.0)
    for t in range(len(x)):
        for k in range(len(sums)):
            if weights[t, k] > _NEGLIGIBLE:
                for f in range(0, x.shape[1], lanes.WIDE):
                    term = weights[t, k] * lanes.load(x, t, f, zero)
                    lanes.store(sums, k, f, lanes.load(sums, k, f, zero) + term)


def add_weighted(weights: Buffer, x: Buffer, sums: Buffer) -> None:
    """Add ``weights.T @ x`` to ``sums``, for posteriors: few of a frame's are far from zero."""
    if on_loops(x):
        run_rows(_add_weighted, weights, x, sums)
    else:
        sums += weights.T @ x
