"""Hyperpyyaml documents, and changes to their settings."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hyperpyyaml import load_hyperpyyaml
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from mixmax_sb.errors import InputError, choose
from mixmax_sb.media.text import read_text
from mixmax_sb.resources import find_hparams


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 1 << 20
    yaml.indent(mapping=4, sequence=6, offset=4)
    yaml.representer.add_representer(
        type(None), lambda r, _: r.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml


def parse(text: str, origin: object) -> Any:
    """Parse YAML without building its objects. ``origin`` names the text in errors."""
    try:
        return _yaml().load(text)
    except YAMLError as error:
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error) else ""
        raise InputError(f"{origin} is not valid YAML.{hint}\n{error}") from error


def tag_of(value: Any) -> str:
    """Return a parsed value's tag, such as ``!ref``, or nothing."""
    return getattr(getattr(value, "tag", None), "value", None) or ""


def _as_yaml(value: Any) -> Any:
    """Quote text: hyperpyyaml's YAML 1.1 would take ``no`` or ``1:30`` for something else."""
    if type(value) is str or isinstance(value, Path):
        return DoubleQuotedScalarString(str(value))
    if type(value) in (list, tuple):
        return [_as_yaml(item) for item in value]
    if type(value) is dict:
        return {_as_yaml(key): _as_yaml(item) for key, item in value.items()}
    return value.item() if hasattr(value, "dtype") else value


class Document:
    """A hyperpyyaml file whose settings can be changed, keeping its comments.

    Example
    -------
    >>> system = Document.find("gmm", "systems").change({"estimator": "pla"})
    >>> type(system.build()["inference"].estimator).__name__
    'Pla'
    """

    def __init__(self, path: str | Path) -> None:
        self.path, self.values = Path(path), parse(read_text(path), path)
        if not isinstance(self.values, CommentedMap):
            raise InputError(f"{path} must hold 'name: value' lines.")

    @classmethod
    def find(cls, name: str | Path, kind: str) -> "Document":
        """Open a file, or the package's own of that name and kind."""
        return cls(find_hparams(name, kind))

    def change(self, changes: Mapping[str, Any] | str | None) -> "Document":
        """Replace settings. A plain mapping merges into an object's arguments."""
        if isinstance(changes, str):
            changes = parse(changes, "The override")
        if not isinstance(changes, Mapping | None):
            raise InputError(f"Overrides must be 'name: value' pairs; got {changes!r}.")
        for name, value in (changes or {}).items():
            old = choose("setting", name, self.values)
            if (
                isinstance(old, dict)
                and tag_of(old)
                and isinstance(value, dict)
                and not tag_of(value)
            ):
                old.update(_as_yaml(dict(value)))
            else:
                self.values[name] = _as_yaml(value)
        return self

    @property
    def text(self) -> str:
        """The YAML as it now stands."""
        stream = io.StringIO()
        try:
            _yaml().dump(self.values, stream)
        except YAMLError as error:
            raise InputError(f"A setting must be plain data or a !new: tag: {error}.") from error
        return stream.getvalue()

    def plain(self) -> str:
        """Return the YAML without its comments and layout, for comparisons."""
        return re.sub(r'#.*|["\s]', "", self.text)

    def build(self) -> dict[str, Any]:
        """Make the objects. This runs the code that the file names."""
        if missing := [k for k, value in self.values.items() if tag_of(value) == "!PLACEHOLDER"]:
            raise InputError(f"{self.path.name} needs " + ", ".join(f"--{k}=..." for k in missing))
        stream = io.StringIO(self.text)
        stream.name = str(self.path)  # where hyperpyyaml looks for an !include
        try:
            return load_hyperpyyaml(stream)
        except InputError:
            raise
        except (ImportError, TypeError, ValueError) as error:
            raise InputError(f"Cannot build {self.path}: {error}") from error


def listed(value: Any) -> list[Any]:
    """Return a setting that may be a list, one item or empty, as a list."""
    return list(value) if isinstance(value, list) else [] if value in (None, "") else [value]


def variant(name: str) -> dict[str, Any]:
    """Return the settings of one of the papers' systems, such as ``max_pla``."""
    return Document.find(name, "variants").build()
