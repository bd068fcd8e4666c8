"""Each frame's priors from the clean-speech GMM."""

from typing import NamedTuple

import torch

from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.kernels.linear import Matrix, project, softmax
from mixmax_sb.maths.bands import LOG_BIAS, LOG_STD
from mixmax_sb.maths.primitives import Array, Value, formula, log
from mixmax_sb.stages.adaptation import MIN_VARIANCE
from mixmax_sb.stages.base import Frames, Gaussian, Scene, cached, fixed
from mixmax_sb.stages.estimators import Estimator, Observation
from mixmax_sb.stages.gmm import SpeechGmm
from mixmax_sb.stages.prior import BandView, Prior, Priors
from mixmax_sb.stages.timeline import Timeline, chained

ACTIVITY_SECONDS = 0.3
"""A syllable."""
_STEP_GAINS = 0.8, 0.3, 0.8, 0.3, 0.0
"""The factors of ``_update_noise`` before refinement: a damped step, fitted on mixtures."""
_MIN_ENVELOPE_VARIANCE = 0.1  # of a band's log power, once the periodogram's own is taken out


class Weighing(NamedTuple):
    """What the mixture makes of each frame: its ``posterior``, and the rest by band."""

    posterior: Array
    noise_shift: Array
    noise_scale: Array
    prior_speech: Array
    """The mean of the merged components."""
    speech: Array
    """E[x]."""
    drift: Array
    """E[n], less the noise's mean."""
    presence: Array
    presence_blocks: Array


class _Constants(NamedTuple):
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
    step_gains: tuple[Array, ...]
    spread: Matrix


@formula
def _biased(noise: Value, audible: Value, bias: Value, evidence: Value) -> tuple[Value, Value]:
    return noise + bias, audible * evidence


@formula
def _deviations(
    first: Value, square: Value, presence: Value, mean: Value, std: Value, audible: Value
) -> tuple[Value, Value, Value]:
    """E[n - mean], and E[(n - mean)^2] in variances: the summands of eqs. 8 and 9."""
    return first - mean, (square - mean * (2.0 * first - mean)) / (std * std), presence * audible


