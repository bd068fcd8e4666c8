"""Apply a formula to every cell of an array, by a numba loop or by torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeAlias, overload

import torch

from mixmax_sb.kernels.arrays import Array, Buffer, Value, hold, on_loops
from mixmax_sb.kernels.graphs import recording
from mixmax_sb.kernels.lanes import FILLERS, WIDE
from mixmax_sb.kernels.programs import empty, run_rows
from mixmax_sb.kernels.templates import cellwise_loop, log_likelihood_loop, mixture_loop

Formula: TypeAlias = Callable[..., Any]

_MAX_CELLS = 1 << 25  # at a time in torch, where each step of a formula makes a new tensor
_GRAPH_CELLS = 1024  # of each frame at a time in a graph, which cannot know how many will come
_compiler: ContextVar[Any] = ContextVar("compiler", default=None)


@contextmanager
def fusion(enabled: bool, fixed_shapes: bool = False) -> Iterator[None]:
    """Within the block, run formulas on tensors through ``torch.compile``.

    With ``fixed_shapes``, each of a few shapes gets code of its own, which is faster.
    """
    token = _compiler.set(enabled and partial(_compile, dynamic=False if fixed_shapes else None))
    try:
        yield
    finally:
        _compiler.reset(token)


_compile = cache(torch.compile)


def fused(function: Formula) -> Formula:
    """Return a function of tensors, through ``torch.compile`` if ``fusion`` is on."""
    return compiler(function) if (compiler := _compiler.get()) and not recording() else function


@cache
def _on_tensors(formula: Formula, pick: tuple[int, ...]) -> Formula:
    def apply(*arguments: Value) -> list[Value]:
        results = formula(*arguments)
        if not isinstance(results, tuple):
            return [results]
        return [results[index] for index in pick or range(len(results))]

    # torch.compile keeps a few graphs per code object, so each formula needs its own.
    apply.__code__ = apply.__code__.replace(co_name=formula.__name__)
    return apply


def picked(formula: Formula, pick: tuple[int, ...], first: Buffer, *others: Value) -> list[Array]:
    """Return some of the results that ``cellwise`` would. The loops never compute the rest."""
    if on_loops(first):
        loop, count = cellwise_loop(formula, pick, 1 + len(others))
        outputs: list[Array] = [empty(*first.shape) for _ in range(count)]
        run_rows(loop, first, *others, *outputs)
        return outputs
    held = [hold(other, first.shape[-2]) for other in others]
    return fused(_on_tensors(formula, pick))(first, *held)


@overload
def cellwise(formula: Callable[..., tuple], first: Array, *others: Value) -> list[Array]: ...
@overload
def cellwise(formula: Callable[..., Value], first: Array, *others: Value) -> Array: ...
def cellwise(formula: Formula, first: Array, *others: Value) -> Array | list[Array]:
    """Apply a formula to every cell of ``first``.

    Arguments
    ---------
    formula : callable
        Made with ``@formula``. It returns one value, or a tuple.
    first : Array
        ``[..., frames, bins]``.
    others : Array or float
        These broadcast against ``first``. An array with one row for each block of frames is
        held over its block.

    Returns
    -------
    Array or list of Array
        Each result of the formula, in the shape of ``first``.
    """
    results = picked(formula, (), first, *others)
    return results if len(results) > 1 else results[0]


def _second(_first: Value, second: Value) -> Value:
    return second


def broadcast(x: Value, like: Buffer) -> Array:
    """Give ``x`` the shape of ``like``: a number, or a row for each frame, block or all."""
    if on_loops(like):
        return cellwise(_second, like, x)
    return torch.ones_like(like) * hold(x, like.shape[-2])


def summed_log_density(
    formula: Formula,
    y: Buffer,
    speech: Buffer,
    noise: Buffer,
    weights: Buffer,
    screen: tuple[Buffer, float] | tuple[()] = (),
) -> Array:
    """Sum an estimator's weighted log density over the bins, for every component.

    ``y`` is ``[..., frames, bins]``, and ``speech`` the ``[components, bins]`` means and
    deviations. The noise's mean and deviation and the weights broadcast against ``y``.
    The result is ``[..., frames, components]``. ``screen`` is rough sums and a margin: the
    loops skip a component whose rough sum is more than that under the frame's best.
    """
    if on_loops(y):
        totals = empty(len(y), len(speech[0]))
        width = min((own for own in FILLERS if own >= y.shape[1]), default=WIDE)
        loop = log_likelihood_loop(formula, bool(screen), width)
        run_rows(loop, y, *speech, *noise, weights, *screen, totals)
        return totals
    weights = hold(weights, y.shape[-2]).unsqueeze(-2)
    parts = _by_component(formula, (0,), y, speech, noise)
    return torch.cat([(density * weights).sum(-1) for _, [density] in parts], -1)


def mixture_moments(
    formula: Formula,
    y: Buffer,
    speech: Buffer,
    noise: Buffer,
    posterior: Buffer,
    pick: tuple[int, ...],
) -> list[Array]:
    """Return an estimator's picked moments, averaged under ``[..., frames, components]``."""
    if on_loops(y):
        totals: list[Buffer] = [empty(*y.shape) for _ in pick]
        run_rows(mixture_loop(formula, pick), y, *speech, *noise, posterior, *totals)
        return totals
    totals = [torch.zeros_like(y) for _ in pick]
    for group, moments in _by_component(formula, pick, y, speech, noise):
        share = posterior[..., group, None]
        totals = [t + (share * m).sum(-2) for t, m in zip(totals, moments, strict=True)]
    return totals


def rows_above(shares: Buffer, least: float) -> Any:
    """Return an index of the frames whose share exceeds ``least``, or None. A graph takes all."""
    if not on_loops(shares) and recording():
        return ...
    return rows if (rows := shares > least).any() else None


def _by_component(
    formula: Formula, pick: tuple[int, ...], y: Buffer, speech: Buffer, noise: Buffer
) -> Iterator[tuple[slice, Buffer]]:
    """Yield groups of components, and their ``[..., frames, components, bins]`` moments."""
    y, *noise = (hold(x, y.shape[-2]).unsqueeze(-2) for x in (y, *noise))
    apply = fused(_on_tensors(formula, pick))
    step = max(1, _GRAPH_CELLS // int(y.shape[-1]) if recording() else _MAX_CELLS // y.numel())
    for start in range(0, len(speech[0]), step):
        group = slice(start, start + step)
        yield group, apply(y, speech[0][group], speech[1][group], *noise)
