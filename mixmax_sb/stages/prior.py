"""What the stages that give each frame its own priors share."""

import math
from typing import NamedTuple

import torch

from mixmax_sb.errors import InputError
from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.kernels.linear import Matrix, project
from mixmax_sb.maths.bands import Bands, mel_bands
from mixmax_sb.maths.primitives import Array, Value, add, clip, formula, log
from mixmax_sb.maths.subbands import Whitening, whitening
from mixmax_sb.stages.adaptation import relative_log
from mixmax_sb.stages.base import Frames, Gaussian, Scene, Stage, fixed
from mixmax_sb.stages.estimators import Estimator
from mixmax_sb.stages.timeline import Timeline

_TELEPHONE_HERTZ = 300, 3420  # Every recording of speech has this band, so its level is the mark.
_EMPTY_NEPERS, _FADE_NEPERS = -15.0, 3.5  # A band is empty from 65 dB under it, and full from 50.


class BandView(NamedTuple):
    """A recording in bands, in log power relative to the channel."""

    y: Array
    noise: Array
    audible: Array
    """1 for a band that holds sound, 0 for one that is empty or above the Nyquist frequency."""
    power: Array
    """The mean power of each band itself."""


class Priors(NamedTuple):
    """Each frame's distributions, per bin."""

    speech: Gaussian
    noise_shift: Array
    """To add to the mean of the scene's noise."""
    noise_scale: Array
    """The log of a factor on its deviation."""
    hidden: Array | None = None
    """A network's last layer, ``[..., frames, units]``."""


@formula
def _band_scene(noise: Value, channel: Value, level: Value) -> tuple[Value, Value]:
    audible = clip((log((noise + channel) / level) - _EMPTY_NEPERS) / _FADE_NEPERS, 0.0, 1.0)
    return log(noise / channel), audible


class Prior(Stage):
    """The base class of the stages that give each frame a Gaussian for speech and one for noise.

    A subclass implements ``forward``, usually from the bands of ``view``, and for the
    multidimensional estimator ``subband_correlations``.

    Arguments
    ---------
    bins : int
        The model's bins.
    bands : int
        Pooling bins into bands costs less and steadies the evidence.
    passband : float
        The bins beyond this share of the band take the priors of the last bin within it. Training
        speech often has only an even hiss up there, once it is resampled or slowed, and priors
        learned from that would keep the noise as a whistle.

    Example
    -------
    >>> class Average(Prior):
    ...     def forward(self, frames, scene, timeline, estimator):
    ...         zeros = 0 * frames.power
    ...         return Priors(Gaussian(zeros, zeros + 2), zeros, zeros)
    """

    def __init__(self, bins: int, bands: int, passband: float = 1.0) -> None:
        super().__init__()
        if not 0 < passband <= 1:
            raise InputError(f"passband must be above 0 and at most 1; got {passband}.")
        self.bins, self.bands, self.passband = bins, min(bands, bins), passband

    def forward(
        self, frames: Frames, scene: Scene, timeline: Timeline, estimator: Estimator
    ) -> Priors:
        """Return the priors of every frame, as ``[..., frames, bins]`` arrays."""
        raise NotImplementedError

    def subband_correlations(self) -> list[torch.Tensor]:
        """Return the correlation of the speech about its prior, a matrix for each subband."""
        raise NotImplementedError

    @fixed
    def axes(self) -> Whitening:
        """The subbands' axes, for the multidimensional estimator.

        A subband takes the mean of its bins' log odds. Their sum would be far too sure, since
        the priors have seen the same frame.
        """
        axes = whitening(self.subband_correlations())
        return axes._replace(total=Matrix(axes.total.values * axes.share))

    @fixed
    def _bands(self) -> Bands:
        return mel_bands(self.bins, self.bands)

    def held(self, values: torch.Tensor) -> Matrix:
        """Return ``[rows, bins]`` values, with the passband's last column in all beyond it."""
        last = round(self.passband * (self.bins - 1))
        return Matrix(values[:, torch.arange(self.bins, device=values.device).clamp(0, last)])

    @fixed
    def spread(self) -> Matrix:
        """Return the matrix that takes priors from the bands to the bins."""
        return self.held(mel_bands(self.bins, self.bands).spread.values)

    @fixed
    def _telephone(self, bin_hertz: float) -> Matrix:
        low, high = (math.ceil(hertz / bin_hertz) for hertz in _TELEPHONE_HERTZ)
        telephone = (mel_bands(self.bins, self.bands).pool.values[low:high] > 0).sum(0)[:, None]
        return Matrix(telephone / telephone.sum())

    @fixed
    def mean_of_bands(self) -> Matrix:
        """Return the matrix that averages the bands."""
        return Matrix(torch.full((self.bands, 1), 1 / self.bands))

    def view(self, frames: Frames, scene: Scene) -> BandView:
        """Pool a recording into the bands."""
        bands, telephone = (
            self._bands(frames.power),
            self._telephone(frames.power, frames.bin_hertz),
        )
        noise, channel = project(scene.noise, bands.pool), project(scene.channel, bands.pool)
        level = project(cellwise(add, noise, channel), telephone)
        power = project(frames.power, bands.pool)
        noise, audible = cellwise(_band_scene, noise, channel, level)
        return BandView(cellwise(relative_log, power, channel, 0.0), noise, audible, power)
