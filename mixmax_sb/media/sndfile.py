"""Reading and writing through libsndfile.

It opens a WAV file a hundred times faster than FFmpeg, seeks to the sample, and has encoders
that PyAV's wheel lacks, such as Vorbis, GSM and SPHERE.
"""

import io
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from mixmax_sb.limits import check_samples
from mixmax_sb.media import ogg
from mixmax_sb.media.headers import Header, Number, read_header
from mixmax_sb.media.tracks import BLOCK_FRAMES, Coding, Track, naming
from mixmax_sb.media.views import View

_PCM = {
    "PCM_U8": ("pcm_u8", 1),
    "PCM_S8": ("pcm_s8", 1),
    "ULAW": ("pcm_mulaw", 1),
    "ALAW": ("pcm_alaw", 1),
    "PCM_16": ("pcm_s16le", 2),
    "PCM_24": ("pcm_s24le", 3),
    "PCM_32": ("pcm_s32le", 4),
    "FLOAT": ("pcm_f32le", 4),
    "DOUBLE": ("pcm_f64le", 8),
}
"""FFmpeg's name and the bytes of each type that stores samples one by one."""
_BYTE_ORDERS = {
    **dict.fromkeys(("WAV", "WAVEX", "RF64", "W64", "NIST"), "LITTLE"),
    **dict.fromkeys(("AIFF", "CAF", "AU"), "BIG"),
}
"""The usual one of each format that keeps its samples in one piece."""
_VORBIS_BLOCK = 8192  # the longest
_ABOUT_SAMPLES = (b"PEAK", b"peak", b"levl", b"MD5 ")
"""Chunks that describe the old samples, and would be wrong of the new."""


class _Sequential(soundfile.SoundFile):
    """A sound file that moves only when told to."""

    def seekable(self) -> bool:
        """Deny it: soundfile would seek after each read, which is slow and garbles Opus."""
        return False


class Format(NamedTuple):
    """How libsndfile stores a track: the arguments of ``soundfile.SoundFile``."""

    samplerate: int
    channels: int
    subtype: str
    endian: str
    format: str

    @property
    def clips(self) -> bool:
        """Whether it cannot hold samples beyond full scale."""
        return self.subtype not in ("FLOAT", "DOUBLE")


def subtype_of(codec: str) -> str | None:
    """Return libsndfile's name for one of FFmpeg's PCM codecs."""
    names = (name for name, (own, _) in _PCM.items() if own == codec.replace("be", "le"))
    return next(names, None)


class SoundTrack(Track):
    """The only track of a file that libsndfile reads. It raises that library's error if not."""

    def __init__(self, name: str, view: View, header: Header) -> None:
        self.view, self.header = view, header
        self.source = view if header.patches else view.file  # Reading through Python is slower.
        self.sound = sound = self._open()
        super().__init__(name, sound.samplerate, sound.channels)
        self.cut_short = header.cut_short
        self.format = Format(self.rate, self.channels, sound.subtype, sound.endian, sound.format)
        self.position, self.offset = 0, None
        if sound.subtype in _PCM and sound.format in _BYTE_ORDERS:
            sound.seek(0)
            self.offset = self.source.tell()  # of the first sample
        if header.cut_short:
            self.note_cut(sound.frames)

    def _open(self) -> _Sequential:
        self.source.seek(0)
        # libsndfile closes a descriptor that it fails to open, so it gets its own.
        return _Sequential(self.view if self.header.patches else os.dup(self.view.file.fileno()))

    def close(self) -> None:
        """Release the file."""
        self.sound.close()

    def length(self) -> int:
        return self.sound.frames

    def coding(self) -> Coding:
        codec, width = _PCM.get(self.format.subtype, _PCM["PCM_16"])
        return Coding(codec, self.rate, f"{self.channels}c", max(8 * width, 16))

    def _seek(self, start: int) -> None:
        """Jump as far as is safe, and read on from there."""
        safe = start
        if not soundfile.SoundFile.seekable(self.sound):  # such as GSM
            self.close()
            self.sound, self.position, safe = self._open(), 0, 0
        if self.format.subtype == "VORBIS":  # libsndfile lands on a wrong sample in the last page.
            last_page = self.length() - len(ogg.last_page(self.view.path))
            safe = min(start, max(last_page - _VORBIS_BLOCK, 0))
        if safe != self.position:
            self.sound.seek(safe)
        for first in range(safe, start, BLOCK_FRAMES):
            self.sound.read(min(BLOCK_FRAMES, start - first), "float32")
        self.position = start

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        length = self.length()
        stop = length if stop is None else min(stop, length)
        with naming(self.name):
            if start < stop and start != self.position:
                self._seek(start)
            for first in range(start, stop, BLOCK_FRAMES):
                wanted = min(BLOCK_FRAMES, stop - first)
                block = self.sound.read(wanted, "float32", always_2d=True)
                self.position += len(block)
                if len(block) < wanted:
                    raise OSError(f"It cannot be read past {self.position / self.rate:.2f} s")
                check_samples(block)
                self.progress = self.position / length
                yield block


