"""A run resumes only with the settings, the system and the data that it began with."""

import json
from pathlib import Path
from typing import Any

from speechbrain.utils import distributed

from mixmax_sb.config.document import Document, essence, tag_of
from mixmax_sb.config.hparams import Hparams, open_recipe, packaged_settings
from mixmax_sb.errors import InputError
from mixmax_sb.media.atomic import write_text
from mixmax_sb.runs.folder import save_hparams

# These may differ. The system and the data are compared by content, wherever they come from.
_FREE = {"output_folder", "workers", "ckpt_interval_minutes", "system", "settings"}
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


def begin_or_resume(
    folder: Path, hparams: Hparams, system: Document, data: dict[str, Any], last_phase: str
) -> None:
    """Refuse a folder whose checkpoints are of another experiment, and record this one.

    Only the ``last_phase``, ``em`` or ``gradient``, may have another number of epochs.
    """
    path, record = folder / "run.json", {"system": essence(system.text), **data}
    if path.exists() and any(folder.glob("*/CKPT+*")):
        free = {*_FREE, *packaged_settings("systems"), f"{last_phase}_epochs"}
        free |= set() if "training pairs" in data else {"pair_mixer"}
        before = _settings(open_recipe("train", folder / "train.yaml"), free)
        now = _settings(hparams.document, free) | record
        for name, part in json.loads(path.read_text()).items():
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
    distributed.run_on_main(write_text, [path, json.dumps(record, indent=1)])
