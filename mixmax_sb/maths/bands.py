"""Mel-spaced bands of bins, and the statistics of noise in them."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from mixmax_sb.kernels.linear import Matrix

LOG_BIAS = -np.euler_gamma
"""The mean log periodogram of Gaussian noise, less the log of its mean."""
LOG_STD = float(np.pi / np.sqrt(6))
"""The deviation of that log periodogram."""
_MEL_CORNER_HERTZ = 700  # where the mel scale turns from linear to logarithmic
_TOP_HERTZ = 8000  # The bands have the proportions of a 16 kHz recording's, at any model's rate.


class Bands(NamedTuple):
    """Maps between bins and bands."""

    pool: Matrix
    """``[bins, bands]``: the mean over each band."""
    spread: Matrix
    """``[bands, bins]``: linear interpolation between the bands' centres."""
    noise_bias: torch.Tensor
    """``LOG_BIAS`` for the mean power of each band."""
    noise_std: torch.Tensor
    """``LOG_STD`` for the mean power of each band."""


@cache
def _band_sizes(bins: int, count: int) -> list[int]:
    """Return sizes that grow as on the mel scale, from one bin up."""
    if count >= bins:
        return [1] * bins
    rising = np.expm1(np.linspace(0, np.log1p(_TOP_HERTZ / _MEL_CORNER_HERTZ), count + 1))
    edges = np.maximum(np.round(rising / rising[-1] * bins), np.arange(count + 1))
    return np.diff(edges).astype(int).tolist()


@cache
@torch.inference_mode(False)  # The result may serve a later call that needs gradients.
def mel_bands(bins: int, count: int) -> Bands:
    """Split ``bins`` into ``count`` bands."""
    sizes = torch.tensor(_band_sizes(bins, count))
    pool = torch.block_diag(*[torch.full((size, 1), 1 / size) for size in sizes.tolist()])
    centres = sizes.cumsum(0) - (sizes + 1) / 2
    spread = np.stack([np.interp(np.arange(bins), centres, row) for row in np.eye(len(sizes))])
    # A band's mean power is near a gamma variable. Under a root-Hann window the powers of
    # adjacent bins correlate by 1/4, which leaves it fewer degrees of freedom than bins.
    shape = sizes / (1 + (sizes - 1) / sizes / 2)
    return Bands(
        Matrix(pool),
        Matrix(torch.tensor(spread, dtype=torch.float32)),
        shape.digamma() - shape.log(),
        shape.polygamma(1).sqrt(),
    )
