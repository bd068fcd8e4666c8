"""A gain rule that looks at each low bin and its neighbours, and filters complex values."""

from collections.abc import Sequence

import torch

from mixmax_sb.errors import InputError
from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.kernels.convolution import GROUP, Layer, convolve, state_size
from mixmax_sb.kernels.framing import TINY_POWER
from mixmax_sb.kernels.linear import Matrix, project
from mixmax_sb.kernels.shifts import join, window
from mixmax_sb.maths.primitives import Array, Value, clip, formula, log, sigmoid, sqrt
from mixmax_sb.stages.base import Change, Scene, cached
from mixmax_sb.stages.gain import PresenceGain, Strength
from mixmax_sb.stages.inference import Belief
from mixmax_sb.stages.stft import Stft
from mixmax_sb.stages.timeline import Timeline

MAX_PLANES = 256
_FEATURES = 10
_HINTS = 2  # of those features come from the prior's network
_OUTPUTS = 12  # the log odds' correction, a turn of the phase, four complex taps, and two spare
_LEAST_PROBABILITY = 1e-4  # keeps the log odds finite
_ODDS_SCALE = 4.0  # Features and outputs are scaled to about 0 +- 1.
_NEPERS_SCALE, _NEPERS_RANGE = 3.0, 10.0
_TAP_SCALE = 0.5


@formula
def _log_odds(presence: Value) -> Value:
    return log((presence + _LEAST_PROBABILITY) / (1.0 + _LEAST_PROBABILITY - presence))


@formula
def _scaled(nepers: Value) -> Value:
    return clip(nepers, -_NEPERS_RANGE, _NEPERS_RANGE) / _NEPERS_SCALE


@formula
def _level_features(
    presence: Value, y: Value, speech: Value, noise: Value, not_silent: Value
) -> tuple[Value, Value, Value, Value]:
    """Return the estimator's log odds, and the bin against the channel and against both priors."""
    return (
        not_silent * _log_odds(presence) / _ODDS_SCALE,
        not_silent * _scaled(y + 2.0),  # Most bins lie under the channel, which is a mean.
        not_silent * _scaled(y - speech),
        not_silent * _scaled(y - noise - 1.0),
    )


@formula
def _phase_step(
    real: Value, imaginary: Value, other_real: Value, other_imaginary: Value, factor: Value
) -> tuple[Value, Value]:
    """Return the cosine and the sine of the step in phase from another cell, times ``factor``."""
    own = sqrt(real * real + imaginary * imaginary + TINY_POWER)
    other = sqrt(other_real * other_real + other_imaginary * other_imaginary + TINY_POWER)
    scale = factor / (own * other)
    cosine = real * other_real + imaginary * other_imaginary
    return scale * cosine, scale * (imaginary * other_real - real * other_imaginary)


@formula
def _add_tap(
    real: Value, imaginary: Value, a: Value, b: Value, c: Value, d: Value
) -> tuple[Value, Value]:
    """Add the tap ``a + ib`` times the cell ``c + id``."""
    return real + _TAP_SCALE * (a * c - b * d), imaginary + _TAP_SCALE * (a * d + b * c)


@formula
def _masked(x: Value, not_silent: Value) -> Value:
    return not_silent * x


@formula
def _signed(real: Value, imaginary: Value, sign: Value) -> tuple[Value, Value]:
    return sign * real, sign * imaginary


@formula
def _turn(real: Value, imaginary: Value, turn: Value) -> tuple[Value, Value]:
    return -turn * imaginary, turn * real


@formula
def _corrected(
    presence: Value, correction: Value, real: Value, imaginary: Value, floor: Value
) -> tuple[Value, Value, Value]:
    """Return the presence under the corrected log odds, and what the filter adds at that gain."""
    presence = sigmoid(_log_odds(presence) + 0.5 * _ODDS_SCALE * correction)
    share = (1.0 - floor) * presence
    return presence, share * real, share * imaginary


