"""Record the loops that a computation calls, and call them again from compiled code.

A program serves recordings of any length, and holds the GIL for none of its work. Loops that go
row by row and follow each other take a tile of frames at a time, so what passes between them stays
in the cache. One that needs the neighbouring rows lags a block behind the loops before it.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from mixmax_sb.kernels import workspace
from mixmax_sb.kernels.arrays import BLOCK
from mixmax_sb.kernels.loops import Loop, flattened, words
from mixmax_sb.kernels.replaying import (
    BEHIND,
    BLOCKS,
    COLUMNS,
    CONSTANT,
    FIXED,
    FRAMES,
    KEPT,
    KIND,
    LINE,
    MARGIN,
    OFFSET,
    ORIGIN,
    PLACE,
    PORTS,
    SAMPLES,
    TILED,
    execute,
)

EXAMPLE_FRAMES = 37
"""In the example that is recorded. An array's rows then show what they stand for."""


class _Placeholder(int):
    """Zero where a loop is given all rows at once."""


FIRST_FRAME = _Placeholder()
"""As an argument of ``run_rows``: the index of the first frame that the loop is given."""
ROWS_BEFORE = _Placeholder()
"""As an argument of ``run_rows``: the arrays before it come with the rows of one more block on
either side, where there are any. It is the number of those before the tile."""


class _Call(NamedTuple):
    loop: Loop
    arguments: tuple
    by_rows: bool


class _Recording(NamedTuple):
    calls: list[_Call]
    arrays: list[np.ndarray]


_recording: ContextVar[_Recording | None] = ContextVar("recording", default=None)


def empty(*shape: int) -> np.ndarray:
    """Return a float32 array for a loop to fill."""
    array = np.empty(shape, np.float32)
    if recording := _recording.get():
        recording.arrays.append(array)
    return array


def run(loop: Loop, *arguments: Any, by_rows: bool = False) -> None:
    """Call a loop, or within a recording note the call.

    ``by_rows`` says that it may be given one tile of frames after another, with their blocks.
    """
    if recording := _recording.get():
        recording.calls.append(_Call(loop, arguments, by_rows))
    else:
        loop(*arguments)


def run_rows(loop: Loop, *arguments: Any) -> None:
    """``run`` a loop that goes row by row."""
    run(loop, *arguments, by_rows=True)


def _with_long_groups(calls: Sequence[_Call]) -> list[_Call]:
    """Move each call that takes all rows at once before a group with which it shares no array."""
    ordered: list[_Call] = []
    group: list[_Call] = []
    touched: set[int] = set()
    for call in calls:
        own = {words(x)[0] for x in flattened(call.arguments) if isinstance(x, np.ndarray)}
        if call.by_rows:
            group.append(call)
            touched |= own
        elif own & touched:
            ordered += [*group, call]
            group, touched = [], set()
        else:
            ordered.append(call)
    return ordered + group


class _Group(NamedTuple):
    first: int
    stop: int
    """Of its calls."""
    by_rows: bool
    lag: int
    """Of its last call."""


class _Use(NamedTuple):
    group: int
    call: int
    lag: int
    row: list[int]
    """Of the table of arguments."""


def _need(uses: Sequence[_Use], groups: Sequence[_Group]) -> workspace.Need:
    """An array that never leaves one group needs only a tile's rows, and those that lag behind."""
    (born, first, lag, row), (dies, last, *_) = uses[0], uses[-1]
    tiled = born == dies and groups[born].by_rows and row[KIND] >= FRAMES
    behind = max(use.lag + use.row[MARGIN] for use in uses)
    for use in uses:
        use.row[TILED], use.row[BEHIND] = tiled, behind
    row[KEPT] = behind - lag if tiled else 0
    if not tiled or row[KEPT]:  # Every tile runs through all the calls of its group.
        first = groups[born].first if groups[born].by_rows else first
        last = groups[dies].stop - 1 if groups[dies].by_rows else last
    rows = row[KIND], tiled, row[1] if row[KIND] == FIXED else row[KEPT]
    return workspace.Need(first, last, rows, row[2])


