"""Convolutions over time and frequency, on stacks of ``[..., frames, bins]`` planes.

In torch a stack is ``[batch, frames, bins, planes]``. The loop takes each frame through all the
layers in turn, and keeps only the last three frames of each.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.carried import Carried
from mixmax_sb.kernels.compiling import inlined
from mixmax_sb.kernels.graphs import recording
from mixmax_sb.kernels.loops import Loop
from mixmax_sb.kernels.operations import maximum, multiply_add
from mixmax_sb.kernels.programs import empty, run

GROUP = 4
"""The loop makes this many planes at a time, so a layer's outputs are a multiple of it."""
_RING = 3  # frames
_CPU_GROUP = 2  # recordings that torch takes at a time on a CPU, so that they stay in the cache


class Layer(NamedTuple):
    """One convolution."""

    weights: Array
    """``[outputs, inputs, frames, bins]``, over one or three frames and one or three bins."""
    bias: Array
    """``[outputs, bins]``."""
    hidden: bool
    """Whether it is rectified, and then added to its input if that has as many planes."""
    shape: tuple[int, ...] = ()
    """For the loop: the shape that the weights had."""

    def packed(self) -> "Layer":
        """Lay the tensors out in the order in which the loop reads them."""
        weights, bias = (torch.as_tensor(x).float() for x in (self.weights, self.bias))
        groups = weights.unflatten(0, (-1, GROUP)).permute(0, 3, 4, 2, 1).flatten(1)
        arrays = (x.contiguous().numpy(force=True) for x in (groups, bias))
        return Layer(next(arrays), next(arrays), self.hidden, tuple(weights.shape))


