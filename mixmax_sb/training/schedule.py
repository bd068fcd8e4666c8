"""Learning rates over the steps of a run."""

import warnings
from collections.abc import Callable

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler


def trapezoid(step: int, steps: int, warm_up_steps: int, decay_share: float) -> float:
    """A factor for ``LambdaLR``: it rises, holds, and falls to zero over the last ``decay_share``.

    Example
    -------
    >>> [trapezoid(step, 8, 2, 0.5) for step in range(8)]
    [0.5, 1.0, 1.0, 1.0, 1.0, 0.75, 0.5, 0.25]
    """
    return min((step + 1) / warm_up_steps, 1.0, (1 - step / steps) / decay_share)


def schedule_at(make: Callable[..., LRScheduler], optimizer: Optimizer, step: int) -> LRScheduler:
    """Return a torch scheduler that has taken ``step`` steps.

    It is replayed and not saved, so that a run resumed with more epochs gets the longer schedule.
    """
    for group in optimizer.param_groups:
        group["lr"] = group["initial_lr"] = optimizer.defaults["lr"]
    scheduler = make(optimizer)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*before `optimizer.step")
        for _ in range(step):
            scheduler.step()
    return scheduler
