"""Put a speech model and an estimator together."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from mixmax_sb.maths.cellwise import cellwise
from mixmax_sb.maths.linear import softmax
from mixmax_sb.maths.primitives import Array, clip, exp, formula, log, maximum, sqrt
from mixmax_sb.maths.subbands import Whitening, whitening
from mixmax_sb.stages.adaptation import noise_mean, relative_log, weighted_mean
from mixmax_sb.stages.base import Frames, Gaussian, Scene, Stage, tables
from mixmax_sb.stages.estimators import Estimator, Observation, make_estimator
from mixmax_sb.stages.gmm import SpeechGmm
from mixmax_sb.stages.prior import Prior
from mixmax_sb.stages.timeline import Timeline


class Belief(NamedTuple):
    """The outcome of the inference, in log power relative to the scene's channel."""

    value: Array
    """The posterior mean of the moment that was asked for."""
    y: Array
    """The noisy frames."""
    noise: Array
    """The mean of the noise, free of any lean that training has given the prior."""


class Inference(Stage):
    """The interface of this stage."""

    local: bool
    """Whether a frame's result depends only on what the timeline gives."""

    def forward(self, frames: Frames, scene: Scene, timeline: Timeline, moment: str) -> Belief:
        """Infer ``moment``, which is ``speech`` or ``presence``, in every bin."""
        raise NotImplementedError


@formula
def _observe(
    power: Array, channel: Array, mean: Array, shift: Array, std: Array, scale: Array
) -> tuple[Array, Array, Array]:
    return log(power / channel), mean + shift, std * exp(clip(scale, -2.0, 2.0))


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
    """

    local = True

    def __init__(
        self, prior: Prior, estimator: str | Estimator, slopes: Sequence[float] | None = None
    ) -> None:
        super().__init__()
        self.prior, self.estimator = prior, make_estimator(estimator, slopes)

    def forward(self, frames: Frames, scene: Scene, timeline: Timeline, moment: str) -> Belief:
        speech, shift, scale = self.prior(frames, scene, timeline, self.estimator)
        noise = noise_mean(scene)
        y, mean, std = cellwise(
            _observe, frames.power, scene.channel, noise, shift, scene.noise_std, scale
        )
        seen = Observation(y, Gaussian(mean, std), frames.known)
        axes = self.prior.axes(y) if self.estimator.correlated else None
        return Belief(self.estimator.expect((moment,), seen, speech, axes), y, noise)


@formula
def _standard_deviation(square: Array, mean: Array) -> Array:
    return sqrt(maximum(square - mean * mean, 0.01))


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
        self.local = noise_iterations == 0

    @tables
    def _model(self, correlated: bool) -> tuple[Gaussian, Array, tuple[Whitening, ...] | None]:
        gmm, axes = self.gmm, None
        if correlated:
            axes = tuple(whitening(gmm.blocks(padded)) for padded in gmm.covariances)
        return Gaussian(gmm.means, gmm.variances.sqrt()), gmm.weights.log(), axes

    @tables
    def _certainties(self) -> Array:
        return torch.eye(len(self.gmm.weights))

    def expect(
        self, names: Sequence[str], seen: Observation, estimator: Estimator, best_only: bool = False
    ) -> list[Array]:
        """Return the named moments, averaged over the posterior of the components."""
        components, log_weights, axes = self._model(seen.y, estimator.correlated)
        scores = estimator.log_likelihoods(seen, components, axes)
        posterior, _ = softmax(scores, log_weights)
        if best_only:
            posterior = self._certainties(seen.y)[posterior.argmax(-1)]
        return estimator.expect_over(names, seen, components, axes, posterior)

    def reestimate_noise(self, seen: Observation, live: Array) -> Gaussian:
        """Return the noise after one step of EM (eqs. 8 and 9)."""
        moments = self.expect(("noise", "noise_square"), seen, self.noise_estimator)
        mean, square = (weighted_mean(moment, live) for moment in moments)
        return Gaussian(mean, cellwise(_standard_deviation, square, mean))

    def forward(self, frames: Frames, scene: Scene, timeline: Timeline, moment: str) -> Belief:
        y = cellwise(relative_log, frames.power, scene.channel, 0.0)
        seen = Observation(y, Gaussian(noise_mean(scene), scene.noise_std), frames.known)
        for _ in range(self.noise_iterations):
            seen = seen._replace(noise=self.reestimate_noise(seen, frames.live))
        [value] = self.expect((moment,), seen, self.estimator, self.best_only)
        return Belief(value, y, seen.noise.mean)
