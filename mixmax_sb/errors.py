"""The error for anything that the user can mend."""

import sys
from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")


class InputError(ValueError):
    """Bad audio, manifest, setting or model. The message names the cause."""


def choose(what: str, name: object, choices: Mapping[str, T]) -> T:
    """Return ``choices[name]``, or raise an error that lists the choices."""
    if not isinstance(name, str) or name not in choices:
        raise InputError(f"Unknown {what} {name!r}. Choose from: {', '.join(choices)}.")
    return choices[name]


def need(module: str, extra: str) -> Any:
    """Import an optional dependency, or say which extra has it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'This needs {module}. In the project\'s folder: pip install ".[{extra}]"'
        ) from error


def reporting_errors(main: Callable[P, int]) -> Callable[P, int]:
    """Make a program report what the user can mend in a line, with no traceback."""

    @wraps(main)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> int:
        try:
            return main(*args, **kwargs)
        except (InputError, OSError) as error:
            print(f"mixmax-sb: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            print("mixmax-sb: interrupted. The same command continues.", file=sys.stderr)
            return 130

    return guarded
