"""What the two phases of training share: a ``Brain`` that survives a kill."""

import json
import logging
import shutil
import time
from collections.abc import Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

import speechbrain as sb
import torch
from speechbrain.utils import checkpoints, distributed
from speechbrain.utils.epoch_loop import EpochCounter
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.checkpoint import load_model, save_model
from mixmax_sb.enhancer import Enhancer

logger = logging.getLogger(__name__)


class AtomicCheckpointer(checkpoints.Checkpointer):
    """Writes a checkpoint aside and then moves it in: SpeechBrain's own marks it valid first.

    Its arguments are those of ``Checkpointer``.
    """

    checkpoints_dir: Path

    def save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        folder, aside = self.checkpoints_dir, self.checkpoints_dir / "partial"
        distributed.run_on_main(shutil.rmtree, [aside, True])
        self.checkpoints_dir = aside
        try:
            saved = super().save_checkpoint(*args, **kwargs)
        finally:
            self.checkpoints_dir = folder
        distributed.ddp_barrier()
        if saved:
            saved.path.rename(folder / f"CKPT+{time.time_ns()}")
            aside.rmdir()
        distributed.ddp_barrier()


@checkpoints.register_checkpoint_hooks
class History:
    """Each epoch's figures, and the time that training has taken over all its runs.

    Example
    -------
    >>> history = History()
    >>> history.epochs.append({"train": 1.5, "valid": 1.7})
    >>> history.seconds < 60
    True
    """

    def __init__(self) -> None:
        self.epochs: list[dict[str, float]] = []
        self._origin = time.monotonic()

    @property
    def seconds(self) -> float:
        """The time taken."""
        return time.monotonic() - self._origin

    @checkpoints.mark_as_saver
    def _save(self, path: Path) -> None:
        if distributed.if_main_process():
            path.write_text(json.dumps([self.epochs, self.seconds]))

    @checkpoints.mark_as_loader
    def _load(self, path: Path, end_of_epoch: bool) -> None:
        self.epochs, seconds = json.loads(path.read_text())
        self._origin = time.monotonic() - seconds


class _Remaining(torch.utils.data.Sampler):
    """Yields ``(epoch, step)`` for the steps of this epoch that a phase has not yet taken."""

    def __init__(self, phase: "Phase", steps: int) -> None:
        self.phase, self.steps = phase, steps

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return ((self.phase.counter.current, step) for step in range(self.phase.step, self.steps))


class Phase(sb.Brain):
    """A ``Brain`` over datasets whose items are whole batches, indexed by ``(epoch, step)``.

    Each process takes its part of every batch, so their number does not change the result.
    A subclass sets ``measure``, and calls ``end_epoch`` after validation.

    Arguments
    ---------
    enhancer : Enhancer
        Whose weights each checkpoint holds.
    modules, hparams, run_opts
        As for any ``Brain``.
    folder : Path
        For the checkpoints.
    epochs : int
        In all, with those of earlier runs.
    """

    measure: str
    """What the logged figures are."""

    def __init__(
        self,
        enhancer: Enhancer,
        modules: dict[str, Any],
        hparams: Mapping[str, Any],
        run_opts: RunOptions,
        folder: Path,
        epochs: int,
    ) -> None:
        self.counter, self.history = EpochCounter(epochs), History()
        checkpointer = AtomicCheckpointer(folder, {"epoch": self.counter, "history": self.history})
        save = distributed.main_process_only(save_model)
        checkpointer.add_recoverable("model", enhancer, load_model, save)
        super().__init__(modules, None, hparams, run_opts, checkpointer)
        self.workers = hparams["workers"]

    def run(self, train: Sized, valid: Sized) -> History:
        """Train, from the last checkpoint if there is one."""
        loaders: list[Any] = [
            torch.utils.data.DataLoader(
                batches,  # type: ignore[arg-type]
                batch_size=None,
                sampler=_Remaining(self, len(batches)),
                num_workers=self.workers,
                persistent_workers=self.workers > 0,
                pin_memory=self.device_type == "cuda",
            )
            for batches in (train, valid)
        ]
        self.fit(self.counter, *loaders)
        return self.history

    def end_epoch(self, train: float, valid: float) -> None:
        """Log an epoch's figures and save a checkpoint."""
        self.history.epochs.append({"train": train, "valid": valid})
        if distributed.if_main_process():
            epoch = self.counter.current
            logger.info("Epoch %d, %s: train %.4f, valid %.4f", epoch, self.measure, train, valid)
        self.checkpointer.save_and_keep_only(importance_keys=[], verbosity=logging.DEBUG)
