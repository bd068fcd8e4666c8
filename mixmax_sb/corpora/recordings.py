"""Recordings from a folder or a SpeechBrain manifest."""

import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mixmax_sb.corpora.manifests import Entry, read_manifest
from mixmax_sb.errors import InputError
from mixmax_sb.media.audio import find_audio, open_audio, read_audio, resample

Source = str | Path
_FAULTS_SHOWN = 50  # about a screenful


class Recording(NamedTuple):
    """A file, or a segment of one.

    Arguments
    ---------
    id, speaker : str
        Its name in the corpus, and who speaks.
    path : Path
        The file.
    rate : int
        The file's sample rate.
    start, stop : int
        The segment, in samples at that rate.

    Example
    -------
    >>> whole = Recording("a", Path("a.wav"), "anna", 16000, 0, 48000)
    >>> [part.seconds for part in whole.segments(2)]
    [1.5, 1.5]
    """

    id: str
    path: Path
    speaker: str
    rate: int
    start: int
    stop: int

    @classmethod
    def probe(
        cls, name: str, path: Path, speaker: str, start: int = 0, stop: int | None = None
    ) -> "Recording":
        """Read the file's header, so that a bad file is named before any work begins."""
        with open_audio(path) as audio:
            rate, length = audio.samplerate, audio.length()
            if not 0 <= start <= (stop := length if stop is None else stop) <= length:
                raise InputError(f"{name} asks for samples {start} to {stop} of its {length}.")
        return cls(name, path, speaker, rate, start, stop)

    @property
    def seconds(self) -> float:
        """Its duration."""
        return (self.stop - self.start) / self.rate

    def read(self, rate: int) -> np.ndarray:
        """Return the mean of its channels at ``rate``."""
        return resample(read_audio(self.path, self.start, self.stop)[0].mean(1), self.rate, rate)

    def segments(self, seconds: float) -> Iterator["Recording"]:
        """Cut it into equal parts no longer than ``seconds``."""
        count = math.ceil(self.seconds / seconds)
        for index in range(count):
            start, stop = ((self.stop - self.start) * i // count for i in (index, index + 1))
            yield self._replace(start=self.start + start, stop=self.start + stop)


def _speakers(paths: Sequence[Path]) -> list[str]:
    """A speaker is a subfolder, or for a file beside them the start of its name."""
    root = os.path.commonpath([path.absolute().parent for path in paths])
    parts = (path.absolute().relative_to(root).parts for path in paths)
    return [part[0] if len(part) > 1 else re.split("[-_.]", part[0])[0] for part in parts]


def is_manifest(source: Source) -> bool:
    """Tell a manifest from a folder or an audio file."""
    return Path(source).suffix.lower() in (".json", ".csv", ".tsv") and not Path(source).is_dir()


def probe_all(entries: Iterable[Entry]) -> tuple[list[Recording], list[str]]:
    """Return the recordings that can be read, and what is wrong with each other one."""
    recordings, faults = [], []
    for entry in entries:
        try:
            recordings.append(Recording.probe(*entry))
        except InputError as error:
            faults.append(str(error))
    return recordings, faults


def list_entries(
    source: Source, data_root: Source | None = None, columns: Sequence[str] = ("wav", "clean_wav")
) -> list[Entry]:
    """List a folder's audio, one audio file, or a JSON or CSV manifest's first such column."""
    source = Path(source).expanduser()
    if is_manifest(source):
        entries = read_manifest(source, data_root, columns)
        pairs = zip(entries, _speakers([entry.path for entry in entries]), strict=True)
        return [entry._replace(speaker=entry.speaker or speaker) for entry, speaker in pairs]
    if not source.is_dir():
        return [Entry(source.stem, source, source.stem)]
    if not (paths := find_audio(source)):
        raise InputError(f"{source} holds no audio files.")
    names = [path.relative_to(source).with_suffix("").as_posix() for path in paths]
    if len(set(names)) < len(names):
        names = [path.relative_to(source).as_posix() for path in paths]
    return list(map(Entry, names, paths, _speakers(paths)))


def read_recordings(
    source: Source, data_root: Source | None = None, columns: Sequence[str] = ("wav", "clean_wav")
) -> list[Recording]:
    """Return what ``list_entries`` finds, or raise an error that names the bad files."""
    recordings, faults = probe_all(list_entries(source, data_root, columns))
    if len(faults) > 1:
        more = ["..."] * (len(faults) > _FAULTS_SHOWN)
        faults = [
            f"{len(faults)} recordings of {source} cannot be read:",
            *faults[:_FAULTS_SHOWN],
            *more,
        ]
    if faults:
        raise InputError("\n".join(faults))
    return recordings


def shuffled(names: Iterable[str], seed: int) -> list[str]:
    """Order names by the seed, in the same way on every machine."""
    return sorted(names, key=lambda name: hashlib.sha256(os.fsencode(f"{seed} {name}")).digest())


def hold_out(
    recordings: Sequence[Recording], share: float, seed: int
) -> tuple[list[Recording], list[Recording]]:
    """Split off whole speakers for validation; with one speaker, recordings; with one, nothing."""
    by_speaker = len({recording.speaker for recording in recordings}) > 1
    groups = [r.speaker if by_speaker else f"{r.id} {r.start}" for r in recordings]
    ranked = shuffled(set(groups), seed)
    held = set(ranked[: min(math.ceil(share * len(ranked)), len(ranked) - 1)])
    pairs = list(zip(recordings, groups, strict=True))
    return [r for r, g in pairs if g not in held], [r for r, g in pairs if g in held]
