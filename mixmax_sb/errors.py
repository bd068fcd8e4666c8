"""The error for anything that the user can mend."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Bad audio, manifest, setting or model. The message names the cause."""


def choose(what: str, name: object, choices: Mapping[str, T]) -> T:
    """Return ``choices[name]``, or raise an error that lists the choices."""
    if not isinstance(name, str) or name not in choices:
        raise InputError(f"Unknown {what} {name!r}. Choose from: {', '.join(choices)}.")
    return choices[name]
