"""Find a finished model to export: in a run, a folder, the package or a recogniser's checkpoint."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from mixmax_sb.checkpoint import read_model
from mixmax_sb.config.document import Document
from mixmax_sb.config.packaged import bundled_models
from mixmax_sb.errors import InputError
from mixmax_sb.inference.front_end import NAME
from mixmax_sb.media.atomic import write_text
from mixmax_sb.media.text import read_text


class Trained(NamedTuple):
    """A model's parts."""

    system: Document
    weights: Path
    record: dict[str, Any] | None = None
    """Of the training, if the train recipe did that."""
    card: str = ""
    """The model card that it already has."""
    settings: str = ""
    """Of the front end, if it was trained with a recogniser."""


def find_trained(source: str, scratch: Path) -> Trained:
    """Return what ``--trained`` names. A checkpoint's YAML is written into ``scratch``."""
    given = Path(source).expanduser()
    if (saved := given if given.is_file() else given / f"{NAME}.ckpt").is_file():
        if not (content := read_model(saved)).get("system"):
            raise InputError(
                f"{saved} holds weights alone. Give the folder that also has its YAML."
            )
        write_text(path := scratch / "hyperparams.yaml", content["system"])
        return Trained(Document(path), saved, settings=content["settings"])
    for folder in given / "model", given, Path(bundled_models().get(source, given)):
        if (folder / "hyperparams.yaml").is_file() and (folder / "model.ckpt").is_file():
            record, card = (folder / name for name in ("training.json", "README.md"))
            return Trained(
                Document(folder / "hyperparams.yaml"),
                folder / "model.ckpt",
                json.loads(read_text(record)) if record.is_file() else None,
                read_text(card) if card.is_file() else "",
            )
    if inside := sorted([*given.glob(f"*/{NAME}.ckpt"), *given.glob(f"*/*/{NAME}.ckpt")]):
        raise InputError(f"Choose one of the checkpoints in {given}, such as {inside[-1].parent}.")
    raise InputError(
        f"{given} holds no finished training. Give the output_folder of a train command, a model's "
        f"folder, a checkpoint with a {NAME}.ckpt, or one of {', '.join(bundled_models())}. If a "
        "training was interrupted, run it again first."
    )
