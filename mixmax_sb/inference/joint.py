"""A front end that is trained together with its recogniser."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from speechbrain.utils.checkpoints import Checkpointer
from torch.nn.parallel import DistributedDataParallel

from mixmax_sb.errors import InputError
from mixmax_sb.inference.front_end import NAME, FrontEnd
from mixmax_sb.inference.hosts import detach_statistics

logger = logging.getLogger(__name__)

_PATIENCE = 100  # batches, by which any gradient accumulation has led to a step
_PLACES = dict | torch.nn.ModuleDict | torch.nn.ModuleList | Checkpointer


class JointTraining:
    """Enters a trainable front end in a recipe, and calls it so that all processes agree.

    Arguments
    ---------
    front_end : FrontEnd
        With ``trainable=True``.
    places : list
        The recipe's ``modules``, its ``Checkpointer``, and any ``ModuleList`` that it makes an
        optimiser from.

    Example
    -------
    >>> training = JointTraining(FrontEnd(trainable=True), [modules := {}])
    >>> list(modules), training(torch.randn(1, 8000), None).requires_grad
    (['front_end'], True)
    """

    def __init__(self, front_end: FrontEnd, places: Sequence[Any]) -> None:
        if not isinstance(places, list | tuple) or not all(isinstance(x, _PLACES) for x in places):
            raise InputError(
                "train_in must list the recipe's modules, its checkpointer, and any ModuleList "
                "that it makes an optimiser from: [!ref <modules>, !ref <checkpointer>]."
            )
        self.front_end, self._batches = front_end, 0
        self._shared: DistributedDataParallel | None = None
        for place in places:
            named = place.recoverables if isinstance(place, Checkpointer) else place
            for part in named.values() if isinstance(named, dict) else [named]:
                if isinstance(part, torch.nn.Module):
                    detach_statistics(part)
            if isinstance(place, torch.nn.ModuleList):
                place.append(front_end)
                continue
            if NAME in named and not isinstance(named[NAME], FrontEnd):
                raise InputError(f"The recipe already has something named {NAME}. Rename that.")
            if isinstance(place, Checkpointer):
                place.add_recoverable(NAME, front_end)
            else:
                place[NAME] = front_end

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_shared": None}

    def _watch(self) -> None:
        """Say so if no optimiser has the weights, which nothing else would show."""
        self._batches += 1
        if self._batches not in (1, _PATIENCE):
            return
        weights = torch.nn.utils.parameters_to_vector(self.front_end.parameters()).detach().cpu()
        if self._batches == 1:
            self._start = weights
        elif weights.equal(self._start):
            logger.warning(
                "The front end has not changed in %d batches. Add to train_in the ModuleList that "
                "the recipe's init_optimizers uses, such as !ref <model>.",
                _PATIENCE,
            )

    def __call__(self, wavs: torch.Tensor, lengths: torch.Tensor | None) -> torch.Tensor:
        if not self.front_end.enhancer.learning:
            return self.front_end(wavs, lengths)
        self._watch()
        if self._shared is None and torch.distributed.is_initialized():
            # The Brain wraps it too, but a wrapper averages gradients only if it is called.
            self._shared = DistributedDataParallel(self.front_end)
        return (self._shared or self.front_end)(wavs, lengths)
