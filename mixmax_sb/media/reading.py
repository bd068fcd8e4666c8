"""One pass of a decoder over a track, which keeps its timing across damage."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple
from zlib import crc32

import av
import numpy as np

from mixmax_sb.errors import InputError
from mixmax_sb.media.converter import Converter
from mixmax_sb.media.demuxing import Packets, has_flag
from mixmax_sb.media.tracks import Track

MARK_SPACING = 0.5
"""In seconds. It is also the least that is decoded before a segment, to settle the decoder."""
_JITTER = 0.1  # s. Timestamps stray this far from the sample count with nothing missing.
_MAX_GAP = 600.0  # s. Silence may outlast the sound by this; more is taken for wrong timestamps.
_SYNC = 0.001  # s. Sound may drift this far from the picture before it is stamped anew.
_SHORTFALL = 0.25  # s. A stated duration may count this much of a codec's delay and padding.
_TORN_PACKETS = 2  # A cut spoils no more than these.
_TORN_BYTES = 1.2  # A torn packet is no larger than this many times the largest whole one.
_TRAILER = 0.05  # An index or tags after the last packet may take this share of a file.
_SETTLING = ("aac", "ac3", "eac3", "mp2", "mp3", "opus", "vorbis", "wma", "wavpack", "pcm_")
"""Decoders that soon forget where they began. Speech codecs, such as AMR, do not."""
_WITHOUT_INDEX = ("mp3", "aac", "ac3", "eac3")
"""Formats in which FFmpeg would seek to a time by reading all that comes before it."""


class Anchor(NamedTuple):
    """When a sample plays, on the clock that the file's streams share."""

    position: int
    seconds: float


class Mark(NamedTuple):
    """A packet that can be found again, by its time or its offset, and the samples before it."""

    position: int
    link: int
    key: int
    checksum: int


class MarkNotFoundError(Exception):
    """A seek did not land where it should."""


def _flac_start(packet: Any, block_size: int) -> int:
    """Read a FLAC frame's place from its head: FFmpeg merely counts, and so hides lost frames."""
    head = bytes(memoryview(packet)[:11]).ljust(11, b"\0")
    width = 8 - (head[4] ^ 0xFF).bit_length()  # The number is spelt as in UTF-8.
    number = head[4] & 0x7F >> width
    for byte in head[5 : 4 + width]:
        number = number << 6 | byte & 0x3F
    return number if head[1] & 1 else number * block_size


