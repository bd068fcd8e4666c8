"""Tables in which users' text stays text."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mixmax_sb.media.atomic import write_text


class Table(NamedTuple):
    """Rows of cells, under a title that may be empty."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def markdown_text(value: object) -> str:
    """Escape what Markdown would take for markup, and join lines."""
    return re.sub(
        r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(str(value).split())
    )


def markdown(*tables: Table) -> str:
    """Return tables in Markdown."""
    parts = []
    for title, header, rows in tables:
        lines = ["| " + " | ".join(map(markdown_text, row)) + " |\n" for row in (header, *rows)]
        heading = f"## {markdown_text(title)}\n\n" if title else ""
        parts.append("".join([heading, lines[0], "|---" * len(header) + "|\n", *lines[1:]]))
    return "\n".join(parts)


def _cell(value: object) -> object:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe leads it."""
    if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value):
        return f"'{value}"
    return round(value, 4) if isinstance(value, float) else value


def write_csv(path: Path, table: Table) -> None:
    """Write UTF-8, with the byte-order mark that spreadsheets look for."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in (table.header, *table.rows))
    write_text(path, text.getvalue(), "utf-8-sig")
