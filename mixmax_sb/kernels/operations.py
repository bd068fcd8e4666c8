"""The operations that exist twice: as a torch function, and as steps for the loops."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Value
from mixmax_sb.kernels.symbols import Symbol, step

F = TypeVar("F", bound=Callable[..., Any])

LEAST_EXPONENT = -30.0
"""The product of two powers of e that are no smaller is not a denormal, which would be slow."""
LOWEST = -3e38
"""Stands for minus infinity, which the loops may assume never to meet."""
_torch: Any = torch  # Its annotations ask for tensors, and these functions get any Value.


def formula(function: F) -> F:
    """Let the loops call on lanes a function that torch calls on tensors.

    The body may use ``+ - * /``, other formulas and ``mixmax_sb.maths.primitives``, with a
    comparison as the condition of ``where``. It may not branch on its arguments.
    """
    lanes.define(function)
    return function


def _symbolic(*values: Value) -> bool:
    return any(isinstance(value, Symbol) for value in values)


@formula
def where(condition: Value, chosen: Value, otherwise: Value) -> Value:
    """Select, without a branch."""
    if _symbolic(condition):
        return step("where", condition, chosen, otherwise)
    return _torch.where(condition, chosen, otherwise)


@formula
def maximum(x: Value, bound: Value) -> Value:
    """Return the greater of the two. Only the second may be a plain number."""
    return step("maximum", x, bound) if _symbolic(x, bound) else _torch.clamp(x, min=bound)


@formula
def minimum(x: Value, bound: Value) -> Value:
    """Return the lesser of the two. Only the second may be a plain number."""
    return step("minimum", x, bound) if _symbolic(x, bound) else _torch.clamp(x, max=bound)


def sqrt(x: Value) -> Value:
    """Return the square root."""
    return step("sqrt", x) if _symbolic(x) else _torch.sqrt(x)


@formula
def multiply_add(a: Value, b: Value, c: Value) -> Value:
    """Return ``a * b + c``. In a loop, a sum made of these keeps its order."""
    return step("multiply_add", a, b, c) if _symbolic(a, b, c) else a * b + c


@formula
def unbounded_exp(x: Value) -> Value:
    """Return ``e**x``, for ``x`` from -87 to 87."""
    if not _symbolic(x):
        return _torch.exp(x)
    octaves = x * 1.44269504
    whole = step("round", octaves)
    r = octaves - whole
    # Minimax fit of 2**r on [-1/2, 1/2], within 1e-7.
    high = 0.0555071365 + r * (0.00967552837 + r * 0.00132762947)
    return (1.0 + r * (0.693146967 + r * (0.2402212 + r * high))) * step("power_of_two", whole)


@formula
def log(x: Value) -> Value:
    """Return the natural logarithm of a positive, normal number."""
    if not _symbolic(x):
        return _torch.log(x)
    octaves = step("nearest_octave", x)
    r = x * step("power_of_two", -octaves) - 1.0
    # Minimax fit of log(1 + r) / r, within 2e-7.
    high = 0.198842439 + r * (-0.172125424 + r * (0.163382244 - r * 0.103784847))
    series = 0.999999918 + r * (-0.500003444 + r * (0.33335607 + r * (-0.249715527 + r * high)))
    return octaves * 0.693147181 + r * series


def sigmoid(x: Value) -> Value:
    """Return the logistic function, but at least 1e-13, so that no product is denormal."""
    x = maximum(x, LEAST_EXPONENT)
    if not _symbolic(x):
        return _torch.sigmoid(x)
    return 1.0 / (1.0 + unbounded_exp(-minimum(x, -LEAST_EXPONENT)))
