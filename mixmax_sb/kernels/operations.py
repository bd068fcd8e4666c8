"""The operations that exist twice: as a torch function, and in a form for the loops."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import numpy as np
import torch
from numba.extending import overload

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Value

F = TypeVar("F", bound=Callable[..., Any])

LEAST_EXPONENT = -30.0
"""The product of two powers of e that are no smaller is not a denormal, which would be slow."""
_torch: Any = torch  # Its annotations ask for tensors, and these functions get any Value.
JIT_OPTIONS = {"fastmath": True, "error_model": "numpy"}


def single_precision(function: Any) -> Any:
    """Copy a function with float32 literals: one float64 would widen all that it meets."""
    code = function.__code__
    literals = tuple(np.float32(c) if type(c) is float else c for c in code.co_consts)
    return FunctionType(
        code.replace(co_consts=literals), function.__globals__, closure=function.__closure__
    )


def _loop_form(target: Callable[..., Any]) -> Callable[[F], F]:
    """Have numba compile the decorated function wherever ``target`` is called."""

    def register(function: F) -> F:
        options = {**JIT_OPTIONS, "forceinline": True}
        overload(target, jit_options=options, strict=False)(lambda *_: single_precision(function))
        return function

    return register


def formula(function: F) -> F:
    """Let numba call on lanes a function that torch calls on tensors.

    The body may use ``+ - * /``, other formulas and ``mixmax_sb.maths.primitives``, with a
    comparison as the condition of ``where``. It may not branch on its arguments.
    """
    return _loop_form(function)(function)


def where(condition: Value, chosen: Value, otherwise: Value) -> Value:
    """Select, without a branch."""
    return _torch.where(condition, chosen, otherwise)


def maximum(x: Value, bound: Value) -> Value:
    """Return the greater of the two. Only the second may be a plain number."""
    return _torch.clamp(x, min=bound)


def minimum(x: Value, bound: Value) -> Value:
    """Return the lesser of the two. Only the second may be a plain number."""
    return _torch.clamp(x, max=bound)


def sqrt(x: Value) -> Value:
    """Return the square root."""
    return _torch.sqrt(x)


def unbounded_exp(x: Value) -> Value:
    """Return ``e**x``, for ``x`` from -87 to 87."""
    return _torch.exp(x)


def log(x: Value) -> Value:
    """Return the natural logarithm of a positive, normal number."""
    return _torch.log(x)


def sigmoid(x: Value) -> Value:
    """Return the logistic function, but at least 1e-13, so that no product is denormal."""
    return _torch.sigmoid(maximum(x, LEAST_EXPONENT))


def multiply_add(a: Value, b: Value, c: Value) -> Value:
    """Return ``a * b + c``. In a loop, a sum made of these keeps its order."""
    return a * b + c


def _round(x: Value) -> Any:
    """In a loop: the nearest whole number."""


def _power_of_two(whole: Value) -> Any:
    """In a loop: ``2**whole``."""


def _nearest_octave(x: Value) -> Any:
    """In a loop: ``round(log2(x))``."""


lanes.define(where, 3, lanes.select)
lanes.define(maximum, 2, lanes.llvm("maxnum"))
lanes.define(minimum, 2, lanes.llvm("minnum"))
lanes.define(sqrt, 1, lanes.llvm("sqrt"))
lanes.define(multiply_add, 3, lanes.llvm("fmuladd", exact=True))
lanes.define(_round, 1, lanes.llvm("rint"))
lanes.define(_power_of_two, 1, lanes.power_of_two)
lanes.define(_nearest_octave, 1, lanes.nearest_octave)


@_loop_form(unbounded_exp)
def _polynomial_exp(x: Value) -> Value:
    octaves = x * 1.44269504
    whole = _round(octaves)
    r = octaves - whole
    # Minimax fit of 2**r on [-1/2, 1/2], within 1e-7.
    high = 0.0555071365 + r * (0.00967552837 + r * 0.00132762947)
    return (1.0 + r * (0.693146967 + r * (0.2402212 + r * high))) * _power_of_two(whole)


@_loop_form(log)
def _polynomial_log(x: Value) -> Value:
    octaves = _nearest_octave(x)
    r = x * _power_of_two(-octaves) - 1.0
    # Minimax fit of log(1 + r) / r, within 2e-7.
    high = 0.198842439 + r * (-0.172125424 + r * (0.163382244 - r * 0.103784847))
    series = 0.999999918 + r * (-0.500003444 + r * (0.33335607 + r * (-0.249715527 + r * high)))
    return octaves * 0.693147181 + r * series


@_loop_form(sigmoid)
def _logistic(x: Value) -> Value:
    return 1.0 / (1.0 + unbounded_exp(-minimum(maximum(x, LEAST_EXPONENT), -LEAST_EXPONENT)))
