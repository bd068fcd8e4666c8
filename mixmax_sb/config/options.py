"""A recipe's command line.

SpeechBrain's ``parse_arguments`` reads the run options. It would paste the others into YAML as
they are, which breaks a path such as ``2024`` or ``a=b`` and checks no number: they are read here.
"""

import argparse
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import speechbrain as sb
from speechbrain.utils import distributed
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.config.document import parse, tag_of
from mixmax_sb.config.hparams import Hparams, open_recipe, packaged_settings
from mixmax_sb.errors import InputError, choose

_DEFAULT_FILES = {"train": "gmm", "reproduce": "du_huo"}
_KINDS: dict[type, tuple[tuple[type, ...], str]] = {
    bool: ((bool,), "true or false"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
}


def _value(name: str, text: str, default: Any) -> Any:
    """Parse an option as YAML, unless it is a name or a path, which must stay as typed."""
    for kind, (allowed, wanted) in _KINDS.items():
        if isinstance(default, kind):
            value = parse(text, f"--{name}")
            fits = isinstance(value, allowed) and isinstance(value, bool) == (kind is bool)
            if not fits and not (name == "subbands" and isinstance(value, list)):
                raise InputError(f"--{name} must be {wanted}; got {value!r}.")
            return value
    names_data = tag_of(default) == "!PLACEHOLDER" or "data_folder" in f"{name} {default}"
    wants_text = names_data or isinstance(default, str | list)
    structured = text.startswith(("[", "{", "!")) or text == "null"
    stays = os.path.exists(text) or (wants_text and not structured)  # noqa: PTH110
    return text if stays else parse(text, f"--{name}")


def load_recipe(kind: str, arguments: Sequence[str]) -> tuple[Hparams, RunOptions]:
    """Read a recipe's command line, and load its YAML with the overrides.

    Arguments
    ---------
    kind : str
        The recipe, such as ``train``.
    arguments : list of str
        A YAML file or the name of a packaged one, if not the default; and then options.

    Returns
    -------
    hparams : Hparams
    run_opts : RunOptions
        SpeechBrain's, from the options or else the YAML, with the device chosen.

    Example
    -------
    >>> hparams, run_opts = load_recipe("train", ["du_huo", "--data_folder=TIMIT", "--debug"])
    >>> hparams["speech"], run_opts.debug
    ('TIMIT', True)
    """
    named = bool(arguments) and not arguments[0].startswith("-")
    document = open_recipe(kind, arguments[0] if named else _DEFAULT_FILES.get(kind, kind))
    defaults = dict(document.values)
    if "settings" in defaults:
        defaults |= {k: v for k, v in packaged_settings("systems").items() if k not in defaults}
    usage = f"mixmax-sb {kind} [YAML] [--name=value ...]"
    parser = argparse.ArgumentParser(usage=usage, allow_abbrev=False)
    for name in defaults:
        parser.add_argument(f"--{name}", nargs="?", const="true", metavar="VALUE")
    options = [re.sub(r"(?<=^--)[\w-]+", lambda m: m[0].replace("-", "_"), a) for a in arguments]
    given, others = parser.parse_known_args(options[named:])

    _, run_opts, unknown = sb.parse_arguments([str(document.path), *others])
    if misspelt := re.match(r"(\w+):", unknown):
        choose("option", misspelt[1], defaults)
    if unknown:
        raise InputError(f"Unexpected {unknown.split()[0]!r}: options are written --name=value.")
    overrides = {k: _value(k, v, defaults[k]) for k, v in vars(given).items() if v is not None}
    hparams = Hparams(kind, document.path, overrides, shlex.join(["mixmax-sb", kind, *arguments]))

    run_opts = replace(run_opts, **{name: hparams[name] for name in run_opts if name in hparams})
    device = run_opts.device or distributed.infer_device()
    backend = "gloo" if device == "cpu" else run_opts.distributed_backend
    # A Brain reads only the options that are marked as overridden.
    marked = run_opts.overridden_args | {"device", "distributed_backend"}
    return hparams, replace(
        run_opts, device=device, distributed_backend=backend, overridden_args=marked
    )
