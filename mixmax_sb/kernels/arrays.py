"""The types that formulas and stages compute with, and the plainest operations on them."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
import torch

from mixmax_sb.kernels.graphs import recording, unrecorded

BLOCK = 4
"""The frames that share one row of slowly changing statistics."""

Buffer: TypeAlias = Any
"""Within the kernels: an array of either kind, or whatever numba makes of one."""


class Value(Protocol):
    """What a formula computes with: a number, a tensor, or the lanes of a compiled loop."""

    def __add__(self, other: Any, /) -> "Value": ...
    def __radd__(self, other: Any, /) -> "Value": ...
    def __sub__(self, other: Any, /) -> "Value": ...
    def __rsub__(self, other: Any, /) -> "Value": ...
    def __mul__(self, other: Any, /) -> "Value": ...
    def __rmul__(self, other: Any, /) -> "Value": ...
    def __truediv__(self, other: Any, /) -> "Value": ...
    def __rtruediv__(self, other: Any, /) -> "Value": ...
    def __lt__(self, other: Any, /) -> Any: ...
    def __gt__(self, other: Any, /) -> Any: ...
    def __neg__(self) -> "Value": ...


class Array(Value, Protocol):
    """What a stage computes with: a numpy array or a tensor, with the methods that both have."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: Any, /) -> "Array": ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...
    def __add__(self, other: Any, /) -> "Array": ...
    def __sub__(self, other: Any, /) -> "Array": ...
    def __mul__(self, other: Any, /) -> "Array": ...
    def __truediv__(self, other: Any, /) -> "Array": ...
    def any(self) -> Any: ...
    def sum(self, axis: int, /) -> "Array": ...
    def cumsum(self, axis: int, /) -> "Array": ...
    def argmax(self, axis: int, /) -> "Array": ...


def on_loops(x: Buffer) -> bool:
    """Return whether ``x`` goes through the compiled loops, and not through torch."""
    return type(x) is np.ndarray


def convert(value: Any, like: Buffer) -> Any:
    """Return tensors, matrices or tuples of them in the kind, device and dtype of ``like``."""
    if on_loops(like) and hasattr(value, "packed"):
        return value.packed()
    if isinstance(value, torch.Tensor) and on_loops(like):
        return value.float().contiguous().numpy(force=True)
    if isinstance(value, torch.Tensor):
        own = value.to(like.dtype).to(like.device)  # in that order: Apple's GPUs have no float64
        return own if torch.is_grad_enabled() else own.detach()
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(convert(item, like) for item in value)
    return value


def graph_constants(build: Callable[..., Any], like: Buffer, *arguments: Any) -> Any:
    """Return what ``build`` makes, converted, as constants of the graph that is being recorded."""
    kind = {"dtype": like.dtype, "device": like.device}
    return unrecorded(lambda *own: convert(build(*own), torch.empty(0, **kind)), *arguments)


def kind_of(x: Buffer) -> object:
    """Return a key that is equal for arrays which ``convert`` treats alike."""
    return on_loops(x) or (x.device, x.dtype)


def like_recording(samples: np.ndarray, like: Buffer) -> Array:
    """Return one recording in the kind of ``like``: as a tensor, it is a batch of one."""
    return samples if on_loops(like) else torch.from_numpy(samples).to(like)[None]


def full_like(x: Buffer, value: float) -> Array:
    """Return an array of the shape and kind of ``x`` that holds one value."""
    return np.full_like(x, value) if on_loops(x) else torch.full_like(x, value)


def hold(x: Buffer, frames: int) -> Buffer:
    """Repeat each row of a tensor of block statistics for the frames of its block."""
    if getattr(x, "ndim", 0) < 2 or x.shape[-2] == frames:
        return x
    if x.shape[-2] == 1 and (recording() or frames > BLOCK):  # a constant, which broadcasts
        return x
    if recording():
        return x.index_select(-2, torch.arange(frames, device=x.device) // BLOCK)
    return x.repeat_interleave(BLOCK, -2)[..., :frames, :]
