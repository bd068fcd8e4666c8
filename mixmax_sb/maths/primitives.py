"""What formulas are made of, beside ``+ - * /`` and comparisons."""

from mixmax_sb.kernels.arrays import Array, Value
from mixmax_sb.kernels.operations import (
    LEAST_EXPONENT,
    formula,
    log,
    maximum,
    minimum,
    sigmoid,
    sqrt,
    unbounded_exp,
    where,
)

__all__ = [
    "DB_PER_NEPER", "Array", "Value", "add", "clip", "decay", "exp", "formula", "log",
    "maximum", "minimum", "sigmoid", "sqrt", "where",
]  # fmt: skip

DB_PER_NEPER = 4.34294482
"""Decibels in one unit of natural-log power."""
_WIDEST_EXPONENT = 87.0  # of a normal float32


@formula
def add(x: Value, y: Value) -> Value:
    """Return the sum, for ``cellwise``."""
    return x + y


@formula
def clip(x: Value, low: Value, high: Value) -> Value:
    """Hold ``x`` between two bounds."""
    return minimum(maximum(x, low), high)


@formula
def exp(x: Value) -> Value:
    """Return ``e**x``, with ``x`` held within float32's normal range."""
    return unbounded_exp(clip(x, -_WIDEST_EXPONENT, _WIDEST_EXPONENT))


@formula
def decay(x: Value) -> Value:
    """Return ``e**-x`` for ``x > -87``, but at least 1e-13, so that no product is denormal."""
    return unbounded_exp(-minimum(x, -LEAST_EXPONENT))
