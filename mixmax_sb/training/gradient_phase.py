"""The second phase: gradient descent through the estimator, on mixtures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import speechbrain as sb
import torch
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.enhancer import Enhancer
from mixmax_sb.errors import InputError
from mixmax_sb.kernels.arrays import convert
from mixmax_sb.kernels.cellwise import fusion
from mixmax_sb.runs.processes import rank_and_size, total
from mixmax_sb.stages.estimators import make_estimator
from mixmax_sb.stages.gain import Strength
from mixmax_sb.training.mixture_batches import Batch
from mixmax_sb.training.phase import Phase
from mixmax_sb.training.replay import Replay
from mixmax_sb.training.schedule import schedule_at


class _Enhance(torch.nn.Module):
    """The stages but the adaptation, as one call for ``DistributedDataParallel``."""

    def __init__(self, enhancer: Enhancer) -> None:
        super().__init__()
        self.enhancer = enhancer
        # No fade helps with clean recordings here: the weights must learn to pass them.
        self.strength = Strength(enhancer.strength.max_attenuation)

    def forward(self, batch: Batch) -> torch.Tensor:
        enhancer, noisy = self.enhancer, batch.waveforms[0][..., None]
        hop = enhancer.stft.hop(batch.rate)
        spectra, [frames] = enhancer.analyse(noisy, hop)
        timeline = batch.timeline(frames.not_silent, enhancer.stft.frame_rate)
        own = enhancer.inference.estimator
        enhancer.inference.estimator = make_estimator(batch.estimator) if batch.estimator else own
        try:
            change = enhancer.change(frames, batch.scene, timeline, self.strength)
        finally:
            enhancer.inference.estimator = own
        return torch.as_tensor(enhancer.synthesise(noisy, spectra, [change], hop))[..., 0]


def is_matrix(parameter: torch.Tensor) -> bool:
    """Tell a network's weight matrix from a bias, or from a pair of the GMM's corrections."""
    return parameter.ndim == 2 and min(parameter.shape) > 2


class GradientPhase(Phase):
    """Trains whatever parameters the stages have: a network's, or the GMM's corrections.

    Arguments
    ---------
    enhancer : Enhancer
        The system.
    hparams : dict
        With ``loss``, ``optimizers`` and ``scheduler``, as in ``hparams/train/neural.yaml``. The
        loss is a module, or makes one from the ``Stft``; from the enhanced, the clean and the
        noisy waveforms and their rate it returns one value an example.
    run_opts : RunOptions
        SpeechBrain's.
    folder : Path
        For the checkpoints.
    """

    measure = "loss"

    def __init__(
        self, enhancer: Enhancer, hparams: Mapping[str, Any], run_opts: RunOptions, folder: Path
    ) -> None:
        if not isinstance(loss := hparams["loss"], torch.nn.Module):
            loss = loss(enhancer.stft)
        modules = {"enhance": _Enhance(enhancer), "loss": loss}
        super().__init__(enhancer, modules, hparams, run_opts, folder, hparams["gradient_epochs"])
        self.find_unused_parameters = True  # A batch may skip the backward layer or the upper band.
        self.optimizer_choices, self.make_scheduler = hparams["optimizers"], hparams["scheduler"]
        self.replay = None
        if hparams.get("cuda_graphs"):
            alone = rank_and_size()[1] == self.grad_accumulation_factor == 1
            if not (self.device_type == "cuda" and alone and self.precision == "fp32"):
                raise InputError(
                    "cuda_graphs needs one process on CUDA, in fp32, that accumulates no gradients."
                )
            self.replay = Replay(self._loss, enhancer, self.device)

    def _compile(self) -> None:
        """Leave ``--compile`` to ``compute_forward``, which fuses each formula apart."""

    def init_optimizers(self) -> None:
        """Give each parameter to the first optimiser that selects it."""
        left = list(self.modules.parameters())
        self.optimizers_dict: dict[str, Any] = {}
        for name, choice in self.optimizer_choices.items():
            selects = choice.get("select") or (lambda _: True)
            own, left = [p for p in left if selects(p)], [p for p in left if not selects(p)]
            if own:
                self.optimizers_dict[name] = choice["opt_class"](own)
        if left:
            raise InputError(
                "The last of the optimizers must take all parameters: drop its select."
            )
        self.checkpointer.add_recoverables(self.optimizers_dict)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.schedulers = [
            schedule_at(self.make_scheduler, optimizer, self.optimizer_step)
            for optimizer in self.optimizers_dict.values()
        ]

    def optimizers_step(self) -> None:
        super().optimizers_step()
        for scheduler in self.schedulers:
            scheduler.step()

    def fit_batch(self, batch: Batch) -> torch.Tensor:
        if self.replay is None:
            return super().fit_batch(batch)
        loss = self.replay(batch)
        self.optimizers_step()
        self.check_loss_isfinite(loss)  # only now, since it waits for the GPU
        return loss.cpu()

    def _loss(self, batch: Batch) -> torch.Tensor:
        losses = self.compute_forward(batch, sb.Stage.TRAIN)
        return self.compute_objectives(losses, batch, sb.Stage.TRAIN)

    def compute_forward(self, batch: Batch, stage: sb.Stage) -> torch.Tensor:
        batch = convert(batch, torch.empty(0, device=self.device))
        noisy, speech, emphasis = batch.waveforms
        fusing = fusion(self.compile and stage == sb.Stage.TRAIN, fixed_shapes=True)
        with torch.autocast(self.device_type, enabled=False), fusing:
            waveforms = self.modules.enhance(batch), speech, noisy
            return self.modules.loss(*(emphasis * x for x in waveforms), batch.rate)

    def compute_objectives(
        self, losses: torch.Tensor, batch: Batch, stage: sb.Stage
    ) -> torch.Tensor:
        """Return this process's part of the batch's mean, such that the processes' mean is it."""
        return losses.sum() * (rank_and_size()[1] / self.hparams.batch_size)

    def on_stage_end(self, stage: sb.Stage, stage_loss: float, epoch: int | None = None) -> None:
        loss = float(total(torch.tensor(stage_loss, device=self.device))) / rank_and_size()[1]
        if stage == sb.Stage.TRAIN:
            self._train_loss = loss
        else:
            self.end_epoch(self._train_loss, loss)
