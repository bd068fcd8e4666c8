"""Put a speech model and an estimator together."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.kernels.linear import softmax
from mixmax_sb.kernels.screening import Screen
from mixmax_sb.maths.cells import max_cell
from mixmax_sb.maths.primitives import Array, Value, clip, exp, formula, log, maximum, sqrt
from mixmax_sb.maths.subbands import Whitening, whitening
from mixmax_sb.stages.adaptation import MIN_VARIANCE, noise_mean, relative_log, weighted_mean
from mixmax_sb.stages.base import Frames, Gaussian, Scene, Stage, cached
from mixmax_sb.stages.estimators import Estimator, Observation, make_estimator
from mixmax_sb.stages.gmm import SpeechGmm
from mixmax_sb.stages.prior import Prior
from mixmax_sb.stages.timeline import Timeline

_MAX_LOG_SCALE = 2.0  # of a prior's factor on the noise's deviation, so that training stays stable


class Evidence(NamedTuple):
    """What the estimator was given."""

    frames: Frames
    speech: Array
    """The mean of the speech's prior."""
    noise: Array
    """The mean of the noise's prior."""
    hidden: Array | None
    """``Priors.hidden``."""


class Belief(NamedTuple):
    """The outcome of the inference, in log power relative to the scene's channel."""

    value: Array
    """The posterior mean of the moment that was asked for."""
    y: Array
    """The noisy frames."""
    noise: Array
    """The mean of the noise, free of any lean that training has given the prior."""
    evidence: Evidence | None = None


class Inference(Stage):
    """The base class of the stages that infer the speech.

    A subclass implements ``forward``, and sets ``context`` if it looks beyond a frame.

    Example
    -------
    >>> class AllSpeech(Inference):
    ...     def forward(self, frames, scene, timeline, moment):
    ...         y = cellwise(relative_log, frames.power, scene.channel, 0.0)
    ...         return Belief(y if moment == "speech" else y > -1e9, y, noise_mean(scene))
    """

    def forward(self, frames: Frames, scene: Scene, timeline: Timeline, moment: str) -> Belief:
        """Infer ``moment``, which is ``speech`` or ``presence``, as ``[..., frames, bins]``."""
        raise NotImplementedError


@formula
def _observe(
    power: Value, channel: Value, mean: Value, shift: Value, std: Value, scale: Value
) -> tuple[Value, Value, Value]:
    return (
        log(power / channel),
        mean + shift,
        std * exp(clip(scale, -_MAX_LOG_SCALE, _MAX_LOG_SCALE)),
    )


class PriorInference(Inference):
    """Runs the estimator once a bin, on each frame's own priors.

    Arguments
    ---------
    prior : Prior
        ``GmmPrior`` or ``NeuralPrior``.
    estimator : str or Estimator
        ``max``, ``pla``, ``vts``, ``multidim`` or an object.
    slopes : list of float, optional
        For ``pla``.

    Example
    -------
    >>> from mixmax_sb.stages import NeuralPrior, Stft
    >>> PriorInference(NeuralPrior(Stft(16000, 512, "root_hann")), "vts").estimator
    Vts()
    """

    replayable = True

    def __init__(
        self, prior: Prior, estimator: str | Estimator, slopes: Sequence[float] | None = None
    ) -> None:
        super().__init__()
        self.prior, self.estimator = prior, make_estimator(estimator, slopes)
        self.context = getattr(prior, "context", 0.0)

    @property
    def parts(self) -> tuple[Prior, Estimator]:
        """The stages that it calls."""
        return self.prior, self.estimator

    def forward(self, frames: Frames, scene: Scene, timeline: Timeline, moment: str) -> Belief:
        speech, shift, scale, hidden = self.prior(frames, scene, timeline, self.estimator)
        noise = noise_mean(scene)
        y, mean, std = cellwise(
            _observe, frames.power, scene.channel, noise, shift, scene.noise_std, scale
        )
        observed = Observation(y, Gaussian(mean, std), frames.below_nyquist)
        axes = self.prior.axes(y) if self.estimator.correlated else None
        [value] = self.estimator.expect((moment,), observed, speech, axes)
        return Belief(value, y, noise, Evidence(frames, speech.mean, mean, hidden))


