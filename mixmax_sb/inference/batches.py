"""The shapes and the padding of SpeechBrain's batches."""

import torch

from mixmax_sb.errors import InputError
from mixmax_sb.kernels.samples import zero_beyond


def as_batch(audio: torch.Tensor) -> torch.Tensor:
    """Return ``[batch, time]`` or ``[batch, time, channels]`` floats in the second shape."""
    if not isinstance(audio, torch.Tensor):
        raise InputError(f"The audio must be a torch tensor, not {type(audio).__name__}.")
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
    shares = torch.as_tensor(lengths).detach().to("cpu", torch.float64)
    if shares.shape != batch.shape[:1] or not ((shares >= 0) & (shares <= 1 + 1e-6)).all():
        raise InputError(
            f"lengths must hold a share of the time, from 0 to 1, for each of the {len(batch)} "
            f"recordings; got {lengths}."
        )
    ends = (shares * batch.shape[1]).round().long()
    return batch if (ends >= batch.shape[1]).all() else zero_beyond(batch, ends)
