"""Enhance one file into another, in blocks."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import torch

from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.errors import InputError, choose
from mixmax_sb.media.atomic import atomic
from mixmax_sb.media.audio import CONTAINERS, AudioFile, native_name, open_audio

logger = logging.getLogger(__name__)

_WAVS = {"WAV", "WAVEX", "RF64"}
_LOSSY = {"VORBIS", "OPUS", "MPEG_LAYER_I", "MPEG_LAYER_II", "MPEG_LAYER_III"}
_BYTES = {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_WRITE_FRAMES = 1 << 16  # libvorbis puts a whole write on the stack
_UPDATE_HEADER_NOW = 0x1060
_MAX_WAV_BYTES = 2**32 - 2**20  # RIFF counts in 32 bits, and the header needs room
_HEADROOM = 0.999  # the peak of a file that is turned down, which rounding cannot lift past 1


class Format(NamedTuple):
    """How to write a file."""

    rate: int
    channels: int
    subtype: str
    endian: str
    container: str
    tags: dict[str, str]


def _subtype(source: str, container: str, suffix: str) -> str:
    """Keep the sample type if the container has it, else take the nearest."""
    if container == "OGG":
        return "OPUS" if suffix == ".opus" or source == "OPUS" else "VORBIS"
    wanted = [] if source in _LOSSY else [source, *["PCM_24"] * (_BYTES.get(source, 1) > 2)]
    fitting = (subtype for subtype in wanted if soundfile.check_format(container, subtype))
    return next(fitting, soundfile.default_subtype(container))


def output_format(source: Path, target: Path, overwrite: bool) -> Format:
    """Return the source's format, in the container that the target's name asks for.

    Refuse a target that is the source, or that exists without ``overwrite``.
    """
    with open_audio(source) as audio:
        container, suffix, endian = audio.format, target.suffix.lower(), audio.endian
        like = Format(
            audio.samplerate, audio.channels, audio.subtype, "", "", audio.copy_metadata()
        )
        frames = audio.frames
    if target.is_dir():
        raise InputError(f"{target} is a folder.")
    if target.exists() and target.samefile(source):
        raise InputError(f"{target} is the input, which is never overwritten.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} already exists. To replace it, use the overwrite option.")
    if suffix and suffix != source.suffix.lower():
        asked = choose("kind of output file", suffix, CONTAINERS)
        if asked != container and not (asked == "WAV" and container in _WAVS):
            container, endian = asked, "FILE"
    subtype = _subtype(like.subtype, container, suffix)
    if (
        container in _WAVS
        and _MAX_WAV_BYTES < frames * like.channels * _BYTES.get(subtype, 0) < 2**60
    ):
        container = "RF64"
    return like._replace(subtype=subtype, endian=endian, container=container)


def _write(path: Path, like: Format, blocks: Iterable[np.ndarray], scale: float) -> float:
    """Write the blocks, check that they all arrived, and return their peak."""
    peak, frames = 0.0, 0
    with soundfile.SoundFile(native_name(path), "x", *like[:5]) as out:
        for name, text in like.tags.items():
            try:
                setattr(out, name, text)
            except soundfile.LibsndfileError:
                logger.warning("%s files have no place for the tag %r.", like.container, name)
        for block in blocks:
            peak = max(peak, block.max(initial=0), -block.min(initial=0))
            frames += len(block)
            for start in range(0, len(block), _WRITE_FRAMES):
                out.write(block[start : start + _WRITE_FRAMES] * np.float32(scale))
        if not frames and like.container == "FLAC":  # Its encoder starts only on a write or this.
            soundfile._snd.sf_command(out._file, _UPDATE_HEADER_NOW, soundfile._ffi.NULL, 0)
    try:  # Some encoders do not report a failed write.
        with open_audio(path) as written:
            if written.length() >= frames:
                return float(peak)
    except InputError:
        pass
    raise OSError("It came out short. Is the disk full?" if frames else "It would be empty.")


def write_audio(target: Path, like: Format, blocks: Callable[[], Iterable[np.ndarray]]) -> None:
    """Write ``[samples, channels]`` blocks atomically, all turned down if any would clip."""
    try:
        with atomic(target) as partial:
            peak = _write(partial, like, blocks(), 1.0)
            if peak > 1 and like.subtype not in {"FLOAT", "DOUBLE", *_LOSSY}:
                partial.unlink()
                _write(partial, like, blocks(), _HEADROOM / peak)
                decibels = 20 * np.log10(peak / _HEADROOM)
                logger.warning("%s: turned down by %.2f dB so as not to clip.", target, decibels)
    except (OSError, soundfile.LibsndfileError, AssertionError) as error:
        # soundfile reports a short write by a bare assertion.
        reason = getattr(error, "error_string", None) or getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot write {target} ({like.container}, {like.subtype}, {like.rate} Hz, "
            f"{like.channels} channels): {str(reason) or 'Is the disk full?'}"
        ) from error


def write_float_wav(target: Path, samples: np.ndarray, rate: int) -> None:
    """Write one channel atomically, as floats, which never clip."""
    write_audio(target, Format(rate, 1, "FLOAT", "FILE", "WAV", {}), lambda: [samples])


def read_spans(audio: AudioFile, enhancer: Enhancer) -> Iterator[tuple[np.ndarray, slice]]:
    """Yield each of the enhancer's spans with its context, and the part of that to keep."""
    held, origin = audio.take(0), 0
    for read, keep in enhancer.spans(sys.maxsize, audio.samplerate):
        held, origin = held[read.start - origin :], read.start
        held = np.concatenate([held, audio.take(read.stop - origin - len(held))])
        if len(held) <= keep.start:
            return
        yield held, keep


def enhance_file(
    enhancer: Enhancer,
    job_at: Callable[[int], Job],
    source: Path,
    target: Path | None,
    overwrite: bool,
    watch: Callable[[int, np.ndarray], object],
    device: str = "cpu",
) -> None:
    """Give ``watch`` each enhanced block and its first sample's index, and write any ``target``."""

    def blocks() -> Iterator[np.ndarray]:
        with open_audio(source) as audio:
            job, start = job_at(audio.samplerate), 0
            watch(0, audio.take(0))
            for samples, keep in read_spans(audio, enhancer):
                span = samples if device == "cpu" else torch.from_numpy(samples)[None].to(device)
                with torch.autocast(torch.device(device).type, enabled=False):
                    span = enhancer.enhance_span(span, job)
                watch(start, block := (span if device == "cpu" else span[0].cpu().numpy())[keep])
                start += len(block)
                yield block

    if target is None:
        deque(blocks(), maxlen=0)
    else:
        write_audio(target, output_format(source, target, overwrite), blocks)
