"""Where the stages get their statistics: around a frame offline, before it in a stream."""

import copy
from functools import cache

import numpy as np

from mixmax_sb.kernels.arrays import BLOCK, Array, on_loops
from mixmax_sb.kernels.carried import TensorMemory
from mixmax_sb.kernels.memory import Memory
from mixmax_sb.kernels.shifts import previous, zeros
from mixmax_sb.kernels.sliding import sliding_extreme, sliding_mean, sliding_weight

MAX_SECONDS = 10
"""The longest window. A longer one is shortened to this."""
_LOOKBACK = 0.6  # The share of a floor's width that a stream searches: it sees only one side.
_CAUSAL_SMOOTHING = 1.5  # The frame before partly stands in for the next, which is not known yet.


@cache
def _taps(*shape: float) -> np.ndarray:
    return (np.array(shape) / sum(shape)).astype(np.float32)


_BLOCK_TAPS = _taps(*[1] * BLOCK)


@cache
def _triangle(reach: int) -> np.ndarray:
    return _taps(*(reach - np.abs(np.arange(1 - reach, reach))))


def window_rows(seconds: float, row_rate: float) -> int:
    """Return the rows in a window of that duration."""
    return max(1, round(min(seconds, MAX_SECONDS) * row_rate))


def chained(*seconds: float) -> float:
    """Return the context that windows of these reaches need, when one feeds the next.

    Their reaches add up, but their weights fall toward the ends. A third more than the longest
    leaves the seams between spans inaudible, at half the cost of the whole sum.
    """
    return min(max(seconds), MAX_SECONDS) * 4 / 3


@cache
def _parabola(seconds: float, frame_rate: float) -> np.ndarray:
    return _taps(*np.arange(1, window_rows(seconds, frame_rate) + 1) ** 2)


class Timeline:
    """Statistics over both sides of each frame of a recording, without its digital silence.

    Slow statistics have a row for each block of frames, which ``cellwise`` holds over the block.
    Each statistic takes a ``name`` that no other in the enhancer has: a stream keeps its past
    under that name.

    Arguments
    ---------
    not_silent : Array
        ``Frames.not_silent``.
    frame_rate : float
        Frames per second.

    Example
    -------
    >>> timeline = Timeline(np.ones((8, 1), np.float32), 62.5)
    >>> timeline.blocks(np.arange(8, dtype=np.float32)[:, None], "ramp").tolist()
    [[1.5], [5.5]]
    """

    causal, scope = False, ""
    _keys: Array | None = None

    def __init__(self, not_silent: Array, frame_rate: float) -> None:
        self.not_silent, self._block_rate = not_silent, frame_rate / BLOCK
        self._block_weights = sliding_weight(not_silent, _BLOCK_TAPS, 0, BLOCK)

    def blocks(self, x: Array, name: str) -> Array:
        """Return the mean over each block of frames."""
        return sliding_mean(x, self.not_silent, _BLOCK_TAPS, 0, BLOCK)

    def average(self, blocks: Array, seconds: float, name: str) -> Array:
        """Return the local mean, under a weight that falls to zero ``seconds`` away."""
        reach = window_rows(seconds, self._block_rate)
        return sliding_mean(blocks, self._block_weights, _triangle(reach), reach - 1, 1, self._keys)

    def observed_share(self, seconds: float) -> Array:
        """Return the share of such a mean's weight that falls on sound."""
        reach = window_rows(seconds, self._block_rate)
        return sliding_weight(self._block_weights, _triangle(reach), reach - 1, 1, self._keys)

    def floor(self, blocks: Array, seconds: float, name: str) -> Array:
        """Remove every peak shorter than ``seconds``. A longer step stays where it is."""
        half = round(seconds * self._block_rate / 2)
        lowest = sliding_extreme(blocks, self._block_weights, -1.0, 2 * half + 1, half)
        return sliding_extreme(lowest, self._block_weights, 1.0, 2 * half + 1, half)

    def smooth(self, x: Array, share: float, name: str) -> Array:
        """Give each frame ``share`` of each of its two neighbours."""
        taps = _taps(share, 1 - 2 * share, share)
        return sliding_mean(x, self.not_silent, taps, 1) if share else x

    def state(self, size: int, name: str) -> np.ndarray:
        """Return a ``[1, size]`` array for a recurrence to keep its state in."""
        return zeros(int(size)) if on_loops(self.not_silent) else np.zeros((1, 0), np.float32)

    def previous(self, x: Array, name: str) -> Array:
        """Return the frame before each frame. Zeros come before the first."""
        return previous(x, self.state(x.shape[-1], name))

    def among_alike(self, keys: Array, name: str) -> "Timeline":
        """Return this timeline, with ``average`` and ``observed_share`` kept to like blocks.

        ``keys`` has one value for each block. Blocks count for each other in full where their keys
        are up to 1 apart, and not at all from 2 on.
        """
        inner = copy.copy(self)
        inner._keys = keys
        return inner

    def within(self, scope: str) -> "Timeline":
        """Return this timeline for a second use of the same stages, whose names are kept apart."""
        inner = copy.copy(self)
        inner.scope = f"{self.scope}{scope}: "
        return inner


