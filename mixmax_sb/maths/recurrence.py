"""The recurrence of a gated recurrent unit, with ``torch.nn.GRU``'s equations, on the CPU."""

import numpy as np

from mixmax_sb.maths import lanes
from mixmax_sb.maths.compiling import compiled
from mixmax_sb.maths.linear import product
from mixmax_sb.maths.primitives import Array, formula, sigmoid


@formula
def _biased(x: Array, row: int, bias: Array, column: int) -> Array:
    zero = lanes.wide(0.0)
    return lanes.load(x, row, column, zero) + lanes.load(bias, 0, column, zero)


@compiled
def run_gru(
    drive: Array, drive_bias: Array, values: Array, spans: Array, bias: Array, state: Array
) -> Array:
    """Return the ``[frames, units]`` outputs, and leave the last in ``state``, ``[1, units]``.

    ``drive`` is the input times its weights, ``[frames, 3 * units]``. ``values`` and ``spans``
    are of the packed recurrent ``Matrix``.
    """
    units = state.shape[1]
    out = np.empty((len(drive), units), np.float32)
    for t in range(len(drive)):
        echo = product(state, values, spans, 3 * units)
        for i in range(0, units, lanes.WIDE):
            j, k = units + i, 2 * units + i
            reset = sigmoid(_biased(drive, t, drive_bias, i) + _biased(echo, 0, bias, i))
            update = sigmoid(_biased(drive, t, drive_bias, j) + _biased(echo, 0, bias, j))
            new = _biased(drive, t, drive_bias, k) + reset * _biased(echo, 0, bias, k)
            new = 2.0 * sigmoid(2.0 * new) - 1.0
            new += update * (lanes.load(state, 0, i, new) - new)
            lanes.store(state, 0, i, new)
            lanes.store(out, t, i, new)
    return out
