"""Open a media file, and read its audio."""

import stat
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from mixmax_sb.errors import InputError
from mixmax_sb.limits import check_format
from mixmax_sb.media import ogg
from mixmax_sb.media.headers import read_header
from mixmax_sb.media.sndfile import SoundTrack
from mixmax_sb.media.tracks import NoAudioError, ReadError, SilentError, Track, naming
from mixmax_sb.media.views import View

_MISREAD = (b"ID3", b"\xff", b"Crea")
"""How files begin that libsndfile gets wrong: it guesses an MP3's length, and plays a VOC file's
block headers."""
_PACKED = (b"OggS", b"fLaC")  # libsndfile seeks well in these, but stops at their first fault
_UNKNOWN_LENGTH = 2**63 - 1


class Media:
    """An open file's audio tracks. ``open_media`` makes one.

    Uncompressed audio goes through libsndfile, and the rest through FFmpeg, which is imported
    only then.

    Attributes
    ----------
    path : Path
        The file.
    name : str
        What messages call it.
    tracks : list of Track
        At least one.
    """

    def __init__(self, path: Path, name: str, stack: ExitStack, for_segments: bool) -> None:
        self.path, self.name, self._stack = path, name, stack
        self._container: Any = None
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError("It is not a regular file.")
        view = stack.enter_context(View(path))
        if not view.size:
            raise NoAudioError(f"{name}: The file has no bytes, not even a header.")
        self.header = read_header(view.file, view.size)
        view.patches = self.header.patches
        sound = self._through_libsndfile(view, for_segments)
        self.tracks: list[Track] = [sound] if sound else self._through_ffmpeg()
        for track in self.tracks:
            check_format(track.rate, track.channels)
            if self.header.unfinished:
                track.note("Its header was never finished, and states too little. All was read.")

    def _through_libsndfile(self, view: View, for_segments: bool) -> Track | None:
        magic = view.read(4)
        if self.header.oversize or magic.startswith(_MISREAD):
            return None
        if magic in _PACKED and not for_segments:
            return None
        if magic == b"OggS" and (len(ogg.links(self.path)) > 1 or not ogg.is_closed(self.path)):
            return None
        with suppress(soundfile.LibsndfileError):
            track = SoundTrack(self.name, view, self.header)
            sound = self._stack.enter_context(closing(track)).sound
            if sound.subtype.startswith(("MPEG", "ALAC")) or sound.frames >= _UNKNOWN_LENGTH:
                return None
            if magic == b"fLaC":  # This fails if the file is cut short.
                sound.seek(sound.frames - 1)
                sound.seek(0)
            return track
        return None

    def _through_ffmpeg(self) -> list[Track]:
        from mixmax_sb.media.decoding import DecodedTrack

        try:
            streams = self.container.streams.audio
        except InputError as error:
            raise NoAudioError(f"{self.name}: {error}") from error
        if not streams:
            raise SilentError(f"{self.name}: It has no audio track.")
        usable = [s for s in streams if (own := s.codec_context) and own.channels and own.format]
        if not usable and self.container.format.name == "nistsphere":
            raise InputError("FFmpeg lacks its codec. Unpack it with LDC's sph2pipe -f sph.")
        if not usable:
            raise InputError("Its audio is empty, encrypted, or in a codec that FFmpeg lacks.")
        return [DecodedTrack(self.name, self.path, self.header, stream) for stream in usable]

    @property
    def container(self) -> Any:
        """The file as PyAV sees it. It raises ``InputError`` if FFmpeg cannot open it."""
        if self._container is None:
            from mixmax_sb.media.demuxing import open_container

            self._container = self._stack.enter_context(open_container(self.path, self.header))
        return self._container


@contextmanager
def open_media(
    path: str | Path, name: str | None = None, for_segments: bool = False
) -> Iterator[Media]:
    """Open a file. ``for_segments`` prefers quick seeking to reading past damage."""
    name = str(path) if name is None else name
    with ExitStack() as stack:
        with naming(name):
            media = Media(Path(path), name, stack, for_segments)
        yield media


def read_audio(path: str | Path, start: int = 0, stop: int | None = None) -> tuple[np.ndarray, int]:
    """Return the ``[samples, channels]`` floats of a file's first track, and their rate."""

    def read(for_segments: bool) -> tuple[np.ndarray, int]:
        with open_media(path, for_segments=for_segments) as media:
            return media.tracks[0].read(start, stop), media.tracks[0].rate

    try:
        return read(for_segments=True)
    except ReadError:
        return read(for_segments=False)


def resample(samples: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """Resample along the first axis."""
    if rate == new_rate or not len(samples):
        return samples
    from scipy.signal import resample_poly  # slow to import, and seldom needed

    return resample_poly(samples, new_rate, rate, window=("kaiser", 8.0)).astype(np.float32)
