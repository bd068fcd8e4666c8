"""The recurrence of a gated recurrent unit, with ``torch.nn.GRU``'s equations, on the CPU."""

import numpy as np

from mixmax_sb.maths.compiling import compiled
from mixmax_sb.maths.linear import accumulate_product
from mixmax_sb.maths.primitives import Array, sigmoid


@compiled
def run_gru(
    drive: Array, drive_bias: Array, values: Array, spans: Array, bias: Array, state: Array
) -> Array:
    """Return the ``[frames, units]`` outputs, and leave the last in ``state``, ``[1, units]``.

    ``drive`` is the input times its weights, ``[frames, 3 * units]``. ``values`` and ``spans``
    are the packed recurrent ``Matrix``.
    """
    units = state.shape[1]
    out = np.empty((len(drive), units), np.float32)
    echo = np.empty((1, 3 * units), np.float32)
    gates = np.empty(2 * units, np.float32)
    updates, new_bias, new_echo = gates[units:], drive_bias[2 * units :], echo[0, 2 * units :]
    for t in range(len(drive)):
        for i in range(3 * units):
            echo[0, i] = bias[i]
        accumulate_product(state, values, spans, echo)
        for i in range(2 * units):
            gates[i] = sigmoid(drive[t, i] + drive_bias[i] + echo[0, i])
        new_drive = drive[t, 2 * units :]
        for i in range(units):
            new = 2.0 * sigmoid(2.0 * (new_drive[i] + new_bias[i] + gates[i] * new_echo[i])) - 1.0
            state[0, i] = out[t, i] = new + updates[i] * (state[0, i] - new)
    return out
