"""Run the systems on a case and measure what they give."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
import torch

from mixmax_sb.evaluation.cases import Audio, Case
from mixmax_sb.evaluation.measures import Measure, Unscorable
from mixmax_sb.evaluation.systems import UNPROCESSED
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.files import write_float_wav


class Score(NamedTuple):
    """One system's result on one case."""

    case: Case
    system: str
    values: dict[str, float]
    """By measure."""
    failures: dict[str, str]
    """Why each other measure has no value."""


def _measured(measure: Measure, enhanced: np.ndarray, audio: Audio) -> float:
    if not len(audio.clean) or not np.ptp(audio.clean):
        raise Unscorable("the clean recording is silent")
    if not math.isfinite(value := measure.function(enhanced, audio.clean, audio.rate)):
        raise Unscorable(f"the result is {value}")
    return value


def _file_name(name: str) -> str:
    """Spell a name so that it stays one entry of one folder."""
    escaped = quote(os.fsencode(name), safe=" +,=()")
    return f"%2E{escaped[1:]}" if escaped.startswith(".") else escaped


@dataclass
class Scorer:
    """Scores one case at a time, in any process."""

    systems: Mapping[str, MixMaxEnhancement]
    measures: Mapping[str, Measure]
    seed: int
    rate: int | None = None
    noise_clip: bool = False
    """Whether the systems are given the noise alone."""
    audio_folder: Path | None = None

    def outputs(self, case: Case) -> tuple[Audio, dict[str, np.ndarray]]:
        """Return the case's audio, and what each system makes of it."""
        audio = case.load(self.rate, self.seed)
        noisy, outputs = torch.from_numpy(audio.noisy)[None], {UNPROCESSED: audio.noisy}
        noise = torch.from_numpy(audio.noise) if self.noise_clip else None
        for name, model in self.systems.items():
            enhanced = model.enhance_batch(noisy.to(model.device), None, audio.rate, noise=noise)
            outputs[name] = enhanced[0].cpu().numpy()
        return audio, outputs

    def __call__(self, case: Case) -> list[Score]:
        audio, outputs = self.outputs(case)
        scores = {system: Score(case, system, {}, {}) for system in outputs}
        for name, measure in self.measures.items():
            for system, output in outputs.items():
                try:
                    scores[system].values[name] = _measured(measure, output, audio)
                except Unscorable as reason:
                    scores[system].failures[name] = str(reason)
        if self.audio_folder:
            for system, output in outputs.items():
                parts = map(
                    _file_name, (system, case.condition, *f"{case.clean.id}.wav".split("/"))
                )
                write_float_wav(self.audio_folder.joinpath(*parts), output, audio.rate)
        return list(scores.values())