class CausalTimeline(Timeline):
    """The same statistics from past frames alone, with a row for every frame.

    Arguments
    ---------
    not_silent, frame_rate
        As for ``Timeline``.
    memory : Memory or TensorMemory, optional
        The past of a stream, already advanced to this chunk. Without it, the frames are a whole
        recording, as in training.

    Example
    -------
    >>> timeline = CausalTimeline(np.ones((3, 1), np.float32), 62.5)
    >>> timeline.blocks(np.arange(3, dtype=np.float32)[:, None], "ramp").tolist()
    [[0.0], [0.5], [1.0]]
    """

    causal = True

    def __init__(
        self, not_silent: Array, frame_rate: float, memory: Memory | TensorMemory | None = None
    ) -> None:
        self.not_silent, self._frame_rate, self._memory = not_silent, frame_rate, memory

    def _mean(self, x: Array, taps: np.ndarray, name: str, keys: Array | None = None) -> Array:
        if self._memory:
            return self._memory.mean(x, taps, self.scope + name, keys)
        return sliding_mean(x, self.not_silent, taps, len(taps) - 1, 1, keys)

    def among_alike(self, keys: Array, name: str) -> Timeline:
        """Return this timeline, with ``average`` and ``observed_share`` kept to like frames."""
        if self._memory:
            width = window_rows(MAX_SECONDS, self._frame_rate)
            keys = self._memory.keys(keys, width, self.scope + name)
        return super().among_alike(keys, name)

    def blocks(self, x: Array, name: str) -> Array:
        """Return the mean over the block that ends at each frame."""
        return self._mean(x, _BLOCK_TAPS, name)

    def average(self, blocks: Array, seconds: float, name: str) -> Array:
        """Return the recent mean, under a weight that falls to zero ``seconds`` ago."""
        return self._mean(blocks, _parabola(seconds, self._frame_rate), name, self._keys)

    def observed_share(self, seconds: float) -> Array:
        """Return the share of such a mean's weight that falls on sound."""
        taps = _parabola(seconds, self._frame_rate)
        if self._memory:
            return self._memory.weight(taps, self._keys)
        return sliding_weight(self.not_silent, taps, len(taps) - 1, 1, self._keys)

    def floor(self, blocks: Array, seconds: float, name: str) -> Array:
        """Return the recent minimum."""
        width = window_rows(_LOOKBACK * seconds, self._frame_rate)
        if self._memory:
            return self._memory.minimum(blocks, width, self.scope + name)
        return sliding_extreme(blocks, self.not_silent, -1.0, width, width - 1)

    def smooth(self, x: Array, share: float, name: str) -> Array:
        """Give each frame a share of the one before."""
        return self._mean(x, _taps(_CAUSAL_SMOOTHING * share, 1 - _CAUSAL_SMOOTHING * share), name)

    def state(self, size: int, name: str) -> np.ndarray:
        """Return the state that the recurrence left after the last chunk."""
        if self._memory:
            return self._memory.state(size, self.scope + name)
        return super().state(size, name)
