"""What formulas are made of: torch functions, each with a scalar form that LLVM vectorises."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic, overload

Array: TypeAlias = Any
"""A tensor or a numpy array; inside a formula, a tensor or a float32 scalar."""

F = TypeVar("F", bound=Callable[..., Any])

DB_PER_NEPER = 4.34294482
"""Decibels in one unit of natural-log power."""
JIT_OPTIONS = {"fastmath": True, "error_model": "numpy"}


def single_precision(function: Any) -> Any:
    """Copy a function with float32 literals: one float64 would halve the width of a loop."""
    code = function.__code__
    literals = tuple(np.float32(c) if type(c) is float else c for c in code.co_consts)
    return FunctionType(
        code.replace(co_consts=literals), function.__globals__, closure=function.__closure__
    )


def _scalar_form(target: Callable[..., Any]) -> Callable[[F], F]:
    """Have numba compile the decorated function wherever ``target`` is called."""

    def register(function: F) -> F:
        options = {**JIT_OPTIONS, "forceinline": True}
        overload(target, jit_options=options, strict=False)(lambda *_: single_precision(function))
        return function

    return register


def formula(function: F) -> F:
    """Let numba call on scalars a function that torch calls on tensors.

    The body may use arithmetic, comparisons, other formulas and this module's primitives.
    Write its numbers as float literals (``1.0``): numba widens anything else to float64.
    """
    return _scalar_form(function)(function)


def where(condition: Array, chosen: Array, otherwise: Array) -> Array:
    """Select, without a branch."""
    return torch.where(condition, chosen, otherwise)


def maximum(x: Array, bound: Array) -> Array:
    """Return the greater of the two. Only the second may be a plain number."""
    return torch.clamp(x, min=bound)


def minimum(x: Array, bound: Array) -> Array:
    """Return the lesser of the two. Only the second may be a plain number."""
    return torch.clamp(x, max=bound)


def sqrt(x: Array) -> Array:
    """Return the square root."""
    return torch.sqrt(x)


def exp(x: Array) -> Array:
    """Return ``e**x``, with ``x`` held within float32's normal range."""
    return torch.exp(torch.clamp(x, -87.0, 87.0))


def log(x: Array) -> Array:
    """Return the natural logarithm of a positive, normal number."""
    return torch.log(x)


def _bit_cast(source: Any, result: Any) -> Any:
    def typed(_context: Any, _value: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return builder.bitcast(values[0], context.get_value_type(result))

        return result(source), generate

    return intrinsic(typed)


_to_bits = _bit_cast(types.float32, types.int32)
_from_bits = _bit_cast(types.int32, types.float32)

_scalar_form(where)(lambda condition, chosen, otherwise: chosen if condition else otherwise)
_scalar_form(maximum)(lambda x, bound: x if x > bound else bound)
_scalar_form(minimum)(lambda x, bound: x if x < bound else bound)
_scalar_form(sqrt)(lambda x: np.sqrt(x))


@_scalar_form(exp)
def _exp(x: Array) -> Array:
    octaves = minimum(maximum(x, -87.0), 87.0) * 1.44269504
    whole = np.floor(octaves + 0.5)
    r = octaves - whole
    # Minimax fit of 2**r on [-1/2, 1/2], within 1e-7.
    high = 0.0555071365 + r * (0.00967552837 + r * 0.00132762947)
    fraction = 1.0 + r * (0.693146967 + r * (0.2402212 + r * high))
    return fraction * _from_bits(np.int32((np.int32(whole) + 127) << 23))


@_scalar_form(log)
def _log(x: Array) -> Array:
    bits = _to_bits(x)
    octaves = np.int32(bits - 0x3F3504F3) >> 23  # leaves a mantissa within sqrt(2) of 1
    r = _from_bits(np.int32(bits - (octaves << 23))) - 1.0
    # Minimax fit of log(1 + r) / r, within 2e-7.
    high = 0.198842439 + r * (-0.172125424 + r * (0.163382244 - r * 0.103784847))
    series = 0.999999918 + r * (-0.500003444 + r * (0.33335607 + r * (-0.249715527 + r * high)))
    return np.float32(np.int32(octaves)) * 0.693147181 + r * series


@formula
def clip(x: Array, low: Array, high: Array) -> Array:
    """Hold ``x`` between two bounds."""
    return minimum(maximum(x, low), high)


@formula
def decay(x: Array) -> Array:
    """Return ``e**-x``, but at least 1e-13, so that products of it are never denormal."""
    return exp(-minimum(x, 30.0))


@formula
def sigmoid(x: Array) -> Array:
    """Return the logistic function."""
    return 1.0 / (1.0 + decay(maximum(x, -30.0)))
