"""Record the loops that a computation calls, and call them again from compiled code.

A program serves recordings of any length, and holds the GIL for none of its work. Loops that go
row by row and follow each other take a tile of frames at a time, so what passes between them stays
in the cache.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mixmax_sb.kernels import workspace
from mixmax_sb.kernels.arrays import BLOCK, Buffer
from mixmax_sb.kernels.compiling import compiled, inlined
from mixmax_sb.kernels.loops import WORDS, Loop, flattened, words

EXAMPLE_FRAMES = 37
"""In the example that is recorded. An array's rows then show what they stand for."""
_TILE = 16 * BLOCK  # frames
_PORTS = 3  # the arrays that a program is given: two inputs and its output

# What an argument is: a constant, the index of the tile's first frame, or an array of such rows.
_CONSTANT, _ORIGIN, _FIXED, _SAMPLES, _FRAMES, _BLOCKS = range(6)
# The columns of the table of arguments, after those of ``words``.
_KIND, _PLACE, _TILED = range(WORDS, WORDS + 3)
_LINE = 64  # bytes in a line of the cache, on one of which every place begins


class _Origin(int):
    pass


FIRST_FRAME = _Origin()
"""As an argument of ``run_rows``: the index of the first frame that the loop is given."""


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


@intrinsic
def _call(_context: Any, address: Any, table: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        data = context.make_array(table)(context, builder, values[1]).data
        kind = ir.FunctionType(ir.VoidType(), [data.type]).as_pointer()
        builder.call(builder.inttoptr(values[0], kind), [data])

    return types.void(address, table), generate


@inlined
def _rows(kind: int, fixed: int, frames: int, samples: int) -> int:
    if kind >= _FRAMES:
        return frames if kind == _FRAMES else (frames + BLOCK - 1) // BLOCK
    return samples if kind == _SAMPLES else fixed


@partial(compiled, free_of_gil=True)
def _execute(
    groups: Buffer,
    calls: Buffer,
    arguments: Buffer,
    places: Buffer,
    frames: int,
    ports: Buffer,
    samples: int,
    block: Buffer,
) -> int:
    """Return the floats of workspace that the calls need, and make them if ``block`` has those."""
    table = np.empty(WORDS * len(arguments), np.int64)
    addresses = np.empty(_PORTS + len(places), np.int64)
    for i in range(_PORTS):
        addresses[i] = ports[i].ctypes.data
    end = begin = np.int64(block.ctypes.data)
    for i in range(len(places)):
        kind, tiled, fixed, columns = places[i, 0], places[i, 1], places[i, 2], places[i, 3]
        rows = _rows(kind, fixed, min(frames, _TILE) if tiled else frames, samples)
        addresses[_PORTS + i] = end = (end + _LINE - 1) // _LINE * _LINE
        end += 4 * rows * columns
    needed = (end - begin) // 4
    for group in range(len(groups) if needed <= len(block) else 0):
        tile = _TILE if groups[group, 2] else frames
        for start in range(0, frames, tile):
            for call in range(groups[group, 0], groups[group, 1]):
                first, stop = calls[call, 1], calls[call, 2]
                for i in range(first, stop):
                    address, kind, columns = arguments[i, 0], arguments[i, _KIND], arguments[i, 2]
                    if kind >= _FIXED:
                        address = addresses[arguments[i, _PLACE]]
                    if kind >= _FRAMES and not arguments[i, _TILED]:
                        address += 4 * columns * _rows(kind, 0, start, 0)
                    rows = _rows(kind, arguments[i, 1], min(tile, frames - start), samples)
                    word = WORDS * (i - first)
                    table[word] = start if kind == _ORIGIN else address
                    table[word + 1], table[word + 2] = rows, columns
                _call(calls[call, 0], table)
    return int(needed)


class _Use(NamedTuple):
    group: int
    call: int
    row: list[int]
    """Of the table of arguments."""


def _need(uses: Sequence[_Use], groups: Sequence[tuple[int, int, bool]]) -> workspace.Need:
    """An array that never leaves one group of tiles needs only a tile's rows."""
    (born, first, row), (dies, last, _) = uses[0], uses[-1]
    tiled = born == dies and groups[born][2] and row[_KIND] >= _FRAMES
    if not tiled:  # Every tile runs through all the calls of its group.
        first = groups[born][0] if groups[born][2] else first
        last = groups[dies][1] - 1 if groups[dies][2] else last
    rows = row[_KIND], tiled, row[1] * (row[_KIND] == _FIXED)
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
        self._kinds = {EXAMPLE_FRAMES: _FRAMES, -(-EXAMPLE_FRAMES // BLOCK): _BLOCKS}
        self._kinds.setdefault(shape[0], _SAMPLES)
        self._constants: list[Any] = []
        self._tables = self._lay_out(recording.calls)

    def _describe(self, argument: Any) -> list[int]:
        """Return an argument's row of the table, as far as it is known without the others."""
        own, kind, buffer = words(argument), _ORIGIN if argument is FIRST_FRAME else _CONSTANT, 0
        if isinstance(argument, np.ndarray) and own[0] in self._buffers:
            kind, buffer = self._kinds.get(len(argument), _FIXED), self._buffers[own[0]]
        elif id(getattr(argument, "base", None)) in self._recorded:
            raise TypeError("A replayable stage may not slice its arrays: use shifts.window.")
        else:
            self._constants.append(argument)
        return [*own, kind, buffer, 0]

    def _lay_out(self, recorded: Sequence[_Call]) -> tuple[np.ndarray, ...]:
        groups: list[tuple[int, int, bool]] = []
        calls: list[tuple[int, int, int]] = []
        rows: list[list[int]] = []
        uses: dict[int, list[_Use]] = {}
        for by_rows, group in groupby(recorded, lambda call: call.by_rows):
            first = len(calls)
            for loop, arguments, _ in group:
                own = list(map(self._describe, flattened(arguments)))
                for row in (row for row in own if row[_PLACE] >= _PORTS):
                    uses.setdefault(row[_PLACE], []).append(_Use(len(groups), len(calls), row))
                calls.append((loop.code(arguments).address, len(rows), len(rows) + len(own)))
                rows += own
                self._constants.append(loop)
            groups.append((first, len(calls), by_rows))
        chosen, needs = workspace.share_places([_need(used, groups) for used in uses.values()])
        for place, used in zip(chosen, uses.values(), strict=True):
            for use in used:
                use.row[_PLACE], use.row[_TILED] = _PORTS + place, needs[place].rows[1]
        places = np.array([[*need.rows, need.columns] for need in needs], np.int64).reshape(-1, 4)
        return *(np.array(table, np.int64) for table in (groups, calls, rows)), places

    def __call__(
        self, first: np.ndarray, second: np.ndarray, frames: int, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the function of other samples, which make so many frames."""
        out, block = np.empty(first.shape, np.float32) if out is None else out, workspace.borrow()
        given = *self._tables, frames, (first.ravel(), second.ravel(), out.ravel()), len(first)
        while (needed := _execute(*given, block)) > len(block):
            del block  # before the larger one is made
            block = np.empty(needed + _LINE, np.float32)
        workspace.give_back(block)
        return out
