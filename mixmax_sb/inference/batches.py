"""The shapes and the padding of SpeechBrain's batches."""

from typing import Any

import numpy as np
import torch

from mixmax_sb.errors import InputError
from mixmax_sb.kernels.graphs import recording
from mixmax_sb.kernels.samples import zero_beyond
from mixmax_sb.limits import MAX_CHANNELS


def as_tensor(audio: torch.Tensor | np.ndarray) -> torch.Tensor:
    """Return a tensor as it is, and a numpy array as one."""
    if isinstance(audio, np.ndarray) and audio.dtype.kind == "f" and audio.itemsize <= 8:
        return torch.from_numpy(np.require(audio, audio.dtype.newbyteorder("="), ["C", "W"]))
    if isinstance(audio, np.ndarray):
        raise InputError(f"The audio must be floating point, with full scale 1, not {audio.dtype}.")
    if not isinstance(audio, torch.Tensor):
        raise InputError(
            f"The audio must be a torch tensor or a numpy array, not {type(audio).__name__}."
        )
    return audio


def plain(number: Any) -> Any:
    """Return a number of numpy's or torch's as Python's own, and anything else as it is."""
    scalar = isinstance(number, np.generic | np.ndarray | torch.Tensor) and number.ndim == 0
    return number.item() if scalar else number


def plain_rate(rate: Any) -> Any:
    """Return a sample rate as an ``int``, if it is a whole number of any type."""
    rate = plain(rate)
    return int(rate) if isinstance(rate, float) and rate.is_integer() else rate


def refuse_one_recording(audio: torch.Tensor | np.ndarray) -> None:
    """Refuse ``[time, channels]``, which would pass for many recordings of a few samples each."""
    if audio.ndim == 2 and 0 < audio.shape[1] <= MAX_CHANNELS < audio.shape[0]:
        raise InputError(
            f"The audio's shape is {list(audio.shape)}, which as [batch, time] is "
            f"{audio.shape[0]} recordings of {audio.shape[1]} samples. For one recording of "
            "[time, channels], as soundfile gives it, use audio[None]."
        )


def as_batch(audio: torch.Tensor | np.ndarray) -> torch.Tensor:
    """Return ``[batch, time]`` or ``[batch, time, channels]`` floats in the second shape."""
    audio = as_tensor(audio)
    if not audio.is_floating_point():
        raise InputError(f"The audio must be floating point, with full scale 1, not {audio.dtype}.")
    if audio.ndim not in (2, 3):
        raise InputError(
            f"The audio's shape is {list(audio.shape)}; it must be [batch, time] or "
            "[batch, time, channels]. For one recording, use audio[None]."
        )
    return audio if audio.ndim == 3 else audio[..., None]


def without_padding(batch: torch.Tensor, lengths: torch.Tensor | None) -> torch.Tensor:
    """Set to zero what lies beyond SpeechBrain's relative ``lengths``."""
    if lengths is None:
        return batch
    if recording():
        return zero_beyond(batch, (lengths.cpu().double() * batch.shape[1]).round().long())
    shares = torch.as_tensor(lengths).detach().cpu().double()  # Apple's GPUs have no float64.
    if shares.shape != batch.shape[:1] or not ((shares >= 0) & (shares <= 1 + 1e-6)).all():
        raise InputError(
            f"lengths must hold a share of the time, from 0 to 1, for each of the {len(batch)} "
            f"recordings; got {lengths}."
        )
    ends = (shares * batch.shape[1]).round().long()
    return batch if (ends >= batch.shape[1]).all() else zero_beyond(batch, ends)
