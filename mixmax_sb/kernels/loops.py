"""Loops that are all called alike: with a table of three integers for each argument.

For an array those are its address, its rows and its columns. A ``Program`` can therefore call any
of them without Python, and without being compiled itself.
"""

import inspect
import struct
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from mixmax_sb.kernels.compiling import native

WORDS = 3
"""The integers for each argument."""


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


def _of_table(function: Any, source: str, unpack: Any) -> Any:
    """Return the function with a first line that takes its arguments from a table.

    numba could inline it into such a function, but the copying would be a fifth of its work.
    """
    code = function.__code__
    names, body = code.co_varnames[: code.co_argcount], textwrap.dedent(source).split(":\n", 1)[1]
    entry = f"def entry(table):\n    {', '.join(names)}, = unpack(table)\n{body}"
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    scope = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
    scope |= {"__name__": __name__, "unpack": unpack}
    exec(compile(entry, __file__, "exec"), scope)
    return scope["entry"]


class Loop:
    """A function that leaves its results in arrays among its arguments. ``programs.run`` calls it.

    It is compiled on the first call with each kind of arguments.

    Arguments
    ---------
    function : callable
        Of numbers, arrays of one or two axes, and tuples of like arrays.
    ingredients : object
        What shapes its code, beside the source of the kernels.
    source : str
        The function's text, if it is in no file.

    Example
    -------
    >>> @Loop
    ... def fill(value, out):
    ...     out[0] = value
    >>> fill(2.5, out := np.empty(1, np.float32))
    >>> out.tolist()
    [2.5]
    """

    def __init__(
        self, function: Callable[..., None], ingredients: object = None, source: str = ""
    ) -> None:
        self.name, self._function, self._source = function.__name__, function, source
        self._ingredients = function.__module__, ingredients
        self._compiled: dict[tuple, Any] = {}

    def code(self, arguments: Sequence[Any]) -> Any:
        """Return the C function for such arguments."""
        if (kinds := tuple(map(_kind, arguments))) not in self._compiled:
            unpack = _unpacker(types.Tuple([_numba_type(kind) for kind in kinds]))
            source = self._source or inspect.getsource(self._function)
            entry = _of_table(self._function, source, unpack)
            code = native(entry, self.name, (source, self._ingredients, kinds))
            self._compiled.setdefault(kinds, code)
        return self._compiled[kinds]

    def __call__(self, *arguments: Any) -> None:
        function = self.code(arguments).ctypes
        table = [word for argument in flattened(arguments) for word in words(argument)]
        function((function.argtypes[0]._type_ * len(table))(*table))
