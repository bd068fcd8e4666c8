"""A file's bytes as a decoder should see them."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any


class View(io.RawIOBase):
    """A part of a file, read-only, with some of its bytes replaced.

    Arguments
    ---------
    path : Path
        The file.
    patches : dict, optional
        The bytes to show at each offset in the file.
    start, stop : int, optional
        The part. By default, the whole file.

    Example
    -------
    >>> with View(Path(__file__), {3: b"One"}, 3, 13) as view:
    ...     view.read()
    b"Oneile's b"
    """

    def __init__(
        self,
        path: Path,
        patches: Mapping[int, bytes] | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> None:
        self.name = f"media{path.suffix}"  # FFmpeg knows a headerless format by its suffix.
        self.path, self.patches, self.start, self.position = path, patches or {}, start, 0
        self.file = path.open("rb", buffering=0)
        self.size = (os.fstat(self.file.fileno()).st_size if stop is None else stop) - start

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = max(0, (0, self.position, self.size)[whence] + offset)
        return self.position

    def readinto(self, buffer: Any) -> int:
        if self.position >= self.size:
            return 0
        first, into = self.file.seek(self.start + self.position), memoryview(buffer)
        count = self.file.readinto(into[: self.size - self.position]) or 0
        for offset, patch in self.patches.items():
            low, high = max(offset, first), min(offset + len(patch), first + count)
            if low < high:
                into[low - first : high - first] = patch[low - offset : high - offset]
        self.position += count
        return count

    def close(self) -> None:
        if hasattr(self, "file"):  # It is missing if the file did not open.
            self.file.close()
        super().close()
