"""The folder of a trained model: ``hyperparams.yaml``, ``model.ckpt`` and ``training.json``."""

import json
import tempfile
from pathlib import Path
from typing import Any

from mixmax_sb.checkpoint import load_model, save_model
from mixmax_sb.config.document import Document
from mixmax_sb.enhancer import Enhancer
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.atomic import atomic, write_text


def save_folder(folder: Path, system: Document, enhancer: Enhancer, record: dict[str, Any]) -> None:
    """Write a model and the record of its training, whole or not at all."""
    with atomic(folder) as model:
        write_text(model / "hyperparams.yaml", system.text)
        write_text(model / "training.json", json.dumps(record, indent=1))
        save_model(enhancer, model / "model.ckpt")


def first_system(name: str, start_from: str) -> Document:
    """Return the named system. With a model to start from, a packaged name gives way to its own."""
    if start_from and not Path(name).is_file():
        return MixMaxEnhancement.from_hparams(start_from, run_opts={"device": "cpu"}).system
    return Document.find(name, "systems")


def start_from(source: str, enhancer: Enhancer) -> dict[str, Any]:
    """Take over a model's weights, and return the record of its training if that is at hand."""
    model = MixMaxEnhancement.from_hparams(source, run_opts={"device": "cpu"})
    with tempfile.TemporaryDirectory() as scratch:  # through a file, for its strict checks
        save_model(model.enhancer, path := Path(scratch, "start_from.ckpt"))
        load_model(enhancer, path)
    record = Path(source, "training.json")
    return json.loads(record.read_text()) if record.is_file() else {}
