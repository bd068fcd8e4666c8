"""The GMM's priors, with what one frame's bands cannot show: its neighbours, and its harmonics."""

import math
from typing import NamedTuple

import torch
from torch.nn import functional

from mixmax_sb.kernels.cellwise import broadcast, cellwise
from mixmax_sb.kernels.linear import Matrix, project, softmax
from mixmax_sb.kernels.shifts import join_all, window
from mixmax_sb.maths.primitives import Array, Value, add, clip, formula, log, minimum, sigmoid
from mixmax_sb.stages.base import Frames, Gaussian, Scene, cached, fixed
from mixmax_sb.stages.estimators import Estimator
from mixmax_sb.stages.gmm import SpeechGmm
from mixmax_sb.stages.gmm_prior import ACTIVITY_SECONDS, GmmPrior, Weighing
from mixmax_sb.stages.prior import BandView, Priors
from mixmax_sb.stages.stft import Stft
from mixmax_sb.stages.timeline import Timeline

# The share of each neighbouring frame in a mean: beside the frame's own, and nearly alone.
_LIGHT, _HEAVY = 0.2, 0.45
_PHONE_SECONDS = 0.2
_PITCH_HERTZ = 80, 420
_HARMONIC_HERTZ = 2250  # Above this, a pitch on the grid no longer says where the harmonics are.
_FADING_HARMONIC = 16  # at which a template has fallen to 1/e
_PEAK_BINS = 7  # about one spacing of harmonics: a bin is compared with the mean of so many
_PITCH_EVIDENCE, _UNVOICED_LOG_ODDS = 0.2, 4.0  # before training
_CLEAN_DB, _CLEAN_SLOPE_DB = 20.0, 4.0  # of the SNR at which a recording begins to be clean
# Noise alone seldom lies this many nepers under its mean, over all bands. For each neper more, both
# priors fall by the slope.
_LOWEST_NOISE, _FALL_SLOPE = -1.5, 1.5
_BAND_FEATURES, _FRAME_FEATURES = 6, 4
# The parameters share one learning rate. These factors say how far each has to go.
_TRANSITION_FACTOR, _ACROSS_FACTOR, _TEMPLATE_FACTOR, _PITCH_FACTOR = 3.0, 0.1, 0.5, 2.0


class _Context(NamedTuple):
    transitions: Matrix
    peaks: Matrix
    templates: Matrix
    log_pitch_weights: Array
    speech_shift: Matrix
    noise_shift: Matrix
    bin_mean: Matrix


@formula
def _above_noise(power: Value, noise: Value) -> Value:
    return log(power / noise + 1.0)


@formula
def _over_noise(y: Value, noise: Value, audible: Value) -> Value:
    return audible * (y - noise)


@formula
def _fall(over_noise: Value) -> Value:
    return minimum(_FALL_SLOPE * (over_noise - _LOWEST_NOISE), 0.0)


@formula
def _less(y: Value, fall: Value) -> Value:
    return y - fall


@formula
def _peak(nepers: Value) -> Value:
    return clip(nepers, -3.0, 3.0)


@formula
def _band_features(
    speech: Value, prior: Value, drift: Value, y: Value, noise: Value, audible: Value
) -> tuple[Value, Value, Value, Value]:
    """Return speech and noise against their priors, the noise's level, and the rise above it.

    Each is held within a range of nepers, and the first three are scaled to about 0 +- 1.
    """
    return (
        audible * clip(speech - prior, -6.0, 6.0) / 2.0,
        audible * clip(drift, -4.0, 4.0),
        clip(noise, -9.0, 3.0) / 3.0,
        audible * clip(y - noise, 0.0, 12.0),
    )


@formula
def _frame_features(rise: Value, slow_rise: Value, snr: Value) -> tuple[Value, Value, Value, Value]:
    """Return the frame's rise above the noise, how clean the scene is, and their products."""
    rise, slow_rise = minimum(rise, 5.0) / 2.0, minimum(slow_rise, 5.0) / 2.0
    clean = 2.0 * sigmoid((snr - _CLEAN_DB) / _CLEAN_SLOPE_DB)
    return rise, clean, clean * rise, clean * slow_rise