@formula
def _standard_deviation(square: Value, mean: Value) -> Value:
    return sqrt(maximum(square - mean * mean, MIN_VARIANCE))


class MixtureInference(Inference):
    """The papers' inference: every component meets every bin (eqs. 8-11 of Du and Huo).

    Arguments
    ---------
    gmm : SpeechGmm
        The clean-speech model.
    estimator : str or Estimator
        For the speech.
    slopes : list of float, optional
        For ``pla``.
    best_only : bool
        Use only each frame's most probable component (eq. 16 of Yeminy et al.).
    noise_iterations : int
        Steps of EM that estimate the noise anew from the whole recording.
    noise_estimator : str or Estimator
        For those steps.

    Example
    -------
    >>> from mixmax_sb.stages import Stft
    >>> gmm = SpeechGmm(Stft(8000, 256, "hamming"), components=32)
    >>> MixtureInference(gmm, "pla", noise_iterations=4).noise_estimator  # MAX_PLA
    Max()
    """

    def __init__(
        self,
        gmm: SpeechGmm,
        estimator: str | Estimator,
        slopes: Sequence[float] | None = None,
        best_only: bool = False,
        noise_iterations: int = 0,
        noise_estimator: str | Estimator = "max",
    ) -> None:
        super().__init__()
        self.gmm, self.best_only, self.noise_iterations = gmm, best_only, noise_iterations
        self.estimator = make_estimator(estimator, slopes)
        self.noise_estimator = make_estimator(noise_estimator, slopes)
        self.context = float("inf") if noise_iterations else 0.0

    @cached
    def _model(self, correlated: bool) -> tuple[Gaussian, Array, tuple[Whitening, ...] | None]:
        gmm, axes = self.gmm, None
        if correlated:
            axes = tuple(whitening(gmm.blocks(padded)) for padded in gmm.covariances)
        return Gaussian(gmm.means, gmm.variances.sqrt()), gmm.weights.log(), axes

    @cached
    def _certainties(self) -> Array:
        return torch.eye(len(self.gmm.weights))

    def expect(
        self,
        names: Sequence[str],
        observed: Observation,
        estimator: Estimator,
        screen: Screen,
        best_only: bool = False,
    ) -> list[Array]:
        """Return the named moments, averaged over the posterior of the components."""
        components, log_weights, axes = self._model(observed.y, estimator.correlated)
        if estimator.near_max:
            y, noise, weights = observed
            scores = screen.summed_log_density(estimator.cell, y, components, noise, weights)
        else:
            scores = estimator.log_likelihoods(observed, components, axes)
        posterior, _ = softmax(scores, log_weights)
        if best_only:
            posterior = self._certainties(observed.y)[posterior.argmax(-1)]
        return estimator.expect_over(names, observed, components, axes, posterior)

    def reestimate_noise(
        self, observed: Observation, not_silent: Array, screen: Screen
    ) -> Gaussian:
        """Return the noise after one step of EM (eqs. 8 and 9)."""
        moments = self.expect(("noise", "noise_square"), observed, self.noise_estimator, screen)
        mean, square = (weighted_mean(moment, not_silent) for moment in moments)
        return Gaussian(mean, cellwise(_standard_deviation, square, mean))

    def forward(self, frames: Frames, scene: Scene, timeline: Timeline, moment: str) -> Belief:
        y = cellwise(relative_log, frames.power, scene.channel, 0.0)
        observed = Observation(
            y, Gaussian(noise_mean(scene), scene.noise_std), frames.below_nyquist
        )
        screen = Screen(max_cell)
        for _ in range(self.noise_iterations):
            noise = self.reestimate_noise(observed, frames.not_silent, screen)
            observed = observed._replace(noise=noise)
        [value] = self.expect((moment,), observed, self.estimator, screen, self.best_only)
        return Belief(value, y, observed.noise.mean)
