"""Batches of mixtures for gradient descent."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.utils.data import default_collate

from mixmax_sb.enhancer import Enhancer
from mixmax_sb.errors import InputError
from mixmax_sb.runs.processes import rank_and_size
from mixmax_sb.stages.base import Scene
from mixmax_sb.stages.timeline import CausalTimeline, Timeline
from mixmax_sb.training.mixing.sounds import pick

_VALID_STEPS = 12


class Batch(NamedTuple):
    """Examples that share a rate, a timeline and an estimator."""

    waveforms: tuple[Tensor, ...]
    """The fields of ``Example``, each ``[batch, samples]``."""
    scene: Scene
    """The adaptation has no weights, so the loops have already run it."""
    rate: int
    timeline: type[Timeline]
    estimator: str | None
    """None for the system's own."""


def _collate(scenes: list[Scene]) -> Scene:
    arrays = default_collate([scene[:-1] for scene in scenes])
    return Scene._make([*arrays, scenes[0].upper and _collate([scene.upper for scene in scenes])])


class MixtureBatches:
    """Batches of mixtures, each fixed by the seed and its place. Validation's never change.

    Arguments
    ---------
    mixer : object
        Like ``Mixer``: ``rate(random)`` draws a batch's rate, and ``mix(seed, rate)`` returns an
        ``Example``, the same for the same tuple of integers. All examples last equally long.
    enhancer : Enhancer
        Gives the analysis and the adaptation.
    hparams : dict
        With ``seed``, ``batch_size``, ``steps_per_epoch``, ``causal_share`` and
        ``estimator_shares``.
    training : bool
        False for validation.
    """

    def __init__(
        self, mixer: Any, enhancer: Enhancer, hparams: Mapping[str, Any], training: bool
    ) -> None:
        self.mixer, self.causal_share = mixer, hparams["causal_share"]
        self.enhancer = copy.deepcopy(enhancer).eval()  # so that it keeps its constants
        self.size, self.seed, self.training = hparams["batch_size"], hparams["seed"], training
        others = dict(hparams["estimator_shares"])
        self.estimators: dict[str | None, float] = {None: 1 - sum(others.values()), **others}
        steps = hparams["steps_per_epoch"]
        self.steps = steps if training else min(steps, _VALID_STEPS)
        self.rank, self.processes = rank_and_size()
        if self.size < self.processes:
            raise InputError(f"batch_size must be at least the {self.processes} processes.")

    def _scene(self, noisy: np.ndarray, rate: int, timeline: type[Timeline]) -> Scene:
        stft = self.enhancer.stft
        [frames] = self.enhancer.analyse(noisy[:, None], stft.hop(rate))[1]
        return self.enhancer.scene(frames, timeline(frames.not_silent, stft.frame_rate))

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, index: tuple[int, int]) -> Batch:
        seed = self.seed, index[0] * self.training, index[1]
        random = np.random.default_rng((*seed, 0, 1))  # unlike any example's
        rate, estimator = self.mixer.rate(random), pick(random, self.estimators)
        timeline = CausalTimeline if random.random() < self.causal_share else Timeline
        own = range(self.rank, self.size, self.processes)
        examples = [self.mixer.mix((*seed, example), rate) for example in own]
        scene = _collate([self._scene(example.noisy, rate, timeline) for example in examples])
        return Batch(default_collate(examples), scene, rate, timeline, estimator)