class Reading:
    """The state of one pass.

    Arguments
    ---------
    track : Track
        It gives the rate, and gets the notes.
    layout : av.AudioLayout
        Of the blocks.
    first : Mark, optional
        Where the blocks begin. By default, at the start.
    anchors : deque, optional
        It gains an anchor at the start, and wherever the timestamps leave the sample count.
    """

    def __init__(
        self, track: Track, layout: Any, first: Mark | None, anchors: deque[Anchor] | None
    ) -> None:
        self.track, self.awaited, self.anchors = track, first, anchors
        self.converter = Converter(track.rate, layout)
        self.marks: list[Mark] = []
        self.position = 0.0  # at the track's rate, which a frame may not have
        self.offset = 0  # of the last packet, in its container
        self.anchor: Anchor | None = None
        self.expected: float | None = None  # the time of the next frame
        self.failures = 0  # packets that did not decode, since the last that did
        self.damaged_at: float | None = None
        self.filled = self.lacking = 0.0  # seconds
        self.torn, self.markable = False, True

    def run(self, stream: Any, link: int, lead: Mark | None) -> Iterator[np.ndarray]:
        """Yield the blocks of a stream that was just opened, decoding from ``lead`` if given."""
        container, decoder = stream.container, stream.codec_context
        packets = Packets(container, [stream])
        raw_flac = decoder.name == "flac" and container.format.name in ("flac", "ogg")
        is_flac = raw_flac and decoder.extradata  # which a file without its beginning lacks
        if not decoder.codec.lossy:  # Else a spoilt frame decodes as a burst of noise.
            decoder.options = {"err_detect": "crccheck+explode"}
        block_size = int.from_bytes(decoder.extradata[2:4], "big") if is_flac else 0
        by_bytes = container.format.name in _WITHOUT_INDEX or has_flag(container, "ts_discont")
        # FLAC's timestamps count samples, so that the smallest gap is a real one.
        self.jitter, self.shortfall = (_SYNC, _SYNC) if is_flac else (_JITTER, _SHORTFALL)
        self.unit, self.expected, previous = float(stream.time_base), None, None
        if lead:
            try:
                container.seek(lead.key, stream=stream, unsupported_byte_offset=by_bytes)
            except av.FFmpegError as error:
                raise MarkNotFoundError from error
        corrupt, spoilt, largest = False, 0, 0
        self.markable &= not decoder.codec.lossy or decoder.name.startswith(_SETTLING)
        for packet in packets:
            if is_flac:
                packet.pts = packet.dts = _flac_start(packet, block_size)
            key, corrupt = packet.pos if by_bytes else packet.pts, packet.is_corrupt
            if key is not None and key != previous:
                self._pass_key(link, previous := key, packet)
            self._decode(decoder, packet)
            spoilt = spoilt + packet.size if self.failures else 0
            largest = largest if self.failures else max(largest, packet.size)
            if self.converter.ready:
                self.offset = packet.pos or self.offset
                yield from self.converter.take()
        if self.awaited:
            raise MarkNotFoundError
        failures = self.failures
        self._decode(decoder, None)
        self.converter.flush()
        yield from self.converter.take()
        self._check_end(stream, packets, failures, spoilt - _TORN_BYTES * largest)
        # PCM is read in packets of one size, of which the last is short in a whole file too.
        self.torn |= corrupt and not decoder.name.startswith("pcm_")

    def _pass_key(self, link: int, key: int, packet: Any) -> None:
        if self.awaited:
            if key < self.awaited.key:
                return
            # After a seek, a demuxer may stamp the same packet otherwise.
            if (key, crc32(packet)) != self.awaited[2:] or self.expected is None:
                raise MarkNotFoundError
            self.position, self.awaited = self.awaited.position, None
        elif self.markable:
            last = self.marks[-1] if self.marks else Mark(0, -1, 0, 0)
            due = self.position >= last.position + MARK_SPACING * self.track.rate
            if due and (link, key) > (last.link, last.key):
                self.marks.append(Mark(round(self.position), link, key, crc32(packet)))

    def _decode(self, decoder: Any, packet: Any) -> None:
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            self.failures += 1
            return
        for frame in frames:
            # A resampler's output is not the same from another start.
            self.markable &= frame.sample_rate == self.track.rate
            duration = frame.samples / frame.sample_rate
            now = (self.expected or 0) if frame.pts is None else frame.pts * self.unit
            if not self.awaited:
                self._add(frame, now)
                self.position += duration * self.track.rate
            self.expected, self.failures = now + duration, 0

    def _add(self, frame: Any, now: float) -> None:
        track, gap = self.track, 0 if self.expected is None else now - self.expected
        if self.failures or gap > self.jitter:
            if self.damaged_at is None:
                self.damaged_at = self.position / track.rate
            if 0 < gap < _MAX_GAP + self.position / track.rate - 2 * self.filled:
                self.converter.add_silence(round(gap * track.rate))
                self.position += round(gap * track.rate)
                self.filled += gap
        if self.anchors is not None:
            anchor = self.anchor
            counted = anchor and anchor.seconds + (self.position - anchor.position) / track.rate
            if counted is None or abs(now - counted) > max(_SYNC, 1.5 * self.unit):
                self.anchor = Anchor(round(self.position), now)
                self.anchors.append(self.anchor)
        if frame.layout.nb_channels != track.channels:
            track.note(f"Its channels change midway, and were all mixed to {track.channels}.")
        self.converter.add(frame)

    def _check_end(self, stream: Any, packets: Packets, failures: int, excess: float) -> None:
        """Tell a file that was cut from one that goes on, unreadably, past its last good packet.

        ``excess`` is the bytes of the last packets that failed, less what one torn packet has.
        """
        size, reached = stream.container.size, self.position / self.track.rate
        lacking = self._lacking(stream, packets)
        # A cut leaves only part of a packet; damage leaves the bytes of the time that it hides.
        unread = (size - (packets.offset or size) + excess) / size
        hidden = lacking / (lacking + reached) if lacking else 0.5
        stopped = lacking or packets.broken
        if failures > _TORN_PACKETS or (stopped and unread > max(hidden / 2, _TRAILER)):
            raise InputError(f"It is damaged, and cannot be read past {reached:.2f} s.")
        self.torn |= bool(failures or packets.broken)
        self.lacking += lacking

    def _lacking(self, stream: Any, packets: Packets) -> float:
        """Return how many seconds less there are than the file states."""
        container, end = stream.container, self.expected or 0
        if container.duration_estimation_method != "stream":
            return 0
        if container.format.name.startswith("mov"):  # An edit may state more than was recorded.
            entries = stream.index_entries
            if not len(entries) or entries[-1].pos + entries[-1].size <= container.size:
                return 0
        if stream.duration:
            stated = ((stream.start_time or 0) + stream.duration) * self.unit
        else:  # The file's duration is that of whichever stream ends last.
            stated, end = (container.duration or 0) / av.time_base, max(end, packets.end)
        return stated - end if stated - end > self.shortfall else 0

    def report(self) -> None:
        """Leave the track its notes."""
        track = self.track
        track.cut_short |= self.lacking > 0
        if self.damaged_at is not None:
            filled = f" Silence stands in for {self.filled:.2f} s." * (self.filled >= 0.005)
            track.note(f"It has damage or gaps, first at {self.damaged_at:.2f} s.{filled}")
        if self.lacking and self.damaged_at is not None:
            track.note(f"It is {self.lacking:.2f} s shorter than it states.")
        elif self.torn or track.cut_short:
            track.note_cut(round(self.position))
