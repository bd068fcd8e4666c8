"""Headers that state a length, and how to mend the ones that were never finished.

A recorder writes the length last, so a crash leaves zero or an old figure, and a program that
writes to a pipe leaves a placeholder. Decoders believe the header, and drop the rest unseen.
"""

import re
from collections.abc import Iterator
from typing import IO, Literal, NamedTuple

from mixmax_sb.errors import InputError

_TAG_BLOCKS = (b"ID3", b"TAG", b"APETAGEX")  # what taggers append outside any chunk
_AFTER_AUDIO = (b"LIST", b"id3 ", b"ID3 ", b"bext", b"iXML", b"cue ", b"smpl", b"JUNK", b"_PMX")
_MAX_STRAY = 64  # bytes
_MAX_PADDING = 1 << 16  # bytes of zeros that fill a file up to a sector or a cluster
_MAX_CHUNKS = 10_000  # far more than any header has; zeros would read as endless empty chunks
_SPHERE_HEADER = 1024
_JOINED = "It is several files joined byte by byte. Split it at their headers."


class Number(NamedTuple):
    """The place of an unsigned number in a header."""

    offset: int
    width: int
    order: Literal["little", "big"]

    def read(self, file: IO[bytes]) -> int:
        """Return its value."""
        file.seek(self.offset)
        return int.from_bytes(file.read(self.width), self.order)

    def patch(self, value: int) -> dict[int, bytes]:
        """Return the bytes that set it. All ones, for a value too large, mean "to the end"."""
        return {self.offset: min(value, 256**self.width - 1).to_bytes(self.width, self.order)}


class Chunk(NamedTuple):
    """A named part of a file. Its body runs from ``start`` to ``stop``."""

    name: bytes
    length: Number
    start: int
    stop: int


class _Dialect(NamedTuple):
    """How a family of formats lays out its chunks."""

    first: int
    order: Literal["little", "big"]
    alignment: int = 2
    length_bytes: int = 4
    name_bytes: int = 4
    counted: int = 0
    """How many bytes of a chunk's own header its length includes."""


_RIFF = _Dialect(12, "little")
_DIALECTS = {
    b"RIFF": _RIFF,
    b"RF64": _RIFF,
    b"BW64": _RIFF,
    b"RIFX": _Dialect(12, "big"),
    b"FORM": _Dialect(12, "big"),  # AIFF
    b"caff": _Dialect(8, "big", 1, 8),
    b"riff": _Dialect(40, "little", 8, 8, 16, 24),  # Wave64
}


class Header(NamedTuple):
    """What is known of a file before it is decoded."""

    patches: dict[int, bytes]
    """The bytes that make it state the length that the file has."""
    chunks: tuple[Chunk, ...] = ()
    frame_counts: tuple[Number, ...] = ()
    """Where it repeats its length in frames."""
    cut_short: bool = False
    unfinished: bool = False
    oversize: bool = False
    """It has more audio than its header can count."""


def _walk(file: IO[bytes], dialect: _Dialect, offset: int, size: int) -> Iterator[Chunk]:
    """Yield the chunks from ``offset`` on, for as long as they have printable names."""
    for _ in range(_MAX_CHUNKS):
        length = Number(offset + dialect.name_bytes, dialect.length_bytes, dialect.order)
        if (start := length.offset + length.width) > size:
            return
        file.seek(offset)
        if not re.fullmatch(rb"[ -~]{4}", name := file.read(4)):
            return
        stop = start + max(length.read(file) - dialect.counted, 0)
        yield Chunk(name, length, start, stop)
        offset = stop + -stop % dialect.alignment


def _is_trailer(file: IO[bytes], offset: int, size: int) -> bool:
    """Tell whether only a tag block or padding follows ``offset``."""
    file.seek(min(offset, size))
    rest = file.read(min(max(size - offset, 0), _MAX_PADDING + 1))
    return rest.lstrip(b"\0").startswith(_TAG_BLOCKS) or (
        len(rest) <= _MAX_PADDING and not rest.strip(b"\0")
    )


def _after(file: IO[bytes], dialect: _Dialect, stop: int, size: int) -> list[Chunk] | None:
    """Return the chunks that follow the audio's stated end, or None if more audio does."""
    for offset in {stop + -stop % dialect.alignment, stop}:  # Some writers forget to pad.
        chunks = list(_walk(file, dialect, offset, size))
        if chunks and chunks[0].name in _DIALECTS:
            raise InputError(_JOINED)
        end = chunks[-1].stop if chunks else offset
        # Tags may be torn or malformed, and are still no audio.
        named = chunks and chunks[0].name in _AFTER_AUDIO
        if named or (end <= size + 1 and _is_trailer(file, end, size)):
            return chunks
    return None