class ContextualGmmPrior(GmmPrior):
    """A ``GmmPrior`` with three additions, all of which gradient descent learns.

    The neighbouring frames' components make some components likelier, as in a hidden Markov model.
    A second mixture, over pitches, puts harmonics into the speech's prior. And a linear regression
    on what the estimator found in the bands moves the means of speech and noise. That sees the SNR
    too, so it can leave clean speech alone and still remove a faint hiss from its pauses.

    A frame that lies far under its noise shows that the level has just fallen, before the
    adaptation can follow. Both of its priors then fall with it.

    Arguments
    ---------
    stft : Stft
        Gives the bins' frequencies.
    gmm, bands, temperature, drift_seconds, variance_seconds, refined, passband
        As for ``GmmPrior``.
    pitches : int
        The components of the second mixture. One of them is for unvoiced frames.

    Example
    -------
    >>> stft = Stft(16000, 512, "root_hann")
    >>> ContextualGmmPrior(stft, SpeechGmm(stft, components=16)).harmonic_bins
    72
    """

    replayable = True

    def __init__(
        self,
        stft: Stft,
        gmm: SpeechGmm,
        bands: int = 24,
        temperature: float = 4.0,
        drift_seconds: float = 0.2,
        variance_seconds: float = 1.0,
        refined: bool = True,
        pitches: int = 48,
        passband: float = 1.0,
    ) -> None:
        super().__init__(
            gmm, bands, temperature, drift_seconds, variance_seconds, refined, passband
        )
        self.harmonic_bins = min(round(_HARMONIC_HERTZ / stft.bin_hertz), self.bins)
        self.bin_hertz, components = stft.bin_hertz, len(gmm.weights)

        def corrections(*shape: int) -> torch.nn.Parameter:
            return torch.nn.Parameter(torch.zeros(2, *shape))  # offline, causal

        self.transitions = corrections(2 * components, components)
        self.templates = corrections(2, self.harmonic_bins, pitches)  # to find, and to impose
        self.pitch_weights = corrections(pitches)
        # Each of these is for the speech's mean and for the noise's.
        self.within_bands = corrections(2, _BAND_FEATURES, self.bands)
        self.across_bands = corrections(2, _BAND_FEATURES * self.bands, self.bands)
        self.by_frame = corrections(2, _FRAME_FEATURES + pitches, self.bands)

    @fixed
    def _combs(self) -> torch.Tensor:
        """Return ``[bins, pitches]`` cosines with a peak at each harmonic. The last is flat."""
        lowest, highest = map(math.log10, _PITCH_HERTZ)
        pitches = torch.logspace(lowest, highest, self.pitch_weights.shape[1] - 1)
        harmonic = torch.arange(self.harmonic_bins)[:, None] * self.bin_hertz / pitches
        fading = (harmonic > 0.6) * (-((harmonic / _FADING_HARMONIC) ** 2)).exp()
        return functional.pad((2 * torch.pi * harmonic).cos() * fading, (0, 1))

    @cached
    def _context(self, causal: bool) -> _Context:
        sets = self.transitions, self.templates, self.pitch_weights
        sets += self.within_bands, self.across_bands, self.by_frame  # type: ignore[assignment]
        transitions, (finding, imposing), pitch_weights, within, across, by_frame = (
            both[int(causal)] * self.refined for both in sets
        )
        by_band = within.diag_embed().flatten(1, 2) + _ACROSS_FACTOR * across
        speech_shift, noise_shift = torch.cat([by_band, by_frame], 1)
        bins = torch.arange(self.harmonic_bins, device=finding.device)
        near = ((bins - bins[:, None]).abs() <= _PEAK_BINS // 2).float()
        combs, plain = self._combs(finding), self._constants(finding, causal)
        shapes = functional.pad((combs + imposing).T, (0, self.bins - self.harmonic_bins))
        unvoiced = functional.pad(pitch_weights.new_ones(1), (len(pitch_weights) - 1, 0))
        return _Context(
            Matrix(_TRANSITION_FACTOR * transitions),
            Matrix(torch.eye(len(bins), device=bins.device) - near / near.sum(0)),
            Matrix(_PITCH_EVIDENCE * (combs + _TEMPLATE_FACTOR * finding)),
            _UNVOICED_LOG_ODDS * unvoiced + _PITCH_FACTOR * pitch_weights,
            Matrix(speech_shift),
            Matrix(noise_shift),
            Matrix(torch.cat([shapes, plain.bin_mean.values, plain.spread.values])),
        )

    def posterior(self, scores: Array, log_weights: Array, timeline: Timeline) -> Array:
        """Weigh the components twice: the second time, with the neighbours' first weights."""
        scores = timeline.smooth(scores, _LIGHT, "scores")
        first = super().posterior(scores, log_weights, timeline)
        slow = timeline.average(
            timeline.blocks(first, "first blocks"), ACTIVITY_SECONDS, "syllable"
        )
        around = join_all([timeline.smooth(first, _HEAVY, "neighbours"), broadcast(slow, first)])
        bias = project(around, self._context(scores, timeline.causal).transitions)
        return super().posterior(cellwise(add, scores, bias), log_weights, timeline)

    def _pitch(self, frames: Frames, scene: Scene, timeline: Timeline, own: _Context) -> Array:
        low = (window(x, 0, 0, self.harmonic_bins) for x in (frames.power, scene.noise))
        peaks = cellwise(_peak, project(cellwise(_above_noise, *low), own.peaks))
        scores = timeline.smooth(project(peaks, own.templates), _LIGHT, "pitch scores")
        return softmax(scores, own.log_pitch_weights)[0]

    def _features(
        self, found: Weighing, view: BandView, scene: Scene, timeline: Timeline
    ) -> list[Array]:
        cells = found.speech, found.prior_speech, found.drift, view.y, view.noise, view.audible
        *by_band, rise = cellwise(_band_features, *cells)
        rise = project(rise, self.mean_of_bands(rise))
        slow_rise = timeline.average(
            timeline.blocks(rise, "rise blocks"), ACTIVITY_SECONDS, "rises"
        )
        slow = timeline.average(found.presence_blocks, _PHONE_SECONDS, "slow presence")
        near = timeline.smooth(found.presence, _HEAVY, "near presence")
        by_frame = cellwise(
            _frame_features, timeline.smooth(rise, _LIGHT, "rise"), slow_rise, scene.snr
        )
        return [*by_band, found.presence, near, broadcast(slow, near), *by_frame]

    def forward(
        self, frames: Frames, scene: Scene, timeline: Timeline, estimator: Estimator
    ) -> Priors:
        """Return the priors of every frame."""
        own, view = self._context(frames.power, timeline.causal), self.view(frames, scene)
        plain = self._constants(frames.power, timeline.causal)
        over_noise = cellwise(_over_noise, view.y, view.noise, view.audible)
        fall = cellwise(_fall, project(over_noise, self.mean_of_bands(over_noise)))
        view = view._replace(y=cellwise(_less, view.y, fall))
        pitch = self._pitch(frames, scene, timeline, own)
        found = self.weigh(view, timeline, estimator)
        features = join_all([*self._features(found, view, scene, timeline), pitch])
        speech_shift, shift = (
            cellwise(add, project(features, weights), fall)
            for weights in (own.speech_shift, own.noise_shift)
        )
        mean = project(join_all([pitch, found.posterior, speech_shift]), own.bin_mean)
        shift = cellwise(add, shift, found.noise_shift)
        speech = Gaussian(mean, project(found.posterior, plain.bin_std))
        return Priors(
            speech, project(shift, plain.spread), project(found.noise_scale, plain.spread)
        )
