"""Turn a track's blocks into an output's packets."""

import io
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from typing import IO, Any

import av
import numpy as np
import soundfile

from mixmax_sb.media.reading import Anchor
from mixmax_sb.media.sndfile import Format, write_samples
from mixmax_sb.media.tracks import BLOCK_FRAMES, Coding

BY_LIBSNDFILE = ("vorbis", "mp3")
"""In PyAV's wheel the Vorbis encoder is experimental, and the MP3 encoder overflows a buffer at
high bit rates and misstates its delay at low sample rates."""
_VORBIS_ORDER = {
    3: (0, 2, 1),
    5: (0, 2, 1, 3, 4),
    6: (0, 2, 1, 4, 5, 3),
    7: (0, 2, 1, 5, 6, 4, 3),
    8: (0, 2, 1, 6, 7, 4, 5, 3),
}
"""WAV's channel for each of Vorbis's (its specification, 4.3.9). libsndfile does not reorder."""
_MP3_DELAY = 1105  # samples: 576 in LAME and 529 in any decoder
_LEVELS = {
    "vorbis": [tenths / 10 for tenths in (7, *range(11))],  # The usual one wins a tie.
    "mp3": [step / 40 for step in range(40)],
}
"""libsndfile takes no bit rate, only a compression level. These reach each rate that it has."""


def _frames(blocks: Iterable[np.ndarray], rate: int, layout: Any, skipped: int) -> Iterator[Any]:
    """Yield blocks as frames, with the first sample at time 0, and ``skipped`` samples left out."""
    position = 0
    for block in blocks:
        for start in range(max(skipped - position, 0), len(block), BLOCK_FRAMES):
            part = np.ascontiguousarray(block[start : start + BLOCK_FRAMES]).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(part, "flt", layout)
            frame.sample_rate, frame.time_base = rate, Fraction(1, rate)
            frame.pts = position + start
            yield frame
        position += len(block)


def encode(stream: Any, rate: int, blocks: Iterable[np.ndarray], hide_delay: bool) -> Iterator[Any]:
    """Yield the packets of ``[samples, channels]`` blocks, with the first sample at time 0.

    An encoder puts a delay before the sound, which some containers cannot state. With
    ``hide_delay`` it takes the place of the first samples, so that the others keep their time.
    """
    encoder = stream.codec_context
    delay = encoder.initial_padding * rate // encoder.sample_rate
    silence = [np.zeros((delay, encoder.channels), np.float32)]
    # A WMA decoder drops one frame more than the encoder adds, so it is given one to drop.
    lead = delay if encoder.name.startswith("wma") else 0
    # An encoder that cannot be flushed keeps the last samples, unless silence pushes them out.
    pushed = not encoder.codec.delay and not hide_delay
    blocks = chain(silence * bool(lead), blocks, silence * bool(pushed))
    for frame in _frames(blocks, rate, encoder.layout, delay if hide_delay and not lead else 0):
        frame.pts -= lead
        yield from stream.encode(frame)
    yield from stream.encode(None)


def _trim(packet: Any, start: int, end: int) -> None:
    """Mark samples to skip, from which the MP3 muxer writes the tag that states the delay."""
    file = io.BytesIO()  # PyAV can copy side data but not make any, so it comes from a real file.
    soundfile.write(file, np.zeros(2 * _MP3_DELAY), 48000, format="MP3")
    file.seek(0)
    with av.open(file, "r", "mp3") as model:
        skip = next(model.demux()).get_sidedata("skip_samples")
    skip.update(struct.pack("<II2x", start, end))
    packet.set_sidedata(skip)


def _libsndfile_format(coding: Coding) -> tuple[Format, dict[str, Any]]:
    channels = av.AudioLayout(coding.layout).nb_channels
    if coding.codec == "vorbis":
        return Format(coding.rate, channels, "VORBIS", "FILE", "OGG"), {}
    return Format(coding.rate, channels, "MPEG_LAYER_III", "FILE", "MP3"), {
        "bitrate_mode": "CONSTANT"
    }


@lru_cache(maxsize=256)
def _compression_level(coding: Coding) -> float:
    """Return the level whose stated bit rate is nearest the one wanted."""
    like, options = _libsndfile_format(coding)

    def distance(level: float) -> int:
        file = io.BytesIO()
        with soundfile.SoundFile(file, "w", *like, compression_level=level, **options) as sound:
            sound.write(np.zeros((2 * _MP3_DELAY, like.channels), np.float32))
        file.seek(0)
        with av.open(file, "r", like.format.lower()) as trial:
            stated = trial.streams.audio[0].codec_context.bit_rate or 0
        return abs(stated - (coding.bit_rate or 0))

    return min(_LEVELS[coding.codec], key=distance)


def encode_by_libsndfile(
    output: Any,
    coding: Coding,
    rate: int,
    blocks: Iterable[np.ndarray],
    hide_delay: bool,
    scratch: IO[bytes],
) -> tuple[Any, Iterator[Any]]:
    """Encode into a scratch file. Return a new stream of ``output``, and packets as ``encode``."""
    (like, options), length = _libsndfile_format(coding), 0
    delay = _MP3_DELAY if coding.codec == "mp3" else 0
    order = list(_VORBIS_ORDER.get(like.channels, range(like.channels)))

    def samples() -> Iterator[np.ndarray]:
        nonlocal length
        resampler = av.AudioResampler("flt", coding.layout, coding.rate)
        frames = _frames(blocks, rate, coding.layout, hide_delay * delay * rate // coding.rate)
        for frame in chain(frames, [None]):
            for part in resampler.resample(frame):
                length += part.samples
                yield part.to_ndarray().reshape(-1, like.channels)[:, order]

    write_samples(scratch, like, samples(), compression_level=_compression_level(coding), **options)
    scratch.seek(0)
    encoded: Any = av.open(scratch, "r", like.format.lower())
    stream = output.add_stream_from_template(encoded.streams[0], opaque=True)
    stream.codec_context.initial_padding = delay

    def packets() -> Iterator[Any]:
        with encoded:
            for packet in filter(lambda packet: packet.size, encoded.demux()):
                packet.rescale_ts(av.AVRational(1, coding.rate))
                excess = packet.pts + packet.duration - delay - length
                if output.format.name == "mp3" and (not packet.pts or excess > 0):
                    _trim(packet, delay, max(excess, 0))  # LAME omits the tag at low bit rates.
                # Ogg and MP4 take the sound's end from the last packet's duration.
                packet.duration = max(packet.duration - max(excess, 0), 1)
                packet.pts = packet.dts = packet.pts - (0 if hide_delay else delay)
                packet.stream = stream
                yield packet

    return stream, packets()


def in_sync(packets: Iterable[Any], anchors: deque[Anchor], rate: int) -> Iterator[Any]:
    """Stamp packets, whose clock counts samples from 0, with the source's times."""
    shift = None
    for packet in packets:
        unit = float(packet.time_base)
        middle = (packet.pts + (packet.duration or 0) / 2) * unit * rate
        while anchors and (shift is None or anchors[0].position <= middle):
            position, seconds = anchors.popleft()
            shift = seconds - position / rate
        packet.pts = packet.dts = packet.pts + round((shift or 0) / unit)
        yield packet
