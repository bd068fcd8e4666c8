"""Choose an output's container and codecs: the source's, or the nearest that can be written.

Whether FFmpeg can write a combination is found by trying it in memory.
"""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import av

from mixmax_sb.media.demuxing import is_picture
from mixmax_sb.media.tracks import Coding

SPHERE = "sphere"
"""The one container that libsndfile writes and FFmpeg does not."""

_MORE_SUFFIXES = {
    **dict.fromkeys((".wave", ".bwf", ".rf64"), "wav"),
    **dict.fromkeys((".sph", ".nist", ".wv1", ".wv2"), SPHERE),
    **{".snd": "au", ".weba": "webm", ".mka": "matroska", ".m4v": "mp4", ".m4r": "ipod"},
    **{".3ga": "3gp", ".3gpp": "3gp", ".qta": "mov", ".mpga": "mp3"},
}
"""Where FFmpeg's own guess is missing or wrong."""
_MUXERS_OF = {
    "mov": ("mp4", "mov", "ipod", "3gp", "3g2", "f4v"),
    "matroska": ("matroska", "webm"),
    "ogg": ("ogg", "oga", "ogv", "opus", "spx"),
    "mpeg": ("mpeg", "vob"),
    "aac": ("adts",),
    "nistsphere": (SPHERE,),
}
"""The muxers that write what a demuxer reads, the usual one first, where their names differ."""
_USUAL_CODECS = {
    **dict.fromkeys(("ogg", "oga", "ogv"), "vorbis"),
    **dict.fromkeys(("matroska", "3gp", "3g2"), "aac"),
    "webm": "opus",
}
"""Where FFmpeg's default depends on how it was built."""
_ONE_CODEC = ("opus", "spx", "mp2", "mp3", "adts")
"""Muxers that would take other codecs, under a name that promises one."""
_ANY_CODEC = ("matroska", "mov", "avi", "nut")
"""Muxers in which lossless audio is at home, so that it stays lossless."""
_ENCODERS = {"mp3": "libmp3lame", "opus": "libopus"}
_NEAREST = {"he-aac": "aac", "aac_latm": "aac", "dts": "ac3", "mp1": "mp2"}
_LAYOUTS = {3: "3.0", 4: "quad"}
"""What most codecs take these counts for, unlike FFmpeg's defaults."""
_BITS_PER_HERTZ, _MAX_CHANNEL_BITS = 3, 96_000
"""A lossy codec that is new to a track gets this bit rate for each channel: ample for speech."""


def _trial(muxer: str | None, name: str = "") -> Any:
    file: Any = io.BytesIO()
    file.name = name
    return av.open(file, "w", muxer)


@lru_cache(maxsize=256)
def muxer_for(suffix: str) -> str | None:
    """Return the muxer that a file name's suffix asks for, if it is one with audio."""
    if (suffix := suffix.lower()) in _MORE_SUFFIXES:
        return _MORE_SUFFIXES[suffix]
    with suppress(ValueError), _trial(None, f"media{suffix}") as output:
        if output.default_audio_codec != "none" and not output.format.no_file:
            return output.format.name
    return None


def same_muxer(demuxer: str, codec: str, suffix: str) -> str:
    """Return the muxer for a file's own container, whatever its name says."""
    demuxer = demuxer.partition(",")[0]
    if demuxer == "mp3" and codec != "mp3":
        return "mp2"
    family = _MUXERS_OF.get(demuxer, (demuxer,))
    return asked if (asked := muxer_for(suffix)) in family and asked else family[0]


def takes_video(muxer: str, suffix: str) -> bool:
    """Tell whether a name promises a moving picture."""
    if muxer == SPHERE or suffix.lower() in (".m4a", ".m4b", ".mka", ".ogg", ".weba", ".wma"):
        return False
    with _trial(muxer) as output:
        return output.default_video_codec not in ("none", "png")


def add_encoder(output: Any, coding: Coding) -> Any:
    """Add an audio stream, with the sample format that loses least."""
    codec = av.Codec(_ENCODERS.get(coding.codec, coding.codec), "w")
    stream = output.add_stream(codec.name, coding.rate)
    encoder = stream.codec_context
    encoder.layout, encoder.bit_rate = coding.layout, coding.bit_rate or 0
    if coding.codec == "opus":  # Left free, it takes a third less than it is given.
        encoder.options = {"vbr": "constrained"}
        if encoder.channels > 2:  # FFmpeg's default mapping swaps the channels of 5.0 and 6.1.
            encoder.options["mapping_family"] = "1" if encoder.channels <= 8 else "255"
    wanted = "flt" if coding.bit_rate or coding.bits > 24 else "s16" if coding.bits <= 16 else "s32"
    formats = {kind.packed.name: kind for kind in codec.audio_formats or ()}
    encoder.format = formats.get(wanted) or max(formats.values(), key=lambda kind: kind.bits)
    if encoder.format.packed.name == "s32" and not coding.codec.startswith("pcm_"):
        encoder.bits_per_raw_sample = 24
    return stream


def _starts(
    muxer: str, codings: list[Coding], copy: Any = None, options: dict[str, str] | None = None
) -> bool:
    """Tell whether a muxer writes its header for these tracks, and a copy of another stream."""
    try:
        with _trial(muxer) as output:
            output.container_options.update(options or {})
            for coding in codings:
                add_encoder(output, coding)
            if copy is not None:
                add_copy(output, copy)
            output.start_encoding()
            return True
    except (av.FFmpegError, ValueError):
        return False


