"""The recipe that measures word error rates with and without the front end."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from speechbrain.utils import distributed
from speechbrain.utils.edit_distance import wer_details_for_batch

from mixmax_sb.corpora.manifests import read_transcripts
from mixmax_sb.corpora.recordings import read_recordings
from mixmax_sb.errors import InputError, choose
from mixmax_sb.evaluation.cases import Case, mixed_cases
from mixmax_sb.evaluation.parallel import map_in_parallel
from mixmax_sb.evaluation.systems import load_systems
from mixmax_sb.inference.front_end import front_end_for
from mixmax_sb.media.atomic import write_text
from mixmax_sb.media.tables import Table, markdown, write_csv
from mixmax_sb.recipe import Recipe
from mixmax_sb.settings import listed

_MARK, _RESULT = "asr.yaml", "wer.md"
_RATE, _RESAMPLES = 16000, 10_000
_CLEAN, _PLAIN = "clean", "no front end"
_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_SPELT_OUT = {"MR": "MISTER", "MRS": "MISSUS", "DR": "DOCTOR"}  # as LibriSpeech has them


def words(text: str) -> list[str]:
    """Split into words, without case and punctuation."""
    found = re.findall(r"\w+(?:'\w+)*", text.upper().replace("\u2019", "'"))
    return [_SPELT_OUT.get(word, word) for word in found]


@dataclass
class _Transcriber:
    """Keeps each transcript under a digest of its audio, so that a rerun repeats no work."""

    recogniser: torch.nn.Module
    front_ends: Mapping[str, torch.nn.Module]
    seed: int
    device: torch.device
    dtype: torch.dtype
    cache: Path

    def _text(self, wav: torch.Tensor) -> str:
        digest = hashlib.sha256(f"{self.recogniser.source} {self.dtype}".encode())
        digest.update(wav.cpu().numpy().tobytes())
        if (path := self.cache / f"{digest.hexdigest()[:32]}.txt").exists():
            return path.read_text(encoding="utf-8")
        mixed = torch.autocast(self.device.type, self.dtype, self.dtype != torch.float32)
        with torch.inference_mode(), mixed:
            text = self.recogniser(wav)
        write_text(path, text)
        return text

    def __call__(self, case: Case) -> dict[str, str]:
        wav = torch.from_numpy(case.load(_RATE, self.seed).noisy)[None].to(self.device)
        return {name: self._text(front_end(wav)) for name, front_end in self.front_ends.items()}


class Heard(NamedTuple):
    """One transcript, and how wrong it is."""

    case: Case
    system: str
    words: int
    errors: int
    text: str


def paired_interval(changes: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Return the 95 % bootstrap interval of a change in WER, from each utterance's change."""
    random = np.random.default_rng(seed)
    draws = (random.integers(len(counts), size=len(counts)) for _ in range(_RESAMPLES))
    return np.quantile([100 * changes[d].sum() / counts[d].sum() for d in draws], [0.025, 0.975])


def _row(heard: Sequence[Heard], seed: int) -> list[str]:
    names = {name: i for i, name in enumerate(dict.fromkeys(h.case.clean.id for h in heard))}
    sums = {h.system: np.zeros((2, len(names))) for h in heard}
    for h in heard:
        sums[h.system][:, names[h.case.clean.id]] += h.errors, h.words
    before, counts = sums.pop(_PLAIN)
    cells = [f"{100 * before.sum() / counts.sum():.1f}"]
    for errors, _ in sums.values():
        low, high = paired_interval(errors - before, counts, seed)
        verdict = " worse" if low > 0 else ""
        cells.append(f"{100 * errors.sum() / counts.sum():.1f} ({low:+.1f}, {high:+.1f}){verdict}")
    return cells


def wer_table(name: str, heard: Sequence[Heard], seed: int) -> Table:
    """Return the WER in each condition, with the interval of each front end's change to it."""
    groups: dict[str, list[Heard]] = {}
    for one in heard:
        groups.setdefault(one.case.condition, []).append(one)
    if noisy := [one for one in heard if one.case.snr is not None]:
        groups["all noisy"] = noisy
    rows = [[condition, *_row(group, seed)] for condition, group in groups.items()]
    header = ["condition", *dict.fromkeys(one.system for one in heard)]
    return Table(f"{name}: WER in %, with the 95 % interval of the change", header, rows)


def _heard(case: Case, system: str, reference: list[str], text: str) -> Heard:
    errors = wer_details_for_batch([case.clean.id], [reference], [words(text)])[0]["num_edits"]
    return Heard(case, system, len(reference), errors, text.strip())


@distributed.main_process_only
def _write(heard: Mapping[str, Sequence[Heard]], seed: int, folder: Path) -> None:
    rows = [
        [name, h.case.clean.id, h.case.condition, *h[1:]] for name in heard for h in heard[name]
    ]
    header = ["recogniser", "utterance", "condition", *Heard._fields[1:]]
    write_csv(folder / "transcripts.csv", Table("", header, rows))
    text = markdown(*(wer_table(name, part, seed) for name, part in heard.items()))
    write_text(folder / _RESULT, text)
    print(text)


def asr(recipe: Recipe) -> dict[str, list[Heard]]:
    """Transcribe clean and noisy speech behind each front end, and write the tables."""
    settings, device = recipe.hparams, torch.device(recipe.run_opts.device)
    folder = recipe.output_folder(_MARK, _RESULT)
    makers = {n: choose("recogniser", n, settings.known) for n in listed(settings.recognisers)}
    clean = read_recordings(settings.speech, settings.data_root)
    transcripts = read_transcripts(settings.transcripts)
    references = {
        r.id: words(transcripts.get(r.id) or transcripts.get(r.path.stem, "")) for r in clean
    }
    if missing := [name for name, reference in references.items() if not reference]:
        raise InputError(f"{settings.transcripts} has no words for {missing[0]}.")
    clean = clean[: 2 if recipe.run_opts.debug else None]
    cases = [Case(recording, _CLEAN, None, recording) for recording in clean]
    cases += mixed_cases(clean, settings.noises, settings.snrs)
    systems = load_systems(recipe)
    recipe.begin(folder, _MARK)
    heard, dtype = {}, choose("precision", recipe.run_opts.precision, _PRECISIONS)
    for name, make in makers.items():
        recogniser = make().to(device).eval()
        front_ends: dict[str, torch.nn.Module] = {_PLAIN: torch.nn.Identity()}
        for system, model in systems.items():
            front_ends[system] = front_end_for(recogniser.host, model, **settings.front_end)
        transcribe = _Transcriber(
            recogniser, front_ends, settings.seed, device, dtype, folder / "cache"
        )
        heard[name] = [
            _heard(case, system, references[case.clean.id], text)
            for case, texts in zip(cases, map_in_parallel(transcribe, cases, recipe), strict=True)
            for system, text in texts.items()
        ]
    _write(heard, settings.seed, folder)
    return heard
