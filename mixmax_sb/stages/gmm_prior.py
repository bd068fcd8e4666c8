"""Each frame's priors from the clean-speech GMM."""

from typing import NamedTuple

import torch

from mixmax_sb.maths.bands import LOG_BIAS, LOG_STD, mel_bands
from mixmax_sb.maths.cellwise import cellwise
from mixmax_sb.maths.linear import Matrix, project, softmax
from mixmax_sb.maths.primitives import Array, formula, log
from mixmax_sb.stages.base import Frames, Gaussian, Scene, tables
from mixmax_sb.stages.estimators import Estimator, Observation
from mixmax_sb.stages.gmm import SpeechGmm
from mixmax_sb.stages.prior import Prior, Priors
from mixmax_sb.stages.timeline import Timeline

_ACTIVITY_SECONDS = 0.3  # a syllable
_STEP_GAINS = 0.8, 0.3, 0.8, 0.3, 0.0
"""The factors of ``_update_noise`` before refinement: a damped step, fitted on mixtures."""


class _Tables(NamedTuple):
    components: Gaussian
    log_weights: Array
    evidence: Array
    noise_bias: Array
    noise_std: Array
    band_mean: Matrix
    band_std: Matrix
    bin_mean: Matrix
    bin_std: Matrix
    component_shift: Matrix
    component_scale: Matrix
    mean_of_bands: Matrix
    step_gains: tuple[Array, ...]
    spread: Matrix


@formula
def _biased(noise: Array, audible: Array, bias: Array, evidence: Array) -> tuple[Array, Array]:
    return noise + bias, audible * evidence


@formula
def _deviations(
    first: Array, square: Array, presence: Array, mean: Array, std: Array, audible: Array
) -> tuple[Array, Array, Array]:
    """E[n - mean], and E[(n - mean)^2] in variances: the summands of eqs. 8 and 9."""
    return first - mean, (square - mean * (2.0 * first - mean)) / (std * std), presence * audible


@formula
def _update_noise(
    shift: Array,
    scale: Array,
    drift: Array,
    variance: Array,
    activity: Array,
    shift_by_drift: Array,
    shift_by_widening: Array,
    shift_by_activity: Array,
    scale_by_widening: Array,
    scale_by_activity: Array,
) -> tuple[Array, Array]:
    widening = log(variance + 0.01)
    shift = shift + shift_by_drift * drift + shift_by_widening * widening
    scale = scale + scale_by_widening * widening
    return shift + shift_by_activity * activity, scale + scale_by_activity * activity


