"""The standard normal distribution, scaled so that its tails stay within float32."""

from mixmax_sb.maths.primitives import Value, decay, formula, maximum, minimum, where

PEAK_DENSITY = 0.39894228
"""The density at 0, which is ``1 / sqrt(2 pi)``."""


@formula
def scaled_tail(z: Value) -> Value:
    """Return ``P(Z > z) * exp(z**2 / 2)`` for ``z >= 0``: a minimax fit, within 2e-6 of it."""
    t = 1.0 / (1.0 + 0.25 * z)
    high = 0.074017339 + t * (0.00640681729 + t * (0.0861912408 - t * 0.0393750195))
    low = 0.0935137478 + t * (0.0797684004 + t * high)
    return t * (0.0997354568 + t * (0.0997414535 + t * low))


@formula
def scaled_normal(z: Value) -> tuple[Value, Value, Value]:
    """Return the density and the CDF at ``z``, both times ``exp(depth)``, and that depth.

    The depth is ``min(z, 0)**2 / 2``, which leaves a CDF that falls only as ``1 / |z|``.
    """
    above, below = maximum(z, 0.0), minimum(z, 0.0)
    bell = decay(0.5 * above * above)
    tail = scaled_tail(maximum(z, -z))
    return PEAK_DENSITY * bell, where(z < 0.0, tail, 1.0 - bell * tail), 0.5 * below * below


@formula
def truncated_normal(low: Value, high: Value) -> tuple[Value, Value, Value, Value]:
    """Return ``depth``, ``P(low < Z < high) * exp(depth)``, and E[Z] and E[Z^2] there."""
    mirrored = low + high < 0.0
    near, far = where(mirrored, -high, low), where(mirrored, -low, high)
    near_density, beyond_near, depth = scaled_normal(-near)
    far_bell = decay(0.5 * far * far - depth)
    mass = maximum(beyond_near - far_bell * scaled_tail(far), 1e-9)
    far_density, inverse = PEAK_DENSITY * far_bell, 1.0 / mass
    mean = (near_density - far_density) * inverse
    square = 1.0 + (near * near_density - far * far_density) * inverse
    return depth, mass, where(mirrored, -mean, mean), square


@formula
def normal_beyond(edge: Value, side: Value) -> tuple[Value, Value, Value, Value]:
    """The same for all that lies above an edge (``side`` 1) or below it (-1)."""
    density, mass, depth = scaled_normal(-side * edge)
    mean = side * density / mass
    return depth, mass, mean, 1.0 + edge * mean
