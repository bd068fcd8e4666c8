"""The limits on audio, and the errors past them."""

import math
import numbers

from mixmax_sb.errors import InputError
from mixmax_sb.kernels.arrays import Array
from mixmax_sb.kernels.samples import peak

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


def check_samples(samples: Array) -> None:
    """Refuse float32 samples that are not finite or absurdly large."""
    if (largest := peak(samples)) <= MAX_AMPLITUDE:
        return
    if math.isfinite(largest):
        raise InputError(f"The audio has samples beyond {MAX_AMPLITUDE:.0e}; full scale is 1.")
    raise InputError(f"The audio contains {'NaN' if math.isnan(largest) else 'infinite'} samples.")