class GmmPrior(Prior):
    """Weighs the GMM's components by the evidence in bands, and merges them into one Gaussian.

    One local step of EM (eqs. 8 and 9 of Du and Huo) then lets the noise follow quick changes,
    and widens it where it is restless, as babble is. Near speech the step sees less of the noise,
    so the share of bands that speech holds there raises the estimate too.

    Arguments
    ---------
    gmm : SpeechGmm
        Trained on speech relative to its long-term spectrum.
    bands : int
        Bands of evidence.
    temperature : float
        Divides the log likelihoods: neighbouring bands are far from independent.
    drift_seconds, variance_seconds : float
        The reach of the EM step's two means. A ``drift_seconds`` of 0 leaves the step out.
    refined : bool
        Whether to apply the corrections that gradient descent learns. They start at zero,
        and there is one set for whole recordings and one for streams.
    """

    def __init__(
        self,
        gmm: SpeechGmm,
        bands: int = 48,
        temperature: float = 8.0,
        drift_seconds: float = 0.2,
        variance_seconds: float = 1.0,
        refined: bool = True,
    ) -> None:
        super().__init__(gmm.means.shape[1], bands)
        self.gmm, self.temperature, self.refined = gmm, temperature, refined
        self.drift_seconds, self.variance_seconds = drift_seconds, variance_seconds
        components = len(gmm.weights)
        self.weight_corrections = torch.nn.Parameter(torch.zeros(2, components))
        self.component_corrections = torch.nn.Parameter(torch.zeros(2, 6, components, self.bands))
        self.band_corrections = torch.nn.Parameter(torch.zeros(2, 8, self.bands))

    def subband_correlations(self) -> list[torch.Tensor]:
        """Return the components' mean correlation."""
        mean = torch.einsum("k,ksij->sij", self.gmm.weights, self.gmm.covariances)
        std = mean.diagonal(dim1=-2, dim2=-1).sqrt()
        return self.gmm.blocks(mean / (std[:, :, None] * std[:, None, :]))

    @tables
    def _tables_for(self, causal: bool) -> _Tables:
        gmm, bands = self.gmm, mel_bands(self.bins, self.bands)
        pool, spread = bands.pool.values.to(gmm.means), bands.spread.values.to(gmm.means)
        noise_bias, noise_std = bands.noise_bias.to(pool), bands.noise_std.to(pool)
        weights, by_component, by_band = (
            corrections[int(causal)] * self.refined
            for corrections in (
                self.weight_corrections,
                self.component_corrections,
                self.band_corrections,
            )
        )
        # A bin is a slow envelope times the flutter of any periodogram; a band has less flutter.
        mean = gmm.means @ pool - LOG_BIAS + noise_bias + by_component[0]
        envelope = (gmm.variances @ pool - LOG_STD**2).clamp(min=0.1)
        std = (envelope + noise_std**2).sqrt() * by_component[1].exp()
        return _Tables(
            components=Gaussian(mean, std),
            log_weights=gmm.weights.log() + weights,
            evidence=by_band[0].exp() / self.temperature,
            noise_bias=noise_bias + by_band[1],
            noise_std=(noise_std * by_band[2].exp())[None],
            band_mean=Matrix(mean),
            band_std=Matrix(std),
            bin_mean=Matrix(gmm.means + by_component[2] @ spread),
            bin_std=Matrix(gmm.variances.sqrt() * (by_component[3] @ spread).exp()),
            component_shift=Matrix(by_component[4]),
            component_scale=Matrix(by_component[5]),
            mean_of_bands=Matrix(pool.new_full((self.bands, 1), 1 / self.bands)),
            step_gains=tuple(g + c for g, c in zip(_STEP_GAINS, by_band[3:], strict=True)),
            spread=Matrix(spread),
        )

    def forward(
        self, frames: Frames, scene: Scene, timeline: Timeline, estimator: Estimator
    ) -> Priors:
        """Return the priors of every frame."""
        table, view = self._tables_for(frames.power, timeline.causal), self.view(frames, scene)
        mean, weights = cellwise(
            _biased, view.noise, view.audible, table.noise_bias, table.evidence
        )
        seen = Observation(view.y, Gaussian(mean, table.noise_std), weights)
        posterior, _ = softmax(
            estimator.log_likelihoods(seen, table.components, None), table.log_weights
        )
        shift = project(posterior, table.component_shift)
        scale = project(posterior, table.component_scale)
        if self.drift_seconds:
            mean, std = project(posterior, table.band_mean), project(posterior, table.band_std)
            names = "noise", "noise_square", "presence"
            moments = estimator.expect(names, seen, Gaussian(mean, std), None)
            drift, variance, presence = cellwise(_deviations, *moments, *seen.noise, view.audible)
            activity = project(timeline.blocks(presence), table.mean_of_bands)
            shift, scale = cellwise(
                _update_noise,
                shift,
                scale,
                timeline.average(timeline.blocks(drift), self.drift_seconds),
                timeline.average(timeline.blocks(variance), self.variance_seconds),
                timeline.average(activity, _ACTIVITY_SECONDS),
                *table.step_gains,
            )
        speech = Gaussian(project(posterior, table.bin_mean), project(posterior, table.bin_std))
        return Priors(speech, project(shift, table.spread), project(scale, table.spread))
