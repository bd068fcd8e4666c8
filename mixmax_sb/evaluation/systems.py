"""The systems that a recipe compares."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mixmax_sb.config.document import listed, variant
from mixmax_sb.config.packaged import bundled_model, bundled_models
from mixmax_sb.errors import InputError
from mixmax_sb.evaluation.cases import Case
from mixmax_sb.evaluation.outputs import OutputFolder
from mixmax_sb.inference.interface import MixMaxEnhancement

UNPROCESSED = "noisy"
"""The name under which the input itself is scored."""


def _entries(written: Any) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield the name, the source and the settings of each of a recipe's ``systems``."""
    if not isinstance(written, Mapping):
        written = {str(source): source for source in listed(written)}
    if not written or UNPROCESSED in written:
        raise InputError(f"systems must name at least one model, and none {UNPROCESSED!r}.")
    for name, entry in written.items():
        settings = dict(entry) if isinstance(entry, Mapping) else {"model": entry}
        source, paper = str(settings.pop("model", bundled_model())), settings.pop("variant", None)
        yield str(name), source, {**(variant(paper) if paper else {}), **settings}


def _holds_outputs(source: str) -> bool:
    folder = Path(source).expanduser()
    is_model = source in bundled_models() or any(folder.glob("**/hyperparams.yaml"))
    return folder.is_dir() and not is_model


def load_systems(
    written: Any, shared: Mapping[str, Any], device: str | None, cases: Sequence[Case] = ()
) -> dict[str, Any]:
    """Load a recipe's ``systems``.

    Arguments
    ---------
    written : list or dict
        Models; or names, each of a model or of a ``model``, a ``variant`` and settings.
    shared : dict
        Changes to every model.
    device : str
        Where they run.
    cases : list of Case, optional
        With them, a folder that holds no model is taken for another tool's outputs.

    Returns
    -------
    dict
        A ``MixMaxEnhancement`` or an ``OutputFolder`` for each name.
    """
    systems: dict[str, Any] = {}
    for name, source, settings in _entries(written):
        if cases and not settings and _holds_outputs(source):
            systems[name] = OutputFolder(Path(source).expanduser(), cases)
        else:
            systems[name] = MixMaxEnhancement.from_hparams(
                source, overrides={**settings, **shared}, run_opts={"device": device}
            )
    return systems
