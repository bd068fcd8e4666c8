"""Recordings from a folder or a SpeechBrain manifest."""

import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mixmax_sb.corpora.manifests import Entry, is_manifest, read_manifest
from mixmax_sb.errors import InputError
from mixmax_sb.media.audio import open_media, read_audio, resample
from mixmax_sb.media.finding import find_audio
from mixmax_sb.media.tracks import report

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
    channel : int, optional
        The one to read. By default, the mean of all.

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
    channel: int | None = None

    @classmethod
    def probe(cls, entry: Entry) -> "Recording":
        """Measure an entry's file, so that a bad one is named before any work begins."""
        with open_media(entry.path, for_segments=True) as media:
            track = media.tracks[0]
            length = track.length()
        if track.cut_short:  # It no longer matches its transcript or its twin.
            raise InputError(f"{entry.path}: It is cut short: its header claims more than it has.")
        report([track])
        if entry.start and entry.start >= length:
            raise InputError(
                f"{entry.path}: {entry.id} asks for samples from {entry.start} of its {length}."
            )
        stop, channel = min(entry.stop or length, length), _channel(entry, track.channels)
        return cls(entry.id, entry.path, entry.speaker, track.rate, entry.start, stop, channel)

    @property
    def seconds(self) -> float:
        """Its duration."""
        return (self.stop - self.start) / self.rate

    def read(self, rate: int) -> np.ndarray:
        """Return its ``[time]`` samples at ``rate``."""
        samples = read_audio(self.path, self.start, self.stop)[0]
        chosen = samples if self.channel is None else samples[:, [self.channel]]
        return resample(chosen.mean(1), self.rate, rate)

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


def _channel(entry: Entry, channels: int) -> int | None:
    """Switchboard's and Fisher's manifests call the two sides of a call A and B."""
    if channels == 1 or not entry.channel:
        return None
    names = {name: i for i in range(channels) for name in (chr(ord("A") + i), str(i), f"{i}.0")}
    if entry.channel.upper() not in names:
        raise InputError(
            f"{entry.path}: {entry.id} asks for channel {entry.channel!r} of its {channels}. "
            "Channels are A, B and so on, or count from 0."
        )
    return names[entry.channel.upper()]


def probe_all(entries: Iterable[Entry]) -> tuple[list[Recording], list[str]]:
    """Return the recordings that can be read, and what is wrong with each other one."""
    recordings, faults = [], []
    for entry in entries:
        try:
            recordings.append(Recording.probe(entry))
        except InputError as error:
            faults.append(str(error))
    return recordings, faults


def list_entries(
    source: Source, data_root: Source | None = None, columns: Sequence[str] = ("wav", "clean_wav")
) -> list[Entry]:
    """List a folder's audio, one audio file, or a JSON or CSV manifest's first such column."""
    source = Path(source).expanduser()
    if is_manifest(source):
        entries = read_manifest(source, data_root, columns).entries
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
