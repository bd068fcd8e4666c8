"""Each frame's priors from a small causal network."""

from typing import NamedTuple

import torch

from mixmax_sb.errors import InputError
from mixmax_sb.maths.cellwise import cellwise
from mixmax_sb.maths.linear import Matrix, project
from mixmax_sb.maths.primitives import Array, clip, exp, formula, maximum
from mixmax_sb.maths.recurrence import Gru, residual_gru
from mixmax_sb.stages.base import Frames, Gaussian, Scene, tables
from mixmax_sb.stages.estimators import Estimator
from mixmax_sb.stages.prior import Prior, Priors
from mixmax_sb.stages.stft import Stft
from mixmax_sb.stages.timeline import Timeline

MAX_UNITS = 2048
_NEIGHBOUR_CORRELATION = 0.163
"""Of adjacent log powers of Gaussian noise under a root-Hann window: Li2(1/4) / Li2(1)."""


class _Tables(NamedTuple):
    inputs: tuple[Matrix, ...]
    input_bias: Array
    layers: tuple[Gru, ...]
    heads: tuple[Matrix, ...]
    direct: Array


@formula
def _features(y: Array, noise: Array, audible: Array) -> tuple[Array, Array]:
    """The frame against the speech's long-term spectrum and against the noise: free of level."""
    against_speech = (clip(y, -12.0, 6.0) + 2.0) / 3.0
    return audible * against_speech, audible * (clip(y - noise, -6.0, 12.0) - 0.5) / 2.0


@formula
def _hidden(first: Array, second: Array, bias: Array) -> Array:
    return maximum(first + second + bias, 0.0)


@formula
def _output(head: Array, first: Array, second: Array, a: Array, b: Array, bias: Array) -> Array:
    return head + a * first + b * second + bias


@formula
def _deviation(log_std: Array) -> Array:
    return exp(clip(log_std, -2.0, 3.0))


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
    """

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

    @tables
    def _tables_for(self, causal: bool) -> _Tables:
        weights = (gru.all_weights[0] for gru in self.layers)  # type: ignore[index]
        return _Tables(
            tuple(Matrix(half) for half in self.input.weight.T.chunk(2)),
            self.input_bias[int(causal)],
            tuple(Gru(Matrix(w[0].T), w[2], Matrix(w[1].T), w[3]) for w in weights),
            tuple(Matrix(quarter.T) for quarter in self.head.weight.chunk(4)),
            self.direct,
        )

    def forward(
        self, frames: Frames, scene: Scene, timeline: Timeline, estimator: Estimator
    ) -> Priors:
        """Return the priors of every frame."""
        table = self._tables_for(frames.power, timeline.causal)
        features = cellwise(_features, *self.view(frames, scene))
        hidden = cellwise(_hidden, *map(project, features, table.inputs), table.input_bias)
        for layer in table.layers:
            hidden = residual_gru(hidden, layer, timeline.state(hidden.shape[-1]))
        spread = self._bands(frames.power)[0].spread
        mean, log_std, shift, scale = (
            cellwise(_output, project(hidden, head), *features, direct[0], direct[1], direct[2])
            for head, direct in zip(table.heads, table.direct, strict=True)
        )
        speech = Gaussian(project(mean, spread), project(cellwise(_deviation, log_std), spread))
        return Priors(speech, project(shift, spread), project(scale, spread))
