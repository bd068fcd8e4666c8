"""A hyperpyyaml file as text that can be changed and saved again.

hyperpyyaml resolves and builds it. What it cannot do is here: it saves a file only with every
``!ref`` replaced by its value, after which no override reaches the stages, and it merges a new
object's arguments into the old object, whose class stays.
"""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from hyperpyyaml import load_hyperpyyaml, resolve_references
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap

from mixmax_sb.config.packaged import HPARAMS, find_hparams
from mixmax_sb.errors import InputError, choose
from mixmax_sb.media.text import read_text

Changes = Mapping[str, Any] | str | None
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"


def parse(text: str, origin: object) -> Any:
    """Parse YAML without building its objects. ``origin`` names the text in errors."""
    try:
        return YAML().load(text)
    except YAMLError as error:
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error) else ""
        raise InputError(f"{origin} is not valid YAML.{hint}\n{error}") from error


def dump(values: Any) -> str:
    """Write parsed YAML again, with its tags and comments."""
    yaml, stream = YAML(), io.StringIO()
    yaml.width = 1 << 20
    yaml.indent(mapping=4, sequence=6, offset=4)
    yaml.representer.add_representer(
        type(None), lambda r, _: r.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    try:
        yaml.dump(values, stream)
    except YAMLError as error:
        raise InputError(f"A setting must be plain data or a !new: tag: {error}.") from error
    return stream.getvalue()


def tag_of(value: Any) -> str:
    """Return a parsed value's tag, such as ``!ref``, or nothing."""
    return getattr(getattr(value, "tag", None), "value", None) or ""


def _as_yaml(value: Any) -> Any:
    """Turn paths, tuples and the scalars of numpy and torch into what YAML can hold."""
    if isinstance(value, Path):
        return str(value)
    if type(value) in (list, tuple):
        return [_as_yaml(item) for item in value]
    if type(value) is dict:
        return {key: _as_yaml(item) for key, item in value.items()}
    return value.item() if hasattr(value, "dtype") else value


def _merge(old: Any, new: Any, into_object: bool = False) -> Any:
    """Merge a plain mapping into an object's arguments, at any depth. All else replaces."""
    mappings = isinstance(old, dict) and isinstance(new, dict) and not tag_of(new)
    if not mappings or not (into_object or tag_of(old)):
        return new
    old.update({key: _merge(old.get(key), item, True) for key, item in new.items()})
    return old


@cache
def _numeric_names() -> set[str]:
    """Return the names, at any depth, that a packaged file gives a number or a list of them."""
    text = "".join(path.read_text("utf-8") for path in HPARAMS.rglob("*.yaml"))
    return set(re.findall(rf"(?m)^ *(\w+): \[?{_NUMBER}\b", text))


def _unquote_numbers(parent: Any, key: Any, name: object) -> bool:
    """Make a number of ``"30"`` where a number belongs. Return whether anything changed."""
    if isinstance(value := parent[key], dict):
        return sum(_unquote_numbers(value, inner, inner) for inner in list(value)) > 0
    if isinstance(value, list):
        return sum(_unquote_numbers(value, index, name) for index in range(len(value))) > 0
    if isinstance(value, str) and re.fullmatch(_NUMBER, value) and name in _numeric_names():
        parent[key] = parse(value, name)
        return True
    return False


class Document:
    """A hyperpyyaml file whose settings can be changed, keeping its references and comments.

    Arguments
    ---------
    path : str or Path
        The file.

    Example
    -------
    >>> system = Document.find("gmm", "systems").change({"estimator": "pla"})
    >>> type(system.build()["inference"].estimator).__name__
    'Pla'
    """

    def __init__(self, path: str | Path) -> None:
        self.path, self.values = Path(path), parse(read_text(path), path)
        self._changed: list[str] = []
        if not isinstance(self.values, CommentedMap):
            raise InputError(f"{path} must hold 'name: value' lines.")
        for name in list(self.values):
            if _unquote_numbers(self.values, name, name):
                self._changed.append(name)

    @classmethod
    def find(cls, name: str | Path, kind: str) -> "Document":
        """Open a file, or the package's own of that name and kind."""
        return cls(find_hparams(name, kind))

    def change(self, changes: Changes, must_match: bool = True) -> "Document":
        """Replace settings, and return the document. With ``must_match``, refuse a new name."""
        if isinstance(changes, str):
            changes = parse(changes, "The override")
        if not isinstance(changes, Mapping | None):
            raise InputError(f"Overrides must be 'name: value' pairs; got {changes!r}.")
        for name, value in (changes or {}).items():
            old = choose("setting", name, self.values) if must_match else self.values.get(name)
            self.values[name] = _merge(old, _as_yaml(value))
            self._changed.append(name)
        return self

    def overrides(self) -> dict[str, Any]:
        """Return the changes for ``load_hyperpyyaml``, with ``overrides_must_match=False``.

        A mapping goes under a hidden name and is referred to, so that it is not merged again.
        """
        values = parse(dump(self.values), self.path)
        overrides = {name: values[name] for name in self._changed}
        for name in self._changed:
            if isinstance(values[name], dict):
                overrides |= {f"__{name}": values[name], name: parse(f"!ref <__{name}>", name)}
        return overrides

    def inlined(self) -> dict[str, Any]:
        """Return the values, with those that are an ``!include`` written in."""
        values = self.values.copy()
        for name in [name for name in values if tag_of(values[name]).startswith("!include:")]:
            values[name] = self.resolve()[name]
        return values

    @property
    def text(self) -> str:
        """The YAML as it now stands, to be saved anywhere."""
        return dump(self.inlined())

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Raise whatever goes wrong in building the file as an ``InputError`` that names it."""
        try:
            yield
        except InputError:
            raise
        except (ImportError, TypeError, ValueError) as error:
            raise InputError(f"Cannot build {self.path}: {error}") from error

    def _stream(self) -> io.StringIO:
        if missing := [k for k, value in self.values.items() if tag_of(value) == "!PLACEHOLDER"]:
            raise InputError(f"{self.path.name} needs " + ", ".join(f"--{k}=..." for k in missing))
        stream = io.StringIO(dump(self.values))
        stream.name = str(self.path)  # where hyperpyyaml looks for an !include
        return stream

    def resolve(self) -> dict[str, Any]:
        """Return the values with each ``!ref`` and ``!include`` followed, and no object built."""
        with self.naming_faults():
            return parse(resolve_references(self._stream()).getvalue(), self.path)

    def build(self) -> dict[str, Any]:
        """Make the objects. This runs the code that the file names."""
        with self.naming_faults():
            return load_hyperpyyaml(self._stream())


def essence(text: str) -> str:
    """Return YAML without its comments, quotes and layout, for comparisons."""
    return re.sub(r"""#.*|["'\s]""", "", text)


def listed(value: Any) -> list[Any]:
    """Return a setting that may be a list, one item or empty, as a list."""
    return list(value) if isinstance(value, list) else [] if value in (None, "") else [value]


def variant(name: str) -> dict[str, Any]:
    """Return the settings of one of the papers' systems, such as ``max_pla``."""
    return Document.find(name, "variants").build()
