"""Move the cells of ``[..., frames, bins]`` arrays along time or frequency."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch.nn import functional

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.carried import Carried
from mixmax_sb.kernels.loops import Loop
from mixmax_sb.kernels.programs import empty, run, run_rows


@Loop
def _shift(x: Buffer, rows: int, columns: int, out: Buffer) -> None:
    """Copy ``x[t + rows, f + columns]`` to ``out[t, f]``, or 0 where there is no such cell."""
    zero, first = lanes.wide(0.0), max(-columns, 0)
    for t in range(len(out)):
        inside = 0 <= t + rows < len(x)
        stop = min(out.shape[1], x.shape[1] - columns) if inside else first
        for f in range(first):
            out[t, f] = 0.0
        for f in range(first, stop, lanes.WIDE):
            lanes.store(out, t, f, lanes.load(x, t + rows, f + columns, zero))
        for f in range(max(stop, first), out.shape[1], lanes.WIDE):
            lanes.store(out, t, f, zero)


def window(x: Buffer, frame: int, first: int, bins: int) -> Array:
    """Return ``bins`` bins from ``first`` on, of the frame so many later; zeros outside ``x``."""
    if (frame, first, bins) == (0, 0, x.shape[-1]):
        return x
    if not on_loops(x):
        return functional.pad(x, (-first, int(first + bins - x.shape[-1]), -frame, frame))
    run(_shift, x, frame, first, out := empty(len(x), bins), by_rows=not frame)
    return out


def zeros(size: int) -> Buffer:
    """Return a ``[1, size]`` array for the loops, which is zero anew in each call of a program."""
    run(_shift, out := empty(1, size), 1, 0, out)
    return out


@Loop
def _delay(x: Buffer, state: Buffer, out: Buffer) -> None:
    zero = lanes.wide(0.0)
    for t in range(len(x)):
        for f in range(0, x.shape[1], lanes.WIDE):
            lanes.store(out, t, f, lanes.load(state, 0, f, zero))
            lanes.store(state, 0, f, lanes.load(x, t, f, zero))


def previous(x: Buffer, state: Buffer) -> Array:
    """Return each frame's predecessor. In a stream, ``state`` carries the last to the next."""
    if isinstance(state, Carried):
        return state.swap(x)
    if not on_loops(x):
        return window(x, -1, 0, x.shape[-1])
    run_rows(_delay, x, state, out := empty(*x.shape))
    return out


@Loop
def _place(x: Buffer, skipped: int, first: int, out: Buffer) -> None:
    """Copy the bins of ``x`` but the first ``skipped`` to those of ``out`` from ``first`` on.

    It may spoil the bins after them. A single column fills them all.
    """
    stop = out.shape[1] if x.shape[1] == 1 else first + x.shape[1] - skipped
    for t in range(len(out)):
        for f in range(first, stop, lanes.WIDE):
            lanes.store(out, t, f, lanes.load(x, t, f - first + skipped, lanes.wide(0.0)))


def join_all(parts: Sequence[Buffer]) -> Array:
    """Return the bins of each part in turn."""
    if not on_loops(parts[0]):
        return torch.cat(list(parts), -1)
    *firsts, bins = accumulate((part.shape[1] for part in parts), initial=0)
    out = empty(len(parts[0]), bins)
    for part, first in zip(parts, firsts, strict=True):
        run_rows(_place, part, 0, first, out)
    return out


def _continued(low: Buffer, high: Buffer, overlap: int, bins: int) -> Array:
    run_rows(_place, low, 0, 0, out := empty(len(low), bins))
    run_rows(_place, high, overlap, low.shape[1], out)
    return out


def join(low: Buffer, high: Buffer, overlap: int = 0) -> Array:
    """Return the bins of ``low``, and then those of ``high`` but its first ``overlap``."""
    if not on_loops(low):
        return torch.cat([low, high[..., overlap:]], -1)
    return _continued(low, high, overlap, low.shape[1] + high.shape[1] - overlap)


def extend(x: Buffer, column: Buffer, bins: int) -> Array:
    """Return the bins of ``x``, and then a ``[..., frames, 1]`` column until there are ``bins``."""
    if not on_loops(x):
        return torch.cat([x, column.expand(-1, -1, bins - int(x.shape[-1]))], -1)
    return _continued(x, column, 0, bins)


@Loop
def _take_column(x: Buffer, column: int, out: Buffer) -> None:
    for i in range(len(x)):
        out[i] = x[i, column]


def channels_of(samples: Buffer) -> list[Array]:
    """Return each channel of ``[..., samples, channels]``."""
    if not on_loops(samples) or samples.shape[1] == 1:
        return [samples[..., index] for index in range(samples.shape[-1])]
    channels: list[Array] = [empty(len(samples)) for _ in range(samples.shape[1])]
    for index, channel in enumerate(channels):
        run(_take_column, samples, index, channel)
    return channels


@Loop
def _put_column(x: Buffer, column: int, out: Buffer) -> None:
    for i in range(len(x)):
        out[i, column] = x[i]


def stack_columns(columns: Sequence[Buffer]) -> Array:
    """Join arrays along a new last axis."""
    if len(columns) == 1:
        return columns[0][..., None]
    if not on_loops(columns[0]):
        return torch.stack(list(columns), -1)
    out = empty(len(columns[0]), len(columns))
    for index, column in enumerate(columns):
        run(_put_column, column, index, out)
    return out
