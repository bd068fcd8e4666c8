"""A file's packets, through FFmpeg."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av

from mixmax_sb.errors import InputError
from mixmax_sb.media.headers import Header
from mixmax_sb.media.views import View

_RETRIES = 16  # A demuxer that can find its way past damage does so within a few reads.
_MAX_STEP_BACK, _MAX_STEP_FORWARD = 0.5, 10.0
"""In seconds. Beyond these, the clock of a broadcast or a camcorder's file has been reset."""


@contextmanager
def open_container(
    path: Path, header: Header, start: int = 0, stop: int | None = None
) -> Iterator[Any]:
    """Open a file, or a range of its bytes, as media alone."""
    # With no protocol allowed, a playlist can open neither another file nor a URL.
    options = {"protocol_whitelist": "none"} | ({"ignore_length": "1"} if header.oversize else {})
    with View(path, header.patches, start, stop) as view:
        try:
            container = av.open(view, "r", container_options=options, buffer_size=1 << 16)
        except av.FFmpegError as error:
            view.seek(4)
            if view.read(4) == b"ftyp":
                raise InputError(
                    "It is an MP4 file without a readable index. A recorder writes that last, so "
                    "this one was probably stopped by a crash, or the copy is cut short."
                ) from error
            raise InputError("It is damaged, or is not an audio or video file.") from error
        with container:
            yield container


def has_flag(container: Any, flag: str) -> bool:
    """Tell whether the container's format has one of ``av.format.Flags``."""
    return bool(container.format.flags & av.format.Flags[flag].value)


def is_picture(stream: Any) -> bool:
    """Tell cover art from video."""
    return bool(stream.disposition & av.stream.Disposition.attached_pic)


def seconds(packet: Any) -> float:
    """Return when a packet is decoded. One that does not say goes before all others."""
    stamp = packet.pts if packet.dts is None else packet.dts
    return -float("inf") if stamp is None else stamp * float(packet.time_base)


class Packets:
    """The packets of some of a container's streams, on a clock that is never reset.

    Arguments
    ---------
    container : av.container.InputContainer
        Open for reading.
    streams : list
        Those of its streams that are wanted.
    """

    def __init__(self, container: Any, streams: Sequence[Any]) -> None:
        self.container, self.wanted = container, {stream.index for stream in streams}
        self.resets = has_flag(container, "ts_discont") and len(container.streams) > 1
        self.offset, self.end = 0, 0.0
        """How far the packets of all streams have reached, in bytes and in seconds."""
        self._shared_duration = not all(stream.duration for stream in streams)
        self.broken = False
        """Whether the demuxer gave up before the end."""
        self._shift, self._next = 0.0, dict[int, float]()
        for stream in container.streams:
            # Where all streams share one clock or one duration, each reader must see them all.
            if not (self.resets or self._shared_duration or stream.index in self.wanted):
                stream.discard = av.stream.Discard.all

    def _steady(self, packet: Any) -> None:
        if packet.dts is None:
            return
        unit, index = float(packet.time_base), packet.stream_index
        if packet.stream.type in ("audio", "video"):
            now = packet.dts * unit + self._shift
            step = now - self._next.get(index, now)
            if not -_MAX_STEP_BACK < step < _MAX_STEP_FORWARD:
                # A stream's last packets before the reset may follow another's first after it.
                self._shift -= step
            self._next[index] = (packet.dts + (packet.duration or 0)) * unit + self._shift
        ticks = round(self._shift / unit)
        packet.dts += ticks
        packet.pts = None if packet.pts is None else packet.pts + ticks

    def __iter__(self) -> Iterator[Any]:
        failures = 0
        while failures < _RETRIES:
            try:
                for packet in self.container.demux():
                    if not packet.size:
                        continue
                    self.offset, failures = (packet.pos or self.offset) + packet.size, 0
                    if self._shared_duration and packet.pts is not None:
                        end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                        self.end = max(self.end, end)
                    if self.resets:
                        self._steady(packet)
                    if packet.stream_index in self.wanted:
                        yield packet
                break
            except av.FFmpegError:
                failures += 1
        self.broken = failures > 0