def _is_placeholder(length: int) -> bool:
    """Writers to a pipe claim nearly the most that 31, 32, 63 or 64 bits can count."""
    return any(0.99 < length / 2**bits < 1.01 for bits in (31, 32, 63, 64))


def _chunked(file: IO[bytes], magic: bytes, size: int) -> Header:
    dialect, chunks = _DIALECTS[magic], dict[bytes, Chunk]()
    whole = Number(dialect.name_bytes, dialect.length_bytes, dialect.order)
    before = []
    for audio in _walk(file, dialect, dialect.first, size):
        before.append(chunks.setdefault(audio.name, audio))
        if audio.name in (b"data", b"SSND"):
            break
    else:  # AVI, for one
        stated = whole.read(file) if magic == b"RIFF" else 0
        return Header({}, cut_short=stated > size and not _is_placeholder(stated))
    counts = [
        Number(chunks[name].start + offset, width, dialect.order)
        for name, offset, width in ((b"fact", 0, 4), (b"COMM", 2, 4), (b"ds64", 16, 8))
        if name in chunks
    ]
    if sizes := chunks.get(b"ds64"):  # RF64 keeps its lengths here.
        whole, length = Number(sizes.start, 8, "little"), Number(sizes.start + 8, 8, "little")
        audio = audio._replace(length=length, stop=audio.start + length.read(file))
    stated, uncounted = audio.stop - audio.start, 8 if dialect.name_bytes == 4 else 0
    if audio.stop <= size:
        after = _after(file, dialect, audio.stop, size)
        # In a file that knows its own size, a few stray bytes are no sign of a crash.
        stray = size - audio.stop <= _MAX_STRAY
        finished = stray and stated > 8 and size == whole.read(file) + uncounted
        if after is not None or finished:
            return Header({}, (*before, *(after or ())), tuple(counts))
    found = size - audio.start
    patches = audio.length.patch(found + dialect.counted)
    if magic != b"caff":
        patches |= whole.patch(size - uncounted)
    return Header(
        patches,
        tuple(before),
        tuple(counts),
        cut_short=audio.stop > size and not _is_placeholder(stated),
        unfinished=audio.stop < size,
        oversize=found >= 256**audio.length.width - 1,
    )


def _sun(file: IO[bytes], size: int) -> Header:
    length, found = Number(8, 4, "big"), size - Number(4, 4, "big").read(file)
    if found < 0 or _is_placeholder(stated := length.read(file)):
        return Header({})
    if stated <= found and _is_trailer(file, size - found + stated, size):
        return Header({})
    return Header(length.patch(found), cut_short=stated > found, unfinished=stated < found)


def _sphere(head: bytes, size: int) -> Header:
    """libsndfile goes by the file's size here, so only the copy's header needs the patch."""
    fields = {m[1]: m for m in re.finditer(rb"\n(\w+) -[is]\d* (\d+)", head)}
    patches = {}
    if checksum := fields.get(b"sample_checksum"):  # of the old samples, so it becomes a comment
        patches[checksum.start(1)] = b";"
    count, width, channels = map(fields.get, (b"sample_count", b"sample_n_bytes", b"channel_count"))
    if not (count and width and channels) or b"embedded-" in head:  # compressed, as by shorten
        return Header(patches)
    found = max(size - _SPHERE_HEADER, 0) // max(int(width[2]) * int(channels[2]), 1)
    if cut_short := found < int(count[2]):
        patches[count.start(2)] = b"%0*d" % (len(count[2]), found)
    return Header(patches, cut_short=cut_short)


def _refuse_joined_mp4(file: IO[bytes], size: int) -> None:
    """FFmpeg would read the first of them, and say nothing of the others."""
    offset = indexes = 0
    for _ in range(_MAX_CHUNKS):
        length = Number(offset, 4, "big").read(file)
        indexes += file.read(4) == b"moov"
        if length == 1:  # The real length follows, in 64 bits.
            length = Number(offset + 8, 8, "big").read(file)
        if length < 8 or (offset := offset + length) >= size:
            return
        file.seek(offset + 4)
        if indexes and file.read(4) == b"ftyp":
            raise InputError(_JOINED)


def read_header(file: IO[bytes], size: int) -> Header:
    """Compare the length that a WAV, AIFF, CAF, AU or SPHERE file states with the one it has."""
    file.seek(0)
    head = file.read(_SPHERE_HEADER)
    if (magic := head[:4]) in _DIALECTS:
        return _chunked(file, magic, size)
    if head[4:8] == b"ftyp":
        _refuse_joined_mp4(file, size)
    if magic == b".snd":
        return _sun(file, size)
    return _sphere(head, size) if magic == b"NIST" else Header({})
