"""A gated recurrent unit, with ``torch.nn.GRU``'s equations."""

from typing import NamedTuple

import numpy as np
import torch

from mixmax_sb.maths import lanes
from mixmax_sb.maths.compiling import compiled
from mixmax_sb.maths.linear import Matrix, product, project
from mixmax_sb.maths.primitives import Array, formula, sigmoid
from mixmax_sb.maths.tape import run


class Gru(NamedTuple):
    """One layer's weights, for the reset gate, the update gate and the new state in turn."""

    drive: Matrix
    drive_bias: Array
    echo: Matrix
    echo_bias: Array


@formula
def _biased(x: Array, row: int, bias: Array, column: int) -> Array:
    zero = lanes.wide(0.0)
    return lanes.load(x, row, column, zero) + lanes.load(bias, 0, column, zero)


@compiled
def _recur(
    x: Array,
    drive: Array,
    drive_bias: Array,
    values: Array,
    spans: Array,
    bias: Array,
    state: Array,
    out: Array,
) -> None:
    units, echo = state.shape[1], np.empty((1, len(bias)), np.float32)
    for t in range(len(drive)):
        product(state, values, spans, echo)
        for i in range(0, units, lanes.WIDE):
            j, k = units + i, 2 * units + i
            reset = sigmoid(_biased(drive, t, drive_bias, i) + _biased(echo, 0, bias, i))
            update = sigmoid(_biased(drive, t, drive_bias, j) + _biased(echo, 0, bias, j))
            new = _biased(drive, t, drive_bias, k) + reset * _biased(echo, 0, bias, k)
            new = 2.0 * sigmoid(2.0 * new) - 1.0
            new += update * (lanes.load(state, 0, i, new) - new)
            lanes.store(state, 0, i, new)
            lanes.store(out, t, i, new + lanes.load(x, t, i, new))


def residual_gru(x: Array, layer: Gru, state: np.ndarray) -> Array:
    """Return ``x`` plus the layer's output.

    On numpy arrays it goes on from ``state``, ``[1, units]``, and leaves the last there.
    """
    drive, drive_bias, echo, bias = layer
    if type(x) is np.ndarray:
        out = np.empty_like(x)
        run(_recur, x, project(x, drive), drive_bias, echo.values, echo.spans, bias, state, out)
        return out
    # The function under torch.nn.GRU, on weights that have followed the input's device.
    weights = [drive.values.T, echo.values.T, drive_bias, bias]
    start = x.new_zeros(1, len(x), x.shape[2])
    return x + torch.gru(x, start, weights, True, 1, 0.0, x.requires_grad, False, True)[0]
