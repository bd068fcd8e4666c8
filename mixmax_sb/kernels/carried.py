"""A stream's state as one tensor, for a graph that takes one frame at a time."""

import numpy as np
import torch

from mixmax_sb.kernels.arrays import Buffer
from mixmax_sb.kernels.operations import LOWEST
from mixmax_sb.kernels.sliding import likeness


class Carried:
    """One named part of a ``TensorMemory``, which a kernel reads and then replaces."""

    def __init__(self, memory: "TensorMemory", name: str) -> None:
        self._memory, self._name = memory, name

    def read(self, *shape: int) -> torch.Tensor:
        """Return what the frame before left: zeros, at the start."""
        return self._memory.take(self._name, [int(size) for size in shape])

    def write(self, value: torch.Tensor) -> None:
        """Leave as many values for the next frame."""
        self._memory.parts[self._name] = value

    def swap(self, value: torch.Tensor) -> Buffer:
        """Do both."""
        before = self.read(*value.shape)
        self.write(value)
        return before


class TensorMemory:
    """``Memory`` for ``[1, 1, bins]`` tensors. Its parts lie in the order of their first use.

    Arguments
    ---------
    state : torch.Tensor, optional
        The ``next_state`` of the frame before. Without it all is zero, which shows its size.

    Example
    -------
    >>> first = TensorMemory()
    >>> first.state(2, "pair").swap(torch.ones(2))
    tensor([0., 0.])
    >>> TensorMemory(first.next_state()).state(2, "pair").read(2)
    tensor([1., 1.])
    """

    def __init__(self, state: torch.Tensor | None = None) -> None:
        self._state, self._used = state, 0
        self.parts: dict[str, torch.Tensor] = {}
        self._weights: dict[int, torch.Tensor] = {}

    def take(self, name: str, shape: list[int]) -> torch.Tensor:
        """Give the next part of the state a name and a shape."""
        if name in self.parts:
            raise ValueError(f"Two statistics of the stream are named {name!r}. Rename one.")
        start, self._used = self._used, self._used + int(np.prod(shape))
        part = torch.zeros(shape) if self._state is None else self._state[start : self._used]
        self.parts[name] = part.reshape(shape)
        return self.parts[name]

    def next_state(self) -> torch.Tensor:
        """Return all the parts in a row."""
        return torch.cat([part.reshape(-1) for part in self.parts.values()])

    def advance(self, weights: Buffer) -> None:
        """Take the frame's ``[1, 1, 1]`` weight."""
        self._weight = weights

    def _window(self, x: torch.Tensor, width: int, name: str) -> torch.Tensor:
        """Return the ``width`` rows that end with ``x``."""
        if width > 1:
            x = torch.cat([self.take(name, [1, width - 1, int(x.shape[2])]), x], 1)
            self.parts[name] = x[:, 1:]
        return x

    def _recent_weights(self, width: int) -> torch.Tensor:
        if width not in self._weights:
            self._weights[width] = self._window(self._weight, width, f"{width} weights")
        return self._weights[width]

    def _shares(self, taps: np.ndarray, keys: Buffer) -> Buffer:
        shares = self._recent_weights(len(taps)).reshape(1, 1, -1) * torch.as_tensor(taps)
        return (
            shares if keys is None else shares * likeness(keys[..., -len(taps) :], keys[..., -1:])
        )

    def keys(self, x: Buffer, width: int, name: str) -> Buffer:
        """Keep ``sliding_mean``'s keys for windows up to that width, and return them for these."""
        return self._window(x, width, name).reshape(1, 1, -1)

    def mean(self, x: Buffer, taps: np.ndarray, name: str, keys: Buffer = None) -> Buffer:
        """Return the mean under ``taps`` that end at the frame."""
        shares = self._shares(taps, keys)
        total = shares.sum(2, keepdim=True)
        return torch.where(total > 0, shares @ self._window(x, len(taps), name) / total, x)

    def weight(self, taps: np.ndarray, keys: Buffer = None) -> Buffer:
        """Return the total weight of such a mean."""
        return self._shares(taps, keys).sum(2, keepdim=True)

    def minimum(self, x: Buffer, width: int, name: str) -> Buffer:
        """Return the minimum of the ``width`` rows that end at the frame."""
        absent = torch.where(self._recent_weights(width) > 0, 0.0, -LOWEST)
        least = (self._window(x, width, name) + absent).amin(1, keepdim=True)
        return torch.where(least < -LOWEST / 2, least, x)

    def state(self, size: int, name: str) -> Buffer:
        """Return the place of a recurrence's state."""
        return Carried(self, name)
