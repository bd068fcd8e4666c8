"""A track's samples, through FFmpeg."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mixmax_sb.limits import check_samples
from mixmax_sb.media import ogg
from mixmax_sb.media.demuxing import Packets, is_picture, open_container, seconds
from mixmax_sb.media.headers import Header
from mixmax_sb.media.reading import MARK_SPACING, Anchor, Mark, MarkNotFoundError, Reading
from mixmax_sb.media.tracks import Coding, Track, naming

_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
_RATE_PACKETS = 10_000  # A bit rate that is not stated is measured over these: some minutes.


class _Index(NamedTuple):
    """What one pass over a track finds."""

    length: int
    marks: list[Mark]
    notes: list[str]
    cut_short: bool


@lru_cache(maxsize=1024)
def _index_slot(*_identity: object) -> list[_Index]:
    """Return the place in which one version of one track keeps its index."""
    return []


def _rate(container: Any, decoder: Any) -> int:
    """Ogg Opus always decodes at 48 kHz here, but libsndfile, and so SpeechBrain, heed its head."""
    if decoder.name == "opus" and container.format.name == "ogg":
        recorded = int.from_bytes(decoder.extradata[12:16], "little") or 48000
        return next((rate for rate in _OPUS_RATES if rate >= recorded), 48000)
    return decoder.sample_rate


class DecodedTrack(Track):
    """An audio stream of a container. Each pass opens the file anew, so tracks need no buffer."""

    def __init__(self, name: str, path: Path, header: Header, stream: Any) -> None:
        container, decoder = stream.container, stream.codec_context
        super().__init__(name, _rate(container, decoder), decoder.channels)
        self.path, self.header, self.stream = path, header, stream
        self.cut_short = header.cut_short
        self.anchors: deque[Anchor] | None = None
        """If set, it gains an anchor at the start, and wherever the timestamps leave the count."""
        self.is_ogg = container.format.name == "ogg"
        self.links = ogg.links(path) if self.is_ogg else ((0, path.stat().st_size),)

    def coding(self) -> Coding:
        decoder = self.stream.codec_context
        name, layout = decoder.codec.canonical_name, decoder.layout.name
        layout = f"{self.channels}c" if layout.endswith(" channels") else layout
        if name.startswith("pcm_") or not decoder.codec.lossy or name == "wavpack":
            if name == "wavpack" and decoder.format.name == "fltp":
                return Coding(name, self.rate, layout, 32)
            return Coding(
                name, self.rate, layout, decoder.bits_per_raw_sample or decoder.format.bits
            )
        if name == "aac" and (decoder.profile or "").startswith("HE-"):
            name = "he-aac"
        stated = decoder.bit_rate
        if name == "vorbis":  # Matroska does not pass on the figure in its first header.
            nominal = decoder.extradata.partition(b"\1vorbis")[2][13:17]
            stated = max(int.from_bytes(nominal, "little", signed=True), 0)
        return Coding(name, self.rate, layout, 16, stated or self._bit_rate())

    def _bit_rate(self) -> int:
        with naming(self.name), open_container(self.path, self.header, *self.links[0]) as container:
            packets = Packets(container, [container.streams[self.stream.index]])
            sizes = [(seconds(p), p.size) for p in islice(packets, _RATE_PACKETS) if p.pts]
        elapsed = sum(max(late[0] - early[0], 0) for early, late in pairwise(sizes))
        return round(8 * sum(size for _, size in sizes[:-1]) / elapsed) if elapsed > 0 else 0

    def _index(self) -> _Index:
        status = self.path.stat()
        slot = _index_slot(self.path, status.st_size, status.st_mtime_ns, self.stream.index)
        if not slot:
            length = sum(map(len, self._decode(reading := self._reading())))
            slot.append(_Index(length, reading.marks, self.notes, self.cut_short))
        return slot[0]

    def length(self) -> int:
        length, _, self.notes, self.cut_short = self._index()
        return length

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        position, blocks = 0, self._decode(self._reading())
        if start > 4 * MARK_SPACING * self.rate:  # Nearer the start, a seek would save nothing.
            length, marks, *_ = self._index()
            stop = length if stop is None else min(stop, length)
            place = bisect_right(marks, start, key=lambda mark: mark.position) - 1
            if place > 0 and marks[place - 1].link == marks[place].link:
                sought = self._decode(self._reading(marks[place]), marks[place - 1])
                with suppress(MarkNotFoundError):
                    blocks, position = chain(list(islice(sought, 1)), sought), marks[place].position
        for block in blocks:
            wanted = block[max(start - position, 0) : None if stop is None else stop - position]
            position += len(block)
            if len(wanted):
                yield wanted
            if stop is not None and position >= stop:
                return

    def _reading(self, first: Mark | None = None) -> Reading:
        return Reading(self, self.stream.codec_context.layout, first, self.anchors)

    def _stated_length(self) -> int | None:
        """FFmpeg leaves the padding on a Vorbis file so short that its sound is in one page."""
        alone = len(self.links) == 1 and all(
            map(is_picture, list(self.stream.container.streams)[1:])
        )
        if self.is_ogg and self.stream.name == "vorbis" and alone and ogg.is_closed(self.path):
            page = ogg.last_page(self.path)
            return None if page.start else page.stop
        return None

    def _decode(self, reading: Reading, lead: Mark | None = None) -> Iterator[np.ndarray]:
        with naming(self.name):
            room = self._stated_length()
            for link in range(lead.link if lead else 0, len(self.links)):
                start, stop = self.links[link]
                with open_container(self.path, self.header, start, stop) as container:
                    for block in reading.run(container.streams[self.stream.index], link, lead):
                        check_samples(block)
                        self.progress = (start + reading.offset) / self.links[-1][1]
                        yield block[:room]
                        room = None if room is None else max(room - len(block), 0)
                lead = None
            reading.torn |= self.is_ogg and not ogg.is_closed(self.path)
            reading.report()
