"""Take a recording's mean out of it, and leave its digital silence silent."""

import numpy as np
from torch.nn import functional

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer, Value, on_loops
from mixmax_sb.kernels.compiling import inlined
from mixmax_sb.kernels.loops import Loop
from mixmax_sb.kernels.operations import formula, maximum, minimum, where
from mixmax_sb.kernels.programs import empty, run
from mixmax_sb.kernels.shifts import channels_of, stack_columns

_SUMMED = 64 * lanes.NARROW  # samples in float32, before their sum joins the total in float64


@formula
def _sounding(before: Value, own: Value, after: Value) -> Value:
    """A zero is silence only beside another: a signal on an offset also passes through zero."""
    beside = minimum(maximum(before, -before), maximum(after, -after))
    return where(maximum(maximum(own, -own), beside) > 0.0, 1.0, 0.0)


@formula
def _mean(total: Value, count: Value) -> Value:
    return total / maximum(count, 1.0)


@inlined
def _in_lanes(x: Buffer, i: int, like: Buffer) -> Buffer:
    return _sounding(lanes.read(x, i - 1, like), lanes.read(x, i, like), lanes.read(x, i + 1, like))


@inlined
def _at_edge(x: Buffer, i: int) -> Buffer:
    return _sounding(x[i - 1] if i else 0.0, x[i], x[i + 1] if i + 1 < len(x) else 0.0)


@Loop
def _centre(x: Buffer, out: Buffer) -> None:
    if not len(x):
        return
    zero, stop = lanes.narrow(0.0), 1 + max(len(x) - 2, 0) // lanes.NARROW * lanes.NARROW
    total, count = np.float64(x[0]), np.float64(_at_edge(x, 0))
    for first in range(1, stop, _SUMMED):
        totals = counts = zero
        for i in range(first, min(first + _SUMMED, stop), lanes.NARROW):
            totals, counts = totals + lanes.read(x, i, zero), counts + _in_lanes(x, i, zero)
        total, count = total + lanes.total(totals), count + lanes.total(counts)
    for i in range(stop, len(x)):
        total, count = total + x[i], count + _at_edge(x, i)
    mean = _mean(total, count)
    out[0] = x[0] - mean * _at_edge(x, 0)
    for i in range(1, stop, lanes.NARROW):
        lanes.write(out, i, lanes.read(x, i, zero) - mean * _in_lanes(x, i, zero))
    for i in range(stop, len(x)):
        out[i] = x[i] - mean * _at_edge(x, i)


def without_offset(samples: Buffer) -> Array:
    """Subtract each channel's mean from ``[..., samples, channels]``, outside digital silence."""
    if not on_loops(samples):
        padded = functional.pad(samples, (0, 0, 1, 1))
        sounding: Buffer = _sounding(padded[:, :-2], samples, padded[:, 2:])
        return samples - sounding * _mean(*(x.sum(1, keepdim=True) for x in (samples, sounding)))
    centred = [empty(len(samples)) for _ in range(samples.shape[1])]
    for channel, out in zip(channels_of(samples), centred, strict=True):
        run(_centre, channel, out)
    return stack_columns(centred)
