"""Run the systems on a case and measure what they give."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from mixmax_sb.errors import InputError
from mixmax_sb.evaluation.cases import Audio, Case, file_name
from mixmax_sb.evaluation.measures import Measure, Unscorable
from mixmax_sb.evaluation.outputs import OutputFolder
from mixmax_sb.evaluation.systems import UNPROCESSED
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.files import write_float_wav

_MAX_MINUTES = 20  # against clean speech: those measures hold all of a recording's spectra at once


class Score(NamedTuple):
    """One system's result on one case."""

    case: Case
    system: str
    values: dict[str, float]
    """By measure."""
    failures: dict[str, str]
    """Why each other measure has no value."""


def _measured(measure: Measure, output: np.ndarray, audio: Audio) -> float:
    signals = (output, audio.clean) if measure.needs_clean else (output,)
    if not len(signals[-1]) or not np.ptp(signals[-1]):
        raise Unscorable(f"the {'clean recording' if measure.needs_clean else 'output'} is silent")
    if measure.needs_clean and len(output) > _MAX_MINUTES * 60 * audio.rate:
        raise Unscorable(f"longer than {_MAX_MINUTES} minutes")
    try:
        value = measure.function(*signals, audio.rate)
    except (InputError, Unscorable):  # The first is a missing extra, which concerns every case.
        raise
    except (ArithmeticError, ValueError) as error:  # as from a NaN inside PESQ
        raise Unscorable(f"it failed: {error}") from error
    if not math.isfinite(value):
        raise Unscorable(f"the result is {value}")
    return value


@dataclass
class Scorer:
    """Scores one case at a time, in any process. What fails on a case is recorded, not raised.

    Arguments
    ---------
    systems, measures : dict
        By name.
    seed : int
        Of the mixtures.
    rate : int, optional
        To resample to.
    noise_clip : bool
        Whether the models are given the noise alone.
    audio_folder : Path, optional
        Where to save every output.
    """

    systems: Mapping[str, MixMaxEnhancement | OutputFolder]
    measures: Mapping[str, Measure]
    seed: int
    rate: int | None = None
    noise_clip: bool = False
    audio_folder: Path | None = None

    def output(self, name: str, case: Case, audio: Audio) -> np.ndarray:
        """Return what the named system makes of a case's audio."""
        if name == UNPROCESSED:
            return audio.noisy
        if isinstance(system := self.systems[name], OutputFolder):
            return system.read(case, audio)
        noisy = torch.from_numpy(audio.noisy)[None].to(system.device)
        noise = torch.from_numpy(audio.noise) if self.noise_clip else None
        return system.enhance_batch(noisy, None, audio.rate, noise=noise)[0].cpu().numpy()

    def _score(self, name: str, case: Case, load: Callable[[], Audio]) -> Score:
        try:
            output = self.output(name, case, audio := load())
        except InputError as error:
            return Score(case, name, {}, dict.fromkeys(self.measures, str(error)))
        if self.audio_folder:
            path = self.audio_folder / file_name(name) / f"{case.saved_name}.wav"
            write_float_wav(path, output, audio.rate)
        score = Score(case, name, {}, {})
        for key, measure in self.measures.items():
            try:
                score.values[key] = _measured(measure, output, audio)
            except Unscorable as reason:
                score.failures[key] = str(reason)
        return score

    def __call__(self, case: Case) -> list[Score]:
        load = cache(lambda: case.load(self.rate, self.seed))
        return [self._score(name, case, load) for name in (UNPROCESSED, *self.systems)]
