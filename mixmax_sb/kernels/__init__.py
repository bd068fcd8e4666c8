"""How a formula becomes a fast loop. This is the only place that knows numba from torch.

A numpy array, ``[frames, bins]`` in float32, goes through compiled loops. A torch tensor,
``[batch, frames, bins]``, goes through torch. Each function here takes either kind.
"""
