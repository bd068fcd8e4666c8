"""The loops that run a formula over arrays, written out for each formula."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba.extending import intrinsic

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import BLOCK
from mixmax_sb.kernels.loops import Loop
from mixmax_sb.kernels.symbols import trace

NEGLIGIBLE = 1e-6
"""A posterior under which a component is skipped."""
_CELL_ARGUMENTS = 5  # of an estimator's formula


@intrinsic
def row_of(_context: Any, array: Any, frame: Any, frames: Any) -> Any:
    """In a loop: the row of ``array`` that serves a frame: its own, its block's or the only."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        if getattr(array, "ndim", 0) < 2:
            return values[1]
        rows = builder.extract_value(
            context.make_array(array)(context, builder, values[0]).shape, 0
        )
        block, last = builder.udiv(values[1], rows.type(BLOCK)), builder.sub(rows, rows.type(1))
        held = builder.select(builder.icmp_signed("<", block, last), block, last)
        return builder.select(builder.icmp_signed("==", rows, values[2]), values[1], held)

    return frame(array, frame, frames), generate


# numba cannot unpack arguments of mixed types, so these loops are written out per formula.
_CELLWISE = """
def loop({arguments}, {outputs}):
    frames, bins = a0.shape
    one = lanes.wide(1.0)
    for t in range(frames):
        {rows} = {row_indices}
        for f in range(0, bins, lanes.WIDE):
            result = formula({cells})
            {stores}
"""

# The components are innermost, so that LLVM computes the noise's terms once for them all.
_LOG_LIKELIHOODS = """
def loop(y, means, stds, noise_mean, noise_std, weights, {screen}totals):
    frames, bins = y.shape
    one = filled(1.0)
    for t in range(frames):
        least = {least}
        for k in range(len(means)):
            totals[t, k] = 0.0 if {wanted} else -1e30
        for f in range(0, bins, {width}):
            seen = lanes.load(y, t, f, one)
            mean = lanes.load(noise_mean, row_of(noise_mean, t, frames), f, one)
            std = lanes.load(noise_std, row_of(noise_std, t, frames), f, one)
            weight = lanes.load(weights, row_of(weights, t, frames), f, filled(0.0))
            for k in range(len(means)):
                if {wanted}:
                    speech = lanes.load(means, k, f, one), lanes.load(stds, k, f, one)
                    moments = formula(seen, speech[0], speech[1], mean, std)
                    totals[t, k] += lanes.total(weight * moments[0])
"""

_MIXTURE_MOMENTS = """
def loop(y, means, stds, noise_mean, noise_std, posterior, {outputs}):
    frames, bins = y.shape
    one = lanes.wide(1.0)
    for t in range(frames):
        for f in range(0, bins, lanes.WIDE):
            seen = lanes.load(y, t, f, one)
            mean = lanes.load(noise_mean, row_of(noise_mean, t, frames), f, one)
            std = lanes.load(noise_std, row_of(noise_std, t, frames), f, one)
            {sums} = lanes.wide(0.0)
            for k in range(len(means)):
                if posterior[t, k] > {negligible}:
                    speech = lanes.load(means, k, f, one), lanes.load(stds, k, f, one)
                    moments = formula(seen, speech[0], speech[1], mean, std)
                    {additions}
            {stores}
"""


def _build(
    source: str, formula: Callable[..., Any], pick: tuple[int, ...], inputs: int, **names: Any
) -> Loop:
    """Make the loop, in which ``formula`` gives a tuple of the picked results."""

    def results(*cells: Any) -> tuple:
        every = formula(*cells)
        return tuple(every[index] for index in pick) if isinstance(every, tuple) else (every,)

    lanes.define(results)
    scope: dict[str, Any] = {"__name__": __name__, "lanes": lanes, "row_of": row_of}
    exec(compile(source, __file__, "exec"), scope := scope | names | {"formula": results})
    loop = Loop(scope["loop"], trace(results, inputs), source)
    loop.name = formula.__name__.strip("<>")
    return loop


@cache
def cellwise_loop(
    formula: Callable[..., Any], pick: tuple[int, ...], count: int
) -> tuple[Loop, int]:
    """Return the loop that stores the picked results of ``formula``, and their number."""
    pick = pick or tuple(range(len(trace(formula, count).results)))
    inputs, outputs = range(count), range(len(pick))
    parts = {
        "arguments": [f"a{i}" for i in inputs],
        "rows": [f"r{i}" for i in inputs],
        "row_indices": [f"row_of(a{i}, t, frames)" for i in inputs],
        "cells": [f"lanes.load(a{i}, r{i}, f, one)" for i in inputs],
        "outputs": [f"o{i}" for i in outputs],
        "stores": [f"lanes.store(o{i}, t, f, result[{i}])" for i in outputs],
    }
    source = _CELLWISE.format(**{name: ", ".join(items) for name, items in parts.items()})
    return _build(source, formula, pick, count), len(pick)


@cache
def log_likelihood_loop(formula: Callable[..., Any], screened: bool, width: int) -> Loop:
    """Return the loop that sums an estimator's log density over the bins, per component.

    If ``screened`` it also takes rough sums and a margin, and skips the components that lie
    further under the frame's best. It takes ``width`` bins at a time.
    """
    parts = {"screen": "", "least": "0", "wanted": "True"}
    if screened:
        parts["screen"], parts["least"] = "rough, margin, ", "rough[t].max() - margin"
        parts["wanted"] = "rough[t, k] > least"
    source = _LOG_LIKELIHOODS.format(**parts, width=width)
    return _build(source, formula, (0,), _CELL_ARGUMENTS, filled=lanes.FILLERS[width])


@cache
def mixture_loop(formula: Callable[..., Any], pick: tuple[int, ...]) -> Loop:
    """Return the loop that stores an estimator's picked moments, averaged over the components."""
    outputs = range(len(pick))
    source = _MIXTURE_MOMENTS.format(
        outputs=", ".join(f"o{i}" for i in outputs),
        sums=" = ".join(f"s{i}" for i in outputs),
        negligible=NEGLIGIBLE,
        additions="; ".join(f"s{i} += posterior[t, k] * moments[{i}]" for i in outputs),
        stores="; ".join(f"lanes.store(o{i}, t, f, s{i})" for i in outputs),
    )
    return _build(source, formula, pick, _CELL_ARGUMENTS)
