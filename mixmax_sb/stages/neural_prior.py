"""Each frame's priors from a small recurrent network."""

from itertools import chain, zip_longest
from typing import Any, NamedTuple

import torch

from mixmax_sb.errors import InputError
from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.kernels.linear import Matrix, project
from mixmax_sb.kernels.recurrence import Gru, residual_gru
from mixmax_sb.kernels.shifts import join_all
from mixmax_sb.maths.primitives import Array, Value, add, clip, exp, formula, log, maximum, sigmoid
from mixmax_sb.stages.base import Frames, Gaussian, Scene, cached
from mixmax_sb.stages.estimators import Estimator
from mixmax_sb.stages.prior import BandView, Prior, Priors
from mixmax_sb.stages.stft import Stft
from mixmax_sb.stages.timeline import Timeline

MAX_UNITS, MAX_LAYERS = 2048, 8
_DIRECT_FEATURES = 3  # The outputs see no more than these, the first, directly.
_NEIGHBOUR_CORRELATION = 0.163
"""Of adjacent log powers of Gaussian noise under a root-Hann window: Li2(1/4) / Li2(1)."""
# Each feature is held within a range of nepers, and then centred and scaled to about 0 +- 1.
_SPEECH_RANGE, _SPEECH_CENTRE, _SPEECH_SCALE = (-12.0, 6.0), -2.0, 3.0
_NOISE_RANGE, _NOISE_CENTRE, _NOISE_SCALE = (-6.0, 12.0), 0.5, 2.0
_LEVEL_RANGE, _LEVEL_CENTRE, _LEVEL_SCALE = (-16.0, 5.0), -3.0, 3.0
_LOG_STD_RANGE = -2.0, 3.0  # of the speech, so that training stays stable


class _FeedForward(NamedTuple):
    values: Matrix
    gates: Matrix
    biases: tuple[Array, ...]
    back: Matrix


class _Constants(NamedTuple):
    inputs: Matrix
    input_bias: Array
    layers: tuple[Gru | _FeedForward, ...]
    heads: tuple[Matrix, ...]
    direct: tuple[tuple[Array, ...], ...]
    releases: tuple[tuple[Matrix, Array], ...]


@formula
def _features(y: Value, noise: Value, audible: Value) -> tuple[Value, Value]:
    """The frame against the speech's long-term spectrum and against the noise: free of level."""
    against_speech = (clip(y, _SPEECH_RANGE[0], _SPEECH_RANGE[1]) - _SPEECH_CENTRE) / _SPEECH_SCALE
    against_noise = clip(y - noise, _NOISE_RANGE[0], _NOISE_RANGE[1]) - _NOISE_CENTRE
    return audible * against_speech, audible * against_noise / _NOISE_SCALE


@formula
def _plain_feature(power: Value, level: Value, audible: Value) -> Value:
    """The frame against the level around it, which owes nothing to the adaptation."""
    nepers = clip(log(power / level), _LEVEL_RANGE[0], _LEVEL_RANGE[1])
    return audible * (nepers - _LEVEL_CENTRE) / _LEVEL_SCALE


@formula
def _rectified(x: Value, bias: Value) -> Value:
    return maximum(x + bias, 0.0)


@formula
def _gated(value: Value, gate: Value, value_bias: Value, gate_bias: Value) -> Value:
    return (value + value_bias) * sigmoid(gate + gate_bias)


@formula
def _released(mean: Value, gate: Value, bias: Value, y: Value, anchor: Value) -> Value:
    """Move a mean that is relative to ``anchor`` toward being relative to the frame itself."""
    return mean + sigmoid(gate + bias) * (y - anchor)


@formula
def _output(
    head: Value, bias: Value, x: Value, a: Value, y: Value, b: Value, z: Value, c: Value
) -> Value:
    return head + a * x + b * y + c * z + bias


@formula
def _deviation(log_std: Value) -> Value:
    return exp(clip(log_std, _LOG_STD_RANGE[0], _LOG_STD_RANGE[1]))


