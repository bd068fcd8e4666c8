"""The band above the model's own: its evidence, and its gains."""

from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.kernels.linear import Matrix, project
from mixmax_sb.maths.bands import mel_bands
from mixmax_sb.maths.primitives import Array, Value, formula, minimum
from mixmax_sb.stages.base import Frames, Scene, Stage, fixed
from mixmax_sb.stages.gain import PresenceGain, Strength
from mixmax_sb.stages.inference import PriorInference
from mixmax_sb.stages.neural_prior import NeuralPrior
from mixmax_sb.stages.prior import BandView
from mixmax_sb.stages.stft import Stft
from mixmax_sb.stages.timeline import Timeline
from mixmax_sb.stages.tracked_band import TrackedUpperBand


@formula
def _centred(gain: Value) -> Value:
    return 2.0 * gain - 1.0


class UpperPrior(NeuralPrior):
    """A ``NeuralPrior`` for the bins from the model's Nyquist frequency to three times that.

    Speech is faint up there, so the network also sees the gains that the band below was given.

    Arguments
    ---------
    stft : Stft
        The model's analysis.
    bands, units, expansion, release
        As for ``NeuralPrior``.

    Example
    -------
    >>> UpperPrior(Stft(16000, 512, "root_hann")).bins
    512
    """

    replayable = True

    def __init__(
        self,
        stft: Stft,
        bands: int = 24,
        units: int = 48,
        expansion: int = 0,
        release: bool = False,
    ) -> None:
        super().__init__(
            stft, bands, units, 1, level_seconds=0.25, expansion=expansion, release=release
        )

    def sizes(self, stft: Stft) -> tuple[int, int]:
        """Return the number of its bins, and of the features of each band."""
        return stft.upper_bins, 4

    @fixed
    def _lower_pool(self, bins: int) -> Matrix:
        return mel_bands(bins, self.bands).pool

    def features(self, frames: Frames, view: BandView, timeline: Timeline) -> list[Array]:
        """Add the lower band's gains to the features of ``NeuralPrior``."""
        assert frames.lower_gain is not None
        pool = self._lower_pool(frames.power, frames.lower_gain.shape[-1])
        lower = cellwise(_centred, project(frames.lower_gain, pool))
        return [*super().features(frames, view, timeline), lower]


class UpperBand(Stage):
    """Gives the bins above the model's own their gains, by MAX on an ``UpperPrior``.

    The enhancer's adaptation tracks the noise there too, bin by bin.

    Arguments
    ---------
    prior : UpperPrior
        The network.
    smoothing : float
        As in ``PresenceGain``.
    tracked : TrackedUpperBand, optional
        No bin gets more than this gives it. It is the better judge of a hiss or a whine, which
        leaves the network the noises that come and go.

    Example
    -------
    >>> UpperBand(UpperPrior(Stft(16000, 512, "root_hann"))).inference.estimator
    Max()
    """

    replayable = True

    def __init__(
        self, prior: UpperPrior, smoothing: float = 0.15, tracked: TrackedUpperBand | None = None
    ) -> None:
        super().__init__()
        self.tracked = tracked
        self.inference, self.gain = PriorInference(prior, "max"), PresenceGain(smoothing)

    @property
    def parts(self) -> tuple[Stage, ...]:
        """The stages that it calls."""
        return tuple(filter(None, (self.inference, self.gain, self.tracked)))

    def forward(
        self, frames: Frames, scene: Scene, timeline: Timeline, strength: Strength, gain: Array
    ) -> Array:
        """Return the gain of ``frames.upper``, given the ``gain`` of ``frames``."""
        upper = frames.upper._replace(lower_gain=gain)
        belief = self.inference(upper, scene.upper, timeline, self.gain.moment)
        own = self.gain(belief, scene, timeline, strength)
        if self.tracked is None:
            return own
        return cellwise(minimum, own, self.tracked(frames, scene, timeline, strength, gain))
