"""What a stream keeps from one chunk to the next, and the windows that slide over it."""

from typing import Any

import numpy as np

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer
from mixmax_sb.kernels.compiling import compiled
from mixmax_sb.kernels.operations import formula
from mixmax_sb.kernels.sliding import extreme_loop, mean_loop, weight_loop
from mixmax_sb.kernels.tape import run

MAX_CHUNK_FRAMES = 64
"""The most frames that a stream may bring at a time."""

# In these loops, ``weights`` and ``kept`` hold the rows that have passed and then room for a chunk
# more, of which the first ``used[0]`` are taken. The new rows' weights are already there.


@formula
def _recent(kept: Buffer, used: Buffer, before: int, new: int) -> Buffer:
    end = len(kept) - MAX_CHUNK_FRAMES + used[0]
    return kept[end - before : end + new]


@formula
def _continued(x: Buffer, kept: Buffer, used: Buffer, before: int) -> Buffer:
    rows, zero = _recent(kept, used, before, len(x)), lanes.wide(0.0)
    for t in range(len(x)):
        for f in range(0, x.shape[1], lanes.WIDE):
            lanes.store(rows, before + t, f, lanes.load(x, t, f, zero))
    return rows


@compiled
def _trailing_mean(
    x: Buffer, kept: Buffer, weights: Buffer, used: Buffer, taps: Buffer, out: Buffer
) -> None:
    before = len(taps) - 1
    rows, counts = _continued(x, kept, used, before), _recent(weights, used, before, len(x))
    mean_loop(rows, counts, taps, before, before, np.int64(1), out)


@compiled
def _trailing_weight(weights: Buffer, used: Buffer, taps: Buffer, out: Buffer) -> None:
    before = len(taps) - 1
    weight_loop(_recent(weights, used, before, len(out)), taps, before, before, np.int64(1), out)


@compiled
def _trailing_minimum(
    x: Buffer, kept: Buffer, weights: Buffer, used: Buffer, width: int, out: Buffer
) -> None:
    rows, counts = _continued(x, kept, used, width - 1), _recent(weights, used, width - 1, len(x))
    extreme_loop(rows, counts, np.float64(-1), width, width - 1, width - 1, out)


class Memory:
    """A stream's state, by name. All of it starts as zeros.

    Arguments
    ---------
    longest : int
        The frames in the longest window.

    Attributes
    ----------
    windows : dict
        For each sliding window, the rows that have passed, and then room for a chunk.
    states : dict
        For each recurrence, its ``[1, size]`` state.

    Example
    -------
    >>> memory, one = Memory(longest=10), np.ones((1, 1), np.float32)
    >>> for value in 3, 5:
    ...     memory.advance(one)
    ...     print(memory.minimum(value * one, 2, "least").item())
    3.0
    3.0
    """

    def __init__(self, longest: int) -> None:
        self.windows: dict[str, np.ndarray] = {}
        self.states: dict[str, np.ndarray] = {}
        self._weights = np.zeros((longest + MAX_CHUNK_FRAMES, 1), np.float32)
        self._used, self._arrived = np.zeros(1, np.int64), 0
        self._claimed: set[str] = set()

    def advance(self, weights: Buffer) -> None:
        """Move on to the next chunk, whose frames have these ``[frames, 1]`` weights."""
        used, self._arrived = self._used.item() + self._arrived, len(weights)
        if used + len(weights) > MAX_CHUNK_FRAMES:
            for rows in self._weights, *self.windows.values():
                rows[:-MAX_CHUNK_FRAMES] = rows[used:][: len(rows) - MAX_CHUNK_FRAMES]
            used = 0
        self._used[0], start = used, len(self._weights) - MAX_CHUNK_FRAMES + used
        self._weights[start : start + len(weights)] = weights
        self._claimed.clear()

    def _claim(self, kept: dict[str, np.ndarray], name: str, *shape: int) -> np.ndarray:
        if name in self._claimed:
            raise ValueError(f"Two statistics of the stream are named {name!r}. Rename one.")
        self._claimed.add(name)
        return kept[name] if name in kept else kept.setdefault(name, np.zeros(shape, np.float32))

    def _slide(self, loop: Any, x: Buffer, width: int, window: Any, name: str) -> Array:
        kept = self._claim(self.windows, name, width - 1 + MAX_CHUNK_FRAMES, x.shape[1])
        run(loop, x, kept, self._weights, self._used, window, out := np.empty_like(x))
        return out

    def mean(self, x: Array, taps: np.ndarray, name: str) -> Array:
        """Return the mean under ``taps`` that end at each of the chunk's frames."""
        return self._slide(_trailing_mean, x, len(taps), taps, name)

    def weight(self, taps: np.ndarray) -> Array:
        """Return the total weight of such a mean."""
        out = np.empty((self._arrived, 1), np.float32)
        run(_trailing_weight, self._weights, self._used, taps, out)
        return out

    def minimum(self, x: Array, width: int, name: str) -> Array:
        """Return the minimum of the ``width`` rows that end at each of the chunk's frames."""
        return self._slide(_trailing_minimum, x, width, width, name)

    def state(self, size: int, name: str) -> np.ndarray:
        """Return the state that a recurrence left after the last chunk."""
        return self._claim(self.states, name, 1, size)
