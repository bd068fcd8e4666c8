"""Transcripts of a case behind each front end."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from mixmax_sb.evaluation.cases import Case
from mixmax_sb.evaluation.recognisers import RATE
from mixmax_sb.media.atomic import write_text

_VERSION = 2
"""Raised when a recogniser would give other text, so that no kept transcript is taken for it."""


@dataclass
class Transcriber:
    """Keeps each transcript under a digest of its audio, so that a rerun repeats no work.

    Arguments
    ---------
    recogniser : Recogniser
        Turns a waveform into text.
    front_ends : dict
        The modules to put before it, by name.
    seed : int
        Of the mixtures.
    device, dtype
        Where and in what precision it runs.
    cache : Path
        The folder for the transcripts.
    """

    recogniser: torch.nn.Module
    front_ends: Mapping[str, torch.nn.Module]
    seed: int
    device: torch.device
    dtype: torch.dtype
    cache: Path

    def _text(self, wav: torch.Tensor) -> str:
        digest = hashlib.sha256(f"{self.recogniser.source} {self.dtype} {_VERSION}".encode())
        digest.update(wav.cpu().numpy().tobytes())
        if (path := self.cache / f"{digest.hexdigest()[:32]}.txt").exists():
            return path.read_text(encoding="utf-8")
        mixed = torch.autocast(self.device.type, self.dtype, self.dtype != torch.float32)
        with torch.inference_mode(), mixed:
            text = self.recogniser(wav)
        write_text(path, text)
        return text

    def __call__(self, case: Case) -> dict[str, str]:
        wav = torch.from_numpy(case.load(RATE, self.seed).noisy)[None].to(self.device)
        return {name: self._text(front_end(wav)) for name, front_end in self.front_ends.items()}
