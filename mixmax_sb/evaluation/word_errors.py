"""Word error rates with and without the front end."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import bootstrap
from speechbrain.utils.edit_distance import wer_details_for_batch

from mixmax_sb.evaluation.cases import Case
from mixmax_sb.media.tables import Table

PLAIN = "no front end"
_RESAMPLES, _RESAMPLES_AT_ONCE = 10_000, 500
_SPELT_OUT = {"MR": "MISTER", "MRS": "MISSUS", "DR": "DOCTOR"}  # as LibriSpeech has them


def words(text: str) -> list[str]:
    """Split into words, without case and punctuation."""
    found = re.findall(r"\w+(?:'\w+)*", text.upper().replace("\u2019", "'"))
    return [_SPELT_OUT.get(word, word) for word in found]


class Transcript(NamedTuple):
    """One transcript, and how wrong it is."""

    case: Case
    system: str
    words: int
    errors: int
    text: str


def paired_interval(changes: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Return the 95 % bootstrap interval of a change in WER, from each utterance's change."""
    if len(counts) < 2:
        return np.full(2, np.nan)
    result = bootstrap(
        (changes, counts),
        lambda changes, counts, axis: 100 * changes.sum(axis) / counts.sum(axis),
        n_resamples=_RESAMPLES,
        batch=_RESAMPLES_AT_ONCE,
        paired=True,
        method="percentile",
        random_state=np.random.default_rng(seed),
    )
    return np.array(result.confidence_interval)


def _row(transcripts: Sequence[Transcript], seed: int) -> list[str]:
    names = {
        name: i for i, name in enumerate(dict.fromkeys(one.case.utterance for one in transcripts))
    }
    sums = {one.system: np.zeros((2, len(names))) for one in transcripts}
    for one in transcripts:
        sums[one.system][:, names[one.case.utterance]] += one.errors, one.words
    before, counts = sums.pop(PLAIN)
    cells = [f"{100 * before.sum() / counts.sum():.1f}"]
    for errors, _ in sums.values():
        low, high = paired_interval(errors - before, counts, seed)
        verdict = " worse" if low > 0 else ""
        cells.append(f"{100 * errors.sum() / counts.sum():.1f} ({low:+.1f}, {high:+.1f}){verdict}")
    return cells


def wer_table(name: str, transcripts: Sequence[Transcript], seed: int) -> Table:
    """Return the WER in each condition, with the interval of each front end's change to it."""
    groups: dict[str, list[Transcript]] = {}
    for one in transcripts:
        groups.setdefault(one.case.condition, []).append(one)
    if noisy := [one for one in transcripts if one.case.snr is not None]:
        groups["all noisy"] = noisy
    rows = [[condition, *_row(group, seed)] for condition, group in groups.items()]
    header = ["condition", *dict.fromkeys(one.system for one in transcripts)]
    return Table(f"{name}: WER in %, with the 95 % interval of the change", header, rows)


def count_errors(
    case: Case, system: str, reference: str, text: str, split: Callable[[str], list[str]]
) -> Transcript:
    """Compare a recogniser's text with the reference, both as ``split`` turns them into words."""
    wanted, found = split(reference), split(text)
    errors = len(found)  # A normaliser may leave nothing of a reference, such as "hmm".
    if wanted:
        errors = wer_details_for_batch([case.utterance], [wanted], [found])[0]["num_edits"]
    return Transcript(case, system, len(wanted), errors, text.strip())