class Program:
    """A function from two arrays of one shape to a third, by default of that shape too.

    All its work must go through ``run``, into arrays from ``empty``. Any other array is a
    constant, or a stream's state, that the program keeps.

    Arguments
    ---------
    function : callable
        It is called once, on arrays without values.
    shape : tuple of int
        Of ``EXAMPLE_FRAMES`` frames, or of samples that make so many.

    Example
    -------
    >>> from mixmax_sb.kernels.shifts import channels_of, stack_columns
    >>> swap = Program(lambda samples, _: stack_columns(channels_of(samples)[::-1]), (99, 2))
    >>> swap(pair := np.float32([[1, 2]]), pair, frames=1).tolist()
    [[2.0, 1.0]]
    """

    def __init__(self, function: Callable[[Any, Any], Any], shape: tuple[int, ...]) -> None:
        token = _recording.set(recording := _Recording([], []))
        try:
            ports = [empty(*shape), empty(*shape)]
            ports.append(function(*ports))
        finally:
            _recording.reset(token)
        buffers = dict.fromkeys(words(array)[0] for array in (*ports, *recording.arrays))
        self._buffers = {address: index for index, address in enumerate(buffers)}
        self._recorded = set(map(id, recording.arrays))
        self._kinds = {EXAMPLE_FRAMES: FRAMES, -(-EXAMPLE_FRAMES // BLOCK): BLOCKS}
        self._kinds.setdefault(shape[0], SAMPLES)
        self._constants: list[Any] = []
        self._tables = self._lay_out(_with_long_groups(recording.calls))

    def _describe(self, argument: Any) -> list[int]:
        """Return an argument's row of the table, as far as it is known without the others."""
        own, kind, buffer = words(argument), CONSTANT, 0
        if isinstance(argument, _Placeholder):
            kind = ORIGIN if argument is FIRST_FRAME else OFFSET
        elif isinstance(argument, np.ndarray) and own[0] in self._buffers:
            kind, buffer = self._kinds.get(len(argument), FIXED), self._buffers[own[0]]
        elif id(getattr(argument, "base", None)) in self._recorded:
            raise TypeError("A replayable stage may not slice its arrays: use shifts.window.")
        else:
            self._constants.append(argument)
        return [*own, kind, buffer] + [0] * (COLUMNS - PLACE - 1)

    def _lay_out(self, recorded: Sequence[_Call]) -> tuple[np.ndarray, ...]:
        groups: list[_Group] = []
        calls: list[tuple[int, int, int, int]] = []
        rows: list[list[int]] = []
        uses: dict[int, list[_Use]] = {}
        for by_rows, group in groupby(recorded, lambda call: call.by_rows):
            first, lag = len(calls), 0
            for loop, arguments, _ in group:
                own = list(map(self._describe, flattened(arguments)))
                if OFFSET in (kinds := [row[KIND] for row in own]):
                    lag += BLOCK
                    for row in own[: kinds.index(OFFSET)]:
                        row[MARGIN] = BLOCK
                for row in (row for row in own if row[PLACE] >= PORTS):
                    use = _Use(len(groups), len(calls), lag, row)
                    uses.setdefault(row[PLACE], []).append(use)
                calls.append((loop.code(arguments).address, len(rows), len(rows) + len(own), lag))
                rows += own
                self._constants.append(loop)
            groups.append(_Group(first, len(calls), by_rows, lag))
        chosen, needs = workspace.share_places([_need(used, groups) for used in uses.values()])
        for place, used in zip(chosen, uses.values(), strict=True):
            for use in used:
                use.row[PLACE] = PORTS + place
        places = np.array([[*need.rows, need.columns] for need in needs], np.int64).reshape(-1, 4)
        return *(np.array(table, np.int64) for table in (groups, calls, rows)), places

    def __call__(
        self, first: np.ndarray, second: np.ndarray, frames: int, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the function of other samples, which make so many frames."""
        out, block = np.empty(first.shape, np.float32) if out is None else out, workspace.borrow()
        given = *self._tables, frames, (first.ravel(), second.ravel(), out.ravel()), len(first)
        while (needed := execute(*given, block)) > len(block):
            del block  # before the larger one is made
            block = np.empty(needed + LINE, np.float32)
        workspace.give_back(block)
        return out
