"""Gain rules: from what was inferred to a factor on each bin."""

import math
from dataclasses import dataclass

import torch

from mixmax_sb.errors import InputError
from mixmax_sb.maths.cellwise import cellwise
from mixmax_sb.maths.primitives import Array, clip, exp, formula, maximum
from mixmax_sb.stages.base import Scene, Stage, tables
from mixmax_sb.stages.inference import Belief
from mixmax_sb.stages.stft import Stft
from mixmax_sb.stages.timeline import Timeline

_NEPERS_PER_DB = math.log(10) / 20


@dataclass(frozen=True)
class Strength:
    """How hard to attenuate.

    Arguments
    ---------
    max_attenuation : float
        The greatest attenuation in dB. 0 returns the input.
    full_below, none_above : float
        Between these two estimated SNRs, in dB, the attenuation fades to nothing. The defaults
        leave alone a recording that would be called clean.
    """

    max_attenuation: float
    full_below: float = 25.0
    none_above: float = 33.0

    def __post_init__(self) -> None:
        if not isinstance(self.max_attenuation, int | float) or not self.max_attenuation >= 0:
            raise InputError(f"max_attenuation must be 0 dB or more; got {self.max_attenuation!r}.")
        if not self.full_below < self.none_above:
            raise InputError("full_below must be a lower SNR than none_above.")

    @property
    def log_floor(self) -> float:
        """The natural log of the least gain."""
        return -min(self.max_attenuation, 400) * _NEPERS_PER_DB


class GainRule(Stage):
    """The interface of this stage."""

    moment: str
    """What the rule needs inferred."""

    def forward(
        self, belief: Belief, scene: Scene, timeline: Timeline, strength: Strength
    ) -> Array:
        """Return the ``[..., frames, bins]`` gain on the amplitude."""
        raise NotImplementedError


@formula
def _floor(heard: Array, snr: Array, log_floor: Array, low: Array, high: Array) -> Array:
    need = clip((high - snr) / (high - low), 0.0, 1.0) * clip(2.5 * heard, 0.0, 1.0)
    return exp(log_floor * need)


@formula
def _blend(presence: Array, floor: Array) -> Array:
    return floor + (1.0 - floor) * presence


class PresenceGain(GainRule):
    """Keeps of each bin the probability that speech dominates it, above a floor.

    The floor is the input mixed back in. It rises to 1 where the recording is clean, and where
    too little has been heard to tell noise from speech, as in a stream's first moments.

    Arguments
    ---------
    smoothing : float
        The share of each neighbouring frame, which keeps lone noise peaks from ringing as tones.
    """

    moment = "presence"
    _LEARNING_SECONDS = 1.0

    def __init__(self, smoothing: float = 0.2) -> None:
        super().__init__()
        self.smoothing = smoothing

    def forward(
        self, belief: Belief, scene: Scene, timeline: Timeline, strength: Strength
    ) -> Array:
        fade = strength.log_floor, float(strength.full_below), float(strength.none_above)
        heard = timeline.heard(self._LEARNING_SECONDS)
        floor = cellwise(_floor, heard, scene.snr, *fade)
        return cellwise(_blend, timeline.smooth(belief.value, self.smoothing), floor)


@formula
def _amplitude_ratio(speech: Array, y: Array, log_delta: Array, log_floor: Array) -> Array:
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
    """

    moment = "speech"

    def __init__(self, stft: Stft, floor: list[tuple[float, float]] | None = None) -> None:
        super().__init__()
        self.spacing, self.floor = stft.sample_rate / stft.frame_length, dict(floor or [])
        if not all(0 <= delta <= 1 for delta in self.floor.values()):
            raise InputError(f"The floor's gains must be from 0 to 1; got {floor}.")

    @tables
    def _log_delta(self, bins: int) -> torch.Tensor:
        delta = torch.zeros(bins)
        for frequency, value in sorted(self.floor.items()):
            delta[math.ceil(frequency / self.spacing) :] = value
        return delta.clamp(min=1e-30).log()

    def forward(
        self, belief: Belief, scene: Scene, timeline: Timeline, strength: Strength
    ) -> Array:
        y = belief.y
        log_delta = self._log_delta(y, y.shape[-1])
        return cellwise(_amplitude_ratio, belief.value, y, log_delta, strength.log_floor)
