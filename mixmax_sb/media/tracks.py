"""An audio track, whichever library decodes it, and the errors of reading one."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import soundfile

from mixmax_sb.errors import InputError

logger = logging.getLogger(__name__)

BLOCK_FRAMES = 1 << 16
"""Samples decoded or encoded at a time: Python's share is small, and so is libvorbis's stack."""


class ReadError(InputError):
    """A file cannot be read. The message begins with its name."""


class NoAudioError(ReadError):
    """A file is not media."""


class SilentError(NoAudioError):
    """A file is media, but has no audio track."""


@contextmanager
def naming(name: object) -> Iterator[None]:
    """Put a file's name before any error of reading it."""
    try:
        yield
    except ReadError:
        raise
    except soundfile.LibsndfileError as error:
        raise ReadError(f"{name}: It is damaged. {error.error_string}") from error
    except OSError as error:
        raise ReadError(f"{name}: {error.strerror or error}.") from error
    except InputError as error:
        raise ReadError(f"{name}: {error}") from error


class Coding(NamedTuple):
    """How a track is stored, in FFmpeg's words."""

    codec: str
    rate: int
    layout: str
    bits: int
    """Of a sample. 16 for a lossy codec."""
    bit_rate: int | None = None
    """None for a lossless codec."""


@dataclass(eq=False)
class Track(ABC):
    """A file's audio track. A subclass implements ``blocks``, ``length`` and ``coding``."""

    name: str
    """The file, as messages call it."""
    rate: int
    channels: int
    notes: list[str] = field(default_factory=list, init=False)
    """What was found wrong and read past. Complete once the blocks are used up."""
    cut_short: bool = field(default=False, init=False)
    """Whether it has less than its header states."""
    progress: float = field(default=0.0, init=False)
    """The share that has been read."""

    @abstractmethod
    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        """Yield the samples from ``start`` to ``stop`` as float32 ``[samples, channels]``."""

    @abstractmethod
    def length(self) -> int:
        """Return the exact number of samples, by decoding them if it must."""

    @abstractmethod
    def coding(self) -> Coding:
        """Return how it is stored."""

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Return what ``blocks`` yields, in one array."""
        return join(list(self.blocks(start, stop)), self.channels)

    def note(self, text: str) -> None:
        """Add a note, once."""
        if text not in self.notes:
            self.notes.append(text)

    def note_cut(self, samples: int) -> None:
        """Add the note for a file that ends too soon."""
        self.note(f"It is cut short, and was read as far as it goes: {samples / self.rate:.2f} s.")


def report(tracks: Iterable[Track]) -> None:
    """Log what was found wrong in tracks that have been read."""
    for name, note in dict.fromkeys((t.name, note) for t in tracks for note in t.notes):
        logger.warning("%s: %s", name, note)


def join(blocks: list[np.ndarray], channels: int) -> np.ndarray:
    """Concatenate any number of blocks."""
    if len(blocks) == 1:
        return blocks[0]
    return np.concatenate([np.empty((0, channels), np.float32), *blocks])
