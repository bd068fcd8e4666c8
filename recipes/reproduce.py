"""Run one paper's experiments, out of the recipes ``train`` and ``evaluate``.

    python recipes/reproduce.py hparams/reproduce/du_huo.yaml --data_folder=TIMIT --noizeus=NOIZEUS

Each paper's steps are in ``papers/``. ``mixmax-sb reproduce`` runs this file.
"""

from pathlib import Path

import speechbrain as sb
from mixmax_sb.recipes.papers.experiment import Experiment
from speechbrain.utils import distributed
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.config.hparams import Hparams
from mixmax_sb.media.atomic import write_text
from mixmax_sb.media.tables import markdown
from mixmax_sb.runs.folder import output_folder, save_hparams
from mixmax_sb.runs.launch import launch

TABLES = "tables.md"


def reproduce(hparams: Hparams, run_opts: RunOptions) -> Path:
    """Run the YAML's ``experiment``, and write its tables."""
    folder = output_folder(hparams, run_opts, TABLES)
    experiment = Experiment(hparams, run_opts, folder)
    save_hparams(hparams, folder)
    sb.create_experiment_directory(folder, save_env_desc=False)
    text = markdown(*hparams["experiment"](experiment))
    if distributed.if_main_process():
        write_text(folder / TABLES, text)
        print(f"{text}\nThese tables are in {folder / TABLES}")
    return folder


if __name__ == "__main__":
    # parse_arguments, load_hyperpyyaml with the overrides, and ddp_init_group come first.
    raise SystemExit(launch("reproduce", reproduce))
