"""Move the cells of ``[..., frames, bins]`` arrays along time or frequency."""

import numpy as np
import torch
from torch.nn import functional

from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.carried import Carried
from mixmax_sb.kernels.compiling import compiled
from mixmax_sb.kernels.tape import run


@compiled
def copy_cells(x: Buffer, rows: int, columns: int, out: Buffer) -> None:
    """Copy ``x[t + rows, f + columns]`` to ``out[t, f]``, wherever both exist."""
    first = max(-columns, 0)
    count = min(out.shape[1], x.shape[1] - columns) - first
    for t in range(max(-rows, 0), min(len(out), len(x) - rows)):
        source, target = x[t + rows, first + columns :], out[t, first:]
        for f in range(count):
            target[f] = source[f]


def window(x: Buffer, frame: int, first: int, bins: int) -> Array:
    """Return ``bins`` bins from ``first`` on, of the frame so many later; zeros outside ``x``."""
    if not on_loops(x):
        return functional.pad(x, (-first, int(first + bins - x.shape[-1]), -frame, frame))
    run(copy_cells, x, frame, first, out := np.zeros((len(x), bins), np.float32))
    return out


def previous(x: Buffer, state: Buffer) -> Array:
    """Return each frame's predecessor. In a stream, ``state`` carries the last to the next."""
    if isinstance(state, Carried):
        return state.swap(x)
    out = window(x, -1, 0, x.shape[-1])
    if on_loops(x):
        run(copy_cells, state, 0, 0, out)
        run(copy_cells, x, len(x) - 1, 0, state)
    return out


def join(low: Buffer, high: Buffer, overlap: int = 0) -> Array:
    """Return the bins of ``low``, and then those of ``high`` but its first ``overlap``."""
    if not on_loops(low):
        return torch.cat([low, high[..., overlap:]], -1)
    out = np.empty((len(low), low.shape[1] + high.shape[1] - overlap), np.float32)
    run(copy_cells, high, 0, overlap - low.shape[1], out)
    run(copy_cells, low, 0, 0, out)
    return out
