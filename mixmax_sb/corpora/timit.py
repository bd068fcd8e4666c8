"""TIMIT, in LDC's layout or NLTK's, or from SpeechBrain's manifests."""

import logging
import math
import re
from collections.abc import Iterable
from pathlib import Path

from mixmax_sb.corpora.manifests import Entry, is_manifest
from mixmax_sb.corpora.recordings import (
    Recording,
    Source,
    list_entries,
    probe_all,
    shuffled,
)
from mixmax_sb.errors import InputError, choose
from mixmax_sb.media.finding import find_audio

logger = logging.getLogger(__name__)

_SPEAKER = re.compile(r"(?:dr\d-)?([fm][a-z]{3}\d)")
_SPLITS = {"train": "training", "test": "test"}
_SEXES = {"m": "men", "f": "women"}


def _of_sex(speakers: Iterable[str], sex: str, seed: int) -> list[str]:
    return shuffled({speaker for speaker in speakers if speaker.lower().startswith(sex)}, seed)


def _read_folder(folder: Path, split: str, seed: int) -> list[Entry]:
    found: dict[str, tuple[Path, str, str]] = {}
    for path in find_audio(folder):
        if speaker := _SPEAKER.fullmatch(path.absolute().parent.name.lower()):
            # Some copies hold a sentence twice, as SA1.WAV and SA1.WAV.wav.
            name = f"{speaker[1]}_{path.name.lower().partition('.')[0]}"
            found.setdefault(name, (path, speaker[1], path.absolute().parent.parent.parent.name))
    if not found:
        raise InputError(
            f"{folder} is not TIMIT: expected TRAIN/DR1/FVMH0/SA1.WAV or dr1-fvmh0/sa1.wav."
        )
    marked = [(s, part.lower()) for path, s, part in found.values() if "-" not in path.parent.name]
    if any(part in _SPLITS for _, part in marked):
        wanted = {speaker for speaker, part in marked if part == split}
    else:
        speakers = {speaker for _, speaker, _ in found.values()}
        groups = [_of_sex(speakers, sex, seed) for sex in _SEXES]
        test = {speaker for group in groups for speaker in group[: math.ceil(len(group) / 3)]}
        wanted = test if split == "test" else speakers - test
        logger.warning(
            "%s has no TRAIN and TEST: a third of its speakers are the test set.", folder
        )
    return [Entry(n, path, s) for n, (path, s, _) in sorted(found.items()) if s in wanted]


def read_timit(
    source: Source,
    data_root: Source | None = None,
    split: str = "train",
    speakers: int | None = None,
    sentences: int | None = None,
    seed: int = 0,
) -> list[Recording]:
    """List a split of TIMIT, and log what was used and each damaged file that was not.

    Arguments
    ---------
    source, data_root : str or Path
        The corpus's folder, or the split's manifest and its ``{data_root}``.
    split : str
        ``train`` or ``test``.
    speakers : int, optional
        How many men, and how many women, to choose by the seed. By default, all.
    sentences : int, optional
        How many sentences of each sex to choose, spread evenly over the speakers.
    """
    title, source = choose("split", split, _SPLITS), Path(source).expanduser()
    entries = (
        list_entries(source, data_root)
        if is_manifest(source)
        else _read_folder(source, split, seed)
    )
    found, faults = probe_all(entries)
    if faults:  # as in some copies of the public sample
        logger.warning("%d damaged TIMIT files are left out:\n%s", len(faults), "\n".join(faults))
    by_speaker: dict[str, dict[str, Recording]] = {}
    for recording in found:
        by_speaker.setdefault(recording.speaker, {})[recording.id] = recording
    chosen, counts = [], []
    for sex, plural in _SEXES.items():
        own = [by_speaker[speaker] for speaker in _of_sex(by_speaker, sex, seed)[:speakers]]
        turns = [
            (turn, part[name]) for part in own for turn, name in enumerate(shuffled(part, seed))
        ]
        chosen += [r for _, r in sorted(turns, key=lambda turn: turn[0])[:sentences]]
        short = f" (of {speakers} wanted)" if speakers and len(own) < speakers else ""
        counts.append(f"{min(len(own), sentences or len(own))} {plural}{short}")
    if not chosen:
        raise InputError(f"{source} holds no TIMIT {title} speakers.")
    logger.warning("TIMIT %s set: %d sentences of %s and %s.", title, len(chosen), *counts)
    return sorted(chosen)