def write_samples(
    file: Any,
    like: Format,
    blocks: Iterable[np.ndarray],
    tags: Mapping[str, str] | None = None,
    **options: Any,
) -> None:
    """Write a new file, which is open for reading too, and check that every sample arrived."""
    frames = 0
    try:
        with soundfile.SoundFile(os.dup(file.fileno()), "w", *like, **options) as sound:
            for name, text in (tags or {}).items():
                with suppress(soundfile.LibsndfileError):  # Its format reads some that it lacks.
                    setattr(sound, name, text)
            for block in blocks:
                frames += len(block)
                for start in range(0, len(block), BLOCK_FRAMES):
                    sound.write(block[start : start + BLOCK_FRAMES])
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        with soundfile.SoundFile(os.dup(file.fileno())) as sound:
            whole = frames <= sound.frames < 2**63 - 1 or not frames  # the latter means unknown
    except AssertionError:  # This is how soundfile reports a short write; Vorbis reports none.
        whole = False
    except soundfile.LibsndfileError as error:
        raise OSError(f"{error.error_string} Is the disk full?") from error
    if not whole:
        raise OSError("It came out short. Is the disk full?")


def _splice(track: SoundTrack, offset: int, path: Path, blocks: Iterable[np.ndarray]) -> None:
    """Copy the file with new samples in place of the old, so that all else stays as it is."""
    rate, channels, subtype, endian, container = track.format
    endian = _BYTE_ORDERS[container] if endian == "FILE" else endian
    patches, header = dict(track.header.patches), track.header
    for count in header.frame_counts if patches else ():
        patches |= count.patch(track.length())
    for chunk in header.chunks:
        if chunk.name in _ABOUT_SAMPLES:  # Readers pass over a name that they do not know.
            patches[chunk.length.offset - 4] = b"JUNK"
    with View(track.view.path, patches) as source, path.open("xb") as file:
        file.write(source.read(offset))
        for block in blocks:
            raw = io.BytesIO()
            soundfile.write(raw, block, rate, subtype, endian, "RAW")
            file.write(raw.getbuffer())
        source.seek(offset + track.length() * channels * _PCM[subtype][1])
        shutil.copyfileobj(source, file)


def _append_chunks(track: SoundTrack, file: Any) -> None:
    """Give a new WAV file the source's chunks of each kind that it lacks."""
    size = file.seek(0, os.SEEK_END)
    own = {chunk.name for chunk in read_header(file, size).chunks}.union(_ABOUT_SAMPLES)
    file.seek(size)
    for chunk in track.header.chunks:
        if chunk.name not in own and chunk.stop <= track.view.size:
            file.write(bytes(file.tell() % 2))
            track.view.seek(chunk.length.offset - 4)
            file.write(track.view.read(chunk.stop - track.view.tell()))
    file.write(bytes(file.tell() % 2))
    order = track.header.chunks[0].length.order
    length = Number(4, 4, order).patch(file.tell() - 8)[4]
    file.seek(4)
    file.write(length)


def write_like(track: SoundTrack, path: Path, blocks: Iterable[np.ndarray]) -> None:
    """Write other samples in a track's own format, with its tags."""
    if track.offset is not None:
        _splice(track, track.offset, path, blocks)
        return
    is_wav = track.format.format == "WAV"
    with path.open("xb+") as file:
        write_samples(file, track.format, blocks, {} if is_wav else track.sound.copy_metadata())
        if is_wav:
            _append_chunks(track, file)
