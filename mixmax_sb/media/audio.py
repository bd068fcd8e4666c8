"""Find and read audio files."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from mixmax_sb.errors import InputError
from mixmax_sb.limits import check_format, check_samples

CONTAINERS = {
    ".wav": "WAV", ".wave": "WAV", ".bwf": "WAV", ".rf64": "RF64", ".w64": "W64", ".flac": "FLAC",
    ".ogg": "OGG", ".oga": "OGG", ".opus": "OGG", ".mp3": "MP3", ".aif": "AIFF", ".aiff": "AIFF",
    ".aifc": "AIFF", ".sph": "NIST", ".nist": "NIST", ".au": "AU", ".snd": "AU", ".caf": "CAF",
    ".voc": "VOC",
}  # fmt: skip
"""libsndfile's format for each suffix."""
_TO_CONVERT = {".m4a", ".m4b", ".aac", ".mp4", ".mov", ".mkv", ".webm", ".wma", ".amr", ".3gp",
               ".wv1", ".wv2", ".shn"}  # fmt: skip
_PIPED_SIZE = 0x7F000000  # A program that writes to a pipe claims this many bytes or more.
_UNKNOWN_LENGTH = 2**63 - 1
_READ_FRAMES = 1 << 18
_MP3_TAIL = 2048  # bytes of tags and padding that may follow the sound


class _Unreadable(InputError):
    """libsndfile cannot read all of a file."""


class AudioFile(soundfile.SoundFile):
    """A sound file that is read straight through."""

    def seekable(self) -> bool:
        """Deny it: soundfile would seek after each read, which garbles MP3 and Opus."""
        return False

    def length(self) -> int:
        """Return the number of frames. If the header lacks it, this reads the file to its end."""
        if self.frames < _UNKNOWN_LENGTH:
            return self.frames
        return sum(iter(lambda: len(self.take(_READ_FRAMES)), 0))

    def _check_end(self) -> None:
        """Where an MP3 file does not state its length, libsndfile stops at a guess."""
        if os.fstat(self.name).st_size - os.lseek(self.name, 0, os.SEEK_CUR) > _MP3_TAIL:
            raise _Unreadable("It goes on past the length that its header gives.")

    def take(self, frames: int | None = None) -> np.ndarray:
        """Return the next ``[frames, channels]`` floats, or as many as are left."""
        parts: list[np.ndarray] = []
        wanted = _UNKNOWN_LENGTH if frames is None else frames
        if guessed := self.format == "MP3" and wanted >= self.frames - self.tell():
            wanted = self.frames - self.tell()  # More would be decoded, and thrown away unseen.
        while not parts or (wanted and len(parts[-1])):
            parts.append(self.read(min(wanted, _READ_FRAMES), "float32", always_2d=True))
            wanted -= len(parts[-1])
        if guessed:
            self._check_end()
        samples = np.concatenate(parts)
        check_samples(samples)
        return samples


def native_name(path: Path) -> str | bytes:
    """Return a path as soundfile needs it: as text, it refuses a name that is not UTF-8."""
    return str(path) if os.name == "nt" else os.fsencode(path)


def _conversion(path: Path) -> str:
    source, target = (shlex.quote(str(p.absolute())) for p in (path, path.with_suffix(".new.wav")))
    return f"ffmpeg -i {source} {target}"


def _check_length(audio: AudioFile, size: int, head: bytes) -> None:
    """Refuse a file that ends before its header says."""
    sizes = re.findall(r"(?:data|SSND) *: (\d+) \(should be (\d+)\)", audio.extra_info)
    short = any(int(found) + 8 < int(claimed) < _PIPED_SIZE for claimed, found in sizes)
    if audio.format == "NIST" and (stated := re.search(rb"\nsample_count -i (\d+)", head)):
        # A copy made as text loses bytes, and turns to noise.
        short = audio.frames < int(stated[1])
    if audio.format == "FLAC" and 0 < audio.frames < _UNKNOWN_LENGTH:
        try:
            audio.seek(audio.frames - 1)
            audio.seek(0)
        except soundfile.LibsndfileError:
            short = True
    if short:
        raise InputError(
            f"It is cut short: its header claims more audio than its {size} bytes hold."
        )


@contextmanager
def open_audio(path: str | Path) -> Iterator[AudioFile]:
    """Open a file for reading. An error about it, within the block too, names the file."""
    path = Path(path)
    try:
        with path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            head = b""
            if path.is_file():
                if not size:
                    raise InputError("The file has no bytes, not even a header.")
                head = file.read(1024)
                file.seek(0)
            # libsndfile closes a descriptor that it fails to open, so it gets its own.
            with AudioFile(os.dup(file.fileno())) as audio:
                check_format(audio.samplerate, audio.channels)
                _check_length(audio, size, head)
                yield audio
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path}: {error.error_string} It is damaged, or in a format that libsndfile cannot "
            f"read, such as AAC or shorten SPHERE. Convert it with: {_conversion(path)}"
        ) from error
    except _Unreadable as error:
        raise InputError(f"{path}: {error} Convert it with: {_conversion(path)}") from error
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_audio(path: str | Path, start: int = 0, stop: int | None = None) -> tuple[np.ndarray, int]:
    """Return a file's ``[samples, channels]`` floats and its rate."""
    with open_audio(path) as audio:
        if start:
            audio.seek(start)
        return audio.take(None if stop is None else stop - start), audio.samplerate


def resample(samples: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """Resample along the first axis."""
    if rate == new_rate or not len(samples):
        return samples
    from scipy.signal import resample_poly  # slow to import, and seldom needed

    return resample_poly(samples, new_rate, rate, window=("kaiser", 8.0)).astype(np.float32)


def _is_audio(path: Path) -> bool:
    if path.suffix.lower() in CONTAINERS or path.suffix.lower() in _TO_CONVERT:
        return True
    try:
        return path.is_file() and bool(soundfile.info(native_name(path)))
    except (soundfile.LibsndfileError, TypeError):  # TypeError: a headerless .raw
        return False


def find_audio(folder: Path, skip: Path | None = None) -> list[Path]:
    """List the audio under a folder, by name or by content, without hidden files and ``skip``."""

    def fail(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}.") from error

    found: list[Path] = []
    visited = {skip.resolve()} if skip else set()
    for root, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        visited.add(Path(root).resolve())
        shown = (name for name in folders if not name.startswith("."))
        folders[:] = sorted(name for name in shown if Path(root, name).resolve() not in visited)
        paths = (Path(root, name) for name in names if not name.startswith("."))
        found.extend(filter(_is_audio, paths))
    return sorted(found)
