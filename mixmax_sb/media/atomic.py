"""Files and folders that appear whole or not at all."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mixmax_sb.errors import InputError


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _beside(path: Path, suffix: str) -> Path:
    """Return a hidden name that is short enough, and the same in the next run."""
    return path.with_name(f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}.{suffix}")


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a place to write a file or a folder, which replaces ``path`` if the block succeeds."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, old = _beside(path, "partial"), _beside(path, "old")
    _remove(partial)
    try:
        yield partial
        for file in partial.rglob("*") if partial.is_dir() else [partial]:
            if file.is_file():
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
        if partial.is_dir() and path.is_dir():
            _remove(old)
            path.rename(old)
        partial.replace(path)
        _remove(old)
    finally:
        _remove(partial)


def write_text(path: str | Path, text: str, encoding: str = "utf-8") -> None:
    """Write a text file atomically. Bytes of a file name that are not UTF-8 are spelt out."""
    with atomic(path) as partial:
        partial.write_bytes(text.encode(encoding, "backslashreplace"))


def refuse_existing(path: Path, remedy: str) -> None:
    """Raise an error if ``path`` is a file, or a folder with something in it."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists. {remedy}")
