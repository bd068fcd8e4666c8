"""The multidimensional MixMax estimator of Yeminy, Gannot and Keller (eqs. 6-13)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from mixmax_sb.kernels.cellwise import cellwise, picked
from mixmax_sb.kernels.linear import Matrix, project
from mixmax_sb.maths.cells import Moments, weigh_outcomes
from mixmax_sb.maths.normal import PEAK_DENSITY, scaled_normal
from mixmax_sb.maths.primitives import Array, Value, decay, formula, log, maximum, sigmoid

_TIE_BREAK = 0.95  # the weight of a bin against the one before, in the sign of an eigenvector


class Whitening(NamedTuple):
    """The principal axes of every subband, for residuals divided by their deviations."""

    forward: Matrix
    inverse: Matrix
    total: Matrix
    """Gives each bin the sum over its subband."""
    log_scale: Array
    """Per bin; its sum over a subband is the log determinant of ``forward`` there."""
    share: Array
    """Per bin, one over the size of its subband."""


def whitening(blocks: list[torch.Tensor]) -> Whitening:
    """Return the axes of the subbands' covariance matrices.

    The paper's CDF changes with the sign of each eigenvector. The sign is chosen so that the
    entries have a positive sum, with each bin weighing 5 % less than the one before to break
    ties. A diagonal covariance then gives the true CDF.
    """
    forward, inverse, log_scale = [], [], []
    blocks = [block.cpu() for block in blocks]  # Apple's GPUs have no float64.
    for block in blocks:
        variances, axes = torch.linalg.eigh(block.double())
        axes = axes * torch.sign(_TIE_BREAK ** torch.arange(len(block)).to(axes) @ axes)
        std = block.double().diagonal().sqrt()
        forward.append(std[:, None] * axes / variances.sqrt())
        inverse.append(variances.sqrt()[:, None] * axes.T / std)
        log_scale.append(std.log() - variances.log() / 2)
    total = torch.block_diag(*map(torch.ones_like, blocks))
    return Whitening(
        Matrix(torch.block_diag(*forward).to(total)),
        Matrix(torch.block_diag(*inverse).to(total)),
        Matrix(total),
        torch.cat(log_scale).to(total),
        1 / total.sum(0),
    )


@formula
def _standardise(y: Value, mean: Value, std: Value, below_nyquist: Value) -> Value:
    return below_nyquist * (y - mean) / std


@formula
def _axis_terms(
    z: Value, y: Value, sx: Value, log_scale: Value, mn: Value, sn: Value, below_nyquist: Value
) -> tuple[Value, Value, Value, Value]:
    """One axis's share of the two terms of eq. 6, and the drops of hidden speech and noise."""
    b = (y - mn) / sn
    speech_pdf, speech_cdf, speech_depth = scaled_normal(z)
    noise_pdf, noise_cdf, noise_depth = scaled_normal(b)
    speech_wins = log(PEAK_DENSITY * noise_cdf / sx) + log_scale - 0.5 * z * z - noise_depth
    noise_wins = log(PEAK_DENSITY * speech_cdf / sn) - 0.5 * b * b - speech_depth
    drops = speech_pdf / speech_cdf, sn * noise_pdf / noise_cdf
    return below_nyquist * speech_wins, below_nyquist * noise_wins, drops[0], drops[1]


@formula
def _combine(
    y: Value,
    speech_wins: Value,
    noise_wins: Value,
    share: Value,
    mx: Value,
    sx: Value,
    speech_drop: Value,
    mn: Value,
    sn: Value,
    noise_drop: Value,
) -> Moments:
    """Eq. 11, and its counterpart for the noise."""
    gap = speech_wins - noise_wins
    rho = sigmoid(gap)
    log_density = maximum(speech_wins, noise_wins) + log(1.0 + decay(maximum(gap, -gap)))
    return weigh_outcomes(share * log_density, rho, y, mx - sx * speech_drop, mn, sn, noise_drop)


def subband_moments(
    y: Array,
    speech: Sequence[Array],
    noise: Sequence[Array],
    axes: Whitening,
    below_nyquist: Array,
    pick: tuple[int, ...],
) -> list[Array]:
    """Return the picked ``MOMENTS``, with each subband's log density shared among its bins.

    ``speech`` and ``noise`` are pairs of mean and deviation. ``below_nyquist`` is 1 for each
    bin that the audio has and 0 for the rest.
    """
    z = project(cellwise(_standardise, y, *speech, below_nyquist), axes.forward)
    speech_wins, noise_wins, drop, noise_drop = cellwise(
        _axis_terms, z, y, speech[1], axes.log_scale, *noise, below_nyquist
    )
    wins = project(speech_wins, axes.total), project(noise_wins, axes.total)
    drop = project(drop, axes.inverse)
    return picked(_combine, pick, y, *wins, axes.share, *speech, drop, *noise, noise_drop)
