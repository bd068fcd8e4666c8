"""The systems that a recipe compares."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mixmax_sb.config.document import listed, variant
from mixmax_sb.errors import InputError
from mixmax_sb.inference.interface import MixMaxEnhancement

UNPROCESSED = "noisy"
"""The name under which the input itself is scored."""


def load_systems(
    written: Any, shared: Mapping[str, Any], device: str | None
) -> dict[str, MixMaxEnhancement]:
    """Load ``systems``: models, or names that each map to a ``model``, a ``variant`` and settings.

    The ``shared`` settings change them all.
    """
    if not isinstance(written, Mapping):
        written = {str(source): source for source in listed(written)}
    if not written or UNPROCESSED in written:
        raise InputError(f"systems must name at least one model, and none {UNPROCESSED!r}.")
    systems = {}
    for name, entry in written.items():
        settings = dict(entry) if isinstance(entry, Mapping) else {"model": entry}
        source, paper = settings.pop("model", "gmm"), settings.pop("variant", None)
        systems[str(name)] = MixMaxEnhancement.from_hparams(
            source if isinstance(source, Path) else str(source),
            overrides={**(variant(paper) if paper else {}), **settings, **shared},
            run_opts={"device": device},
        )
    return systems
