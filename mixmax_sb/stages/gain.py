"""Gain rules: from what was inferred to a factor on each bin."""

import math
from dataclasses import dataclass

import torch

from mixmax_sb.errors import InputError
from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.maths.primitives import Array, Value, clip, exp, formula, maximum
from mixmax_sb.stages.base import Change, Scene, Stage, fixed
from mixmax_sb.stages.inference import Belief
from mixmax_sb.stages.stft import Stft
from mixmax_sb.stages.timeline import Timeline

_NEPERS_PER_DB = math.log(10) / 20
_DEEPEST_DB = 400  # An infinite attenuation stands for this.
# The attenuation is full once sound fills this share of the weight of a window of this reach.
_LEARNED_SHARE, _LEARNING_SECONDS = 0.4, 1.0
_STRONG_NEPERS, _STRONG_RAMP = 2.0, 2.0  # A cell this far above the noise is no lone peak of it.


@dataclass(frozen=True)
class Strength:
    """How hard to attenuate.

    Arguments
    ---------
    max_attenuation : float
        The greatest attenuation in dB. 0 returns the input.
    full_below, none_above : float
        Between these two estimated SNRs, in dB, the attenuation fades to nothing. The defaults
        lie beyond any recording's, so that it never does.

    Example
    -------
    >>> round(math.exp(Strength(max_attenuation=20).log_floor), 3)
    0.1
    """

    max_attenuation: float
    full_below: float = 1000.0
    none_above: float = 2000.0

    def __post_init__(self) -> None:
        if not isinstance(self.max_attenuation, int | float) or not self.max_attenuation >= 0:
            raise InputError(f"max_attenuation must be 0 dB or more; got {self.max_attenuation!r}.")
        if not self.full_below < self.none_above:
            raise InputError("full_below must be a lower SNR than none_above.")

    @property
    def log_floor(self) -> float:
        """The natural log of the least gain."""
        return -min(self.max_attenuation, _DEEPEST_DB) * _NEPERS_PER_DB


class GainRule(Stage):
    """The base class of the gain rules. A subclass sets ``moment`` and implements ``forward``.

    Example
    -------
    >>> class Presence(GainRule):
    ...     moment = "presence"
    ...
    ...     def forward(self, belief, scene, timeline, strength):
    ...         return belief.value
    """

    moment: str
    """What the rule needs inferred: ``speech`` for E[x], or ``presence`` for P(x > n)."""
    phase_bins = 0
    """The bins whose real and imaginary parts it needs in ``Frames.parts``."""

    def forward(
        self, belief: Belief, scene: Scene, timeline: Timeline, strength: Strength
    ) -> Array | Change:
        """Return the ``[..., frames, bins]`` gain on the amplitude, or a whole ``Change``."""
        raise NotImplementedError


@formula
def _floor(observed_share: Value, snr: Value, log_floor: Value, low: Value, high: Value) -> Value:
    need = clip((high - snr) / (high - low), 0.0, 1.0) * clip(
        observed_share / _LEARNED_SHARE, 0.0, 1.0
    )
    return exp(log_floor * need)


@formula
def _blend(presence: Value, floor: Value) -> Value:
    return floor + (1.0 - floor) * presence


@formula
def _blend_with_onsets(
    smoothed: Value, presence: Value, y: Value, noise: Value, floor: Value
) -> Value:
    strong = clip((y - noise - _STRONG_NEPERS) / _STRONG_RAMP, 0.0, 1.0)
    return _blend(smoothed + strong * maximum(presence - smoothed, 0.0), floor)


class PresenceGain(GainRule):
    """Keeps of each bin the probability that speech dominates it, above a floor.

    The floor is the input mixed back in. It rises to 1 where the recording is clean, and where
    too little has been heard to tell noise from speech, as in a stream's first moments.

    Arguments
    ---------
    smoothing : float
        The share of each neighbouring frame, which keeps lone noise peaks from ringing as tones.
    keep_onsets : bool
        Whether a cell far above the noise is spared a lower gain from that smoothing. In light
        noise, blunted onsets would do more harm than the noise.

    Example
    -------
    >>> PresenceGain(smoothing=0.1).moment
    'presence'
    """

    moment = "presence"
    replayable, context = True, _LEARNING_SECONDS

    def __init__(self, smoothing: float = 0.2, keep_onsets: bool = False) -> None:
        super().__init__()
        self.smoothing, self.keep_onsets = smoothing, keep_onsets

    def floor(self, scene: Scene, timeline: Timeline, strength: Strength) -> Array:
        """Return the least gain of each frame or block."""
        fade = strength.log_floor, float(strength.full_below), float(strength.none_above)
        return cellwise(_floor, timeline.observed_share(_LEARNING_SECONDS), scene.snr, *fade)

    @staticmethod
    def blend(presence: Array, floor: Array) -> Array:
        """Return the gain."""
        return cellwise(_blend, presence, floor)

    def forward(
        self, belief: Belief, scene: Scene, timeline: Timeline, strength: Strength
    ) -> Array | Change:
        presence = timeline.smooth(belief.value, self.smoothing, "presence")
        floor = self.floor(scene, timeline, strength)
        if not self.keep_onsets:
            return self.blend(presence, floor)
        noise = (belief.evidence or belief).noise
        return cellwise(_blend_with_onsets, presence, belief.value, belief.y, noise, floor)


@formula
def _amplitude_ratio(speech: Value, y: Value, log_delta: Value, log_floor: Value) -> Value:
    return exp(maximum(maximum(0.5 * (speech - y), log_delta), log_floor))


class MmseGain(GainRule):
    """The papers' rule: the posterior mean of the speech's log power, with the noisy phase.

    Arguments
    ---------
    stft : Stft
        Gives the bins' frequencies.
    floor : list of pairs, optional
        Eq. 15 of Yeminy et al.: the least gain from each frequency in Hz upward, for example
        ``[[0, 0.35], [1150, 0.18]]``.

    Example
    -------
    >>> MmseGain(Stft(8000, 256, "hann"), floor=[[0, 0.35], [1150, 0.18]]).moment
    'speech'
    """

    moment = "speech"

    def __init__(self, stft: Stft, floor: list[tuple[float, float]] | None = None) -> None:
        super().__init__()
        self.bin_hertz, self.floor = stft.bin_hertz, dict(floor or [])
        if not all(0 <= delta <= 1 for delta in self.floor.values()):
            raise InputError(f"The floor's gains must be from 0 to 1; got {floor}.")

    @fixed
    def _log_delta(self, bins: int) -> torch.Tensor:
        delta = torch.zeros(bins)
        for frequency, value in sorted(self.floor.items()):
            delta[math.ceil(frequency / self.bin_hertz) :] = value
        return delta.clamp(min=1e-30).log()

    def forward(
        self, belief: Belief, scene: Scene, timeline: Timeline, strength: Strength
    ) -> Array:
        y = belief.y
        log_delta = self._log_delta(y, y.shape[-1])
        return cellwise(_amplitude_ratio, belief.value, y, log_delta, strength.log_floor)
