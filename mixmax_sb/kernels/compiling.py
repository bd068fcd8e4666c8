"""Compile a loop with numba, and keep it on disk under a name that says what it was made from."""

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import event

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.operations import JIT_OPTIONS, single_precision

logger = logging.getLogger(__name__)

_KERNELS = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
_COMPILER = hashlib.sha256(b"".join(_KERNELS) + f"{lanes.NARROW} {llvmlite.__version__}".encode())
"""What every loop depends on. numba adds its own version, the CPU and the argument types."""


class _CompileNotice(event.Listener):
    """Explains the wait, once, when a loop is not in numba's cache."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("mixmax_sb"):
            self.said = True
            logger.warning("mixmax_sb: compiling for this machine. This takes seconds, once.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def _names(code: CodeType) -> tuple[str, ...]:
    """Return the globals and attributes that a function, or one within it, names."""
    return sum((_names(c) for c in code.co_consts if isinstance(c, CodeType)), code.co_names)


def _ingredients(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[object]:
    """Yield all that numba would read of a value, in a function that uses those names."""
    value = getattr(value, "py_func", value)
    if isinstance(value, tuple):
        parts = value
    elif isinstance(value, CodeType):
        parts = value.co_code, value.co_names, value.co_consts
    elif isinstance(value, FunctionType):
        names, scope = _names(value.__code__), value.__globals__
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = value.__code__, value.__defaults__, *enclosed, *map(scope.get, names)
    elif isinstance(value, ModuleType | type):
        parts = value.__name__, *map(vars(value).get, names)
    else:
        array = isinstance(value, np.ndarray)  # Its repr would leave values out.
        yield (value.dtype, value.tolist()) if array else getattr(value, "__name__", value)
        return
    if not isinstance(value, tuple | CodeType):
        if (value, names) in seen or _is_library(value):
            yield value.__name__
            return
        seen.add((value, names))
    for part in parts:
        yield from _ingredients(part, names, seen)


def _is_library(value: Any) -> bool:
    home = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return f"{home}.".startswith(("numpy.", "numba.", "torch.", lanes.__name__))


def compiled(function: Any) -> Any:
    """Compile a loop on its first call, free of the GIL, and keep it on disk if possible.

    numba notices a change only to the loop's own file. So the name that it files the loop under
    holds a digest of every function and constant that the loop reaches, and of the kernels.
    """
    loop, digest = single_precision(function), _COMPILER.copy()
    digest.update(repr(list(_ingredients(function, (), set()))).encode())
    loop.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:16]}"
    options = {"nogil": True, "no_cfunc_wrapper": True, **JIT_OPTIONS}
    try:
        return numba.njit(cache=True, **options)(loop)
    except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
        return numba.njit(**options)(loop)
