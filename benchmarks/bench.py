"""What the benchmark's sections share: the audio, the models and the settings."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.config.hparams import Hparams
from mixmax_sb.corpora.recordings import read_recordings
from mixmax_sb.errors import InputError
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.audio import resample

from .timing import Call

RATE = 16000
MODELS = "gmm", "neural"
_MAX_SECONDS = 600  # of the audio that is read


class Bench:
    """Real recordings at 16 kHz, from which each section cuts what it needs.

    Arguments
    ---------
    hparams, run_opts
        The benchmark recipe's.
    folder : Path
        Where a section may keep files.
    """

    def __init__(self, hparams: Hparams, run_opts: RunOptions, folder: Path) -> None:
        self.hparams, self.run_opts, self.folder = hparams, run_opts, folder
        self.rounds: int = hparams["rounds"]
        found = [r for r in read_recordings(hparams.data("audio")) if r.seconds]
        if not found:
            raise InputError(f"{hparams['audio']} holds no samples.")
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
