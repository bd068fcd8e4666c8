"""A gated recurrent unit, with ``torch.nn.GRU``'s equations."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from mixmax_sb.kernels import lanes
from mixmax_sb.kernels.arrays import Array, Buffer, Value, on_loops
from mixmax_sb.kernels.carried import Carried
from mixmax_sb.kernels.compiling import inlined
from mixmax_sb.kernels.linear import Matrix, project, row_product
from mixmax_sb.kernels.loops import Loop
from mixmax_sb.kernels.operations import formula, sigmoid
from mixmax_sb.kernels.programs import empty, run


class Gru(NamedTuple):
    """One layer's weights, for the reset gate, the update gate and the new state in turn."""

    input_weights: Matrix
    input_bias: Buffer
    recurrent_weights: Matrix
    recurrent_bias: Buffer
    backward: bool = False
    """Whether it runs from the last frame that is not silent to the first, skipping padding."""


@formula
def _next_state(reset: Value, keep: Value, new: Value, recurrent_new: Value, state: Value) -> Value:
    new = 2.0 * sigmoid(2.0 * (new + sigmoid(reset) * recurrent_new)) - 1.0  # tanh
    return new + sigmoid(keep) * (state - new)


@inlined
def _biased(x: Buffer, row: int, bias: Buffer, column: int) -> Buffer:
    zero = lanes.wide(0.0)
    return lanes.load(x, row, column, zero) + lanes.load(bias, 0, column, zero)


@cache
def _recurrence(width: int) -> Loop:
    filled = lanes.FILLERS[width]

    def recur(
        x: Buffer,
        from_input: Buffer,
        input_bias: Buffer,
        values: Buffer,
        spans: Buffer,
        bias: Buffer,
        state: Buffer,
        backward: bool,
        not_silent: Buffer,
        out: Buffer,
    ) -> None:
        units, from_state = state.shape[1], np.empty((1, len(bias)), np.float32)
        frames, zero = len(x), lanes.wide(0.0)
        while backward and frames and not not_silent[frames - 1, 0]:
            frames -= 1
            for i in range(units):
                out[frames, i] = x[frames, i]
        for step in range(frames):
            t = frames - 1 - step if backward else step
            row_product(state, 0, values, spans, from_state, filled(0.0))
            for i in range(0, units, lanes.WIDE):
                j, k = units + i, 2 * units + i
                new = _next_state(
                    _biased(from_input, t, input_bias, i) + _biased(from_state, 0, bias, i),
                    _biased(from_input, t, input_bias, j) + _biased(from_state, 0, bias, j),
                    _biased(from_input, t, input_bias, k),
                    _biased(from_state, 0, bias, k),
                    lanes.load(state, 0, i, zero),
                )
                lanes.store(state, 0, i, new)
                lanes.store(out, t, i, new + lanes.load(x, t, i, zero))

    return Loop(recur, width)


def in_one_buffer(weights: list[torch.Tensor]) -> list[torch.Tensor]:
    """Lay weights end to end, as ``flatten_parameters`` does: cuDNN warns of any other layout."""
    parts = torch.cat([x.flatten() for x in weights]).split([x.numel() for x in weights])
    return [part.view(x.shape) for part, x in zip(parts, weights, strict=True)]


def residual_gru(x: Buffer, layer: Gru, state: Buffer, not_silent: Buffer) -> Array:
    """Return ``x`` plus the layer's output.

    In a stream it goes on from ``state``, ``[1, units]``, and leaves the last there.
    """
    input_weights, input_bias, recurrent, bias, backward = layer
    if on_loops(x):
        from_input, out = project(x, input_weights), empty(*x.shape)
        constants = input_bias, recurrent.values, recurrent.spans, bias
        loop = _recurrence(recurrent.values.shape[1])
        run(loop, x, from_input, *constants, state, backward, not_silent, out, by_rows=not backward)
        return out

    def recur(inputs: torch.Tensor) -> torch.Tensor:
        # The function under torch.nn.GRU, on weights that have followed the input's device.
        weights = [input_weights.values.T, recurrent.values.T, input_bias, bias]
        weights = weights if x.is_cpu else in_one_buffer(weights)
        shape, carried = (1, x.shape[0], int(x.shape[2])), isinstance(state, Carried)
        start = state.read(*shape) if carried else x.new_zeros(shape)
        out, last = torch.gru(inputs, start, weights, True, 1, 0.0, x.requires_grad, False, True)
        if carried:
            state.write(last)
        return out

    if not backward:
        return x + recur(x)
    steps = torch.arange(x.shape[1], device=x.device)[:, None]
    mirrored = (not_silent * (steps + 1)).amax(1, keepdim=True).long() - 1 - steps
    order = mirrored.clamp(min=0).expand_as(x)
    return x + (mirrored >= 0) * recur(x.gather(1, order)).gather(1, order)
