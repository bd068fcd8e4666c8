"""Time the models beside other denoisers. Run it on an idle machine.

    python recipes/benchmark.py hparams/benchmark/benchmark.yaml --data_folder=noisy

The sections are in ``benchmarks/``. ``mixmax-sb benchmark`` runs this file.
"""

from pathlib import Path

import speechbrain as sb
import torch
from mixmax_sb.benchmarks import enhancing, files, surroundings
from mixmax_sb.benchmarks.bench import Bench
from mixmax_sb.benchmarks.timing import machine, threads
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.config.document import listed
from mixmax_sb.config.hparams import Hparams
from mixmax_sb.errors import InputError, choose
from mixmax_sb.media.atomic import write_text
from mixmax_sb.media.tables import markdown
from mixmax_sb.runs.folder import output_folder, save_hparams
from mixmax_sb.runs.launch import launch

TABLES = "benchmark.md"
SECTIONS = {own.__name__: own for part in (enhancing, files, surroundings) for own in part.SECTIONS}


def benchmark(hparams: Hparams, run_opts: RunOptions) -> Path:
    """Run the chosen sections, and print and save their tables."""
    sections = [choose("section", name, SECTIONS) for name in listed(hparams["sections"])]
    if hparams["rounds"] < 1:
        raise InputError("rounds must be at least 1.")
    if run_opts.device != "cpu" and enhancing.device not in sections:
        sections.append(enhancing.device)

    torch.manual_seed(0)
    folder = output_folder(hparams, run_opts, TABLES)
    bench = Bench(hparams, run_opts, folder)
    save_hparams(hparams, folder)
    sb.create_experiment_directory(folder, save_env_desc=False)

    parts = [f"{machine()}\n"]
    print(parts[0])
    with threads(1):
        for section in sections:
            parts.append(markdown(*section(bench)))
            print(parts[-1], flush=True)
    write_text(folder / TABLES, "\n".join(parts))
    return folder


if __name__ == "__main__":
    # parse_arguments, load_hyperpyyaml with the overrides, and ddp_init_group come first.
    raise SystemExit(launch("benchmark", benchmark))
