"""The processes that ``torchrun`` starts."""

import torch
from speechbrain.utils import distributed


def rank_and_size() -> tuple[int, int]:
    """Return this process's place among the processes, and their number."""
    if not distributed.is_distributed_initialized():
        return 0, 1
    return torch.distributed.get_rank(), torch.distributed.get_world_size()


def total(tensor: torch.Tensor) -> torch.Tensor:
    """Return the sum over the processes."""
    return distributed.ddp_all_reduce(tensor, torch.distributed.ReduceOp.SUM)
