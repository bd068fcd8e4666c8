"""The processes that ``torchrun`` starts."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# Imported after the group is made, as DDP would have it, this module keeps the group in its
# default arguments. Then gloo's threads outlive the interpreter, and may abort it as it exits.
import torch.distributed.nn
from speechbrain.utils import distributed
from speechbrain.utils.run_opts import RunOptions


@contextmanager
def process_group(run_opts: RunOptions) -> Iterator[None]:
    """Call SpeechBrain's ``ddp_init_group``, and end the group and its threads after the block."""
    distributed.ddp_init_group(run_opts)
    try:
        yield
    finally:
        if distributed.is_distributed_initialized():
            gc.collect()  # DDP's wrappers, which hold the group, lie in reference cycles.
            torch.distributed.destroy_process_group()


def rank_and_size() -> tuple[int, int]:
    """Return this process's place among the processes, and their number."""
    if not distributed.is_distributed_initialized():
        return 0, 1
    return torch.distributed.get_rank(), torch.distributed.get_world_size()


def total(tensor: torch.Tensor) -> torch.Tensor:
    """Return the sum over the processes."""
    return distributed.ddp_all_reduce(tensor, torch.distributed.ReduceOp.SUM)
