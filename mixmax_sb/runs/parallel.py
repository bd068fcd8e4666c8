"""Map a function over items on all cores, and over the processes of ``torchrun``."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from speechbrain.utils.run_opts import RunOptions
from tqdm import tqdm

from mixmax_sb.errors import InputError
from mixmax_sb.runs.processes import rank_and_size


def _guarded(function: Callable[[Any], Any], item: Any) -> Any:
    try:
        return function(item)
    except InputError as error:  # Raised in a worker, it would reach the user inside a traceback.
        return InputError(str(error))


def map_in_parallel(
    function: Callable[[Any], Any], items: Sequence[Any], workers: int | None, run_opts: RunOptions
) -> list:
    """Give every process all the results, in order. No ``workers`` means one a core."""
    rank, size = rank_and_size()
    own: Any = items[rank::size]
    if workers is None:
        workers = torch.get_num_threads() if run_opts.device == "cpu" else 0
        workers = min(workers, len(own), os.cpu_count() or 1)
    work, workers = partial(_guarded, function), workers if workers > 1 else 0
    loader = torch.utils.data.DataLoader(own, None, num_workers=workers, collate_fn=work)
    results = []
    for result in tqdm(loader, unit="utterance", disable=rank > 0 or run_opts.noprogressbar):
        if isinstance(result, InputError):
            raise result
        results.append(result)
    gathered = [results] * size
    if size > 1:
        torch.distributed.all_gather_object(gathered, results)
    return [gathered[index % size][index // size] for index in range(len(items))]
