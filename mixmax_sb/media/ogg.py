"""What neither library tells of an Ogg file: where its chained recordings begin, and its end."""

import os
import re
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

_MARK = b"OggS\0"
_FIRST_PAGE = _MARK + b"\2" + bytes(8)  # "begins a stream", position 0
_FIRST_PAGES_BYTES = 1024  # The first pages of streams that play together lie within this.
_PAGE_HEADER = 22  # bytes after the mark: flags, position, serial, number, checksum, segments
_MAX_PAGE = 65307
_LAST_PAGE_FLAG = 4
_SCAN_BYTES = 1 << 20


@lru_cache(maxsize=4096)
def _links(path: Path, size: int, _modified: int) -> tuple[tuple[int, int], ...]:
    starts = [0]
    with path.open("rb") as file:
        for offset in range(0, size, _SCAN_BYTES):
            file.seek(offset)
            block = file.read(_SCAN_BYTES + len(_FIRST_PAGE) - 1)
            for page in re.finditer(_FIRST_PAGE, block):
                if offset + page.start() > starts[-1] + _FIRST_PAGES_BYTES:
                    starts.append(offset + page.start())
    return tuple(pairwise([*starts, size]))


def links(path: Path) -> tuple[tuple[int, int], ...]:
    """Return the byte range of each recording in the chain.

    libsndfile reads only the first. FFmpeg blurs the joins, and stops where the format changes.
    """
    status = path.stat()
    return _links(path, status.st_size, status.st_mtime_ns)


def _last_pages(path: Path) -> list[bytes]:
    """Return the last two pages, or as many as there are, each without its mark."""
    with path.open("rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - 2 * _MAX_PAGE, 0))
        return file.read().rsplit(_MARK, 2)[1:]


def is_closed(path: Path) -> bool:
    """Tell whether the file's last page is whole, and ends its stream."""
    page = [b"", *_last_pages(path)][-1]
    if len(page) < _PAGE_HEADER or not page[0] & _LAST_PAGE_FLAG:
        return False
    body = _PAGE_HEADER + page[_PAGE_HEADER - 1]
    return body + sum(page[_PAGE_HEADER:body]) <= len(page)


def last_page(path: Path) -> range:
    """Return the positions of the samples in a Vorbis file's last page."""
    ends = [0, *(int.from_bytes(page[1:9], "little", signed=True) for page in _last_pages(path))]
    return range(max(ends[-2], 0), ends[-1])
