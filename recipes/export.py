"""Write a trained model as a folder for ``from_hparams`` or the Hub.

    python recipes/export.py hparams/export/export.yaml --trained=results/gmm

``mixmax-sb export`` runs this file.
"""

import json
import shutil
from pathlib import Path

from speechbrain.utils import distributed
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.config.document import Document, variant
from mixmax_sb.config.hparams import Hparams
from mixmax_sb.errors import InputError
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.atomic import atomic, refuse_existing, write_text
from mixmax_sb.media.text import read_text
from mixmax_sb.runs.launch import launch
from mixmax_sb.training.card import model_card

FILES = {"hyperparams.yaml", "model.ckpt", "README.md"}


@distributed.main_process_only
def export(hparams: Hparams, run_opts: RunOptions) -> Path:
    """Write the folder, whole and proven to load, and return it."""
    trained = Path(hparams["trained"]).expanduser() / "model"
    target = Path(hparams["output_folder"]).expanduser()
    if not (trained / "training.json").is_file():
        raise InputError(
            f"{trained.parent} holds no finished training. Give the output_folder of a train "
            "command; if that was interrupted, run it again first."
        )
    if not hparams["overwrite"]:
        refuse_existing(target, "To replace an export, add --overwrite.")
    elif target.is_dir() and (others := sorted({p.name for p in target.iterdir()} - FILES)):
        raise InputError(
            f"{target} holds more than an export ({others[0]}), so it is not replaced."
        )

    # The system as it was trained, with a paper's variant and any other changes.
    system = Document(trained / "hyperparams.yaml")
    system.change(variant(hparams["variant"]) if hparams["variant"] else None)
    system.change(hparams["settings"])
    record = json.loads(read_text(trained / "training.json"))
    credits = read_text(hparams["credits"]) if hparams["credits"] else ""

    with atomic(target) as folder:
        write_text(folder / "hyperparams.yaml", system.text)
        shutil.copyfile(trained / "model.ckpt", folder / "model.ckpt")
        rate = MixMaxEnhancement.from_hparams(folder, run_opts={"device": "cpu"}).sample_rate
        card = model_card(hparams["name"] or target.name, record, rate, hparams["license"], credits)
        write_text(folder / "README.md", card)
    print(f"Exported to {target}")
    return target


if __name__ == "__main__":
    # parse_arguments, load_hyperpyyaml with the overrides, and ddp_init_group come first.
    raise SystemExit(launch("export", export))
