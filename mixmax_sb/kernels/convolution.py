"""Convolutions over time and frequency, on stacks of ``[..., frames, bins]`` planes.

In torch a stack is ``[batch, frames, bins, planes]``. For the loops it is ``[1 + frames, planes,
bins + 2]``: the frame before comes first, and each row has a zero at both ends.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.carried import Carried
from mixmax_sb.kernels.compiling import compiled
from mixmax_sb.kernels.graphs import recording
from mixmax_sb.kernels.operations import maximum, multiply_add
from mixmax_sb.kernels.shifts import copy_cells
from mixmax_sb.kernels.tape import run

GROUP = 4
"""The loop makes this many planes at a time, so a layer's outputs are a multiple of it."""
_TILE = 128  # frames that the loops take at a time, so that they stay in the cache
_CPU_GROUP = 2  # recordings that torch takes at a time on a CPU, so that they stay in the cache


class Layer(NamedTuple):
    """One convolution."""

    weights: Array
    """``[outputs, inputs, frames, bins]``, over one or three frames and one or three bins."""
    bias: Array
    """``[outputs, bins]``."""
    hidden: bool
    """Whether it is rectified, and then added to its input if that has as many planes."""


@compiled
def _convolve(
    stack: Buffer,
    weights: Buffer,
    bias: Buffer,
    hidden: bool,
    mask: Buffer,
    ahead: bool,
    out: Buffer,
) -> None:
    (outputs, inputs, times, taps), frames, width = weights.shape, len(mask), stack.shape[1]
    flat, zero = weights.reshape(-1), lanes.wide(0.0)
    # Unsigned, so that numba does not look for negative indices.
    next_input, next_output = np.uint64(times * taps), np.uint64(inputs * times * taps)
    for t in range(frames):
        reach = times if times == 1 or (ahead and t + 1 < frames) else 2
        for f in range(0, width - 2, lanes.WIDE):
            for o in range(0, outputs, GROUP):
                a, b = lanes.load(bias, o, f, zero), lanes.load(bias, o + 1, f, zero)
                c, d = lanes.load(bias, o + 2, f, zero), lanes.load(bias, o + 3, f, zero)
                for step in range(reach):
                    row = (t + 1 + step - times // 2) * inputs
                    for tap in range(taps):
                        column = f + 1 + tap - taps // 2
                        k = np.uint64(o) * next_output + np.uint64(step * taps + tap)
                        for i in range(inputs):
                            cell = lanes.load(stack, row + i, column, zero)
                            a = multiply_add(flat[k], cell, a)
                            b = multiply_add(flat[k + next_output], cell, b)
                            c = multiply_add(flat[k + np.uint64(2) * next_output], cell, c)
                            d = multiply_add(flat[k + np.uint64(3) * next_output], cell, d)
                            k += next_input
                row = (t + 1) * outputs + o
                if hidden:
                    a, b, c, d = maximum(a, 0.0), maximum(b, 0.0), maximum(c, 0.0), maximum(d, 0.0)
                if hidden and inputs == outputs:
                    a += lanes.load(stack, row, f + 1, zero)
                    b += lanes.load(stack, row + 1, f + 1, zero)
                    c += lanes.load(stack, row + 2, f + 1, zero)
                    d += lanes.load(stack, row + 3, f + 1, zero)
                lanes.store(out, row, f + 1, mask[t, 0] * a)
                lanes.store(out, row + 1, f + 1, mask[t, 0] * b)
                lanes.store(out, row + 2, f + 1, mask[t, 0] * c)
                lanes.store(out, row + 3, f + 1, mask[t, 0] * d)
        for row in range((t + 1) * outputs, (t + 2) * outputs):
            out[row, 0] = out[row, width - 1] = 0.0


def _tile_by_loops(
    planes: Buffer, layers: Sequence[Layer], mask: Buffer, states: Buffer, look_ahead: bool
) -> np.ndarray:
    frames, width = len(mask), planes[0].shape[1] + 2
    stack = np.zeros((1 + frames, len(planes) * width), np.float32)
    for index, plane in enumerate(planes):
        run(copy_cells, plane, -1, -1 - index * width, stack)
    for (weights, bias, hidden), state in zip(layers, states, strict=True):
        if weights.shape[2] > 1:
            run(copy_cells, state, 0, 0, stack)
            run(copy_cells, stack, frames, 0, state)
        rows, stack = (
            stack.reshape(-1, width),
            np.empty((1 + frames, len(weights) * width), np.float32),
        )
        run(_convolve, rows, weights, bias, hidden, mask, look_ahead, stack.reshape(-1, width))
    return stack[1:]


def _by_loops(
    planes: Buffer, layers: Sequence[Layer], mask: Buffer, states: Buffer, look_ahead: bool
) -> list[Array]:
    frames, bins = planes[0].shape
    outputs = np.empty((len(layers[-1].weights), frames, bins), np.float32)
    margin = sum(layer.weights.shape[2] // 2 for layer in layers)
    for start in range(0, frames, _TILE):
        rows = slice(max(start - margin, 0), start + _TILE + margin)
        tile = _tile_by_loops([x[rows] for x in planes], layers, mask[rows], states, look_ahead)
        for index, plane in enumerate(outputs[:, start : start + _TILE]):
            run(copy_cells, tile, start - rows.start, 1 + index * (bins + 2), plane)
    return list(outputs)


def _by_torch(planes: Buffer, layers: Buffer, mask: Buffer, look_ahead: bool) -> torch.Tensor:
    shape = planes[0].shape  # torch transposes matrices faster than it permutes more axes.
    x = torch.stack(planes).flatten(1).T.contiguous().view(*shape, -1)
    for weights, bias, hidden in layers:
        times, taps = weights.shape[2:]
        if times > 1 and not look_ahead:
            weights = functional.pad(weights[:, :, :-1], (0, 0, 0, 1))
        y = functional.conv2d(x.permute(0, 3, 1, 2), weights, padding=(times // 2, taps // 2))
        y = y.permute(0, 2, 3, 1) + bias.T.contiguous()
        if hidden:
            y = y.relu() + x if x.shape == y.shape else y.relu()
        x = mask[..., None] * y
    return x.flatten(0, 2).T.contiguous().view(-1, *shape)


def _in_graph(
    planes: Buffer, layers: Buffer, mask: Buffer, states: Buffer, look_ahead: bool
) -> list[Array]:
    """The same with the planes before the frames, which is the only layout that ONNX has."""
    x = torch.stack(planes, 1)
    for (weights, bias, hidden), state in zip(layers, states, strict=True):
        outputs, inputs, times, taps = map(int, weights.shape)
        rows, reach = x, times // 2
        if times > 1 and not look_ahead:
            before = state.swap(x) if isinstance(state, Carried) else torch.zeros_like(x[:, :, :1])
            rows, weights, reach = torch.cat([before, x], 2), weights[:, :, :-1], 0
        y = functional.conv2d(rows, weights, padding=(reach, taps // 2)) + bias[:, None]
        if hidden:
            y = y.relu() + x if inputs == outputs else y.relu()
        x = mask[:, None] * y
    return list(x.unbind(1))


def state_size(layer: Layer) -> int:
    """Return the size of what a layer keeps of the frame before."""
    return layer.weights.shape[1] * (layer.bias.shape[1] + 2)


def convolve(
    planes: Sequence[Buffer],
    layers: Sequence[Layer],
    mask: Buffer,
    states: Sequence[np.ndarray],
    look_ahead: bool,
) -> list[Array]:
    """Run a stack of layers, each of which gives zeros in the frames where ``mask`` is 0.

    Without ``look_ahead`` the next frame counts as zeros. In a stream each layer takes the
    frame before the first from its state, and leaves the last there.
    """
    if on_loops(mask):
        return _by_loops(planes, layers, mask, states, look_ahead)
    if recording() or isinstance(states[0], Carried):
        return _in_graph(planes, layers, mask, states, look_ahead)
    groups = zip(
        *(x.split(_CPU_GROUP if mask.is_cpu else len(mask)) for x in (mask, *planes)), strict=True
    )
    return list(
        torch.cat([_by_torch(own, layers, weight, look_ahead) for weight, *own in groups], 1)
    )
