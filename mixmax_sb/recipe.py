"""What every recipe does first: read its YAML and its command line."""

import gc
import os
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import speechbrain as sb
import torch
from speechbrain.utils import distributed
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.errors import InputError, choose
from mixmax_sb.media.atomic import refuse_existing, write_text
from mixmax_sb.settings import Document, parse, tag_of

_RUN_OPTIONS = {field.name for field in fields(RunOptions)}
_DEFAULTS = {"train": "gmm"}


def _pairs(arguments: Sequence[str]) -> list[tuple[str, str | None]]:
    """Read ``--name=value``, ``--name value`` and a bare ``--name``."""
    pairs: list[tuple[str, str | None]] = []
    for argument in arguments:
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            pairs.append((name.replace("-", "_"), value if equals else None))
        elif pairs and pairs[-1][1] is None:
            pairs[-1] = pairs[-1][0], argument
        else:
            raise InputError(f"Unexpected {argument!r}: options are written --name=value.")
    return pairs


def _value(name: str, text: str | None, default: Any) -> Any:
    """Parse an option as YAML, unless it is a name or a path, which must stay as typed."""
    if text is None:
        value: Any = True
    elif isinstance(default, int | float):
        value = parse(text, f"--{name}")
    else:
        wants_text = isinstance(default, str | list) or tag_of(default) == "!PLACEHOLDER"
        structured = text.startswith(("[", "{", "!")) or text == "null"
        stays = os.path.exists(text) or (wants_text and not structured)  # noqa: PTH110
        value = text if stays else parse(text, f"--{name}")
    return value


def _check_kind(name: str, value: Any, default: Any) -> None:
    kinds: list[tuple[Any, Any, str]] = [
        (bool, bool, "true or false"),
        (int, int, "a whole number"),
        (float, int | float, "a number"),
    ]
    for kind, allowed, wanted in kinds:
        if isinstance(default, kind):
            if not isinstance(value, allowed) or isinstance(value, bool) != (kind is bool):
                raise InputError(f"--{name} must be {wanted}; got {value!r}.")
            return


def _add_settings(document: Document, settings: Mapping[str, Any]) -> None:
    if settings:
        document.change({"settings": {**(document.values["settings"] or {}), **settings}})


class _MissingSetting(InputError, AttributeError):
    """Also an ``AttributeError``, so that ``getattr`` can give a default."""


class _Hparams(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        raise _MissingSetting(
            f"The recipe's YAML lacks {name}. Start from a copy of the packaged one."
        )


def _build(document: Document) -> SimpleNamespace:
    """Make a recipe's objects. Its ``settings`` stay as they were written, tags and all."""
    written = document.values.get("settings") or {}
    hparams = _Hparams(**{**document.build(), "settings": written})
    torch.manual_seed(getattr(hparams, "seed", 0))
    return hparams


@dataclass
class Recipe:
    """A recipe's settings, its SpeechBrain run options and the command that gave them."""

    document: Document
    hparams: Any
    run_opts: RunOptions
    command: str

    @classmethod
    def load(cls, kind: str, arguments: Sequence[str]) -> "Recipe":
        """Read a YAML file or the name of the package's own, followed by options.

        An option that is neither the recipe's nor SpeechBrain's goes into the recipe's
        ``settings``, which change the system. Without a file, the kind's default is read.
        """
        named = bool(arguments) and not arguments[0].startswith("--")
        document = Document.find(arguments[0] if named else _DEFAULTS.get(kind, kind), kind)
        own, run_options, settings = document.values, [], {}
        for name, text in _pairs(arguments[named:]):
            if name in own:
                value = _value(name, text, own[name])
                _check_kind(name, value, own[name])
                document.change({name: value})
            elif name in _RUN_OPTIONS:
                run_options.append(f"--{name}" if text is None else f"--{name}={text}")
            else:
                known = {k: v for s in ("gmm", "neural", "papers") for k, v in _system(s).items()}
                choose("option", name, {**own, **(known if "settings" in own else {})})
                settings[name] = _value(name, text, known[name])
                if not isinstance(settings[name], list):
                    _check_kind(name, settings[name], known[name])
        _add_settings(document, settings)

        run_opts = sb.parse_arguments([str(document.path), *run_options])[1]
        device = run_opts.device or distributed.infer_device()
        chosen = [f"--device={device}", *["--distributed_backend=gloo"] * (device == "cpu")]
        run_opts = sb.parse_arguments([str(document.path), *run_options, *chosen])[1]
        if not distributed.is_distributed_initialized():
            distributed.ddp_init_group(run_opts)
        return cls(
            document, _build(document), run_opts, shlex.join(["mixmax-sb", kind, *arguments])
        )

    def nested(
        self, kind: str, name: str, changes: Mapping[str, Any], settings: Mapping[str, Any] = {}
    ) -> "Recipe":
        """Return another recipe, to run as a step of this one."""
        document = Document.find(name, kind).change(changes)
        _add_settings(document, settings)
        return Recipe(document, _build(document), self.run_opts, self.command)

    def __enter__(self) -> "Recipe":
        return self

    def __exit__(self, *_: object) -> None:
        if distributed.is_distributed_initialized():
            # A gloo thread that frees its last tensor while Python exits aborts the process. So
            # let go of the DDP wrappers, which keep the group alive, and let the threads finish.
            gc.collect()
            time.sleep(0.5)
            torch.distributed.destroy_process_group()

    def output_folder(self, mark: str, result: str | None = None) -> Path:
        """Return the experiment's folder, which must be new or hold the file named ``mark``.

        If it holds the file named ``result``, the run is finished: only ``overwrite`` redoes it.
        """
        folder = Path(self.hparams.output_folder).expanduser()
        if not (folder / mark).exists():
            refuse_existing(folder, "This recipe did not make it: choose another --output_folder.")
        if result and not (self.hparams.overwrite or self.run_opts.debug):
            refuse_existing(folder / result, "Add --overwrite, or choose another --output_folder.")
        distributed.ddp_barrier()
        return folder / "debug" if self.run_opts.debug else folder

    def begin(self, folder: Path, mark: str) -> None:
        """Record the settings in the file named ``mark``, and start SpeechBrain's log."""
        for place in [folder.parent] * self.run_opts.debug + [folder]:
            if place == folder or not (place / mark).exists():
                distributed.run_on_main(write_text, [place / mark, self.document.text])
        sb.create_experiment_directory(folder, save_env_desc=False)


def _system(name: str) -> dict[str, Any]:
    return Document.find(name, "systems").values


def rank_and_size() -> tuple[int, int]:
    """Return this process's place among those of ``torchrun``, and their number."""
    if not distributed.is_distributed_initialized():
        return 0, 1
    return torch.distributed.get_rank(), torch.distributed.get_world_size()
