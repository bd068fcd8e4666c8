"""SpeechBrain's JSON and CSV manifests, and tables of transcripts."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mixmax_sb.errors import InputError
from mixmax_sb.media.text import read_text

Rows = dict[str, dict[str, Any]]


class Entry(NamedTuple):
    """One line of a manifest."""

    id: str
    path: Path
    speaker: str
    start: int = 0
    stop: int | None = None


def _unique(pairs: list[tuple[str, Any]], path: Path) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise InputError(f"{path} has {repeated[0]!r} more than once.")
    return dict(pairs)


def _json_rows(path: Path) -> Rows:
    try:
        rows = json.loads(read_text(path), object_pairs_hook=lambda pairs: _unique(pairs, path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(rows, dict) or not all(isinstance(row, dict) for row in rows.values()):
        raise InputError(f'{path} must look like {{"id": {{"wav": "file.wav"}}, ...}}.')
    return rows


def _csv_rows(path: Path) -> Rows:
    text = re.sub(r"\Asep=.\n", "", read_text(path).lstrip())  # Excel's line for the separator
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    lines = [(number, cells) for number, cells in lines if any(cells)]
    header = [name.lower().replace(" ", "_") for name in lines[0][1]] if lines else []
    if "id" not in header:
        raise InputError(f"{path} needs a header line with an ID column; it has {header}.")
    pairs = []
    for number, cells in lines[1:]:
        row = _unique([pair for pair in zip(header, cells, strict=False) if pair[0]], path)
        if any(cells[len(header) :]) or not row.get("id"):
            raise InputError(f"{path}, line {number}: it has no ID, or more cells than the header.")
        pairs.append((row["id"], row))
    return _unique(pairs, path)


def _entry(name: str, row: dict[str, Any], column: str, root: Path) -> Entry:
    place = row[column] if isinstance(row[column], dict) else {**row, "file": row[column]}
    start, stop = (int(place.get(key) or 0) for key in ("start", "stop"))
    file = re.sub(r"^(\{data_root\}|\$data_root)[/\\]*", "", place["file"])
    path = root / Path(file).expanduser()
    if not path.exists():
        path = root / Path(file.replace("\\", "/")).expanduser()  # as written on Windows
    if not path.exists() and Path(file).exists() and file == place["file"]:
        path = Path(file)  # SpeechBrain's own scripts write paths from the working directory
    return Entry(name, path, str(row.get("spk_id") or ""), start, stop if stop != start else None)


def read_manifest(path: Path, data_root: str | Path | None, columns: Sequence[str]) -> list[Entry]:
    """Read the first of ``columns`` that each row has. ``data_root`` is by default its folder."""
    rows = _json_rows(path) if path.suffix.lower() == ".json" else _csv_rows(path)
    if not rows:
        raise InputError(f"{path} lists no recordings.")
    entries = []
    for name, row in sorted(rows.items()):
        column = next((column for column in columns if row.get(column)), None)
        if column is None:
            raise InputError(f"{path}: {name} has no {' or '.join(columns)}, only {list(row)}.")
        try:
            entries.append(_entry(name, row, column, Path(data_root or path.parent).expanduser()))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path}: {name} needs a file name as {column}, and whole samples as any start and "
                f"stop: {error}."
            ) from error
    return entries


def read_transcripts(path: str | Path) -> dict[str, str]:
    """Read lines of an ID and its words, parted by a tab, or else a space, comma or semicolon."""
    pairs = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line = line.strip().rstrip(",;")
        cells = line.split("\t") if "\t" in line else re.split(r"[\s,;]", line, maxsplit=1)
        if line and len(cells) != 2:
            raise InputError(f"{path}, line {number}: a line is an ID, one tab and the words.")
        pairs += [(cells[0].strip('" '), cells[1].strip())] if line else []
    return _unique(pairs, Path(path))
