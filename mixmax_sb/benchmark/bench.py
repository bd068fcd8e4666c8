"""What the benchmark's sections share: the audio, the models and the settings."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mixmax_sb.benchmark.timing import Call
from mixmax_sb.corpora.recordings import read_recordings
from mixmax_sb.errors import InputError
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.audio import resample
from mixmax_sb.recipe import Recipe

RATE = 16000
_MAX_SECONDS = 600  # of the audio that is read


class Bench:
    """Real recordings at 16 kHz, from which each section cuts what it needs."""

    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self.recipe, self.folder = recipe, folder
        self.rounds: int = recipe.hparams.rounds
        found = [r for r in read_recordings(recipe.hparams.audio) if r.seconds]
        if not found:
            raise InputError(f"{recipe.hparams.audio} holds no samples.")
        count = np.searchsorted(np.cumsum([r.seconds for r in found]), _MAX_SECONDS) + 1
        self.utterances: Sequence[np.ndarray] = [r.read(RATE) for r in found[:count]]
        self._joined = np.concatenate(self.utterances)

    def audio(self, seconds: float, rate: int = RATE) -> np.ndarray:
        """Return the recordings end to end, repeated if they are too short."""
        return resample(np.resize(self._joined, round(seconds * RATE)), RATE, rate)

    @staticmethod
    def model(name: str = "gmm", **overrides: Any) -> MixMaxEnhancement:
        """Load a model on the CPU."""
        return MixMaxEnhancement.from_hparams(name, overrides=overrides, run_opts={"device": "cpu"})

    @staticmethod
    def call(model: MixMaxEnhancement, samples: np.ndarray, rate: int = RATE) -> Call:
        """Return the call of ``enhance_batch`` on one recording."""
        return partial(model.enhance_batch, torch.from_numpy(samples)[None], None, rate)