@lru_cache(maxsize=1024)
def _writable(muxer: str, coding: Coding, tracks: int = 1) -> bool:
    if coding.codec == "vorbis":  # There is no encoder here to try.
        return muxer in ("ogg", "oga", "ogv", "matroska", "webm")
    return _starts(muxer, [coding] * tracks)


def takes_tracks(muxer: str, coding: Coding) -> bool:
    """Tell whether a container holds more than one audio track."""
    return muxer != SPHERE and _writable(muxer, coding, 2)


def takes_copy(muxer: str, coding: Coding, stream: Any, options: dict[str, str]) -> bool:
    """Tell whether a container holds a copy of ``stream`` beside the audio."""
    if coding.codec == "vorbis":
        coding = Coding("opus", 48000, "stereo", 16, _MAX_CHANNEL_BITS)
    return _starts(muxer, [coding], stream, options)


def add_copy(output: Any, stream: Any) -> Any:
    """Add a stream for the packets of ``stream``."""
    copy = output.add_stream_from_template(stream, opaque=True)
    copy.disposition = stream.disposition
    if stream.type == "video" and stream.codec_context:
        if stream.sample_aspect_ratio:
            copy.codec_context.sample_aspect_ratio = stream.sample_aspect_ratio
        demuxer = stream.container.format.name.partition(",")[0]
        same = output.format.name in _MUXERS_OF.get(demuxer, (demuxer,))
        # Apple's players refuse HEVC under the tag that FFmpeg would choose.
        if same and demuxer in ("mov", "avi") and not is_picture(stream):
            tag = stream.codec_context.codec_tag
            if demuxer == "avi" or tag in ("hvc1", "dvh1") or output.format.name == "mov":
                copy.codec_context.codec_tag = tag
    return copy


def _pcm(source: Coding) -> list[str]:
    """The source's own kind of sample in either byte order, and then the nearest."""
    own = [source.codec[4:].removesuffix("le").removesuffix("be")] * source.codec.startswith("pcm_")
    kinds = own + ["s32"] * (source.bits > 24 and not own) + ["s24"] * (source.bits > 16) + ["s16"]
    return [f"pcm_{kind}{order}" for kind in kinds for order in ("le", "be", "")]


def _codecs(muxer: str, source: Coding, converted: bool) -> list[str]:
    """List the codecs to try, best first."""
    with _trial(muxer) as output:
        usual = _USUAL_CODECS.get(muxer, output.default_audio_codec)
    kept = [source.codec, _NEAREST.get(source.codec, usual)]
    if muxer in _ONE_CODEC:
        return [usual]
    if usual.startswith("pcm_"):
        return [source.codec] * (not converted) + _pcm(source)
    if source.bit_rate is not None:
        return [source.codec, usual] if converted and muxer != "matroska" else [*kept, usual]
    if converted and muxer not in _ANY_CODEC:
        return [usual]
    return [source.codec, "flac", *_pcm(source), "alac", usual]


def _variants(codec: str, source: Coding) -> Iterator[Coding]:
    """Yield the source's coding in another codec, and then ones that differ more."""
    try:
        encoder = av.Codec(_ENCODERS.get(codec, codec), "w")
    except ValueError:
        return
    rates = sorted(encoder.audio_rates or [source.rate])
    rates = [rate for rate in rates if rate >= source.rate] or rates[-1:]
    channels = av.AudioLayout(source.layout).nb_channels
    for rate in dict.fromkeys([*rates, 48000, 44100]):
        ample = channels * min(_BITS_PER_HERTZ * rate, _MAX_CHANNEL_BITS)
        own = source.bit_rate or 0
        bit_rates = [own if own and codec == source.codec else max(own, ample), ample, 0]
        for layout in dict.fromkeys([source.layout, _LAYOUTS.get(channels, f"{channels}c")]):
            for bit_rate in [None] if encoder.lossless or codec.startswith("pcm_") else bit_rates:
                yield Coding(codec, rate, layout, source.bits, bit_rate)


@lru_cache(maxsize=1024)
def choose_coding(muxer: str, source: Coding, converted: bool) -> Coding | None:
    """Return how to store a track, or None if this muxer cannot.

    Arguments
    ---------
    muxer : str
        The output's container.
    source : Coding
        How the track was stored.
    converted : bool
        Whether the user asked for another container than the source's.

    Example
    -------
    >>> choose_coding("mp3", Coding("mp3", 44100, "stereo", 16, 320_000), False).bit_rate
    320000
    >>> choose_coding("wav", Coding("flac", 96000, "mono", 24), True).codec
    'pcm_s24le'
    """
    if muxer == SPHERE:
        own = (name for name in _pcm(source) if re.fullmatch(r"pcm_(s\d\dle|s8|\w+law)", name))
        return source._replace(codec=next(own), bit_rate=None)
    try:
        codecs = dict.fromkeys(_codecs(muxer, source, converted))
    except ValueError:  # FFmpeg only reads this format.
        return None
    variants = (variant for codec in codecs for variant in _variants(codec, source))
    return next((variant for variant in variants if _writable(muxer, variant)), None)
