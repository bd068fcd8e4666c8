"""Write a trained model as a folder for ``from_hparams`` or the Hub, and as ONNX graphs.

    python recipes/export.py hparams/export/export.yaml --trained=results/gmm

``mixmax-sb export`` runs this file.
"""

import shutil
from pathlib import Path

from speechbrain.utils import distributed
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.config.document import variant
from mixmax_sb.config.hparams import Hparams
from mixmax_sb.errors import InputError
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.inference.onnx_graphs import STREAM, WHOLE, onnx_graphs
from mixmax_sb.media.atomic import atomic, refuse_existing, write_text
from mixmax_sb.media.text import read_text
from mixmax_sb.runs.launch import launch
from mixmax_sb.training.card import model_card
from mixmax_sb.training.trained import find_trained

FILES = {"hyperparams.yaml", "model.ckpt", "README.md", WHOLE, STREAM}


@distributed.main_process_only
def export(hparams: Hparams, run_opts: RunOptions) -> Path:
    """Write the folder, whole and proven to load, and return it."""
    target = Path(hparams["output_folder"]).expanduser()
    if not hparams["overwrite"]:
        refuse_existing(target, "To replace an export, add --overwrite.")
    elif target.is_dir() and (others := sorted({p.name for p in target.iterdir()} - FILES)):
        raise InputError(
            f"{target} holds more than an export ({others[0]}), so it is not replaced."
        )
    credits = read_text(hparams["credits"]) if hparams["credits"] else ""

    with atomic(target) as folder:
        # The system as it was trained, with a paper's variant and any other changes.
        trained = find_trained(hparams["trained"], folder)
        system = trained.system.change(variant(hparams["variant"]) if hparams["variant"] else None)
        write_text(folder / "hyperparams.yaml", system.change(hparams["settings"]).text)
        shutil.copyfile(trained.weights, folder / "model.ckpt")
        model = MixMaxEnhancement.from_hparams(folder, run_opts={"device": "cpu"})

        name = hparams["name"] or target.name
        card = model_card(name, trained, model.sample_rate, hparams["license"], credits)
        write_text(folder / "README.md", card)
        if hparams.get("onnx"):
            for file, graph in onnx_graphs(model.enhancer).items():
                (folder / file).write_bytes(graph)
            if not (folder / STREAM).exists():
                print(f"There is no {STREAM}: this model learns from the whole recording.")
    print(f"Exported to {target}")
    return target


if __name__ == "__main__":
    # parse_arguments, load_hyperpyyaml with the overrides, and ddp_init_group come first.
    raise SystemExit(launch("export", export))
