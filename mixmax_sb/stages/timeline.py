"""Where the stages get their statistics: around a frame offline, before it in a stream."""

from functools import cache
from typing import Any

import numpy as np

from mixmax_sb.maths.compiling import BLOCK
from mixmax_sb.maths.primitives import Array
from mixmax_sb.maths.sliding import (
    ROOM,
    sliding_extreme,
    sliding_mean,
    sliding_weight,
    trailing_mean,
    trailing_minimum,
    trailing_weight,
)
from mixmax_sb.maths.tape import run

_MAX_SECONDS = 10  # of any window


@cache
def _taps(*shape: float) -> np.ndarray:
    return (np.array(shape) / sum(shape)).astype(np.float32)


_BLOCK_TAPS = _taps(*[1] * BLOCK)


@cache
def _triangle(reach: int) -> np.ndarray:
    return _taps(*(reach - np.abs(np.arange(1 - reach, reach))))


def _rows(seconds: float, frame_rate: float) -> int:
    return max(1, round(min(seconds, _MAX_SECONDS) * frame_rate))


@cache
def _parabola(seconds: float, frame_rate: float) -> np.ndarray:
    return _taps(*np.arange(1, _rows(seconds, frame_rate) + 1) ** 2)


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
        self._block_live = sliding_weight(live, _BLOCK_TAPS, 0, BLOCK)

    def blocks(self, x: Array) -> Array:
        """Return the mean over each block of frames."""
        return sliding_mean(x, self.live, _BLOCK_TAPS, 0, BLOCK)

    def average(self, blocks: Array, seconds: float) -> Array:
        """Return the local mean, under a weight that falls to zero ``seconds`` away."""
        reach = _rows(seconds, self._block_rate)
        return sliding_mean(blocks, self._block_live, _triangle(reach), reach - 1)

    def heard(self, seconds: float) -> Array:
        """Return the share of such a mean's weight that falls on sound."""
        reach = _rows(seconds, self._block_rate)
        return sliding_weight(self._block_live, _triangle(reach), reach - 1)

    def floor(self, blocks: Array, seconds: float) -> Array:
        """Remove every peak shorter than ``seconds``. A longer step stays where it is."""
        half = round(seconds * self._block_rate / 2)
        lowest = sliding_extreme(blocks, self._block_live, -1.0, 2 * half + 1, half)
        return sliding_extreme(lowest, self._block_live, 1.0, 2 * half + 1, half)

    def smooth(self, x: Array, share: float) -> Array:
        """Give each frame ``share`` of each of its two neighbours."""
        taps = _taps(share, 1 - 2 * share, share)
        return sliding_mean(x, self.live, taps, 1) if share else x

    def state(self, size: int) -> np.ndarray:
        """Return a ``[1, size]`` array for a recurrence to keep its state in."""
        return np.zeros((1, size), np.float32)


class CausalTimeline(Timeline):
    """The same statistics from past frames alone, with a row for every frame.

    It keeps what it needs from one chunk of numpy arrays to the next, by the order of the calls,
    so a stage must make the same calls for every chunk. Tensors, in training, are given whole.
    """

    causal = True
    _LOOKBACK = 0.6
    """The share of ``floor``'s width that is searched: a rise shows only once it fills that."""

    def __init__(self, live: Array, frame_rate: float) -> None:
        self._frame_rate, self._used, self._arrived = frame_rate, np.zeros(1, np.int64), 0
        self._lives = np.zeros((_rows(_MAX_SECONDS, frame_rate) + ROOM, 1), np.float32)
        self._kept: list[np.ndarray] = []
        self.live, self._calls = live, 0

    def advance(self, live: np.ndarray) -> None:
        """Move on to a stream's next frames, at most ``ROOM``."""
        self.live, self._calls = live, 0
        used, self._arrived = self._used.item() + self._arrived, len(live)
        if used + len(live) > ROOM:
            for rows in self._lives, *(rows for rows in self._kept if len(rows) > ROOM):
                rows[:-ROOM] = rows[used : len(rows) - ROOM + used]
            used = 0
        self._used[0], start = used, len(self._lives) - ROOM + used
        self._lives[start : start + len(live)] = live

    def _next_kept(self, rows: int, columns: int) -> np.ndarray:
        if self._calls == len(self._kept):
            self._kept.append(np.zeros((rows, columns), np.float32))
        self._calls += 1
        return self._kept[self._calls - 1]

    def _trailing(self, loop: Any, x: np.ndarray, width: int, window: Any) -> np.ndarray:
        kept, out = self._next_kept(width - 1 + ROOM, x.shape[1]), np.empty_like(x)
        run(loop, x, kept, self._lives, self._used, window, out)
        return out

    def _mean(self, x: Array, taps: np.ndarray) -> Array:
        if type(x) is np.ndarray:
            return self._trailing(trailing_mean, x, len(taps), taps)
        return sliding_mean(x, self.live, taps, len(taps) - 1)

    def blocks(self, x: Array) -> Array:
        """Return the mean over the block that ends at each frame."""
        return self._mean(x, _BLOCK_TAPS)

    def average(self, blocks: Array, seconds: float) -> Array:
        """Return the recent mean, under a weight that falls to zero ``seconds`` ago."""
        return self._mean(blocks, _parabola(seconds, self._frame_rate))

    def heard(self, seconds: float) -> Array:
        """Return the share of such a mean's weight that falls on sound."""
        taps = _parabola(seconds, self._frame_rate)
        if type(self.live) is not np.ndarray:
            return sliding_weight(self.live, taps, len(taps) - 1)
        run(trailing_weight, self._lives, self._used, taps, out := np.empty_like(self.live))
        return out

    def floor(self, blocks: Array, seconds: float) -> Array:
        """Return the recent minimum."""
        width = _rows(self._LOOKBACK * seconds, self._frame_rate)
        if type(blocks) is not np.ndarray:
            return sliding_extreme(blocks, self.live, -1.0, width, width - 1)
        return self._trailing(trailing_minimum, blocks, width, width)

    def smooth(self, x: Array, share: float) -> Array:
        """Lean on the frame before somewhat more, since the next is not known yet."""
        return self._mean(x, _taps(1.5 * share, 1 - 1.5 * share))

    def state(self, size: int) -> np.ndarray:
        """Return the state that the recurrence left after the last chunk."""
        return self._next_kept(1, size)
