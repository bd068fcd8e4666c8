"""The audio of a training run, split for validation."""

import hashlib
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from mixmax_sb.corpora.recordings import Recording, hold_out

_SEGMENT_SECONDS = 20  # A longer recording is read in parts, so that memory stays flat.
_BLOCK_BYTES = 1 << 20

Sources = list[list[Recording]]
"""The recordings of each folder or manifest."""


class Split(NamedTuple):
    """Each source's segments for training, and those for validation."""

    training: Sources
    validation: Sources


def split(sources: Sources, valid_share: float, seed: int) -> Split:
    """Hold out whole speakers. If none is held out, the training segments also validate."""
    cut = [[s for r in source for s in r.segments(_SEGMENT_SECONDS)] for source in sources]
    held = set(hold_out(list(chain(*cut)), valid_share, seed)[1])
    train = [[segment for segment in source if segment not in held] for source in cut]
    return Split(train, [[s for s in source if s in held] for source in cut] if held else train)


def _content(paths: Mapping[Path, None]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
    return digest.hexdigest()[:16]


def _summary(segments: list[Recording]) -> dict[str, Any]:
    paths = dict.fromkeys(segment.path for segment in segments)
    listing = ascii([(s.id, s.start, s.stop) for s in segments]).encode()
    return {
        "files": len(paths),
        "speakers": len({segment.speaker for segment in segments}),
        "minutes": round(sum(segment.seconds for segment in segments) / 60, 1),
        "digest": hashlib.sha256(listing).hexdigest()[:16],
        "content": _content(paths),
    }


def summarise(**kinds: Split) -> dict[str, dict[str, Any]]:
    """Count each part, such as ``training speech``, and digest its names and its files' bytes."""
    return {
        f"{use} {kind}": _summary(list(dict.fromkeys(chain(*sources))))
        for kind, parts in kinds.items()
        for use, sources in parts._asdict().items()
        if any(sources)
    }
