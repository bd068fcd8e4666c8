"""Operations along time: weighted means and extremes over a sliding window.

``x`` is ``[..., rows, bins]`` and ``weights`` is ``[..., rows, 1]``. The window of row ``t``
starts at row ``t - before``. Rows outside the array count as rows of weight zero, and a row
whose window has no weight keeps its own value.
"""

from functools import lru_cache

import numpy as np
import torch
from torch.nn import functional

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer, Value, on_loops
from mixmax_sb.kernels.compiling import inlined
from mixmax_sb.kernels.graphs import recording
from mixmax_sb.kernels.loops import Loop
from mixmax_sb.kernels.operations import LOWEST, formula, maximum, minimum, multiply_add, where
from mixmax_sb.kernels.programs import ROWS_BEFORE, empty, run

_ROWS = 4  # whose means are taken at once, so that each value that is read serves them all


@formula
def likeness(key: Value, other: Value) -> Value:
    """Return 1 for keys up to 1 apart, falling to 0 for keys 2 apart."""
    return minimum(maximum(2.0 - maximum(key - other, other - key), 0.0), 1.0)


@inlined
def _share_out(
    weights: Buffer, keys: Buffer, taps: Buffer, origin: int, centre: int, shares: Buffer
) -> Buffer:
    """Store the weights of the window from ``origin`` on in ``shares``; return their sum."""
    first, stop = max(origin, 0), min(origin + len(taps), len(weights))
    zero = total = lanes.narrow(0.0)
    for i in range(0, len(taps), lanes.NARROW):
        # lanes.load would take a single tap for every column.
        if len(taps) > 1 and first <= origin + i <= len(weights) - lanes.NARROW:
            counts = lanes.read(weights, origin + i, zero)
            counts *= likeness(lanes.read(keys, origin + i, zero), keys[centre, 0])
        else:
            for row in range(origin + i, origin + i + lanes.NARROW):
                inside = first <= row < stop
                alike = likeness(keys[row, 0], keys[centre, 0]) if inside else 0.0
                shares[row - origin] = alike * weights[row, 0] if inside else 0.0
            counts = lanes.read(shares, i, zero)
        counts *= lanes.load(taps, 0, i, zero)
        lanes.write(shares, i, counts)
        total += counts
    return lanes.total(total)


