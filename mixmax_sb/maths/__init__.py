"""Formulas and array operations that serve numba and torch alike.

A numpy array, ``[frames, bins]`` in float32, goes through compiled loops. A torch tensor,
``[batch, frames, bins]``, goes through torch. Only the primitives and the loops exist twice.
"""
