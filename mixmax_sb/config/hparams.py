"""A recipe's YAML, loaded."""

import difflib
import logging
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.config.document import Document, dump, tag_of
from mixmax_sb.config.packaged import packaged_hparams
from mixmax_sb.errors import InputError

logger = logging.getLogger(__name__)

_MISSPELT = 0.85  # difflib's likeness of two names, above which one is a slip for the other


@cache
def packaged_settings(kind: str) -> dict[str, Any]:
    """Return every setting of the packaged files of a kind, with one of its values."""
    documents = map(Document, packaged_hparams(kind).values())
    return {name: value for document in documents for name, value in document.values.items()}


def open_recipe(kind: str, name: str | Path) -> Document:
    """Open a recipe's YAML. A training file of release 0.1.0 gets the objects that it lacks."""
    document = Document.find(name, kind)
    if kind == "train" and "snr_weight" in document.values and "loss" not in document.values:
        today = Document.find("neural" if "noise" in document.values else "gmm", kind).values
        today["optimizers"] = Document.find("gmm", kind).values["optimizers"]  # Muon and Adam
        today.update(spectral_weight=0.0, disturbance_weight=1.0)  # the loss that it had
        today["loss"].pop("knee", None)
        if document.values.get("system") == "neural":
            document.values["system"] = "neural_small"
        document.values.update({k: v for k, v in today.items() if k not in document.values})
    return document


class Hparams(dict[str, Any]):
    """A recipe's settings and objects, as ``load_hyperpyyaml`` gives them.

    ``settings`` and ``systems`` change other YAML files, so their objects are left unbuilt.

    Arguments
    ---------
    kind : str
        The recipe, such as ``train``.
    hparams_file : str or Path
        A file, or the name of a packaged one.
    overrides : dict
        Changes to it. One that names a setting of the system, such as ``estimator``, joins
        ``settings``, as does such a line in the file.
    command : str
        What the user typed, for reports and model cards.

    Example
    -------
    >>> hparams = Hparams("train", "gmm", {"data_folder": "clean", "components": 8})
    >>> hparams["speech"], hparams["settings"]
    ('clean', {'components': 8})
    """

    def __init__(
        self, kind: str, hparams_file: str | Path, overrides: Mapping[str, Any], command: str = ""
    ) -> None:
        self.kind, self.command = kind, command
        self.document = open_recipe(kind, hparams_file).change(overrides, must_match=False)
        values = self.document.values
        paired = kind == "train" and (values.get("clean") or values.get("noisy"))
        if paired and tag_of(values.get("noise")) == "!PLACEHOLDER":  # Pairs bring their own.
            values["noise"] = None
        super().__init__(self.document.build())
        written = self.document.resolve()
        if "systems" in self:
            self["systems"] = written["systems"]
        added = {name: written[name] for name in self._added_settings()}
        self["settings"] = {**(written.get("settings") or {}), **added}

    def _added_settings(self) -> list[str]:
        """Return the system's settings among the lines that nothing else would read."""
        own = packaged_settings(self.kind)
        system = packaged_settings("systems") if "settings" in own else {}
        text, added = dump(self.document.values), []
        for name in map(str, self):
            if (
                name in own
                or name in RunOptions().as_dict()
                or any(f"<{name}{c}" in text for c in ">[.")
            ):
                continue
            if name in system:
                added.append(name)
            elif meant := difflib.get_close_matches(name, [*own, *system], 1, _MISSPELT):
                raise InputError(f"{self.document.path} has {name}. Did you mean {meant[0]}?")
            else:
                logger.warning("%s is no setting of the packaged %s recipe.", name, self.kind)
        return added

    def __missing__(self, name: str) -> Any:
        raise InputError(f"The recipe's YAML lacks {name}. Start from a copy of the packaged one.")

    def data(self, name: str) -> Any:
        """Return a setting that names the data, which by default is ``data_folder``."""
        if not self[name]:
            raise InputError(f"{self.document.path.name} needs --{name}=... or --data_folder=...")
        return self[name]
