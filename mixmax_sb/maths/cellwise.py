"""Apply a formula to every cell of an array, by a numba loop or by torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import torch

from mixmax_sb.maths.compiling import BLOCK, cellwise_loop, log_likelihood_loop, mixture_loop
from mixmax_sb.maths.primitives import Array
from mixmax_sb.maths.tape import run

_MAX_CELLS = 1 << 25  # at a time in torch, where each step of a formula makes a new tensor
_fusing = ContextVar("fusing", default=False)


@contextmanager
def fusion(enabled: bool) -> Iterator[None]:
    """Within the block, run formulas on tensors through ``torch.compile``."""
    token = _fusing.set(enabled)
    try:
        yield
    finally:
        _fusing.reset(token)


@cache
def _on_tensors(formula: Callable[..., Any], pick: tuple[int, ...] | None, fused: bool) -> Any:
    def picked(*arguments: Array) -> Any:
        results = formula(*arguments)
        if pick is None:
            return results
        return tuple(results[index] for index in pick) if len(pick) > 1 else results[pick[0]]

    if not fused:
        return picked
    # torch.compile keeps a few graphs per code object, so each formula needs its own.
    picked.__code__ = picked.__code__.replace(co_name=formula.__name__)
    return torch.compile(picked)


def hold(x: Array, frames: int) -> Array:
    """Repeat each row of block statistics for the frames of its block."""
    if getattr(x, "ndim", 0) < 2 or x.shape[-2] in (1, frames):
        return x
    if type(x) is np.ndarray:
        return x.repeat(BLOCK, axis=-2)[:frames]
    return x.repeat_interleave(BLOCK, dim=-2)[..., :frames, :]


def cellwise(
    formula: Callable[..., Any], first: Array, *others: Array, pick: tuple[int, ...] | None = None
) -> Any:
    """Apply a formula to every cell of ``first``.

    Arguments
    ---------
    formula : callable
        Made with ``@formula``. It returns one value, or is annotated to return a ``tuple[...]``.
    first : array
        ``[..., frames, bins]``.
    others : array or float
        These broadcast against ``first``. An array with one row for each block of frames is
        held over its block.
    pick : tuple of int
        The results to keep. The others are never computed on the CPU.
    """
    if type(first) is np.ndarray:
        loop, count = cellwise_loop(formula, pick)
        outputs = tuple(np.empty(first.shape, np.float32) for _ in range(count))
        run(loop, first, *others, *outputs)
        return outputs if count > 1 else outputs[0]
    held = [hold(other, first.shape[-2]) for other in others]
    return _on_tensors(formula, pick, _fusing.get())(first, *held)


def summed_log_density(
    formula: Callable[..., Any], y: Array, speech: Array, noise: Array, weights: Array
) -> Array:
    """Sum an estimator's weighted log density over the bins, for every component.

    ``y`` is ``[..., frames, bins]``, and ``speech`` the ``[components, bins]`` means and
    deviations. The noise's mean and deviation and the weights broadcast against ``y``.
    The result is ``[..., frames, components]``.
    """
    if type(y) is np.ndarray:
        totals = np.empty((len(y), len(speech[0])), np.float32)
        run(log_likelihood_loop(formula), y, *speech, *noise, weights, totals)
        return totals
    weights = hold(weights, y.shape[-2]).unsqueeze(-2)
    parts = _by_component(formula, (0,), y, speech, noise)
    return torch.cat([(density * weights).sum(-1) for _, [density] in parts], -1)


def mixture_moments(
    formula: Callable[..., Any],
    y: Array,
    speech: Array,
    noise: Array,
    posterior: Array,
    pick: tuple[int, ...],
) -> list[Array]:
    """Return an estimator's picked moments, averaged under ``[..., frames, components]``."""
    if type(y) is np.ndarray:
        totals = [np.empty_like(y) for _ in pick]
        run(mixture_loop(formula, pick), y, *speech, *noise, posterior, *totals)
        return totals
    totals = [0 * y for _ in pick]
    for group, moments in _by_component(formula, pick, y, speech, noise):
        share = posterior[..., group, None]
        totals = [t + (share * m).sum(-2) for t, m in zip(totals, moments, strict=True)]
    return totals


def _by_component(
    formula: Callable[..., Any], pick: tuple[int, ...], y: Array, speech: Array, noise: Array
) -> Iterator[tuple[slice, Array]]:
    """Yield groups of components, and their ``[..., frames, components, bins]`` moments."""
    y, *noise = (hold(x, y.shape[-2]).unsqueeze(-2) for x in (y, *noise))
    apply, step = _on_tensors(formula, pick, _fusing.get()), max(1, _MAX_CELLS // y.numel())
    for start in range(0, len(speech[0]), step):
        group = slice(start, start + step)
        moments = apply(y, speech[0][group], speech[1][group], *noise)
        yield group, moments if len(pick) > 1 else [moments]
