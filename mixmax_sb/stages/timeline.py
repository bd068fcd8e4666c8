"""Where the stages get their statistics: around a frame offline, before it in a stream."""

from functools import cache

import numpy as np

from mixmax_sb.maths.compiling import BLOCK
from mixmax_sb.maths.primitives import Array
from mixmax_sb.maths.sliding import sliding_extreme, sliding_mean

_BLOCK_TAPS = np.full(BLOCK, 1 / BLOCK, np.float32)


@cache
def _triangle(reach: int) -> np.ndarray:
    taps = reach - np.abs(np.arange(1 - reach, reach))
    return (taps / taps.sum()).astype(np.float32)


@cache
def _parabola(reach: int) -> np.ndarray:
    taps = np.arange(1, reach + 1) ** 2
    return (taps / taps.sum()).astype(np.float32)


class Timeline:
    """Statistics over both sides of each frame of a recording, without its digital silence.

    Slow statistics have a row for each block of frames, which ``cellwise`` holds over the block.

    Arguments
    ---------
    live : array
        ``Frames.live``.
    frame_rate : float
        Frames per second.
    """

    causal = False

    def __init__(self, live: Array, frame_rate: float) -> None:
        self.live, self._block_rate = live, frame_rate / BLOCK
        self._block_live = sliding_mean(live, live, _BLOCK_TAPS, 0, 0, BLOCK)[1]

    def blocks(self, x: Array) -> Array:
        """Return the mean over each block of frames."""
        return sliding_mean(x, self.live, _BLOCK_TAPS, 0, 0, BLOCK)[0]

    def _average(self, blocks: Array, seconds: float) -> tuple[Array, Array]:
        reach = max(1, round(seconds * self._block_rate))
        return sliding_mean(blocks, self._block_live, _triangle(reach), reach - 1)

    def average(self, blocks: Array, seconds: float) -> Array:
        """Return the local mean, under a weight that falls to zero ``seconds`` away."""
        return self._average(blocks, seconds)[0]

    def heard(self, seconds: float) -> Array:
        """Return the share of such a mean's weight that falls on sound."""
        return self._average(self._block_live, seconds)[1]

    def floor(self, blocks: Array, seconds: float) -> Array:
        """Remove every peak shorter than ``seconds``. A longer step stays where it is."""
        half = round(seconds * self._block_rate / 2)
        lowest = sliding_extreme(blocks, self._block_live, -1.0, 2 * half + 1, half)
        return sliding_extreme(lowest, self._block_live, 1.0, 2 * half + 1, half)

    def smooth(self, x: Array, share: float) -> Array:
        """Give each frame ``share`` of each of its two neighbours."""
        taps = np.array([share, 1 - 2 * share, share], np.float32)
        return sliding_mean(x, self.live, taps, 1)[0] if share else x

    def state(self, size: int) -> np.ndarray:
        """Return a ``[1, size]`` array for a recurrence to keep its state in."""
        return np.zeros((1, size), np.float32)


class _History:
    """The latest rows of a stream, with room behind them so that they seldom move."""

    def __init__(self, length: int, width: int) -> None:
        self.length, self.end = length, length
        self.rows = np.zeros((2 * length + 16, width), np.float32)

    def extend(self, new: np.ndarray) -> np.ndarray:
        """Return the kept rows followed by the new ones."""
        start, stop = self.end - self.length, self.end + len(new)
        if stop <= len(self.rows):
            self.rows[self.end : stop] = new
            self.end = stop
            return self.rows[start:stop]
        joined = np.concatenate([self.rows[start : self.end], new])
        self.rows[: self.length] = joined[len(new) :]
        self.end = self.length
        return joined


class CausalTimeline(Timeline):
    """The same statistics from past frames alone, with a row for every frame.

    It keeps what it needs from one chunk of numpy arrays to the next, by the order of the calls,
    so a stage must make the same calls for every chunk. Tensors, in training, are one chunk.
    """

    causal = True
    _LOOKBACK = 0.6
    """The share of ``floor``'s width that is searched: a rise shows only once it fills that."""
    _MAX_SECONDS = 10

    def __init__(self, live: Array, frame_rate: float) -> None:
        self._frame_rate = frame_rate
        self._lives = _History(round(self._MAX_SECONDS * frame_rate), 1)
        self._kept: list[_History] = []
        self._states: list[np.ndarray] = []
        self.advance(live)

    def advance(self, live: Array) -> None:
        """Move on to the next chunk's frames."""
        self.live = self._block_live = live
        self._calls = self._state_calls = 0
        if type(live) is np.ndarray:
            self._recent_live = self._lives.extend(live)

    def _with_past(self, x: Array, before: int) -> tuple[Array, Array, int]:
        if type(x) is not np.ndarray:
            return x, self.live, 0
        if self._calls == len(self._kept):
            self._kept.append(_History(before, x.shape[1]))
        joined = self._kept[self._calls].extend(x)
        self._calls += 1
        return joined, self._recent_live[-len(joined) :], before

    def _mean(self, x: Array, taps: np.ndarray) -> tuple[Array, Array]:
        x, live, start = self._with_past(x, len(taps) - 1)
        return sliding_mean(x, live, taps, len(taps) - 1, start)

    def _rows(self, seconds: float) -> int:
        return max(1, round(min(seconds, self._MAX_SECONDS) * self._frame_rate))

    def blocks(self, x: Array) -> Array:
        """Return the mean over the block that ends at each frame."""
        return self._mean(x, _BLOCK_TAPS)[0]

    def _average(self, blocks: Array, seconds: float) -> tuple[Array, Array]:
        return self._mean(blocks, _parabola(self._rows(seconds)))

    def floor(self, blocks: Array, seconds: float) -> Array:
        """Return the recent minimum."""
        width = self._rows(self._LOOKBACK * seconds)
        blocks, live, start = self._with_past(blocks, width - 1)
        return sliding_extreme(blocks, live, -1.0, width, width - 1, start)

    def smooth(self, x: Array, share: float) -> Array:
        """Lean on the frame before somewhat more, since the next is not known yet."""
        return self._mean(x, np.array([1.5 * share, 1 - 1.5 * share], np.float32))[0]

    def state(self, size: int) -> np.ndarray:
        """Return the state that the recurrence left after the last chunk."""
        if self._state_calls == len(self._states):
            self._states.append(super().state(size))
        self._state_calls += 1
        return self._states[self._state_calls - 1]
