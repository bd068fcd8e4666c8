"""Find the audio in a folder."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import soundfile

from mixmax_sb.errors import InputError
from mixmax_sb.media.audio import open_media
from mixmax_sb.media.sndfile import SoundTrack
from mixmax_sb.media.tracks import NoAudioError, ReadError

_SURE = 25
"""FFmpeg's probe gives this score or less to what may be any file, as random bytes are to MP3."""


class Listing(NamedTuple):
    """Every file under a folder, sorted."""

    audio: list[Path]
    others: list[Path]
    hidden: list[Path]
    """Files and folders whose names begin with a dot."""


@cache
def promises_audio(suffix: str) -> bool:
    """Tell whether a file with this suffix is a failure if it cannot be read."""
    if suffix[1:].upper() in soundfile.available_formats().keys() - {"RAW", "HTK"}:
        return True
    from mixmax_sb.media.formats import muxer_for

    return muxer_for(suffix) is not None


def _is_audio(path: Path) -> bool:
    if promises_audio(path.suffix.lower()):
        return not path.is_fifo()  # Opening a pipe would wait for ever for a writer.
    try:
        with open_media(path) as media:
            return isinstance(media.tracks[0], SoundTrack) or media.container.probe_score > _SURE
    except NoAudioError:
        return False
    except ReadError:  # It will be named when it is read.
        return path.is_file()


def list_folder(folder: Path, skip: Path | None = None) -> Listing:
    """Sort the files under a folder by name or content, and leave out the folder ``skip``."""

    def fail(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}.") from error

    listing, visited = Listing([], [], []), {skip.resolve()} if skip else set()
    for root, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        visited.add(Path(root).resolve())
        listing.hidden.extend(Path(root, name) for name in folders + names if name.startswith("."))
        shown = (name for name in folders if not name.startswith("."))
        folders[:] = sorted(name for name in shown if Path(root, name).resolve() not in visited)
        for path in (Path(root, name) for name in names if not name.startswith(".")):
            (listing.audio if _is_audio(path) else listing.others).append(path)
    return Listing(*map(sorted, listing))


def find_audio(folder: Path) -> list[Path]:
    """List the audio under a folder, without hidden files."""
    return list_folder(folder).audio
