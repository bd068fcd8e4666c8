"""The limits on audio, and the errors past them."""

import numbers

import numpy as np
import torch

from mixmax_sb.errors import InputError
from mixmax_sb.maths.compiling import compiled
from mixmax_sb.maths.primitives import Array

MIN_RATE, MAX_RATE = 8_000, 192_000
MAX_CHANNELS = 16
MAX_AMPLITUDE = 2.0**32
"""Admits floats on the scale of 32-bit integers; far beyond, their powers would overflow."""


def check_format(sample_rate: int, channels: int) -> None:
    """Refuse a rate or a channel count outside the limits."""
    if not isinstance(sample_rate, numbers.Integral) or not MIN_RATE <= sample_rate <= MAX_RATE:
        raise InputError(
            f"The sample rate is {sample_rate!r}; it must be a whole number of Hz from {MIN_RATE} "
            f"to {MAX_RATE}."
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise InputError(
            f"The audio has {channels} channels; from 1 to {MAX_CHANNELS} are supported. "
            "A tensor's shape must be [batch, time] or [batch, time, channels]."
        )


@compiled
def _largest(bits: Array) -> int:
    """Magnitudes sort as their bit patterns do, with infinity and then NaN on top."""
    largest = np.int32(0)
    for i in range(len(bits)):
        largest = max(largest, np.int32(bits[i] & np.int32(0x7FFFFFFF)))
    return int(largest)


_LIMIT_BITS = int(np.float32(MAX_AMPLITUDE).view(np.int32))


def check_samples(samples: Array) -> None:
    """Refuse float32 samples that are not finite or absurdly large."""
    if isinstance(samples, torch.Tensor):
        samples = samples.detach().abs().amax().float().cpu().numpy()
    if _largest(samples.reshape(-1).view(np.int32)) <= _LIMIT_BITS:
        return
    if np.isnan(samples).any():
        raise InputError("The audio contains NaN samples.")
    if np.isinf(samples).any():
        raise InputError("The audio contains infinite samples.")
    raise InputError(f"The audio has samples beyond {MAX_AMPLITUDE:.0e}; full scale is 1.")


@compiled
def _last_sound(bits: Array) -> int:
    """It reads bits, since a comparison of floats in a loop may take NaN for zero."""
    end = len(bits)
    while end > 512 and not _largest(bits[end - 512 : end]):
        end -= 512
    while end and not _largest(bits[end - 1 : end]):
        end -= 1
    return end


def sounding_length(samples: np.ndarray) -> int:
    """Return the length of float32 ``[samples, channels]`` without the zeros at their end."""
    return -(-_last_sound(samples.reshape(-1).view(np.int32)) // samples.shape[1])
