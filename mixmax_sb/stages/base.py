"""What the stages share: the records they pass on, and their constant tables."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from mixmax_sb.maths.linear import Matrix
from mixmax_sb.maths.primitives import Array

T = TypeVar("T")


class Frames(NamedTuple):
    """Analysed audio, on the model's bins."""

    power: Array
    """``[..., frames, bins]``."""
    live: Array
    """``[..., frames, 1]``: 0 where a frame touches digital silence or padding, else 1."""
    known: Array
    """``[bins]``: 0 above the audio's Nyquist frequency, else 1."""


class Gaussian(NamedTuple):
    """A distribution of log powers."""

    mean: Array
    std: Array


class Scene(NamedTuple):
    """What the adaptation has learned of a recording, per frame, per block or once for all."""

    noise: Array
    """The noise's mean power in each bin."""
    noise_std: Array
    """The deviation of its log power."""
    channel: Array
    """The power in each bin that the speech model is relative to: level and channel together."""
    snr: Array
    """``[..., 1]``, in dB."""


class Stage(torch.nn.Module):
    """A module that keeps its tables from one call to the next while in evaluation mode."""

    def __init__(self) -> None:
        super().__init__()
        self._tables: dict[Any, Any] = {}

    def train(self, mode: bool = True) -> Any:
        """Set the mode and forget the tables, since the weights may change."""
        self._tables.clear()
        return super().train(mode)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._tables.clear()
        super()._load_from_state_dict(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_tables": {}}


def convert(value: Any, like: Array) -> Any:
    """Return tensors, matrices or tuples of them in the kind, device and dtype of ``like``."""
    on_loops = type(like) is np.ndarray
    if isinstance(value, Matrix) and on_loops:
        return value.packed()
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().float().contiguous().numpy() if on_loops else value.to(like)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(convert(item, like) for item in value)
    return value


def tables(build: Callable[..., T]) -> Callable[..., T]:
    """Decorate a stage's method that derives tensors, or tuples of them, from its weights.

    The caller passes an array first, and gets the tables in that array's kind, device and dtype.
    """

    @wraps(build)
    def lookup(stage: Stage, like: Array, *arguments: Any) -> T:
        on_loops = type(like) is np.ndarray
        key = build, arguments, on_loops or (like.device, like.dtype)
        if stage.training:
            return convert(build(stage, *arguments), like)
        if key not in stage._tables:
            with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
                stage._tables[key] = convert(build(stage, *arguments), like)
        return stage._tables[key]

    return lookup