def mean_loop(
    x: Buffer,
    weights: Buffer,
    keys: Buffer,
    taps: Buffer,
    before: int,
    start: int,
    stride: int,
    out: Buffer,
) -> None:
    (rows, bins), zero = x.shape, lanes.wide(0.0)
    shares = np.empty((_ROWS + 1, len(taps) + _ROWS * stride + lanes.NARROW), np.float32)
    totals = shares[_ROWS]
    for row in range(0, len(out), _ROWS):
        origin, count = start + row * stride - before, min(_ROWS, len(out) - row)
        first, stop = max(origin, 0), min(origin + len(taps) + (count - 1) * stride, rows)
        for k in range(_ROWS):
            for i in range(0, shares.shape[1], lanes.NARROW):
                lanes.store(shares, k, i, lanes.narrow(0.0))
        for k in range(count):
            own = origin + k * stride
            totals[k] = _share_out(weights, keys, taps, own, own + before, shares[k][k * stride :])
        for f in range(0, bins, lanes.WIDE):
            # Lanes past a row's end read the next row, so only the last rows need a careful load.
            safe = max(min(stop, (rows * bins - f - lanes.WIDE) // bins + 1), first)
            a = b = c = d = zero
            for i in range(first, safe):
                cells, j = lanes.read(x, i * bins + f, zero), np.uint64(i - origin)
                a, b = multiply_add(shares[0, j], cells, a), multiply_add(shares[1, j], cells, b)
                c, d = multiply_add(shares[2, j], cells, c), multiply_add(shares[3, j], cells, d)
            sums = a, b, c, d
            for k in range(count):
                mean = sums[k]
                for i in range(safe, stop):
                    mean = multiply_add(shares[k, i - origin], lanes.load(x, i, f, zero), mean)
                if totals[k]:
                    lanes.store(out, row + k, f, mean * (1.0 / totals[k]))
                else:
                    lanes.store(
                        out, row + k, f, lanes.load(x, origin + before + k * stride, f, zero)
                    )


def _blocks(x: np.ndarray, stride: int) -> np.ndarray:
    return empty(-(-len(x) // stride), x.shape[1])


def _lay_out(taps: bytes, banded: bool, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    row = np.frombuffer(taps, np.float32)
    rows = [np.pad(row, (i, len(row) - i)) for i in range(len(row))] if banded else row
    with torch.inference_mode(False):
        return torch.as_tensor(np.array(rows)).to(dtype).to(device)


_kept_on_device = lru_cache(maxsize=256)(_lay_out)


def _taps_like(x: torch.Tensor, taps: np.ndarray, banded: bool = False) -> torch.Tensor:
    """Return the taps on the device, or a matrix that has them one column further in each row."""
    make = _lay_out if recording() else _kept_on_device
    return make(taps.astype(np.float32).tobytes(), banded, x.device, x.dtype)


def _convolve(x: torch.Tensor, taps: np.ndarray, before: int, stride: int) -> torch.Tensor:
    bins = int(x.shape[-1])
    padded = functional.pad(x.transpose(1, 2), (before, len(taps) - 1 - before))
    kernel = _taps_like(x, taps).expand(bins, 1, -1)
    return functional.conv1d(padded, kernel, stride=stride, groups=bins).transpose(1, 2)


def _sums_by_likeness(x: Buffer, keys: Buffer, taps: np.ndarray, before: int) -> torch.Tensor:
    """Take the rows in groups as long as the window: each needs only itself and the next."""
    (batch, rows), size = x.shape[:2], len(taps)
    groups = rows // size + 1 + int(recording())  # torch.export would tie a graph to one group.
    margins = 0, 0, before, (groups + 1) * size - rows - before
    padded = functional.pad(torch.cat([x, keys], -1), margins).reshape(batch, groups + 1, size, -1)
    pairs = torch.cat([padded[:, :-1], padded[:, 1:]], 2)
    others = pairs[..., -1:]
    alike: Buffer = likeness(others[:, :, before : before + size], others.transpose(2, 3))
    sums = (alike * _taps_like(x, taps, banded=True) @ pairs[..., :-1]).flatten(1, 2)
    return sums.index_select(1, torch.arange(rows, device=x.device))


def _sums(x: Buffer, keys: Buffer, taps: np.ndarray, before: int, stride: int) -> torch.Tensor:
    if keys is None:
        return _convolve(x, taps, before, stride)
    return _sums_by_likeness(x, keys, taps, before)[:, ::stride]


def _slide(
    loop: Loop, arrays: tuple, keys: Buffer, taps: Buffer, before: int, stride: int
) -> Array:
    out, apart = _blocks(arrays[0], stride), len(taps) == stride and not before
    keys = arrays[-1] if keys is None else keys  # Weights are at most 1 apart, and so all alike.
    near = stride == before == 1 and len(taps) <= 3
    start = ROWS_BEFORE if near else 0
    run(loop, *arrays, keys, taps, before, start, stride, out, by_rows=apart or near)
    return out


def sliding_mean(
    x: Buffer, weights: Buffer, taps: np.ndarray, before: int, stride: int = 1, keys: Buffer = None
) -> Array:
    """Return the mean under ``taps``, for the rows ``::stride``.

    With ``[..., rows, 1]`` ``keys``, a row counts by the ``likeness`` of its key to the centre's.
    """
    if on_loops(x):
        return _slide(_mean, (x, weights), keys, taps, before, stride)
    sums = _sums(torch.cat([x * weights, weights], -1), keys, taps, before, stride)
    totals = sums[..., -1:]
    return torch.where(totals > 0, sums[..., :-1] / totals.clamp(min=1e-9), x[:, ::stride])


def weight_loop(
    weights: Buffer, keys: Buffer, taps: Buffer, before: int, start: int, stride: int, out: Buffer
) -> None:
    shares = np.empty((1, len(taps) + lanes.NARROW), np.float32)[0]
    for row in range(len(out)):
        centre = start + row * stride
        out[row, 0] = _share_out(weights, keys, taps, centre - before, centre, shares)


def sliding_weight(
    weights: Buffer, taps: np.ndarray, before: int, stride: int = 1, keys: Buffer = None
) -> Array:
    """Return the total weight of such a mean."""
    if on_loops(weights):
        return _slide(_weight, (weights,), keys, taps, before, stride)
    return _sums(weights, keys, taps, before, stride)


def extreme_loop(
    x: Buffer, weights: Buffer, sign: float, width: int, before: int, start: int, out: Buffer
) -> None:
    bins, factor, zero = x.shape[1], np.float32(sign), lanes.wide(0.0)
    for row in range(len(out)):
        origin = start + row - before
        first, counts = max(origin, 0), weights[max(origin, 0) : origin + width]
        for f in range(0, bins, lanes.WIDE):
            best = lanes.wide(LOWEST)
            for i in range(len(counts)):
                if counts[i, 0] > 0.0:
                    best = maximum(best, factor * lanes.load(x, first + i, f, zero))
            own = lanes.load(x, start + row, f, zero)
            lanes.store(out, row, f, where(best > LOWEST / 2, factor * best, own))


_mean, _weight, _extreme = Loop(mean_loop), Loop(weight_loop), Loop(extreme_loop)


def sliding_extreme(x: Buffer, weights: Buffer, sign: float, width: int, before: int) -> Array:
    """Return the maximum (``sign`` 1) or the minimum (-1)."""
    if on_loops(x):
        run(_extreme, x, weights, sign, width, before, 0, out := empty(*x.shape))
        return out
    signed = torch.where(weights > 0, sign * x, LOWEST).transpose(1, 2)
    padded = functional.pad(signed, (before, width - 1 - before), value=LOWEST)
    if recording():  # torch.export takes the length of a 1-D pool for fixed.
        best = functional.max_pool2d(padded[:, :, None], (1, width), 1)[:, :, 0].transpose(1, 2)
    else:
        best = functional.max_pool1d(padded, width, stride=1).transpose(1, 2)
    return torch.where(best > LOWEST / 2, sign * best, x)
