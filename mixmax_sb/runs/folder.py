"""A recipe's output folder. No recipe writes into one that it did not make."""

from pathlib import Path

from speechbrain.utils import distributed
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.config.hparams import Hparams
from mixmax_sb.media.atomic import refuse_existing, write_text


def output_folder(hparams: Hparams, run_opts: RunOptions, result: str | None = None) -> Path:
    """Return the run's folder, which must be new or hold this recipe's saved YAML.

    If it holds the file named ``result``, the run is finished: only ``overwrite`` redoes it.
    """
    folder = Path(hparams["output_folder"]).expanduser()
    if not (folder / f"{hparams.kind}.yaml").exists():
        refuse_existing(folder, "This recipe did not make it: choose another --output_folder.")
    if result and not (hparams["overwrite"] or run_opts.debug):
        refuse_existing(folder / result, "Add --overwrite, or choose another --output_folder.")
    distributed.ddp_barrier()
    return folder / "debug" if run_opts.debug else folder


def save_hparams(hparams: Hparams, folder: Path) -> None:
    """Save the YAML with its overrides, which marks the folder as this recipe's."""
    name, top = f"{hparams.kind}.yaml", Path(hparams["output_folder"]).expanduser()
    if distributed.if_main_process():
        for place in {folder} if (top / name).exists() else {folder, top}:
            write_text(place / name, hparams.document.text)
    distributed.ddp_barrier()
