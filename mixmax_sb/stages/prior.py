"""What the stages that give each frame its own priors share."""

from typing import NamedTuple

import torch

from mixmax_sb.maths.bands import Bands, mel_bands
from mixmax_sb.maths.cellwise import cellwise
from mixmax_sb.maths.linear import Matrix, project
from mixmax_sb.maths.primitives import Array, clip, formula, log
from mixmax_sb.maths.subbands import Whitening, whitening
from mixmax_sb.stages.adaptation import relative_log
from mixmax_sb.stages.base import Frames, Gaussian, Scene, Stage, tables
from mixmax_sb.stages.estimators import Estimator
from mixmax_sb.stages.timeline import Timeline


class BandView(NamedTuple):
    """A recording in bands, in log power relative to the channel."""

    y: Array
    noise: Array
    audible: Array
    """1 for a band that holds sound, 0 for one that is empty or above the Nyquist frequency."""


class Priors(NamedTuple):
    """Each frame's distributions, per bin."""

    speech: Gaussian
    noise_shift: Array
    """To add to the mean of the scene's noise."""
    noise_scale: Array
    """The log of a factor on its deviation."""


@formula
def _sum(noise: Array, channel: Array) -> Array:
    return noise + channel


@formula
def _band_scene(noise: Array, channel: Array, level: Array) -> tuple[Array, Array]:
    """A band is empty from 65 dB under the telephone band's level, and counts fully from 50."""
    audible = clip((log((noise + channel) / level) + 15.0) / 3.5, 0.0, 1.0)
    return log(noise / channel), audible


class Prior(Stage):
    """Gives each frame one Gaussian for speech and one for noise, from evidence in bands.

    Arguments
    ---------
    bins : int
        The model's bins.
    bands : int
        Pooling bins into bands costs less and steadies the evidence.
    """

    def __init__(self, bins: int, bands: int) -> None:
        super().__init__()
        self.bins, self.bands = bins, min(bands, bins)

    def forward(
        self, frames: Frames, scene: Scene, timeline: Timeline, estimator: Estimator
    ) -> Priors:
        """Return the priors of every frame."""
        raise NotImplementedError

    def subband_correlations(self) -> list[torch.Tensor]:
        """Return the correlation of the speech about its prior, a matrix for each subband."""
        raise NotImplementedError

    @tables
    def axes(self) -> Whitening:
        """The subbands' axes, for the multidimensional estimator.

        A subband takes the mean of its bins' log odds. Their sum would be far too sure, since
        the priors have seen the same frame.
        """
        axes = whitening(self.subband_correlations())
        return axes._replace(total=Matrix(axes.total.values * axes.share))

    @tables
    def _bands(self) -> tuple[Bands, Matrix]:
        bands = mel_bands(self.bins, self.bands)
        middle = (bands.pool.values[10:110] > 0).sum(0)[:, None]  # each band's bins in that range
        return bands, Matrix(middle / middle.sum())

    def view(self, frames: Frames, scene: Scene) -> BandView:
        """Pool a recording into the bands."""
        bands, middle = self._bands(frames.power)
        noise, channel = project(scene.noise, bands.pool), project(scene.channel, bands.pool)
        level = project(cellwise(_sum, noise, channel), middle)
        y = cellwise(relative_log, project(frames.power, bands.pool), channel, 0.0)
        return BandView(y, *cellwise(_band_scene, noise, channel, level))
