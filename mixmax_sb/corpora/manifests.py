"""SpeechBrain's JSON and CSV manifests, and tables of transcripts."""

import csv
import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mixmax_sb.errors import InputError
from mixmax_sb.media.text import read_text

Rows = dict[str, dict[str, Any]]

_ROOT = re.compile(r"^(\{data_(root|folder)\}|\$data_(root|folder)\b)[/\\]*")
_HEADER = re.compile(
    r'^(.*[,;\t])?[^\S\n]*"?id"?[^\S\n]*([,;\t].*)?$', re.IGNORECASE | re.MULTILINE
)
_WORDS_COLUMN = re.compile(r"\b(wrd|words|text|transcript(ion)?)\b", re.IGNORECASE)
_QUOTED = re.compile(r'"((?:[^"\t]|"")*)"')
"""A cell as a spreadsheet quotes it."""
_WHOLE = re.compile(r"(\d+)(?:[.,]0{1,2})?|(0|\d{4,})[.,]0+")
"""A spreadsheet's 4000.0 or 4000,00, but not 4.000, which may be either 4 or 4000."""
_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")
_SHORTEST = 64  # samples, or 4 ms: a shorter segment was meant in seconds


class Entry(NamedTuple):
    """One line of a manifest."""

    id: str
    path: Path
    speaker: str
    start: int = 0
    stop: int | None = None
    """None for the file's end."""
    channel: str = ""


class Manifest(NamedTuple):
    """A manifest's entries, sorted, and all that is needed to write it again."""

    path: Path
    entries: list[Entry]
    rows: Rows
    columns: dict[str, str]
    """The column that names each ID's file."""
    header: dict[str, str]
    """A CSV file's own spelling of each column."""

    def with_files(self, files: Mapping[str, str]) -> str:
        """Return its text, as SpeechBrain reads it, with another file for each ID."""
        rows = {name: dict(row) for name, row in self.rows.items()}
        for name, row in rows.items():
            old, new = row[self.columns[name]], files[name]
            row[self.columns[name]] = {**old, "file": new} if isinstance(old, dict) else new
        if not self.header:
            return json.dumps(rows, indent=2, ensure_ascii=False) + "\n"
        text, delimiter = io.StringIO(), "\t" if self.path.suffix.lower() == ".tsv" else ","
        writer = csv.DictWriter(text, self.header, delimiter=delimiter)
        writer.writerows([{**self.header, "id": "ID"}, *rows.values()])
        return text.getvalue()


def is_manifest(source: str | Path) -> bool:
    """Tell a manifest from a folder or an audio file."""
    return Path(source).suffix.lower() in (".json", ".csv", ".tsv") and not Path(source).is_dir()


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