class NeuralPrior(Prior):
    """Gated recurrent units that give the mean and deviation of speech and noise in each band.

    The network sees each frame relative to the adaptation's noise and channel, so it starts from
    what the GMM model knows, and corrects the noise where that will not hold still.

    Arguments
    ---------
    stft : Stft
        Gives the number of bins.
    bands : int
        Bands of features and of outputs.
    units, layers : int
        The size of the network.
    level_seconds : float
        The network also sees each frame against the level within this reach, so that it can tell
        where the adaptation is wrong. 0 leaves that out.
    backward : bool
        Whether a further layer, before the last, runs backward in time. Streams skip it.
    stand_in : bool
        Whether streams run a forward layer of their own in that one's place.
    expansion : int
        The width of gated feed-forward layers before, between and after the recurrent ones. They
        cost half as much. 0 leaves them out.
    release : bool
        Whether the network may release each mean from the adaptation's, and tie it to the frame's
        own power. Where the adaptation is tens of decibels wrong, that is the only way back.
    passband : float
        As for ``Prior``.

    Example
    -------
    >>> prior = NeuralPrior(Stft(16000, 512, "root_hann"), bands=80, units=160, layers=2)
    >>> sum(weights.numel() for weights in prior.parameters())
    387200
    """

    replayable = True

    def __init__(
        self,
        stft: Stft,
        bands: int = 80,
        units: int = 160,
        layers: int = 2,
        level_seconds: float = 0.0,
        backward: bool = False,
        stand_in: bool = False,
        expansion: int = 0,
        release: bool = False,
        passband: float = 1.0,
    ) -> None:
        bins, features = self.sizes(stft) if level_seconds else (stft.bins, 2)
        super().__init__(bins, bands, passband)
        if not (
            1 <= units <= MAX_UNITS and 1 <= layers <= MAX_LAYERS and 0 <= expansion <= MAX_UNITS
        ):
            raise InputError(
                f"The network may have 1 to {MAX_LAYERS} layers of 1 to {MAX_UNITS} units."
            )
        self.level_seconds = self.context = level_seconds
        self.input = torch.nn.Linear(features * self.bands, units, bias=False)
        self.input_bias = torch.nn.Parameter(torch.zeros(2, units))  # offline, causal
        self.layers = torch.nn.ModuleList(
            torch.nn.GRU(units, units, batch_first=True) for _ in range(layers)
        )
        self.backward = torch.nn.GRU(units, units, batch_first=True) if backward else None
        self.stand_in = (
            torch.nn.GRU(units, units, batch_first=True) if backward and stand_in else None
        )
        count = layers + backward + 1 if expansion else 0
        self.widen = torch.nn.ModuleList(
            torch.nn.Linear(units, 2 * expansion) for _ in range(count)
        )
        self.narrow = torch.nn.ModuleList(
            torch.nn.Linear(expansion, units, False) for _ in range(count)
        )
        self.head = torch.nn.Linear(units, 4 * self.bands, bias=False)
        self.head.weight.data *= 0.1
        # Each output also sees its own band's features, and a bias. At the start speech lies
        # halfway between the frame and its long-term spectrum, and the noise is the scene's.
        start = torch.zeros(4, min(features, _DIRECT_FEATURES) + 1, self.bands)
        start[0, 0], start[0, -1], start[1, -1] = _SPEECH_SCALE / 2, -2.5, 0.7
        self.release = torch.nn.Linear(units, 2 * self.bands) if release else None
        if self.release:  # Half-open gates move both means, which these make up for.
            self.release.weight.data *= 0.1
            start[0, 0], start[0, -1] = 0, start[0, -1] - _SPEECH_CENTRE / 2
            start[2, 1], start[2, -1] = -_NOISE_SCALE / 2, -_NOISE_CENTRE / 2
        self.direct = torch.nn.Parameter(start)

    def sizes(self, stft: Stft) -> tuple[int, int]:
        """Return the number of its bins, and of the features of each band."""
        return stft.bins, 3

    def subband_correlations(self) -> list[torch.Tensor]:
        """Return what the window alone causes, in subbands of three."""
        neighbours = torch.diag(torch.full((2,), _NEIGHBOUR_CORRELATION), 1)
        block = torch.eye(3) + neighbours + neighbours.T
        return [block[: self.bins - i, : self.bins - i] for i in range(0, self.bins, 3)]

    @cached
    def _constants(self, causal: bool) -> _Constants:
        def layer(gru: Any, backward: bool = False) -> Gru:
            inputs, recurrent, input_bias, bias = gru.all_weights[0]
            return Gru(Matrix(inputs.T), input_bias, Matrix(recurrent.T), bias, backward)

        def feed_forward(widen: Any, narrow: Any) -> _FeedForward:
            values, gates = (Matrix(half.T) for half in widen.weight.chunk(2))
            return _FeedForward(values, gates, widen.bias.chunk(2), Matrix(narrow.weight.T))

        recurrent: list[Gru | None] = list(map(layer, self.layers))
        if self.backward:
            extra = self.stand_in if causal else self.backward
            recurrent.insert(-1, layer(extra, backward=not causal) if extra else None)
        layers = chain(*zip_longest(map(feed_forward, self.widen, self.narrow), recurrent))
        halves = [x.chunk(2) for x in self.release.parameters()] if self.release else []
        return _Constants(
            Matrix(self.input.weight.T),
            self.input_bias[int(causal)],
            tuple(filter(None, layers)),
            tuple(Matrix(quarter.T) for quarter in self.head.weight.chunk(4)),
            tuple(map(tuple, self.direct)),
            tuple((Matrix(weights.T), bias) for weights, bias in zip(*halves, strict=True)),
        )

    def features(self, frames: Frames, view: BandView, timeline: Timeline) -> list[Array]:
        """Return the network's inputs, each ``[..., frames, bands]``."""
        features = cellwise(_features, view.y, view.noise, view.audible)
        if self.level_seconds:
            level = timeline.blocks(project(view.power, self.mean_of_bands(view.y)), "level blocks")
            level = timeline.average(level, self.level_seconds, "level")
            features.append(cellwise(_plain_feature, view.power, level, view.audible))
        return features

    def forward(
        self, frames: Frames, scene: Scene, timeline: Timeline, estimator: Estimator
    ) -> Priors:
        """Return the priors of every frame."""
        own, view = self._constants(frames.power, timeline.causal), self.view(frames, scene)
        features = self.features(frames, view, timeline)
        hidden = cellwise(_rectified, project(join_all(features), own.inputs), own.input_bias)
        for index, layer in enumerate(own.layers):
            if isinstance(layer, Gru):
                state = timeline.state(hidden.shape[-1], f"GRU {index}")
                hidden = residual_gru(hidden, layer, state, frames.not_silent)
            else:
                halves = project(hidden, layer.values), project(hidden, layer.gates)
                wide = cellwise(_gated, *halves, *layer.biases)
                hidden = cellwise(add, hidden, project(wide, layer.back))
        outputs = []
        for head, (*weights, bias) in zip(own.heads, own.direct, strict=True):
            pairs = [*zip(features, weights, strict=False), (0.0, 0.0)][:_DIRECT_FEATURES]
            outputs.append(cellwise(_output, project(hidden, head), bias, *chain(*pairs)))
        mean, log_std, shift, scale = outputs
        if own.releases:
            anchors: tuple[Value, Value] = 0.0, view.noise
            mean, shift = (
                cellwise(_released, x, project(hidden, gate), bias, view.y, anchor)
                for x, (gate, bias), anchor in zip(
                    (mean, shift), own.releases, anchors, strict=True
                )
            )
        spread = self.spread(frames.power)
        speech = Gaussian(project(mean, spread), project(cellwise(_deviation, log_std), spread))
        return Priors(speech, project(shift, spread), project(scale, spread), hidden)