def _row_width(bins: int) -> int:
    """A row of the loop has a zero before its bins, and zeros to the end of its last lanes."""
    return -(-bins // lanes.WIDE) * lanes.WIDE + lanes.NARROW


@inlined
def _convolve_row(
    rings: Buffer, layer: int, t: int, shape: Buffer, weights: Buffer, bias: Buffer, ahead: bool
) -> None:
    """Make frame ``t`` of the next layer's input from the last three frames of this one's."""
    outputs, inputs, times, taps, hidden = shape[0], shape[1], shape[2], shape[3], shape[4]
    width, bins, zero = rings.shape[3], bias.shape[1], lanes.wide(0.0)
    own, out = rings[layer, t % _RING], rings[layer + 1, t % _RING]
    for f in range(0, bins, lanes.WIDE):
        for o in range(0, outputs, GROUP):
            a, b = lanes.load(bias, o, f, zero), lanes.load(bias, o + 1, f, zero)
            c, d = lanes.load(bias, o + 2, f, zero), lanes.load(bias, o + 3, f, zero)
            group, k = np.uint64(o // GROUP), np.uint64(0)  # unsigned: no test for negative indices
            for step in range(times if ahead else min(times, 2)):
                frame = (layer * _RING + (t + step - times // 2) % _RING) * rings.shape[2]
                for tap in range(taps):
                    place = frame * width + f + 1 + tap - taps // 2
                    for _ in range(inputs):
                        cells = lanes.read(rings, place, zero)
                        a = multiply_add(weights[group, k], cells, a)
                        b = multiply_add(weights[group, k + np.uint64(1)], cells, b)
                        c = multiply_add(weights[group, k + np.uint64(2)], cells, c)
                        d = multiply_add(weights[group, k + np.uint64(3)], cells, d)
                        place, k = place + width, k + np.uint64(GROUP)
            sums = a, b, c, d
            for i in range(GROUP):
                place, cells = (o + i) * width + f + 1, maximum(sums[i], 0.0) if hidden else sums[i]
                if hidden and inputs == outputs:
                    cells += lanes.read(own, place, zero)
                lanes.write(out, place, cells)
    for o in range(outputs):
        out[o, bins + 1] = 0.0


@Loop
def _convolve(
    planes: Buffer,
    shapes: Buffer,
    weights: Buffer,
    biases: Buffer,
    mask: Buffer,
    states: Buffer,
    ahead: bool,
    outputs: Buffer,
) -> None:
    (frames, bins), layers, zero = planes[0].shape, len(shapes), lanes.wide(0.0)
    width, most, delay = states[0].shape[1] // len(planes), len(planes), 0
    for layer in range(layers):
        most, delay = max(most, shapes[layer, 0]), delay + shapes[layer, 2] // 2 * ahead
    rings = np.zeros((layers + 1, _RING, most, width), np.float32)
    for layer in range(layers):
        for place in range(0, states[layer].shape[1] if shapes[layer, 2] > 1 else 0, lanes.NARROW):
            kept = lanes.read(states[layer], place, lanes.narrow(0.0))
            lanes.write(rings[layer, _RING - 1], place, kept)
    for newest in range(frames + delay):
        for i in range(len(planes)):
            for f in range(0, bins, lanes.WIDE):
                cells = lanes.load(planes[i], newest, f, zero) if newest < frames else zero
                lanes.write(rings[0, newest % _RING], i * width + f + 1, cells)
            rings[0, newest % _RING, i, bins + 1] = 0.0
        t = newest
        for layer in range(layers):
            t -= shapes[layer, 2] // 2 * ahead
            if 0 <= t < frames and mask[t, 0]:
                _convolve_row(rings, layer, t, shapes[layer], weights[layer], biases[layer], ahead)
            elif t >= 0:
                for place in range(0, most * width, lanes.NARROW):
                    lanes.write(rings[layer + 1, t % _RING], place, lanes.narrow(0.0))
        for i in range(len(outputs) if t >= 0 else 0):
            for f in range(0, bins, lanes.WIDE):
                cells = lanes.read(rings[layers, t % _RING], i * width + f + 1, zero)
                lanes.store(outputs[i], t, f, cells)
    for layer in range(layers):
        for place in range(0, states[layer].shape[1] if shapes[layer, 2] > 1 else 0, lanes.NARROW):
            kept = lanes.read(rings[layer, (frames - 1) % _RING], place, lanes.narrow(0.0))
            lanes.write(states[layer], place, kept)


def _by_loops(
    planes: Buffer, layers: Sequence[Layer], mask: Buffer, states: Buffer, look_ahead: bool
) -> list[Array]:
    shapes = np.array([[*layer.shape, layer.hidden] for layer in layers], np.int64)
    weights, biases = tuple(x.weights for x in layers), tuple(x.bias for x in layers)
    outputs = tuple(empty(*planes[0].shape) for _ in range(layers[-1].shape[0]))
    run(_convolve, tuple(planes), shapes, weights, biases, mask, tuple(states), look_ahead, outputs)
    return list(outputs)


def _by_torch(planes: Buffer, layers: Buffer, mask: Buffer, look_ahead: bool) -> torch.Tensor:
    shape = planes[0].shape  # torch transposes matrices faster than it permutes more axes.
    x = torch.stack(planes).flatten(1).T.contiguous().view(*shape, -1).permute(0, 3, 1, 2)
    gaps = not (mask.is_cpu and mask.all())  # On another device, to look would be to wait.
    for weights, bias, hidden, _ in layers:
        times, taps = weights.shape[2:]
        if times > 1 and not look_ahead:
            weights = functional.pad(weights[:, :, :-1], (0, 0, 0, 1))
        y = functional.conv2d(x, weights, padding=(times // 2, taps // 2))
        y = y.add_(bias.T.contiguous().T[:, None])
        if hidden:
            y = y.relu_() + x if x.shape == y.shape else y.relu_()
        x = y * mask[:, None] if gaps else y
    return x.permute(0, 2, 3, 1).flatten(0, 2).T.contiguous().view(-1, *shape)


def _in_graph(
    planes: Buffer, layers: Buffer, mask: Buffer, states: Buffer, look_ahead: bool
) -> list[Array]:
    """The same with the planes before the frames, which is the only layout that ONNX has."""
    x = torch.stack(planes, 1)
    for (weights, bias, hidden, _), state in zip(layers, states, strict=True):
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
    return (layer.shape or layer.weights.shape)[1] * _row_width(layer.bias.shape[1])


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
