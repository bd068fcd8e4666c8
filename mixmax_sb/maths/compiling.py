"""Turn formulas into cached numba loops."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, get_args

import numba
from numba.core import event
from numba.extending import overload

from mixmax_sb.maths import lanes, primitives

logger = logging.getLogger(__name__)

BLOCK = 4
"""Frames that share one row of slowly changing statistics."""
NEGLIGIBLE = 1e-6
"""A posterior under which a component is skipped."""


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


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a loop on its first call, free of the GIL, and keep it on disk if possible."""
    loop = primitives.single_precision(function)
    jit = {"nogil": True, "no_cfunc_wrapper": True, **primitives.JIT_OPTIONS, **options}
    try:
        return numba.njit(cache=True, **jit)(loop)
    except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
        return numba.njit(**jit)(loop)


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


def _describe(value: Any) -> str:
    """Spell out a formula and all it calls: numba's cache sees changes to the primitives only."""
    if isinstance(value, tuple):
        return repr([_describe(item) for item in value])
    if not isinstance(value, FunctionType) or value.__module__ == primitives.__name__:
        return getattr(value, "__name__", None) or repr(value)
    code = value.__code__
    used = [value.__globals__[name] for name in code.co_names if name in value.__globals__]
    used += [cell.cell_contents for cell in value.__closure__ or ()]
    return _describe((code.co_code, code.co_consts, tuple(used)))


def _build(source: str, formula: Callable[..., Any]) -> Any:
    digest = hashlib.sha256((source + _describe(formula)).encode()).hexdigest()[:16]
    name = f"{formula.__name__}_{digest}"
    scope: dict[str, Any] = {
        "__name__": __name__,
        "lanes": lanes,
        "row_of": row_of,
        "formula": formula,
    }
    exec(compile(source.replace("def loop", f"def {name}"), primitives.__file__, "exec"), scope)
    return compiled(scope[name])


@cache
def cellwise_loop(formula: Callable[..., Any], pick: tuple[int, ...] | None) -> tuple[Any, int]:
    """Return the loop that stores the picked results of ``formula``, and how many they are."""
    results = pick or range(len(get_args(formula.__annotations__["return"])))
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
