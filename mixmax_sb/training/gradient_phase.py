"""The second phase: gradient descent through the estimator, on mixtures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import speechbrain as sb
import torch
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.enhancer import Enhancer
from mixmax_sb.errors import InputError
from mixmax_sb.kernels.arrays import convert
from mixmax_sb.kernels.cellwise import fusion
from mixmax_sb.runs.processes import rank_and_size, total
from mixmax_sb.stages.base import Frames, Scene
from mixmax_sb.stages.gain import Strength
from mixmax_sb.stages.timeline import CausalTimeline, Timeline
from mixmax_sb.training.loss import Powers
from mixmax_sb.training.phase import Phase
from mixmax_sb.training.schedule import schedule_at

_CAUSAL_EVERY = 3  # batches: the one set of weights serves whole recordings and streams
_VALID_STEPS = 6


class Batch(NamedTuple):
    """Examples, analysed and adapted to. Neither has weights, so numba does both."""

    powers: Powers
    not_silent: torch.Tensor
    scene: Scene
    causal: bool


class MixtureBatches:
    """Batches of mixtures, each fixed by the seed and its place. Validation's never change.

    Arguments
    ---------
    mixer : object
        Its ``mix(seed)`` returns a noisy signal, its speech and their rate, the same for the same
        tuple of integers. All examples last equally long.
    enhancer : Enhancer
        Gives the analysis and the adaptation.
    hparams : dict
        With ``seed``, ``batch_size`` and ``steps_per_epoch``.
    training : bool
        False for validation.
    """

    def __init__(
        self, mixer: Any, enhancer: Enhancer, hparams: Mapping[str, Any], training: bool
    ) -> None:
        self.mixer, self.stft, self.adaptation = mixer, enhancer.stft, enhancer.adaptation
        self.size, self.seed, self.training = hparams["batch_size"], hparams["seed"], training
        steps = hparams["steps_per_epoch"]
        self.steps = steps if training else min(steps, _VALID_STEPS)
        self.rank, self.processes = rank_and_size()
        if self.size < self.processes:
            raise InputError(f"batch_size must be at least the {self.processes} processes.")

    def _example(self, seed: tuple[int, ...], causal: bool) -> list[Any]:
        noisy, speech, rate = self.mixer.mix(seed)
        stft = self.stft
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


def is_matrix(parameter: torch.Tensor) -> bool:
    """Tell a network's weight matrix from a bias, or from a pair of the GMM's corrections."""
    return parameter.ndim == 2 and min(parameter.shape) > 2


class GradientPhase(Phase):
    """Trains whatever parameters the inference has: a network's, or the GMM's corrections.

    Arguments
    ---------
    enhancer : Enhancer
        The system.
    hparams : dict
        With ``loss``, ``optimizers`` and ``scheduler``, as in ``hparams/train/neural.yaml``. The
        loss is a module, or makes one from the ``Stft``; from the gains and the ``Powers`` it
        returns one value an example.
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
        modules = {"gains": _Gains(enhancer), "loss": loss}
        super().__init__(enhancer, modules, hparams, run_opts, folder, hparams["gradient_epochs"])
        self.optimizer_choices, self.make_scheduler = hparams["optimizers"], hparams["scheduler"]

    def _compile(self) -> None:
        """With ``--compile``, fuse the loss here and each formula in ``compute_forward``."""
        if self.compile:
            self.modules.loss.compile()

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
