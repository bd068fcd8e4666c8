"""Compile with numba, and keep the code on disk under a name that says what it was made from."""

import gc
import hashlib
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import event

from mixmax_sb.kernels import lanes

logger = logging.getLogger(__name__)
# A SpeechBrain recipe logs at DEBUG, where numba would write 30 MB about its compiling.
if not logging.getLogger("numba").level:
    logging.getLogger("numba").setLevel(logging.INFO)

_OPTIONS = {"fastmath": True, "error_model": "numpy"}
_KERNELS = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
_COMPILER = hashlib.sha256(b"".join(_KERNELS) + f"{lanes.NARROW} {llvmlite.__version__}".encode())
"""What all code depends on. numba adds its own version, the CPU and the argument types."""


class _CompileNotice(event.Listener):
    """Explains the wait, once, when a loop is not in numba's cache."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and str(started.data["module"]).startswith("mixmax_sb"):
            self.said = True
            logger.warning("mixmax_sb: compiling for this machine. This takes seconds, once.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:run_pass", _CompileNotice())


def _single_precision(function: Any) -> Any:
    """Copy a function with float32 literals: one float64 would widen all that it meets."""
    code = function.__code__
    literals = tuple(np.float32(c) if type(c) is float else c for c in code.co_consts)
    return FunctionType(
        code.replace(co_consts=literals), function.__globals__, closure=function.__closure__
    )


def inlined(function: Any) -> Any:
    """Make a part of a loop, which numba copies into each loop that calls it."""
    return numba.njit(inline="always", **_OPTIONS)(_single_precision(function))


def _kept(decorator: Callable[..., Any], function: Any, name: str, ingredients: object) -> Any:
    """numba notices a change only to the function's own file, so its name holds a digest."""
    function, digest = _single_precision(function), _COMPILER.copy()
    digest.update(repr(ingredients).encode())
    function.__qualname__ = f"{name}_{digest.hexdigest()[:16]}"
    try:
        return decorator(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
        return decorator(**_OPTIONS)(function)


def compiled(function: Any, free_of_gil: bool = False) -> Any:
    """Compile a function of the kernels on its first call from Python.

    A quick one keeps the GIL: to wait for it again would take longer than its work.
    """

    def decorator(**options: Any) -> Any:
        return numba.njit(nogil=free_of_gil, no_cfunc_wrapper=True, **options)

    return _kept(decorator, function, function.__name__, function.__module__)


def native(function: Any, name: str, ingredients: object) -> Any:
    """Compile a C function of a pointer to integers. ``ingredients`` is all else that shapes it."""
    signature = numba.void(numba.types.CPointer(numba.int64))
    collecting = gc.isenabled()
    gc.disable()  # numba's many objects would set off searches through all of torch's.
    try:
        return _kept(partial(numba.cfunc, signature), function, name, ingredients)
    finally:
        if collecting:
            gc.enable()
