"""Gains for the band above the model's own, from its tracked noise alone. It has no weights."""

from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.kernels.linear import project
from mixmax_sb.maths.bands import Bands, mel_bands
from mixmax_sb.maths.primitives import Array, Value, formula, maximum
from mixmax_sb.stages.base import Frames, Scene, Stage, fixed
from mixmax_sb.stages.gain import PresenceGain, Strength
from mixmax_sb.stages.timeline import Timeline

_MARGIN = 1.3  # times the noise's power: what a band's mean can reach by chance
_SMOOTHING = 0.25  # the share of each neighbouring frame in that mean


@formula
def _evidence(power: Value, noise: Value) -> tuple[Value, Value]:
    return power / noise, 1.0 / noise


@formula
def _speech_power(rise: Value, precision: Value) -> Value:
    """The mean of what rises above the noise, in which a bin counts by one over its noise."""
    return maximum(rise - _MARGIN, 0.0) / precision


@formula
def _share(speech: Value, noise: Value) -> Value:
    return speech / (speech + noise)


class TrackedUpperBand(Stage):
    """Gives each bin above the model's band the share of its power that is speech.

    Speech has no harmonics up there, so its power is taken to be smooth over frequency, while the
    adaptation tracks the noise bin by bin. A whine therefore goes even during an "s".

    Arguments
    ---------
    bands : int
        In each of which the speech's power is found.

    Example
    -------
    >>> TrackedUpperBand(bands=24).context
    1.0
    """

    replayable = True

    def __init__(self, bands: int = 24) -> None:
        super().__init__()
        self.bands, self.gain = bands, PresenceGain(smoothing=0)
        self.context = self.gain.context

    @fixed
    def _bands(self, bins: int) -> Bands:
        return mel_bands(bins, self.bands)

    def forward(
        self, frames: Frames, scene: Scene, timeline: Timeline, strength: Strength, gain: Array
    ) -> Array:
        """Return the gain of ``frames.upper``."""
        power, noise = frames.upper.power, scene.upper.noise
        bands = self._bands(power, power.shape[-1])
        rise, precision = (project(x, bands.pool) for x in cellwise(_evidence, power, noise))
        speech = cellwise(_speech_power, timeline.smooth(rise, _SMOOTHING, "rise"), precision)
        share = cellwise(_share, project(speech, bands.spread), noise)
        return self.gain.blend(share, self.gain.floor(scene, timeline, strength))
