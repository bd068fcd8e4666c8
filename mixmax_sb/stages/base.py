"""What the stages share: the records they pass on, and their base class."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import torch

from mixmax_sb.kernels.arrays import Array, convert, graph_constants, kind_of, on_loops
from mixmax_sb.kernels.graphs import recording

T = TypeVar("T")


class Frames(NamedTuple):
    """One channel of analysed audio, on the model's bins."""

    power: Array
    """``[..., frames, bins]``."""
    not_silent: Array
    """``[..., frames, 1]``: 0 where a frame touches digital silence or padding, else 1."""
    below_nyquist: Array
    """``[bins]``: 0 above the audio's Nyquist frequency, else 1."""
    bin_hertz: float
    """The distance from one bin to the next."""
    parts: tuple[Array, ...] = ()
    """The real and the imaginary parts of the lowest bins, where a stage needs their phase."""
    upper: Any = None
    """The ``Frames`` of the band above, where the audio has one and the model looks at it."""
    lower_gain: Array | None = None
    """In those frames: the gain that the model's own band was given."""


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
    upper: Any = None
    """The ``Scene`` of ``Frames.upper``."""


class Change(NamedTuple):
    """What to do to one channel's spectra."""

    gain: Array
    """``[..., frames, bins]``, on the amplitude."""
    added: tuple[Array, ...] = ()
    """The real and the imaginary parts of what to add to the lowest bins after that."""


class Stage(torch.nn.Module):
    """The base class of all stages: a module that can keep constants from one call to the next.

    A stage gets numpy arrays, ``[frames, bins]``, or tensors, ``[batch, frames, bins]``. It serves
    both if it computes by ``cellwise``, ``project`` and its ``Timeline``.

    Example
    -------
    >>> class Ramp(Stage):
    ...     @cached
    ...     def values(self, size):
    ...         return torch.arange(size)
    >>> Ramp().values(torch.zeros(1), 3)
    tensor([0., 1., 2.])
    """

    context = 0.0
    """The seconds on either side of a frame that matter to it; infinite for the whole recording."""
    replayable = False
    """Whether a program may record the loops that it calls, and call those again in its place.

    That is right only if all its work goes through ``cellwise``, ``project`` and its ``Timeline``.
    A subclass does not inherit this: it must say so again.
    """

    edition = object()
    """Replaced whenever any stage is changed, which puts the recorded programs out of date."""

    def __init__(self) -> None:
        super().__init__()
        self.constants: dict[Any, Any] = {}
        self.register_load_state_dict_post_hook(_forget)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        Stage.edition = object()

    def train(self, mode: bool = True) -> Any:
        """Set the mode and forget the constants, since the weights may change."""
        _forget(self)
        return super().train(mode)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "constants": {}}


def _forget(stage: Any, *_: object) -> None:
    stage.constants.clear()
    Stage.edition = object()


def may_replay(stage: Any) -> bool:
    """Return whether the stage's own class says that it may be replayed, and its parts' do."""
    says_so = isinstance(stage, Stage) and vars(type(stage)).get("replayable", False)
    return says_so and not stage.training and all(map(may_replay, getattr(stage, "parts", ())))


def _keeping(build: Callable[..., T], in_training: bool) -> Callable[..., T]:
    @wraps(build)
    def lookup(stage: Stage, like: Array, *arguments: Any) -> T:
        if not on_loops(like) and recording():
            return graph_constants(build, like, stage, *arguments)
        if stage.training and not in_training:
            with torch.autocast("cpu", enabled=False):
                return convert(build(stage, *arguments), like)
        if (key := (build, arguments, kind_of(like))) not in stage.constants:
            with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
                stage.constants[key] = convert(build(stage, *arguments), like)
        return stage.constants[key]

    return lookup


def cached(build: Callable[..., T]) -> Callable[..., T]:
    """Decorate a stage's method that derives tensors, or tuples of them, from its weights.

    The caller passes an array first, and gets the result in that array's kind, device and dtype.
    In evaluation mode it is built only once.
    """
    return _keeping(build, in_training=False)


def fixed(build: Callable[..., T]) -> Callable[..., T]:
    """The same for what no gradient changes: training too builds it only once."""
    return _keeping(build, in_training=True)