class FilterGain(PresenceGain):
    """``PresenceGain``, refined bin by bin where the harmonics are, with a complex filter.

    The priors know the spectrum only in bands, and a real gain leaves the noisy phase. A small
    convolutional network sees each low bin against the priors, the steps of its phase from the
    frame before and the bin below, and hints from the prior's network. It corrects the estimator's
    log odds, turns the bin's phase, and adds complex shares of its four neighbours. A stream does
    without the next frame.

    Arguments
    ---------
    stft : Stft
        Gives the bins' frequencies.
    units : int
        Of the ``NeuralPrior``.
    top_hertz : float
        The network covers the bins under this frequency.
    planes : int
        The channels of each hidden layer, a multiple of 4.
    kernels : list of pairs
        Each hidden layer's reach in frames and in bins, 1 or 3.

    Example
    -------
    >>> FilterGain(Stft(16000, 512, "root_hann"), units=128, top_hertz=3000).phase_bins
    96
    """

    replayable = True

    def __init__(
        self,
        stft: Stft,
        units: int,
        top_hertz: float = 3750,
        planes: int = 16,
        kernels: Sequence[Sequence[int]] = ((3, 3), (1, 3), (3, 1)),
    ) -> None:
        super().__init__(smoothing=0)
        if planes % GROUP or not 0 < planes <= MAX_PLANES:
            raise InputError(f"planes must be a multiple of {GROUP}, up to {MAX_PLANES}.")
        if not kernels or not all(len(pair) == 2 and {*pair} <= {1, 3} for pair in kernels):
            raise InputError(f"kernels must list pairs of 1 or 3; got {kernels}.")
        self.phase_bins = max(1, min(round(top_hertz / stft.bin_hertz), stft.bins))
        sizes = [_FEATURES, *[planes] * len(kernels), _OUTPUTS]
        self.shapes = [(sizes[i + 1], sizes[i], *pair) for i, pair in enumerate([*kernels, (1, 1)])]
        # Kept as matrices, which is what Muon trains.
        self.weights = torch.nn.ParameterList(
            torch.nn.init.kaiming_uniform_(torch.empty(shape).flatten(1), 5**0.5)
            for shape in self.shapes
        )
        self.weights[-1].data *= 0.1
        self.hints = torch.nn.Linear(units, _HINTS * self.phase_bins, bias=False)
        # For whole recordings and for streams. The first layer's tells it the bin's frequency.
        self.biases = torch.nn.ParameterList(
            torch.zeros(2, shape[0], 1 if index else self.phase_bins)
            for index, shape in enumerate(self.shapes)
        )

    @cached
    def _constants(self, causal: bool) -> tuple[tuple[Layer, ...], tuple[Matrix, ...], Array]:
        """Return the layers, the hints' weights, and the sign that a hop gives each bin."""
        layers = tuple(
            Layer(
                self.weights[index].view(shape),
                self.biases[index][int(causal)].expand(-1, self.phase_bins),
                hidden=index + 1 < len(self.shapes),
            )
            for index, shape in enumerate(self.shapes)
        )
        hints = tuple(Matrix(part.T) for part in self.hints.weight.chunk(_HINTS))
        bins = torch.arange(self.phase_bins, device=self.hints.weight.device)
        return layers, hints, 1.0 - 2 * (bins % 2)

    def forward(
        self, belief: Belief, scene: Scene, timeline: Timeline, strength: Strength
    ) -> Change:
        """Return the gain of every bin, and what the filter adds to the low ones."""
        if belief.evidence is None or belief.evidence.hidden is None:
            raise InputError("FilterGain needs a PriorInference with a NeuralPrior.")
        (frames, speech, noise, _), bins = belief.evidence, self.phase_bins
        layers, hints, sign = self._constants(belief.y, timeline.causal)
        presence, *levels = (window(x, 0, 0, bins) for x in (belief.value, belief.y, speech, noise))
        cell, not_silent = frames.parts, frames.not_silent
        before = [timeline.previous(x, f"spectrum {index}") for index, x in enumerate(cell)]
        before = cellwise(_signed, before[0], before[1], sign)
        below, above = ([window(x, 0, step, bins) for x in cell] for step in (-1, 1))
        hidden = cellwise(_masked, belief.evidence.hidden, not_silent)
        features = [
            *cellwise(_level_features, presence, *levels, not_silent),
            *cellwise(_phase_step, *cell, *before, not_silent),
            *cellwise(_phase_step, *cell, *below, not_silent),
            *(project(hidden, matrix) for matrix in hints),
        ]
        states = [timeline.state(state_size(x), f"convolution {i}") for i, x in enumerate(layers)]
        correction, turn, *taps = convolve(
            features, layers, not_silent, states, not timeline.causal
        )

        neighbours = [before, below, above]
        if not timeline.causal:
            after = [window(x, 1, 0, bins) for x in cell]
            neighbours.append(cellwise(_signed, after[0], after[1], sign))
        added = cellwise(_turn, *cell, turn)
        for index, neighbour in enumerate(neighbours):
            added = cellwise(_add_tap, *added, *taps[2 * index :][:2], *neighbour)
        floor = self.floor(scene, timeline, strength)
        presence, *added = cellwise(_corrected, presence, correction, *added, floor)
        return Change(self.blend(join(presence, belief.value, bins), floor), tuple(added))
