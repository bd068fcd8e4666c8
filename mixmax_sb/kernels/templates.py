"""The loops that run a formula over arrays, written out for each formula."""

from collections.abc import Callable
from functools import cache
from typing import Any, get_args

from numba.extending import overload

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import BLOCK
from mixmax_sb.kernels.compiling import compiled

NEGLIGIBLE = 1e-6
"""A posterior under which a component is skipped."""


def row_of(array: Any, frame: int, frames: int) -> Any:
    """In a loop: the row of ``array`` that serves a frame."""


@overload(row_of, jit_options={"forceinline": True}, strict=False)
def _row_of(array: Any, frame: Any, frames: Any) -> Any:
    if getattr(array, "ndim", 0) < 2:
        return lambda array, frame, frames: frame
    return lambda array, frame, frames: (
        frame if len(array) == frames else min(frame // BLOCK, len(array) - 1)
    )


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
def loop(y, means, stds, noise_mean, noise_std, weights, totals):
    frames, bins = y.shape
    one = lanes.wide(1.0)
    for t in range(frames):
        for k in range(len(means)):
            totals[t, k] = 0.0
        for f in range(0, bins, lanes.WIDE):
            seen = lanes.load(y, t, f, one)
            mean = lanes.load(noise_mean, row_of(noise_mean, t, frames), f, one)
            std = lanes.load(noise_std, row_of(noise_std, t, frames), f, one)
            weight = lanes.load(weights, row_of(weights, t, frames), f, lanes.wide(0.0))
            for k in range(len(means)):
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


def _build(source: str, formula: Callable[..., Any]) -> Any:
    scope = {"__name__": __name__, "lanes": lanes, "row_of": row_of, "formula": formula}
    exec(compile(source, __file__, "exec"), scope)
    return compiled(scope["loop"])


@cache
def cellwise_loop(formula: Callable[..., Any], pick: tuple[int, ...]) -> tuple[Any, int]:
    """Return the loop that stores the picked results of ``formula``, and how many they are."""
    results = pick or range(len(get_args(formula.__annotations__.get("return"))))
    picks = [f"result[{index}]" for index in results] or ["result"]
    inputs, outputs = range(formula.__code__.co_argcount), range(len(picks))
    parts = {
        "arguments": [f"a{i}" for i in inputs],
        "rows": [f"r{i}" for i in inputs],
        "row_indices": [f"row_of(a{i}, t, frames)" for i in inputs],
        "cells": [f"lanes.load(a{i}, r{i}, f, one)" for i in inputs],
        "outputs": [f"o{i}" for i in outputs],
        "stores": [f"lanes.store(o{i}, t, f, one * {picks[i]})" for i in outputs],
    }
    source = _CELLWISE.format(**{name: ", ".join(items) for name, items in parts.items()})
    return _build(source, formula), len(picks)


@cache
def log_likelihood_loop(formula: Callable[..., Any]) -> Any:
    """Return the loop that sums an estimator's log density over the bins, per component."""
    return _build(_LOG_LIKELIHOODS, formula)


@cache
def mixture_loop(formula: Callable[..., Any], pick: tuple[int, ...]) -> Any:
    """Return the loop that stores an estimator's picked moments, averaged over the components."""
    source = _MIXTURE_MOMENTS.format(
        outputs=", ".join(f"o{i}" for i in pick),
        sums=" = ".join(f"s{i}" for i in pick),
        negligible=NEGLIGIBLE,
        additions="; ".join(f"s{i} += posterior[t, k] * moments[{i}]" for i in pick),
        stores="; ".join(f"lanes.store(o{i}, t, f, s{i})" for i in pick),
    )
    return _build(source, formula)