@formula
def _update_noise(
    shift: Value,
    scale: Value,
    drift: Value,
    variance: Value,
    activity: Value,
    shift_by_drift: Value,
    shift_by_widening: Value,
    shift_by_activity: Value,
    scale_by_widening: Value,
    scale_by_activity: Value,
) -> tuple[Value, Value]:
    widening = log(variance + MIN_VARIANCE)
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
    passband : float
        As for ``Prior``.

    Example
    -------
    >>> from mixmax_sb.stages import Stft
    >>> GmmPrior(SpeechGmm(Stft(16000, 512, "root_hann"), components=16)).bands
    48
    """

    replayable = True

    def __init__(
        self,
        gmm: SpeechGmm,
        bands: int = 48,
        temperature: float = 8.0,
        drift_seconds: float = 0.2,
        variance_seconds: float = 1.0,
        refined: bool = True,
        passband: float = 1.0,
    ) -> None:
        super().__init__(gmm.means.shape[1], bands, passband)
        self.gmm, self.temperature, self.refined = gmm, temperature, refined
        self.drift_seconds, self.variance_seconds = drift_seconds, variance_seconds
        self.context = chained(drift_seconds, variance_seconds, ACTIVITY_SECONDS)
        components = len(gmm.weights)
        self.weight_corrections = torch.nn.Parameter(torch.zeros(2, components))
        self.component_corrections = torch.nn.Parameter(torch.zeros(2, 6, components, self.bands))
        self.band_corrections = torch.nn.Parameter(torch.zeros(2, 8, self.bands))

    def subband_correlations(self) -> list[torch.Tensor]:
        """Return the components' mean correlation."""
        mean = torch.einsum("k,ksij->sij", self.gmm.weights, self.gmm.covariances)
        std = mean.diagonal(dim1=-2, dim2=-1).sqrt()
        return self.gmm.blocks(mean / (std[:, :, None] * std[:, None, :]))

    @fixed
    def _variances(self) -> torch.Tensor:
        return self.gmm.variances

    @cached
    def _constants(self, causal: bool) -> _Constants:
        gmm, variances = self.gmm, self._variances(self.gmm.means)
        (pool, *_), (spread, *_), noise_bias, noise_std = self._bands(gmm.means)
        sets = self.weight_corrections, self.component_corrections, self.band_corrections
        weights, by_component, by_band = (both[int(causal)] * self.refined for both in sets)
        band_shift, band_scale, bin_shift, bin_scale, noise_shift, noise_scale = by_component
        log_evidence, noise_offset, noise_widening, *step_gains = by_band
        # A bin is a slow envelope times the flutter of any periodogram; a band has less flutter.
        mean = gmm.means @ pool - LOG_BIAS + noise_bias + band_shift
        envelope = (variances @ pool - LOG_STD**2).clamp(min=_MIN_ENVELOPE_VARIANCE)
        std = (envelope + noise_std**2).sqrt() * band_scale.exp()
        return _Constants(
            components=Gaussian(mean, std),
            log_weights=gmm.weights.log() + weights,
            evidence=log_evidence.exp() / self.temperature,
            noise_bias=noise_bias + noise_offset,
            noise_std=(noise_std * noise_widening.exp())[None],
            band_mean=Matrix(mean),
            band_std=Matrix(std),
            bin_mean=self.held(gmm.means + bin_shift @ spread),
            bin_std=self.held(variances.sqrt() * (bin_scale @ spread).exp()),
            component_shift=Matrix(noise_shift),
            component_scale=Matrix(noise_scale),
            step_gains=tuple(g + c for g, c in zip(_STEP_GAINS, step_gains, strict=True)),
            spread=self.held(spread),
        )

    def posterior(self, scores: Array, log_weights: Array, timeline: Timeline) -> Array:
        """Return each component's probability in each frame, given their log likelihoods."""
        return softmax(scores, log_weights)[0]

    def weigh(self, view: BandView, timeline: Timeline, estimator: Estimator) -> Weighing:
        """Weigh the components, and take the step of EM."""
        own = self._constants(view.y, timeline.causal)
        mean, weights = cellwise(_biased, view.noise, view.audible, own.noise_bias, own.evidence)
        observed = Observation(view.y, Gaussian(mean, own.noise_std), weights)
        scores = estimator.log_likelihoods(observed, own.components, None)
        posterior = self.posterior(scores, own.log_weights, timeline)
        shift = project(posterior, own.component_shift)
        scale = project(posterior, own.component_scale)
        mean, std = project(posterior, own.band_mean), project(posterior, own.band_std)
        names = "speech", "noise", "noise_square", "presence"
        speech, *moments = estimator.expect(names, observed, Gaussian(mean, std), None)
        drift, variance, presence = cellwise(_deviations, *moments, *observed.noise, view.audible)
        presence_blocks = timeline.blocks(presence, "presence blocks")
        if self.drift_seconds:
            activity = project(presence_blocks, self.mean_of_bands(mean))
            drifts, squares = timeline.blocks(drift, "drifts"), timeline.blocks(variance, "squares")
            shift, scale = cellwise(
                _update_noise,
                shift,
                scale,
                timeline.average(drifts, self.drift_seconds, "noise drift"),
                timeline.average(squares, self.variance_seconds, "noise variance"),
                timeline.average(activity, ACTIVITY_SECONDS, "activity"),
                *own.step_gains,
            )
        return Weighing(posterior, shift, scale, mean, speech, drift, presence, presence_blocks)

    def forward(
        self, frames: Frames, scene: Scene, timeline: Timeline, estimator: Estimator
    ) -> Priors:
        """Return the priors of every frame."""
        own = self._constants(frames.power, timeline.causal)
        posterior, shift, scale, *_ = self.weigh(self.view(frames, scene), timeline, estimator)
        speech = Gaussian(project(posterior, own.bin_mean), project(posterior, own.bin_std))
        return Priors(speech, project(shift, own.spread), project(scale, own.spread))
