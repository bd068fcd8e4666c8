"""The processes that share one command's files under ``torchrun``."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module
from typing import TypeVar

import torch

from mixmax_sb.runs.processes import rank_and_size

K = TypeVar("K")
V = TypeVar("V")

_PATIENCE = timedelta(days=30)  # One process may get a far longer file than the others.


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes for the block, if ``torchrun`` started this one."""
    if "LOCAL_RANK" not in os.environ:
        yield
        return
    import_module("torch.distributed.nn")  # before the group is made, as ``runs.launch`` explains
    torch.distributed.init_process_group("gloo", timeout=_PATIENCE)
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


def merged(own: dict[K, V]) -> dict[K, V]:
    """Wait for all processes, and return the union of what each gives."""
    if (processes := rank_and_size()[1]) == 1:
        return own
    shares: list[dict[K, V]] = [{} for _ in range(processes)]
    torch.distributed.all_gather_object(shares, own)
    return {key: value for share in shares for key, value in share.items()}