def _csv_rows(path: Path) -> tuple[Rows, dict[str, str]]:
    text = read_text(path)
    # A title, or Excel's line for the separator, may stand above the header.
    found = _HEADER.search(text)
    if not found:
        raise InputError(f"{path} needs a header line with an ID column.")
    text = "\n" * text.count("\n", 0, found.start()) + text[found.start() :]
    delimiter = max(",;\t", key=found[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    lines = [(number, cells) for number, cells in lines if any(cells)]
    spelt = lines[0][1]
    header = ["_".join(name.lower().split()) for name in spelt]
    pairs = []
    for number, cells in lines[1:]:
        # A column without a name, such as pandas's index, is kept under its place.
        named = [
            (name or str(i), cell)
            for i, (name, cell) in enumerate(zip(header, cells, strict=False))
            if name or cell
        ]
        row = _unique(named, path)
        if any(cells[len(header) :]) or not row.get("id"):
            raise InputError(f"{path}, line {number}: it has no ID, or more cells than the header.")
        pairs.append((row["id"], row))
    used = {key for _, row in pairs for key in row}
    keys = [name or str(i) for i, name in enumerate(header)]
    names = {key: name for key, name in zip(keys, spelt, strict=True) if name or key in used}
    return _unique(pairs, path), names


def _segment(place: Mapping[str, Any], duration: object) -> tuple[int, int | None]:
    """Return ``start`` and ``stop``. As in SpeechBrain, no ``stop`` or an equal one is the end."""
    given = [str(place.get(key) or 0) for key in ("start", "stop")]
    found = [_WHOLE.fullmatch(text) for text in given]
    start, stop = (int(match[1] or match[2]) if match else 0 for match in found)
    in_seconds = start < stop and (
        stop - start < _SHORTEST or re.fullmatch(rf"{stop - start}([.,]0*)?", str(duration))
    )
    if not all(found) or in_seconds:
        raise InputError(
            f"has start {given[0]} and stop {given[1]}, but these count samples, not seconds, in "
            "plain digits. At 16 kHz, half a second is 8000."
        )
    if 0 < stop < start:
        raise InputError(f"has start {start} after stop {stop}.")
    return start, stop if stop > start else None


def _speaker(name: str, row: Mapping[str, Any]) -> str:
    """LibriSpeech's ``spk_id`` is speaker-chapter, and begins the ID: 103-1240 of 103-1240-0000."""
    speaker = "" if row.get("spk_id") is None else str(row["spk_id"]).removesuffix(".0")
    chapter = re.fullmatch(r"(\d+)-\d+", speaker)
    return chapter[1] if chapter and name.startswith(f"{speaker}-") else speaker


def _entry(name: str, row: dict[str, Any], column: str, root: Path) -> Entry:
    own = row[column] if isinstance(row[column], dict) else {"file": row[column]}
    if not isinstance((place := row | own).get("file"), str):
        raise InputError(f"needs one file name as {column}; it has {row[column]}.")
    file = _ROOT.sub("", place["file"])
    # It may be spelt as on Windows, or with accents composed otherwise, as between macOS and Linux.
    forward = file.replace("\\", "/")
    spellings = file, forward, *(unicodedata.normalize(form, forward) for form in _FORMS)
    places = [root / Path(spelling).expanduser() for spelling in dict.fromkeys(spellings)]
    if file == place["file"]:  # SpeechBrain's own scripts write paths from the working directory.
        places.append(Path(file))
    path = next(filter(Path.exists, places), places[0])
    channel = "" if place.get("channel") is None else str(place["channel"])
    return Entry(name, path, _speaker(name, row), *_segment(place, row.get("duration")), channel)


def read_manifest(path: Path, data_root: str | Path | None, columns: Sequence[str]) -> Manifest:
    """Read the first of ``columns`` that each row has. ``data_root`` is by default its folder."""
    rows, header = (_json_rows(path), {}) if path.suffix.lower() == ".json" else _csv_rows(path)
    if not rows:
        raise InputError(f"{path} lists no recordings.")
    manifest, root = Manifest(path, [], rows, {}, header), Path(data_root or path.parent)
    for name, row in sorted(rows.items()):
        column = next((column for column in columns if row.get(column)), None)
        if column is None:
            raise InputError(f"{path}: {name} has no {' or '.join(columns)}, only {list(row)}.")
        try:
            manifest.entries.append(_entry(name, row, column, root.expanduser()))
        except InputError as error:
            raise InputError(f"{path}: {name} {error}") from error
        manifest.columns[name] = column
    return manifest


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell := cell.strip())
    return (quoted[1].replace('""', '"') if quoted else cell).replace("\xa0", " ").strip()


def read_transcripts(path: str | Path) -> dict[str, str]:
    """Read lines of an ID and its words, parted by a tab, or else a space, comma or semicolon.

    A table with a header, such as a CSV manifest, has them in its ``ID`` and ``wrd`` columns.
    """
    text = read_text(path)
    if (header := _HEADER.search(text)) and (column := _WORDS_COLUMN.search(header[0])):
        rows = _csv_rows(Path(path))[0]
        return {name: row.get(column[0].lower(), "") for name, row in rows.items()}
    pairs, cell_of_lines = [], rf"(?m)(?<=\t){_QUOTED.pattern}$"
    text = re.sub(cell_of_lines, lambda cell: cell[0].replace("\n", " "), text)
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := line.strip().rstrip(",;")):
            continue
        cells = re.split(r"\t+", line) if "\t" in line else re.split(r"[\s,;]", line, maxsplit=1)
        if len(cells) != 2:
            raise InputError(f"{path}, line {number}: a line is an ID, one tab and the words.")
        pairs.append((_unquoted(cells[0]), _unquoted(cells[1])))
    if not pairs:
        raise InputError(f"{path} holds no transcripts.")
    return _unique(pairs, Path(path))
