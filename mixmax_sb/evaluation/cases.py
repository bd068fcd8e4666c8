"""What is scored: noisy recordings, with or without clean twins, or clean ones in a noise."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from mixmax_sb.config.document import listed
from mixmax_sb.corpora.recordings import Recording, read_recordings
from mixmax_sb.errors import InputError
from mixmax_sb.evaluation.levels import noise_gain

_CLIP_SECONDS = 2  # of the noise alone, for a system that is given a clip
_CONDITION = re.compile(r"(.*?)[_ /]?(-?\d+(?:\.\d+)?) ?db", re.IGNORECASE)


def file_name(name: str) -> str:
    """Spell a name so that it stays one entry of one folder."""
    escaped = quote(os.fsencode(name), safe=" +,=()")
    return f"%2E{escaped[1:]}" if escaped.startswith(".") else escaped or "%"


class Audio(NamedTuple):
    """One case's samples."""

    noisy: np.ndarray
    clean: np.ndarray
    """Empty if there is no clean recording, as is ``noise``."""
    noise: np.ndarray
    """The noise alone: in a mixture, the seconds before the stretch that was mixed in."""
    rate: int


class Case(NamedTuple):
    """An utterance in one condition."""

    utterance: str
    clean: Recording | None
    noise: str
    snr: float | None
    noisy: Recording | None = None
    source: Recording | None = None
    """The noise to mix in, without ``noisy``. With neither, it is white."""

    @property
    def condition(self) -> str:
        """Such as ``babble 5 dB``."""
        return self.noise if self.snr is None else f"{self.noise} {self.snr:g} dB"

    @property
    def recording(self) -> Recording:
        """The clean recording, or without one the noisy: it sets the rate and the length."""
        return next(filter(None, (self.clean, self.noisy)))

    @property
    def saved_name(self) -> str:
        """Its path in a system's folder of outputs, without a suffix."""
        return "/".join(map(file_name, (self.condition, *self.utterance.split("/"))))

    def _draw(self, length: int, rate: int, seed: int) -> np.ndarray:
        """Return a stretch of noise that depends on the seed and the two names alone."""
        key = hashlib.sha256(os.fsencode(f"{seed} {self.utterance} {self.noise}")).digest()
        random = np.random.default_rng(list(key))
        if (source := self.source) is None:
            return random.standard_normal(length, np.float32)
        wanted, held = -(-length * source.rate // rate), source.stop - source.start
        if held < wanted:
            return np.resize(np.roll(source.read(rate), random.integers(held)), length)
        start = source.start + int(random.integers(held - wanted + 1))
        return source._replace(start=start, stop=start + wanted).read(rate)[:length]

    def load(self, rate: int | None, seed: int) -> Audio:
        """Read or mix the samples, at ``rate`` or else the recording's own."""
        rate = rate or self.recording.rate
        if self.clean is None:
            return Audio(self.recording.read(rate), np.zeros(0), np.zeros(0), rate)
        clean = self.clean.read(rate)
        if self.noisy is not None:
            noisy = self.noisy.read(rate)[: len(clean)]
            return Audio(noisy, clean[: len(noisy)], noisy - clean[: len(noisy)], rate)
        drawn = self._draw(_CLIP_SECONDS * rate + len(clean), rate, seed)
        before, noise = np.split(drawn, [_CLIP_SECONDS * rate])
        if not len(clean):
            return Audio(clean, clean, before, rate)
        if not noise.any():
            raise InputError(f"The noise {self.noise} is silent where {self.utterance} needs it.")
        gain = np.float32(noise_gain(clean, noise, rate, self.snr or 0.0))
        return Audio(clean + gain * noise, clean, gain * before, rate)


def mixed_cases(clean: Sequence[Recording], noises: Any, snrs: Any) -> list[Case]:
    """Put every recording in every noise, a file, a folder's files or ``white``, at every SNR."""
    try:
        levels = list(dict.fromkeys(map(float, listed(snrs))))
    except (TypeError, ValueError):
        levels = []
    if not levels or not all(abs(snr) < 200 for snr in levels):
        raise InputError(f"snrs must be a list of numbers, such as [0, 5, 10]; got {snrs!r}.")
    sources: dict[str, Recording | None] = {}
    for noise in listed(noises):
        for source in [None] if noise == "white" else read_recordings(noise):
            if (name := source.id if source else "white") in sources:
                raise InputError(f"Two noises are called {name}. Rename one.")
            if source and not source.seconds:
                raise InputError(f"The noise {source.path} has no samples.")
            sources[name] = source
    return [
        Case(recording.id, recording, name, snr, None, source)
        for name, source in sources.items()
        for snr in levels
        for recording in clean
    ]


def _condition(folder: str) -> tuple[str, float | None]:
    named = _CONDITION.fullmatch(folder)
    noise, snr = (named[1], float(named[2])) if named else (folder, None)
    return noise or "recorded", snr


def unpaired_cases(noisy: Sequence[Recording]) -> list[Case]:
    """Take recordings that have no clean twins. A folder like ``babble_5dB`` names a condition."""
    cases = []
    for recording in noisy:
        folder, _, name = recording.id.rpartition("/")
        if not _CONDITION.fullmatch(folder):
            folder, name = "", recording.id
        cases.append(Case(name, None, *_condition(folder), recording))
    return sorted(cases, key=lambda case: (case.noise, case.snr or 0))


def paired_cases(clean: Sequence[Recording], noisy: Sequence[Recording]) -> list[Case]:
    """Pair by name. A noisy file's extra folders name its condition, as ``babble_5dB`` does."""
    by_name, cases = {recording.id: recording for recording in clean}, []
    for recording in noisy:
        parts = PurePosixPath(recording.id).parts
        depth = next((i for i in range(len(parts)) if "/".join(parts[i:]) in by_name), None)
        if depth is None:
            raise InputError(f"{recording.path} has no clean recording named {recording.id}.")
        twin, folder = by_name["/".join(parts[depth:])], "/".join(parts[:depth])
        if abs(twin.seconds - recording.seconds) > 1 / min(twin.rate, recording.rate):
            raise InputError(f"{recording.path} and {twin.path} differ in length.")
        cases.append(Case(twin.id, twin, *_condition(folder), recording))
    paired = {case.utterance for case in cases}
    if lone := [recording for recording in clean if recording.id not in paired]:
        raise InputError(f"{lone[0].path} has no noisy recording of its name.")
    return sorted(cases, key=lambda case: (case.noise, case.snr or 0))
