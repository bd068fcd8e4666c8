"""What a stream keeps from one chunk to the next, and the windows that slide over it."""

from typing import Any

import numpy as np

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer
from mixmax_sb.kernels.compiling import inlined
from mixmax_sb.kernels.loops import Loop
from mixmax_sb.kernels.programs import empty, run
from mixmax_sb.kernels.sliding import extreme_loop, mean_loop, weight_loop

MAX_CHUNK_FRAMES = 64
"""The most frames that a stream may bring at a time."""

# In these loops, ``weights`` and ``kept`` hold the rows that have passed and then room for a chunk
# more, of which the first ``used[0]`` are taken. The new rows' weights are already there.
# ``used[1]`` is the number of new rows, and ``used[2]`` of the oldest that make room for them.

_mean, _weight, _extreme = map(inlined, (mean_loop, weight_loop, extreme_loop))


@inlined
def _recent(kept: Buffer, used: Buffer, before: int, new: int) -> Buffer:
    end = len(kept) - MAX_CHUNK_FRAMES + used[0]
    return kept[end - before : end + new]


@inlined
def _continued(x: Buffer, kept: Buffer, used: Buffer, before: int) -> Buffer:
    rows, zero = _recent(kept, used, before, len(x)), lanes.wide(0.0)
    for t in range(len(kept) - MAX_CHUNK_FRAMES if used[2] else 0):
        for f in range(0, x.shape[1], lanes.WIDE):
            lanes.store(kept, t, f, lanes.load(kept, t + used[2], f, zero))
    for t in range(len(x)):
        for f in range(0, x.shape[1], lanes.WIDE):
            lanes.store(rows, before + t, f, lanes.load(x, t, f, zero))
    return rows


@Loop
def _advance(new: Buffer, weights: Buffer, used: Buffer) -> None:
    taken = used[0] + used[1]
    used[2] = taken if taken + len(new) > MAX_CHUNK_FRAMES else 0
    used[0], used[1] = taken - used[2], len(new)
    _continued(new, weights, used, 0)


@Loop
def _keep(x: Buffer, kept: Buffer, used: Buffer) -> None:
    _continued(x, kept, used, 0)


@Loop
def _trailing_mean(
    x: Buffer, kept: Buffer, weights: Buffer, used: Buffer, keys: Buffer, taps: Buffer, out: Buffer
) -> None:
    before = len(taps) - 1
    rows, counts = _continued(x, kept, used, before), _recent(weights, used, before, len(x))
    _mean(rows, counts, _recent(keys, used, before, len(x)), taps, before, before, 1, out)


@Loop
def _trailing_weight(
    weights: Buffer, used: Buffer, keys: Buffer, taps: Buffer, out: Buffer
) -> None:
    before = len(taps) - 1
    counts, own = _recent(weights, used, before, len(out)), _recent(keys, used, before, len(out))
    _weight(counts, own, taps, before, before, 1, out)


@Loop
def _trailing_minimum(
    x: Buffer, kept: Buffer, weights: Buffer, used: Buffer, width: int, out: Buffer
) -> None:
    rows, counts = _continued(x, kept, used, width - 1), _recent(weights, used, width - 1, len(x))
    _extreme(rows, counts, -1.0, width, width - 1, width - 1, out)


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
        self._used, self._arrived = np.zeros(3, np.int64), 0
        self._claimed: set[str] = set()

    def advance(self, weights: Buffer) -> None:
        """Move on to the next chunk, whose frames have these ``[frames, 1]`` weights."""
        run(_advance, weights, self._weights, self._used)
        self._arrived = len(weights)
        self._claimed.clear()

    def _claim(self, kept: dict[str, np.ndarray], name: str, *shape: int) -> np.ndarray:
        if name in self._claimed:
            raise ValueError(f"Two statistics of the stream are named {name!r}. Rename one.")
        self._claimed.add(name)
        return kept[name] if name in kept else kept.setdefault(name, np.zeros(shape, np.float32))

    def _slide(self, loop: Loop, x: Buffer, width: int, name: str, *window: Any) -> Array:
        kept = self._claim(self.windows, name, width - 1 + MAX_CHUNK_FRAMES, x.shape[1])
        run(loop, x, kept, self._weights, self._used, *window, out := empty(*x.shape))
        return out

    def keys(self, x: Array, width: int, name: str) -> Buffer:
        """Keep ``sliding_mean``'s keys for windows up to that width, and return them for these."""
        run(
            _keep,
            x,
            kept := self._claim(self.windows, name, width + MAX_CHUNK_FRAMES, 1),
            self._used,
        )
        return kept

    def mean(self, x: Array, taps: np.ndarray, name: str, keys: Buffer = None) -> Array:
        """Return the mean under ``taps`` that end at each of the chunk's frames."""
        keys = self._weights if keys is None else keys
        return self._slide(_trailing_mean, x, len(taps), name, keys, taps)

    def weight(self, taps: np.ndarray, keys: Buffer = None) -> Array:
        """Return the total weight of such a mean."""
        keys, out = self._weights if keys is None else keys, empty(self._arrived, 1)
        run(_trailing_weight, self._weights, self._used, keys, taps, out)
        return out

    def minimum(self, x: Array, width: int, name: str) -> Array:
        """Return the minimum of the ``width`` rows that end at each of the chunk's frames."""
        return self._slide(_trailing_minimum, x, width, name, width)

    def state(self, size: int, name: str) -> np.ndarray:
        """Return the state that a recurrence left after the last chunk."""
        return self._claim(self.states, name, 1, size)
