"""Loops that are all called alike: with a table of three integers for each argument.

For an array those are its address, its rows and its columns. A ``Program`` can therefore call any
of them without Python, and without being compiled itself.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from mixmax_sb.kernels.compiling import inlined, native

WORDS = 3
"""The integers for each argument."""

_ENTRY = """
def entry(table):
    {names}, = unpack(table)
    body({names})
"""


def _kind(argument: Any) -> Any:
    """Return ``int``, ``float``, an array's dtype and axes, or for a tuple those and its length."""
    if isinstance(argument, tuple):
        return *_kind(argument[0]), len(argument)
    if isinstance(argument, np.ndarray):
        return argument.dtype.char, argument.ndim
    return float if isinstance(argument, float | np.floating) else int


def _numba_type(kind: Any) -> Any:
    if kind in (int, float):
        return types.int64 if kind is int else types.float32
    array = types.Array(numba.from_dtype(np.dtype(kind[0])), kind[1], "C")
    return types.UniTuple(array, kind[2]) if kind[2:] else array


def flattened(arguments: Sequence[Any]) -> Iterator[Any]:
    """Yield the arguments, and in place of a tuple its arrays."""
    for argument in arguments:
        yield from argument if isinstance(argument, tuple) else (argument,)


def words(argument: Any) -> tuple[int, int, int]:
    """Describe an array of one or two axes, or a number."""
    if isinstance(argument, np.ndarray):
        if not (argument.flags.c_contiguous and 1 <= argument.ndim <= 2):
            raise TypeError("A loop takes contiguous arrays of one or two axes.")
        return argument.ctypes.data, len(argument), argument.shape[1] if argument.ndim > 1 else 1
    if _kind(argument) is float:
        return struct.unpack("q", struct.pack("d", argument))[0], 0, 0
    return int(argument), 0, 0


def _unpacker(whole: Any) -> Any:
    """Return the intrinsic that makes a tuple of that type from a table."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        places = iter(range(0, 1 << 30, WORDS))

        def make(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [make(part) for part in kind])
            place = next(places)
            first, *shape = (
                builder.load(cgutils.gep(builder, values[0], place + i)) for i in range(WORDS)
            )
            if kind == types.float32:
                double = builder.bitcast(first, context.get_value_type(types.float64))
                return context.cast(builder, double, types.float64, kind)
            if kind == types.int64:
                return first
            array = context.make_array(kind)(context, builder)
            size = first.type(kind.dtype.bitwidth // 8)
            strides = [builder.mul(shape[1], size), size][-kind.ndim :]
            data = builder.inttoptr(first, array.data.type)
            populate_array(array, data, shape[: kind.ndim], strides, size, meminfo=None)
            return array._getvalue()

        return make(whole)

    return intrinsic(lambda _context, table: (whole(table), generate))


class Loop:
    """A function that leaves its results in arrays among its arguments. ``programs.run`` calls it.

    It is compiled on the first call with each kind of arguments.

    Arguments
    ---------
    function : callable
        Of numbers, arrays of one or two axes, and tuples of like arrays.
    ingredients : object
        What shapes its code, beside the source of the kernels.

    Example
    -------
    >>> @Loop
    ... def fill(value, out):
    ...     out[0] = value
    >>> fill(2.5, out := np.empty(1, np.float32))
    >>> out.tolist()
    [2.5]
    """

    def __init__(self, function: Callable[..., None], ingredients: object = None) -> None:
        self.name, self._body = function.__name__, inlined(function)
        self._ingredients = function.__module__, ingredients
        self._compiled: dict[tuple, Any] = {}

    def code(self, arguments: Sequence[Any]) -> Any:
        """Return the C function for such arguments."""
        if (kinds := tuple(map(_kind, arguments))) not in self._compiled:
            unpack = _unpacker(types.Tuple([_numba_type(kind) for kind in kinds]))
            scope = {"__name__": __name__, "unpack": unpack, "body": self._body}
            source = _ENTRY.format(names=", ".join(f"a{i}" for i in range(len(kinds))))
            exec(compile(source, __file__, "exec"), scope)
            code = native(scope["entry"], self.name, (self._ingredients, kinds))
            self._compiled.setdefault(kinds, code)
        return self._compiled[kinds]

    def __call__(self, *arguments: Any) -> None:
        function = self.code(arguments).ctypes
        table = [word for argument in flattened(arguments) for word in words(argument)]
        function((function.argtypes[0]._type_ * len(table))(*table))
