"""Matplotlib figures, without a screen and without pyplot's global state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from mixmax_sb.media.atomic import atomic


@contextmanager
def figure(
    path: Path, rows: int, columns: int, size: tuple[float, float], **shared: Any
) -> Iterator[Any]:
    """Yield a ``[rows, columns]`` array of axes, each of ``size`` inches, and save them as PNG."""
    canvas = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    yield canvas.subplots(rows, columns, squeeze=False, **shared)
    with atomic(path) as partial:
        canvas.savefig(partial, format="png", dpi=100)


def literal(text: object) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return str(text).encode(errors="backslashreplace").decode().replace("$", r"\$")
