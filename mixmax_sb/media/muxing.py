"""Write a file through FFmpeg: new audio, and copies of all else that the source holds."""

import heapq
import mimetypes
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import av
import numpy as np

from mixmax_sb.errors import InputError
from mixmax_sb.media import formats, tags
from mixmax_sb.media.audio import Media
from mixmax_sb.media.decoding import DecodedTrack
from mixmax_sb.media.demuxing import Packets, is_picture, open_container, seconds
from mixmax_sb.media.encoding import BY_LIBSNDFILE, encode, encode_by_libsndfile, in_sync
from mixmax_sb.media.sndfile import Format, subtype_of, write_samples
from mixmax_sb.media.tracks import Coding, Track

_STATE_DELAY = (*tags.MP4_MUXERS, *tags.OGG_MUXERS, "matroska", "webm", "mp3")
"""Muxers that tell a player how much of the start is the encoder's delay."""
_ATTACH_ART = ("matroska",)
_EMBED_ART = ("mp4", "mp3", "flac", "aiff")


class Output:
    """What will be written for a source, decided before any audio is read.

    Arguments
    ---------
    media : Media
        The source.
    target : Path
        The name that is asked for. A suffix other than the source's chooses the container.

    Attributes
    ----------
    target : Path
        The same, with a suffix added if the source's own kind of file cannot be written.
    tracks : list of Track
        The source's tracks that it will hold.
    notes : list of str
        Where it must differ from the source.
    """

    def __init__(self, media: Media, target: Path) -> None:
        self.media, self.target, self.notes = media, target, list[str]()
        self.source: Any = None
        self.muxer = ""
        with suppress(InputError):  # A format that only libsndfile reads has no tags to copy.
            self.source = media.container
        self.tracks = list(media.tracks)
        self._choose_container([self._coding(track) for track in self.tracks])
        if len(self.tracks) > 1 and not formats.takes_tracks(self.muxer, self.codings[0]):
            self.notes.append(f"It has a place for only the first of {len(self.tracks)} tracks.")
            del self.tracks[1:], self.codings[1:]
        if self.muxer == "ipod":  # It differs from MP4 only in its brand, and in refusing art.
            self.muxer = "mp4"
        streams = list(self.source.streams) if self.source else []
        self.tags = tags.file_tags(self.source) if self.source else {}
        self.art = [stream for stream in streams if is_picture(stream)]
        suffix = self.target.suffix.lower()
        self.options = tags.muxer_options(self.muxer, suffix, self.tags, bool(self.art))
        decoded = [track.stream for track in media.tracks if isinstance(track, DecodedTrack)]
        others = [s for s in streams if s not in decoded + self.art] if decoded else []
        self.copies = [stream for stream in others if self._can_copy(stream)]

    def _coding(self, track: Track) -> Coding:
        coding = track.coding()
        if self.source and not isinstance(track, DecodedTrack):  # libsndfile gives no layout.
            decoder = self.source.streams.audio[0].codec_context
            if decoder and not decoder.layout.name.endswith(" channels"):
                return coding._replace(layout=decoder.layout.name)
        return coding

    def _choose_container(self, sources: Sequence[Coding]) -> None:
        suffix = self.target.suffix.lower()
        demuxer = self.source.format.name if self.source else ""
        own = formats.same_muxer(demuxer, sources[0].codec, self.media.path.suffix)
        renamed = suffix not in ("", self.media.path.suffix.lower())
        if not (muxer := formats.muxer_for(suffix) if renamed else own):
            raise InputError(
                f"{self.target}: Unknown kind of output file {suffix!r}. Use one such as .wav, "
                ".flac, .mp3, .m4a, .ogg, .opus, .mp4 or .mkv."
            )
        self.muxer, self.converted = muxer, muxer != own
        self.keeps_video = not renamed or formats.takes_video(muxer, suffix)
        video = self.source and not all(map(is_picture, self.source.streams.video))
        codings = [formats.choose_coding(muxer, source, self.converted) for source in sources]
        if not all(codings) and not self.converted:
            added = self._nearest_suffix(sources[0], bool(video))
            self.target = self.target.with_name(self.target.name + added)
            self.muxer, self.converted = formats.muxer_for(added) or "", True
            self.notes.append("Its source's kind of file cannot be written, so it has this name.")
            codings = [formats.choose_coding(self.muxer, source, True) for source in sources]
        self.codings: list[Coding] = []
        for track, source, coding in zip(self.tracks, sources, codings, strict=True):
            if coding is None:
                raise InputError(
                    f"Cannot write {self.target}: there is no encoder for such a file with "
                    f"{track.channels} channels at {track.rate} Hz. Name it .wav or .mkv."
                )
            self.codings.append(coding)
            if coding.codec != source.codec and (muxer == own or (video and self.keeps_video)):
                self.notes.append(f"It holds {coding.codec}, as {source.codec} cannot be written.")
            if coding.rate != source.rate:
                self.notes.append(f"It is at {coding.rate} Hz, as it cannot be at {source.rate}.")
            if source.layout not in (coding.layout, f"{track.channels}c") and track.channels > 2:
                self.notes.append(f"It cannot state the channel layout {source.layout}.")

    def _nearest_suffix(self, source: Coding, video: bool) -> str:
        """Name a container for a source whose own cannot be written."""
        if video:  # Matroska holds nearly any picture, and QuickTime the rest, such as DV.
            sound = Coding("pcm_s16le", 48000, "stereo", 16)
            fits = formats.takes_copy("matroska", sound, self.source.streams.video[0], {})
            return ".mkv" if fits else ".mov"
        if source.bit_rate is None:
            return ".flac"
        return ".opus" if self.muxer == "spx" else ".m4a"

    def _can_copy(self, stream: Any) -> bool:
        what = f"{stream.type} stream {stream.index}"
        if not self.keeps_video and stream.type != "attachment":
            if stream.type == "video":
                self.notes.append("It has the sound alone: its name leaves no place for video.")
            return False
        # MP4's muxer makes its tracks for the time code and the chapters anew.
        remade = "timecode" in stream.metadata or stream.discard == av.stream.Discard.all
        if stream.type == "data" and remade:
            return False
        # MP4's muxer would copy a phone's own data tracks, but leave out what describes them.
        unknown = (
            stream.type == "data" and stream.name != "bin_data" and self.muxer in tags.MP4_MUXERS
        )
        possible = self.muxer != formats.SPHERE and not unknown
        if possible and formats.takes_copy(self.muxer, self.codings[0], stream, self.options):
            if stream.type == "audio":
                self.notes.append(f"Its {what} cannot be decoded, and is copied with its noise.")
            return True
        if stream.type == "video":
            raise InputError(
                f"Cannot write {self.target}: it cannot hold a copy of the picture "
                f"({stream.name or 'unknown'}). Name it .mkv, or .wav for the sound alone."
            )
        self.notes.append(f"It has no place for the source's {what} ({stream.name or 'unknown'}).")
        return False

    @property
    def clips(self) -> bool:
        """Whether samples beyond full scale would be clipped."""
        floating = ("pcm_f", "aac", "mp3", "opus", "vorbis", "ac3", "eac3", "wma")
        return not all(coding.codec.startswith(floating) for coding in self.codings)

    def write(self, path: Path, sounds: Sequence[Iterable[np.ndarray]]) -> None:
        """Write the file at ``path``, with the blocks of each of ``tracks``."""
        if self.muxer == formats.SPHERE:
            track, subtype = self.tracks[0], subtype_of(self.codings[0].codec) or "PCM_16"
            with path.open("xb+") as file:
                like = Format(track.rate, track.channels, subtype, "FILE", "NIST")
                write_samples(file, like, sounds[0])
            return
        try:
            with ExitStack() as stack:
                output = av.open(f"file:{path}", "w", self.muxer, container_options=self.options)
                self._mux(stack.enter_context(output), path.parent, sounds, stack)
        except av.FFmpegError as error:
            raise OSError(error.strerror) from error

    def _mux(
        self, output: Any, folder: Path, sounds: Sequence[Iterable[np.ndarray]], stack: ExitStack
    ) -> None:
        output.metadata.update(self.tags)
        if self.source and not tags.copy_chapters(self.source, output):
            self._note("It has no place for the chapters.")
        queues, copies = [], {}
        audio = {
            track.stream.index if isinstance(track, DecodedTrack) else 0: (track, coding, blocks)
            for track, coding, blocks in zip(self.tracks, self.codings, sounds, strict=True)
        }
        for index in sorted([*audio, *(stream.index for stream in self.copies)]):
            if index in audio:
                queues.append(self._add_audio(output, *audio[index], folder, stack))
            else:
                copies[index] = formats.add_copy(output, self.source.streams[index])
                copies[index].metadata.update(tags.lasting(self.source.streams[index].metadata))
        pictures = self._add_art(output)
        if any(stream.type != "attachment" for stream in self.copies):
            queues.append(self._copied(copies))
        output.start_encoding()
        output.mux(pictures)
        latest: dict[int, int] = {}
        for packet in heapq.merge(*queues, key=seconds) if len(queues) > 1 else queues[0]:
            if len(queues) > 1:
                _keep_order(packet, latest)
            output.mux_one(packet)

    def _note(self, text: str) -> None:
        if text not in self.notes:  # A file that would clip is written twice.
            self.notes.append(text)

    def _add_audio(
        self,
        output: Any,
        track: Track,
        coding: Coding,
        blocks: Iterable[np.ndarray],
        folder: Path,
        stack: ExitStack,
    ) -> Iterator[Any]:
        anchors: deque = deque()
        if isinstance(track, DecodedTrack) and len(self.tracks) + len(self.copies) > 1:
            track.anchors = anchors
        # A source in such a container begins with its own encoder's delay, not with sound.
        hide = self.muxer not in _STATE_DELAY and (not self.converted or self.muxer == "avi")
        if coding.codec in BY_LIBSNDFILE:
            scratch = stack.enter_context(tempfile.TemporaryFile(dir=folder, buffering=0))  # noqa: SIM115
            stream, packets = encode_by_libsndfile(
                output, coding, track.rate, blocks, hide, scratch
            )
        else:
            stream = formats.add_encoder(output, coding)
            packets = encode(stream, track.rate, blocks, hide)
        if not isinstance(track, DecodedTrack):
            return packets
        stream.disposition = track.stream.disposition
        if self.muxer in tags.OGG_MUXERS or self.source.format.name != "ogg":
            stream.metadata.update(tags.lasting(track.stream.metadata))
        return packets if track.anchors is None else in_sync(packets, anchors, track.rate)

    def _add_art(self, output: Any) -> list[Any]:
        """Add the cover art in the container's own way. Return any packets that carry it."""
        if not self.art:
            return []
        with open_container(self.media.path, self.media.header) as source:
            # A demuxer gives the pictures before all else.
            found = zip(self.art, source.demux(), strict=False)
            pictures = [(stream, av.Packet(bytes(packet))) for stream, packet in found]
        packets = []
        for number, (stream, packet) in enumerate(pictures):
            kind = "jpeg" if stream.name == "mjpeg" else stream.name
            mime = stream.metadata.get("mimetype", f"image/{kind}")
            if self.muxer in _ATTACH_ART:
                name = f"cover{number or ''}{mimetypes.guess_extension(mime) or ''}"
                output.add_attachment(stream.metadata.get("filename", name), mime, bytes(packet))
            elif self.muxer in tags.OGG_MUXERS and not number:
                output.metadata.update(tags.picture_comment(bytes(packet), mime))
            elif self.muxer in _EMBED_ART and formats.takes_copy(
                self.muxer, self.codings[0], stream, self.options
            ):
                packet.stream = formats.add_copy(output, stream)
                packet.stream.metadata.update(stream.metadata)
                packet.pts, packet.dts, packet.time_base = 0, 0, stream.time_base
                packets.append(packet)
            else:
                self._note("It has no place for the cover art.")
        return packets

    def _copied(self, copies: dict[int, Any]) -> Iterator[Any]:
        with open_container(self.media.path, self.media.header) as source:
            for packet in Packets(source, [source.streams[index] for index in copies]):
                packet.stream = copies[packet.stream_index]
                yield packet


def _keep_order(packet: Any, latest: dict[int, int]) -> None:
    """Nudge a packet that is stamped no later than its stream's last, which a muxer refuses."""
    packet.rescale_ts(packet.stream.time_base)
    if packet.dts is None:
        return
    least = latest.get(packet.stream_index, packet.dts - 1) + (packet.stream.type != "subtitle")
    if packet.dts < least:
        packet.dts, packet.pts = least, None if packet.pts is None else max(packet.pts, least)
    latest[packet.stream_index] = packet.dts
