"""Enhance one file into another, in blocks."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from mixmax_sb.errors import InputError
from mixmax_sb.media.atomic import atomic
from mixmax_sb.media.audio import Media, open_media
from mixmax_sb.media.sndfile import Format, SoundTrack, write_like, write_samples
from mixmax_sb.media.tracks import Track, join, naming, report

logger = logging.getLogger(__name__)

Enhance = Callable[[Track], Iterable[np.ndarray]]
"""Gives a track's enhanced ``[samples, channels]`` blocks. It may be asked twice."""

_HEADROOM = 0.999  # the peak of a file that is turned down, which rounding cannot lift past 1


class _SameFormat:
    """The output for a source that libsndfile reads, if the name asks for nothing else."""

    def __init__(self, track: SoundTrack, target: Path) -> None:
        self.track, self.tracks, self.target = track, [track], target
        self.notes: list[str] = []
        self.clips = track.format.clips

    def write(self, path: Path, sounds: Sequence[Iterable[np.ndarray]]) -> None:
        write_like(self.track, path, sounds[0])


def plan_output(media: Media, target: Path) -> Any:
    """Decide what to write for a source. The result is as ``muxing.Output`` describes."""
    track, suffix = media.tracks[0], target.suffix.lower()
    if isinstance(track, SoundTrack) and suffix in ("", media.path.suffix.lower()):
        return _SameFormat(track, target)
    from mixmax_sb.media.muxing import Output  # PyAV takes a while to import.

    return Output(media, target)


def refuse_target(source: Path, target: Path, overwrite: bool) -> None:
    """Refuse a target that is the source, or that exists without ``overwrite``."""
    if not target.exists():
        return
    if not target.is_file():
        raise InputError(f"{target} is {'a folder' if target.is_dir() else 'not a regular file'}.")
    if target.samefile(source):
        raise InputError(f"{target} is the input, which is never overwritten.")
    if not overwrite:
        raise InputError(f"{target} already exists. To replace it, use the overwrite option.")


@contextmanager
def _writing(target: Path) -> Iterator[Path]:
    try:
        with atomic(target) as partial:
            yield partial
    except OSError as error:
        reason = str(error.strerror or error)
        raise InputError(f"Cannot write {target}: {reason}{'.' * reason[-1].isalnum()}") from error


def write_output(
    output: Any, enhance: Enhance, before_rename: Callable[[Path], object] | None = None
) -> None:
    """Write a planned output whole or not at all, turned down if any sample would clip."""
    peak, scale = 0.0, 1.0

    def blocks(track: Track) -> Iterator[np.ndarray]:
        nonlocal peak
        for block in enhance(track):
            peak = max(peak, block.max(initial=0), -block.min(initial=0))
            yield block if scale == 1 else block * np.float32(scale)

    with _writing(output.target) as partial:
        output.write(partial, [blocks(track) for track in output.tracks])
        if peak > 1 and output.clips:
            partial.unlink()
            scale = _HEADROOM / peak
            output.write(partial, [blocks(track) for track in output.tracks])
            output.notes.append(
                f"It is turned down by {-20 * np.log10(scale):.2f} dB, not to clip."
            )
        if before_rename:
            before_rename(partial)
    report(output.tracks)
    for note in dict.fromkeys(output.notes):
        logger.warning("%s: %s", output.target, note)


@contextmanager
def open_source(source: str | Path | IO[bytes]) -> Iterator[Media]:
    """Open a file by name, or a pipe or a file object by way of a temporary copy."""
    by_name = isinstance(source, str | Path)
    name = source if by_name else getattr(source, "name", None)
    name = str(name) if isinstance(name, str | Path) else "the file object"
    with ExitStack() as stack:
        path = Path(name)
        if not by_name or path.is_fifo():
            with naming(name):
                file: Any = stack.enter_context(path.open("rb")) if by_name else source
                if not hasattr(file, "read") or not isinstance(file.read(0), bytes):
                    raise InputError("Give a file's name, or a file that is open in binary mode.")
                if getattr(file, "seekable", bool)():
                    file.seek(0)
                path = Path(stack.enter_context(tempfile.TemporaryDirectory()), f"a{path.suffix}")
                with path.open("wb") as copy:
                    shutil.copyfileobj(file, copy)
        yield stack.enter_context(open_media(path, name))


def enhance_file(
    source: str | Path | IO[bytes], target: Path | None, enhance: Enhance, overwrite: bool = False
) -> np.ndarray:
    """Return a file's first track enhanced, and write all of them to ``target`` if there is one."""
    with open_source(source) as media:
        output = None if target is None else plan_output(media, target)
        if output:
            original = Path(media.name)
            refuse_target(original if original.exists() else media.path, output.target, overwrite)
        first, kept = media.tracks[0], list[np.ndarray]()

        def keeping(track: Track) -> Iterator[np.ndarray]:
            if track is first:
                kept.clear()
            for block in enhance(track):
                kept.extend([block] * (track is first))
                yield block

        if output:
            write_output(output, keeping)
        else:
            kept.extend(enhance(first))
            report([first])
        return join(kept, first.channels)


def write_float_wav(target: Path, samples: np.ndarray, rate: int) -> None:
    """Write one channel atomically, as floats, which never clip."""
    with _writing(target) as partial, partial.open("xb+") as file:
        write_samples(file, Format(rate, 1, "FLOAT", "FILE", "WAV"), [samples])
