"""The steps that come before and after every recipe."""

import gc
import sys
from collections.abc import Callable, Sequence

# Imported after the group is made, as DDP would have it, this module keeps the group in its
# default arguments. Then gloo's threads outlive the interpreter, and may abort it as it exits.
import torch.distributed.nn
from speechbrain.utils import distributed

from mixmax_sb.config.options import load_recipe
from mixmax_sb.errors import reporting_errors


@reporting_errors
def launch(kind: str, recipe: Callable[..., object], arguments: Sequence[str] | None = None) -> int:
    """Run ``parse_arguments``, ``load_hyperpyyaml``, ``ddp_init_group`` and then a recipe.

    Arguments
    ---------
    kind : str
        The folder of ``hparams/`` that holds its packaged YAML.
    recipe : callable
        Takes the ``Hparams`` and the ``RunOptions``.
    arguments : list of str, optional
        By default the command line.

    Returns
    -------
    int
        The exit status.
    """
    hparams, run_opts = load_recipe(kind, sys.argv[1:] if arguments is None else arguments)
    distributed.ddp_init_group(run_opts)
    try:
        recipe(hparams, run_opts)
    finally:
        if distributed.is_distributed_initialized():
            gc.collect()  # DDP's wrappers, which hold the group, lie in reference cycles.
            torch.distributed.destroy_process_group()
    return 0
