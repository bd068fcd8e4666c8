"""The second phase: gradient descent through the estimator, on mixtures."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import speechbrain as sb
import torch

from mixmax_sb.enhancer import Enhancer
from mixmax_sb.errors import InputError
from mixmax_sb.kernels.arrays import convert
from mixmax_sb.kernels.cellwise import fusion
from mixmax_sb.recipe import Recipe, rank_and_size
from mixmax_sb.stages.base import Frames, Scene
from mixmax_sb.stages.gain import Strength
from mixmax_sb.stages.timeline import CausalTimeline, Timeline
from mixmax_sb.training.loss import EnhancementLoss, Powers
from mixmax_sb.training.mixtures import Mixer
from mixmax_sb.training.phase import Phase, total

_CAUSAL_EVERY = 3  # batches: the one set of weights serves whole recordings and streams
_WARM_UP_STEPS = 50
_DECAY_SHARE = 0.6  # of the steps, over which the learning rate falls to zero


class Batch(NamedTuple):
    """Examples, analysed and adapted to. Neither has weights, so numba does both."""

    powers: Powers
    not_silent: torch.Tensor
    scene: Scene
    causal: bool


class MixtureBatches:
    """Batches of mixtures, each fixed by the seed and its place. Validation's never change."""

    def __init__(
        self, mixer: Mixer, enhancer: Enhancer, shape: tuple[int, int], seed: int, training: bool
    ) -> None:
        self.mixer, self.adaptation = mixer, enhancer.adaptation
        (self.steps, self.size), self.seed, self.training = shape, seed, training
        self.rank, self.processes = rank_and_size()
        if self.size < self.processes:
            raise InputError(f"batch_size must be at least the {self.processes} processes.")

    def _example(self, seed: tuple[int, ...], causal: bool) -> list[Any]:
        noisy, speech, rate = self.mixer.mix(seed)
        stft = self.mixer.stft
        frames, *parts = (
            stft.analyse(x[:, None], stft.hop(rate), padded=False)[1]
            for x in (noisy, speech, noisy - speech)
        )
        scene = self.adaptation(
            frames, (CausalTimeline if causal else Timeline)(frames.not_silent, stft.frame_rate)
        )
        return [frames.power, *(part.power for part in parts), frames.not_silent, *scene]

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, index: tuple[int, int]) -> Batch:
        epoch, step = index
        causal = step % _CAUSAL_EVERY == _CAUSAL_EVERY - 1
        examples = [
            self._example((self.seed, epoch * self.training, step, example), causal)
            for example in range(self.rank, self.size, self.processes)
        ]
        stacked = [torch.from_numpy(np.stack(arrays)) for arrays in zip(*examples, strict=True)]
        return Batch(Powers(*stacked[:3]), stacked[3], Scene(*stacked[4:]), causal)


class _Gains(torch.nn.Module):
    """The stages after the adaptation, as one module for ``DistributedDataParallel``."""

    def __init__(self, enhancer: Enhancer) -> None:
        super().__init__()
        self.inference, self.gain = enhancer.inference, enhancer.gain
        self.frame_rate, self.bin_hertz = enhancer.stft.frame_rate, enhancer.stft.bin_hertz
        # Clean recordings get no help from the gain rule here: the weights must learn to pass them.
        self.strength = Strength(enhancer.strength.max_attenuation, 1000, 2000)

    def forward(self, batch: Batch) -> torch.Tensor:
        power = batch.powers.noisy
        frames = Frames(power, batch.not_silent, power.new_ones(power.shape[-1]), self.bin_hertz)
        timeline = (CausalTimeline if batch.causal else Timeline)(batch.not_silent, self.frame_rate)
        belief = self.inference(frames, batch.scene, timeline, self.gain.moment)
        return self.gain(belief, batch.scene, timeline, self.strength)


class GradientPhase(Phase):
    """Trains whatever parameters the inference has: a network's, or the GMM's corrections."""

    measure = "loss"

    def __init__(self, enhancer: Enhancer, recipe: Recipe, folder: Path) -> None:
        settings = recipe.hparams
        loss = EnhancementLoss(enhancer.stft, settings.snr_weight, settings.envelope_weight)
        modules = {"gains": _Gains(enhancer), "loss": loss}
        super().__init__(enhancer, modules, recipe, folder, settings.gradient_epochs)

    def _compile(self) -> None:
        """With ``--compile``, fuse the loss here and each formula in ``compute_forward``."""
        if self.compile:
            self.modules.loss.compile()

    def init_optimizers(self) -> None:
        """Use Muon for a network's matrices, which it trains in fewer steps, and Adam elsewhere."""
        parameters = list(self.modules.parameters())
        matrices = [p for p in parameters if p.ndim == 2 and min(p.shape) > 2]
        others = [p for p in parameters if not any(p is matrix for matrix in matrices)]
        self.optimizers_dict: dict[str, Any] = {"adam": torch.optim.Adam(others, betas=(0.9, 0.98))}
        if matrices:
            muon = torch.optim.Muon(matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw")
            self.optimizers_dict["muon"] = muon
        self.checkpointer.add_recoverables(self.optimizers_dict)

    def on_fit_batch_start(self, batch: Batch, should_step: bool) -> None:
        done, steps = self.optimizer_step, self.counter.limit * self.hparams.steps_per_epoch
        factor = min((done + 1) / _WARM_UP_STEPS, 1, (1 - done / steps) / _DECAY_SHARE)
        for optimizer in self.optimizers_dict.values():
            optimizer.param_groups[0]["lr"] = factor * self.hparams.learning_rate

    def compute_forward(self, batch: Batch, stage: sb.Stage) -> torch.Tensor:
        batch = Batch(
            Powers(*(x.to(self.device) for x in batch.powers)),
            batch.not_silent.to(self.device),
            convert(batch.scene, torch.empty(0, device=self.device)),
            batch.causal,
        )
        with torch.autocast(self.device_type, enabled=False):
            with fusion(self.compile and stage == sb.Stage.TRAIN):
                gain = self.modules.gains(batch)
            return self.modules.loss(gain, batch.powers)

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
