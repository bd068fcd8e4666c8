"""Text files as people save them."""

from pathlib import Path

from mixmax_sb.errors import InputError


def read_text(path: str | Path) -> str:
    """Return a UTF-8 file's text, without a byte-order mark and with plain line ends."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.")
    return text
