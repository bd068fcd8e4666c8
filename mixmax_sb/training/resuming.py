"""A run resumes only with the settings, the system and the data that it began with."""

import json
from pathlib import Path
from typing import Any

from speechbrain.utils import distributed

from mixmax_sb.config.document import Document, dump, essence, tag_of
from mixmax_sb.config.hparams import Hparams, open_recipe, packaged_settings
from mixmax_sb.config.packaged import packaged_hparams
from mixmax_sb.errors import InputError
from mixmax_sb.media.atomic import write_text
from mixmax_sb.runs.folder import save_hparams

_SYSTEM = "system.yaml"
# These may differ. The system and the data are compared by content, wherever they come from.
_FREE = {"output_folder", "workers", "ckpt_interval_minutes", "cuda_graphs", "system", "settings"}
_FREE |= {"data_folder", "data_root", "speech", "noise", "rooms", "corpus", "clean", "noisy"}


def _settings(document: Document, free: set[str]) -> dict[str, Any]:
    values = document.inlined()
    return {k: _spelt(v) for k, v in values.items() if k not in free and v not in (None, "")}


def _spelt(value: Any) -> Any:
    """Return a value so that two spellings of it, such as 1e-3 and 0.001, are equal."""
    if isinstance(value, dict):
        return tag_of(value), {key: _spelt(item) for key, item in value.items()}
    if isinstance(value, list):
        return tag_of(value), [_spelt(item) for item in value]
    return (tag_of(value), str(value)) if tag_of(value) else value


def _record(folder: Path) -> dict[str, Any]:
    """Return what a run with checkpoints began with, or nothing."""
    path = folder / "run.json"
    return json.loads(path.read_text()) if path.exists() and any(folder.glob("*/CKPT+*")) else {}


def _request(hparams: Hparams) -> str:
    """Spell out how a recipe asks for its system."""
    return essence(dump([str(hparams.get("start_from") or hparams["system"]), hparams["settings"]]))


def earlier_system(folder: Path, hparams: Hparams) -> Document | None:
    """Return the system that a run began with, if it asked for it by the same packaged name.

    A release may have given that name to another system since.
    """
    name, began = str(hparams.get("start_from") or hparams["system"]), _record(folder)
    if name not in packaged_hparams("systems") or not began:
        return None
    if began.get("request") == _request(hparams) and (folder / _SYSTEM).is_file():
        system = Document(folder / _SYSTEM)
    elif "request" not in began and (path := packaged_hparams("systems/earlier").get(name)):
        system = Document(path).change(hparams["settings"], must_match=False)
    else:
        return None
    return system if essence(system.text) == essence(began["system"]) else None


def begin_or_resume(
    folder: Path, hparams: Hparams, system: Document, data: dict[str, Any], last_phase: str
) -> None:
    """Refuse a folder whose checkpoints are of another experiment, and record this one.

    Only the ``last_phase``, ``em`` or ``gradient``, may have another number of epochs.
    """
    record = {"system": essence(system.text), **data}
    if began := _record(folder):
        free = {*_FREE, *packaged_settings("systems"), f"{last_phase}_epochs"}
        free |= set() if "training pairs" in data else {"pair_mixer"}
        before = _settings(open_recipe("train", folder / "train.yaml"), free)
        now = _settings(hparams.document, free) | record
        for name, part in began.items():
            if name == "system":
                before[name] = essence(part)
            elif isinstance(part, dict) and "digest" in part:
                before[name] = data.get(name, {}) | part  # Release 0.1.0 saved no "content".
        if changed := [name for name in now | before if before.get(name) != now.get(name)]:
            raise InputError(
                f"{folder} holds a run with another {', '.join(changed)}. Resume it with its own "
                "train.yaml and data, or choose another --output_folder."
            )
    distributed.ddp_barrier()
    save_hparams(hparams, folder)
    distributed.run_on_main(write_text, [folder / _SYSTEM, system.text])
    text = json.dumps(record | {"request": _request(hparams)}, indent=1)
    distributed.run_on_main(write_text, [folder / "run.json", text])
