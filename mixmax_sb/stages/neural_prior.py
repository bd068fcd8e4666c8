"""Each frame's priors from a small causal network."""

from typing import NamedTuple

import torch

from mixmax_sb.errors import InputError
from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.kernels.linear import Matrix, project
from mixmax_sb.kernels.recurrence import Gru, residual_gru
from mixmax_sb.maths.primitives import Array, Value, clip, exp, formula, maximum
from mixmax_sb.stages.base import Frames, Gaussian, Scene, cached
from mixmax_sb.stages.estimators import Estimator
from mixmax_sb.stages.prior import Prior, Priors
from mixmax_sb.stages.stft import Stft
from mixmax_sb.stages.timeline import Timeline

MAX_UNITS = 2048
_NEIGHBOUR_CORRELATION = 0.163
"""Of adjacent log powers of Gaussian noise under a root-Hann window: Li2(1/4) / Li2(1)."""
# Each feature is held within a range of nepers, and then centred and scaled to about 0 +- 1.
_SPEECH_RANGE, _SPEECH_CENTRE, _SPEECH_SCALE = (-12.0, 6.0), -2.0, 3.0
_NOISE_RANGE, _NOISE_CENTRE, _NOISE_SCALE = (-6.0, 12.0), 0.5, 2.0
_LOG_STD_RANGE = -2.0, 3.0  # of the speech, so that training stays stable


class _Constants(NamedTuple):
    inputs: tuple[Matrix, ...]
    input_bias: Array
    layers: tuple[Gru, ...]
    heads: tuple[Matrix, ...]
    direct: tuple[Array, ...]


@formula
def _features(y: Value, noise: Value, audible: Value) -> tuple[Value, Value]:
    """The frame against the speech's long-term spectrum and against the noise: free of level."""
    against_speech = (clip(y, _SPEECH_RANGE[0], _SPEECH_RANGE[1]) - _SPEECH_CENTRE) / _SPEECH_SCALE
    against_noise = clip(y - noise, _NOISE_RANGE[0], _NOISE_RANGE[1]) - _NOISE_CENTRE
    return audible * against_speech, audible * against_noise / _NOISE_SCALE


@formula
def _hidden(first: Value, second: Value, bias: Value) -> Value:
    return maximum(first + second + bias, 0.0)


@formula
def _output(head: Value, first: Value, second: Value, a: Value, b: Value, bias: Value) -> Value:
    return head + a * first + b * second + bias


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

    Example
    -------
    >>> prior = NeuralPrior(Stft(16000, 512, "root_hann"), bands=80, units=160, layers=2)
    >>> sum(weights.numel() for weights in prior.parameters())
    387200
    """

    replayable = True

    def __init__(self, stft: Stft, bands: int = 80, units: int = 160, layers: int = 2) -> None:
        super().__init__(stft.bins, bands)
        if not (1 <= units <= MAX_UNITS and 1 <= layers <= 8):
            raise InputError(f"The network may have 1 to 8 layers of 1 to {MAX_UNITS} units.")
        self.input = torch.nn.Linear(2 * self.bands, units, bias=False)
        self.input_bias = torch.nn.Parameter(torch.zeros(2, units))  # offline, causal
        self.layers = torch.nn.ModuleList(
            torch.nn.GRU(units, units, batch_first=True) for _ in range(layers)
        )
        self.head = torch.nn.Linear(units, 4 * self.bands, bias=False)
        self.head.weight.data *= 0.1
        # Each output also sees its own band's two features, and a bias. At the start speech
        # lies halfway between the frame and its long-term spectrum, and the noise is the scene's.
        start = torch.tensor([[1.5, 0, -2.5], [0, 0, 0.7], [0, 0, 0], [0, 0, 0]])
        self.direct = torch.nn.Parameter(start[:, :, None].repeat(1, 1, self.bands))

    def subband_correlations(self) -> list[torch.Tensor]:
        """Return what the window alone causes, in subbands of three."""
        neighbours = torch.diag(torch.full((2,), _NEIGHBOUR_CORRELATION), 1)
        block = torch.eye(3) + neighbours + neighbours.T
        return [block[: self.bins - i, : self.bins - i] for i in range(0, self.bins, 3)]

    @cached
    def _constants(self, causal: bool) -> _Constants:
        weights = (gru.all_weights[0] for gru in self.layers)  # type: ignore[index]
        return _Constants(
            tuple(Matrix(half) for half in self.input.weight.T.chunk(2)),
            self.input_bias[int(causal)],
            tuple(Gru(Matrix(w[0].T), w[2], Matrix(w[1].T), w[3]) for w in weights),
            tuple(Matrix(quarter.T) for quarter in self.head.weight.chunk(4)),
            tuple(self.direct),
        )

    def forward(
        self, frames: Frames, scene: Scene, timeline: Timeline, estimator: Estimator
    ) -> Priors:
        """Return the priors of every frame."""
        own = self._constants(frames.power, timeline.causal)
        features = cellwise(_features, *self.view(frames, scene))
        hidden = cellwise(_hidden, *map(project, features, own.inputs), own.input_bias)
        for index, layer in enumerate(own.layers):
            hidden = residual_gru(hidden, layer, timeline.state(hidden.shape[-1], f"GRU {index}"))
        spread = self._bands(frames.power, frames.bin_hertz)[0].spread
        mean, log_std, shift, scale = (
            cellwise(_output, project(hidden, head), *features, direct[0], direct[1], direct[2])
            for head, direct in zip(own.heads, own.direct, strict=True)
        )
        speech = Gaussian(project(mean, spread), project(cellwise(_deviation, log_std), spread))
        return Priors(speech, project(shift, spread), project(scale, spread))
