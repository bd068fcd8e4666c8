"""The estimators for one bin and one component.

x, n and y are the log powers of speech, noise and their sum, with x ~ N(mx, sx^2) and
n ~ N(mn, sn^2). Each formula returns, given y: log p(y), E[x], E[n], E[n^2] and P(x > n).
docs/method.md has the derivations.

A density far out in a tail would underflow in float32, so it is carried as a factor and a
*depth*, and stands for ``factor * exp(-depth)``.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from mixmax_sb.maths.normal import (
    PEAK_DENSITY,
    normal_beyond,
    scaled_normal,
    scaled_tail,
    truncated_normal,
)
from mixmax_sb.maths.primitives import (
    Value,
    clip,
    decay,
    formula,
    log,
    maximum,
    minimum,
    sigmoid,
    sqrt,
    where,
)

MOMENTS = ("log_density", "speech", "noise", "noise_square", "presence")
Moments: TypeAlias = tuple[Value, Value, Value, Value, Value]
CellFormula: TypeAlias = Callable[[Value, Value, Value, Value, Value], Moments]

_WIDEST_GAP = 30.0  # nepers between two outcomes: beyond it, the lesser is nothing

_Values: TypeAlias = tuple[Value, ...]
_Sums: TypeAlias = tuple[Value, Value, Value, Value, Value, Value]
"""A depth, a weight times ``exp(depth)``, and the last four moments times that scaled weight."""


@formula
def _rescale(first_depth: Value, second_depth: Value) -> tuple[Value, Value, Value]:
    """Write two numbers ``exp(-depth)`` as factors of the greater one."""
    gap = first_depth - second_depth
    small = decay(maximum(gap, -gap))
    first, second = where(gap > 0.0, small, 1.0), where(gap > 0.0, 1.0, small)
    return minimum(first_depth, second_depth), first, second


@formula
def weigh_outcomes(
    log_density: Value, rho: Value, y: Value, hidden_x: Value, mn: Value, sn: Value, drop: Value
) -> Moments:
    """Mix "y is speech", of probability ``rho``, with "y is noise".

    Under the noise, speech has the mean ``hidden_x``; under speech, noise has ``mn - drop``.
    """
    hidden_square = mn * mn + sn * sn - drop * (y + mn)
    return (
        log_density,
        hidden_x + rho * (y - hidden_x),
        y + rho * (mn - drop - y),
        y * y + rho * (hidden_square - y * y),
        rho,
    )


@formula
def max_cell(y: Value, mx: Value, sx: Value, mn: Value, sn: Value) -> Moments:
    """The MAX approximation, y = max(x, n): eqs. 6 and 14 of Yeminy et al. with d = 1."""
    a, b = (y - mx) / sx, (y - mn) / sn
    speech_pdf, speech_cdf, speech_depth = scaled_normal(a)
    noise_pdf, noise_cdf, noise_depth = scaled_normal(b)
    # Both outcomes are divided by the speech's density, which takes one power of e for each
    # component. A limit on the gap keeps that within float32, and the depth takes the rest.
    speech_above, noise_above = (0.5 * z * z for z in (maximum(a, 0.0), maximum(b, 0.0)))
    gap = minimum(speech_above - noise_above, _WIDEST_GAP)
    tail = scaled_tail(maximum(a, -a)) * (noise_pdf / PEAK_DENSITY)
    speech_wins = noise_cdf / sx
    total = speech_wins + where(a < 0.0, tail, decay(-gap) - tail) / sn
    depth = speech_depth + noise_depth + minimum(speech_above, noise_above + _WIDEST_GAP)
    log_density, rho = log(PEAK_DENSITY * total) - depth, speech_wins / total
    hidden_speech = mx - sx * speech_pdf / speech_cdf
    return weigh_outcomes(log_density, rho, y, hidden_speech, mn, sn, sn * noise_pdf / noise_cdf)


@formula
def _plane(cell: _Values, a: Value, h: Value) -> _Values:
    """Describe the plane y = a x + (1 - a) n + h, on which d = x - n given y is N(md, sd^2).

    Return md, sd, a, y - h, one over the deviation of y, and the depth of its density.
    """
    y, mx, sx, mn, sn = cell
    b, vx, vn = 1.0 - a, sx * sx, sn * sn
    precision = 1.0 / (a * a * vx + b * b * vn)
    miss, root = y - (a * mx + b * mn + h), sqrt(precision)
    md, sd = mx - mn + (a * vx - b * vn) * miss * precision, sx * sn * root
    return md, sd, a, y - h, root, 0.5 * miss * miss * precision


@formula
def _standard(plane: _Values, d: Value) -> Value:
    return (d - plane[0]) / plane[1]


@formula
def _segment(plane: _Values, part: _Values, dominant: Value) -> _Sums:
    """A part of a plane, as ``truncated_normal`` describes it, where x > n has that probability."""
    md, sd, a, level, root, plane_depth = plane
    depth, mass, z, z_square = part
    centre, swing = level - a * md, a * sd  # n = centre - swing z
    weight = mass * root
    return (
        depth + plane_depth,
        weight,
        weight * (level + (1.0 - a) * (md + sd * z)),
        weight * (centre - swing * z),
        weight * (centre * (centre - 2.0 * swing * z) + swing * swing * z_square),
        weight * dominant,
    )


@formula
def _between(plane: _Values, low: Value, high: Value) -> tuple[Value, Value, Value, Value]:
    return truncated_normal(_standard(plane, low), _standard(plane, high))


@formula
def _add(first: _Sums, second: _Sums) -> _Sums:
    depth, p, q = _rescale(first[0], second[0])
    return (
        depth,
        p * first[1] + q * second[1],
        p * first[2] + q * second[2],
        p * first[3] + q * second[3],
        p * first[4] + q * second[4],
        p * first[5] + q * second[5],
    )


@formula
def _normalise(sums: _Sums) -> Moments:
    depth, weight, speech, noise, square, dominant = sums
    scale = 1.0 / weight
    log_density = log(PEAK_DENSITY * weight) - depth
    return log_density, speech * scale, noise * scale, square * scale, dominant * scale


@formula
def _tangent(mx: Value, mn: Value) -> tuple[Value, Value]:
    """The slope and the height of the plane that touches log(e^x + e^n) at the means."""
    a = clip(sigmoid(mx - mn), 1e-4, 0.9999)
    return a, -a * log(a) - (1.0 - a) * log(1.0 - a)


@formula
def vts_cell(y: Value, mx: Value, sx: Value, mn: Value, sn: Value) -> Moments:
    """First-order vector Taylor series: the tangent plane alone."""
    a, h = _tangent(mx, mn)
    plane = _plane((y, mx, sx, mn, sn), a, h)
    depth, mass, _, _ = normal_beyond(_standard(plane, 0.0), 1.0)
    return _normalise(_segment(plane, (0.0, 1.0, 0.0, 1.0), mass * decay(depth)))


@formula
def pla3_cell(y: Value, mx: Value, sx: Value, mn: Value, sn: Value) -> Moments:
    """PLA(3): the two planes of MAX and the tangent plane."""
    cell = y, mx, sx, mn, sn
    a, h = _tangent(mx, mn)
    low, high = -h / a, h / (1.0 - a)
    noise, tangent, speech = _plane(cell, 0.0, 0.0), _plane(cell, a, h), _plane(cell, 1.0, 0.0)
    whole, upper = _between(tangent, low, high), _between(tangent, 0.0, high)
    dominant = minimum(upper[1] * decay(upper[0] - whole[0]) / whole[1], 1.0)
    below = _segment(noise, normal_beyond(_standard(noise, low), -1.0), 0.0)
    above = _segment(speech, normal_beyond(_standard(speech, high), 1.0), 1.0)
    return _normalise(_add(_add(below, above), _segment(tangent, whole, dominant)))


@formula
def _fixed_segment(cell: _Values, segment: _Values) -> _Sums:
    a, h, low, high, dominant = segment
    plane = _plane(cell, a, h)
    return _segment(plane, _between(plane, low, high), dominant)


@cache
def pla_cell(slopes: tuple[float, ...]) -> CellFormula:
    """Return the PLA formula for fixed slopes that rise within [0, 1]."""
    planes = [(a, -sum(p * math.log(p) for p in (a, 1 - a) if p > 0)) for a in slopes]
    # 1e4 stands for infinity: float32 powers span less than 200 in the log.
    edges = [-1e4, *((h - k) / (b - a) for (a, h), (b, k) in pairwise(planes)), 1e4]
    # A segment that spans d = 0 is cut there, so that P(x > n) is a sum of whole segments.
    rows = [
        (a, h, start, stop, start >= 0)
        for (a, h), (low, high) in zip(planes, pairwise(edges), strict=True)
        for start, stop in ((low, min(high, 0)), (max(low, 0), high))
        if start < stop
    ]
    segments = tuple(tuple(np.float32(value) for value in row) for row in rows)

    @formula
    def fixed_slopes_cell(y: Value, mx: Value, sx: Value, mn: Value, sn: Value) -> Moments:
        cell = y, mx, sx, mn, sn
        sums = _fixed_segment(cell, segments[0])
        for index in range(1, len(segments)):
            sums = _add(sums, _fixed_segment(cell, segments[index]))
        return _normalise(sums)

    return fixed_slopes_cell
