"""The compiled function that makes a ``Program``'s calls, and the tables that it reads."""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mixmax_sb.kernels.arrays import BLOCK, Buffer
from mixmax_sb.kernels.compiling import compiled, inlined
from mixmax_sb.kernels.loops import WORDS

TILE = 16 * BLOCK
"""The frames that loops take at a time, if they go row by row."""
PORTS = 3
"""The arrays that a program is given: two inputs and its output."""
LINE = 64
"""Bytes in a line of the cache, on one of which every place begins."""

# What an argument is: a constant, FIRST_FRAME, ROWS_BEFORE, or an array of such rows.
CONSTANT, ORIGIN, OFFSET, FIXED, SAMPLES, FRAMES, BLOCKS = range(7)
# The columns of the table of arguments, after those of ``words``. A TILED array's first row is
# BEHIND the tile by so many frames, of which its first use has KEPT some from the tile before.
# The MARGIN is the frames that a loop gets on either side of its own.
KIND, PLACE, TILED, BEHIND, KEPT, MARGIN, COLUMNS = range(WORDS, WORDS + 7)


@intrinsic
def _call(_context: Any, address: Any, table: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        data = context.make_array(table)(context, builder, values[1]).data
        kind = ir.FunctionType(ir.VoidType(), [data.type]).as_pointer()
        builder.call(builder.inttoptr(values[0], kind), [data])

    return types.void(address, table), generate


@inlined
def _rows(kind: int, frames: int) -> int:
    return (frames + BLOCK - 1) // BLOCK if kind == BLOCKS else frames


@partial(compiled, free_of_gil=True)
def execute(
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
    addresses = np.empty(PORTS + len(places), np.int64)
    for i in range(PORTS):
        addresses[i] = ports[i].ctypes.data
    end = begin = np.int64(block.ctypes.data)
    for i in range(len(places)):
        kind, rows = places[i, 0], places[i, 2]
        if kind >= FRAMES:
            rows = _rows(kind, min(frames, TILE + rows) if places[i, 1] else frames)
        addresses[PORTS + i] = end = (end + LINE - 1) // LINE * LINE
        end += 4 * (samples if kind == SAMPLES else rows) * places[i, 3]
    needed = (end - begin) // 4
    for group in range(len(groups) if needed <= len(block) else 0):
        tile = TILE if groups[group, 2] else frames
        for start in range(0, frames + groups[group, 3], tile):
            for call in range(groups[group, 0], groups[group, 1]):
                first, lag = calls[call, 1], calls[call, 3]
                low, high = max(start - lag, 0), min(start - lag + tile, frames)
                for i in range(first, calls[call, 2]):
                    kind, rows, columns = arguments[i, KIND], arguments[i, 1], arguments[i, 2]
                    word = addresses[arguments[i, PLACE]] if kind >= FIXED else arguments[i, 0]
                    if kind >= FRAMES:
                        behind, margin = arguments[i, BEHIND], arguments[i, MARGIN]
                        origin = max(start - behind, 0) * arguments[i, TILED]
                        if origin and arguments[i, KEPT]:
                            passed = min(origin, TILE)
                            kept = min(frames, TILE + arguments[i, KEPT]) - passed
                            to, step = (word - begin) // 4, columns * _rows(kind, passed)
                            target, source = block[to:], block[to + step :]
                            for j in range(columns * _rows(kind, kept)):
                                target[j] = source[j]
                        own = max(low - margin, 0)
                        word += 4 * columns * _rows(kind, own - origin)
                        rows = _rows(kind, min(high + margin, frames) - own)
                    elif kind == SAMPLES:
                        rows = samples
                    elif kind == ORIGIN:
                        word = low
                    elif kind == OFFSET:
                        word = _rows(arguments[first, KIND], min(low, BLOCK))
                    at = WORDS * (i - first)
                    table[at], table[at + 1], table[at + 2] = word, rows, columns
                if low < high:
                    _call(calls[call, 0], table)
    return int(needed)
