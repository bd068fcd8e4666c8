"""The enhancer as a layer in front of a recogniser."""

import copy
import logging
from contextlib import suppress
from pathlib import Path

import torch
from speechbrain.utils import checkpoints

from mixmax_sb.checkpoint import load_model, save_model, transfer_model
from mixmax_sb.config.document import Document
from mixmax_sb.config.packaged import bundled_models, released_systems
from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.errors import InputError
from mixmax_sb.inference.batches import (
    as_batch,
    plain,
    plain_rate,
    refuse_one_recording,
    without_padding,
)
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.inference.padding import soft_tails
from mixmax_sb.kernels.graphs import recording, uncompiled
from mixmax_sb.limits import check_format
from mixmax_sb.stages.gain import Strength

logger = logging.getLogger(__name__)

NAME = "front_end"
"""Among a recipe's modules, and in its checkpoints."""


@checkpoints.register_checkpoint_hooks
class FrontEnd(torch.nn.Module):
    """An enhancer set for recognisers, which suffer more from lost speech than from noise.

    It is a layer, and a step for a ``dataio`` pipeline. ``attach`` puts one before a module.

    Arguments
    ---------
    enhancer : MixMaxEnhancement, str or Path, optional
        A model, or a source for ``from_hparams``. The default is ``neural``.
    sample_rate : int
        Of the waveforms.
    max_attenuation : float
        In dB. What this leaves of the input is mixed back in (observation adding).
    full_below, none_above : float
        Between these estimated SNRs, in dB, the attenuation fades to nothing.
    trainable : bool
        Whether it has a copy of the model's weights as its own parameters. If not, it has nothing
        to train, move or cast, and an empty ``state_dict``.

    Example
    -------
    >>> noise = torch.randn(1, 32000)
    >>> bool(FrontEnd(max_attenuation=12)(noise).std() < 0.5)
    True
    """

    def __init__(
        self,
        enhancer: MixMaxEnhancement | str | Path | None = None,
        sample_rate: int = 16000,
        max_attenuation: float = 20.0,
        full_below: float = 12.0,
        none_above: float = 24.0,
        trainable: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(enhancer, MixMaxEnhancement):
            with torch.random.fork_rng(devices=[]):  # A seeded recipe keeps its random numbers.
                enhancer = MixMaxEnhancement.from_hparams(enhancer, run_opts={"device": "cpu"})
        strength = Strength(*map(plain, (max_attenuation, full_below, none_above)))
        self.job = Job(plain_rate(sample_rate), strength)
        check_format(self.job.sample_rate, 1)
        self.source, self.trainable = enhancer.source, trainable
        self.system = enhancer.system.text if hasattr(enhancer, "system") else ""
        stages = enhancer.enhancer
        if trainable:
            stages = self.stages = _trainable_copy(stages, self.job.sample_rate)
        self._unregistered = (stages,)  # In a tuple it is no submodule.

    @property
    def enhancer(self) -> Enhancer:
        """The stages."""
        return self._unregistered[0]

    def _settings(self) -> str:
        values = {"sample_rate": self.job.sample_rate, **vars(self.job.strength)}
        return ", ".join(f"{name}={value:g}" for name, value in values.items())

    def __repr__(self) -> str:
        return f"FrontEnd({self.source!r}, {self._settings()}{', trainable=True' * self.trainable})"

    def __prepare_scriptable__(self) -> None:
        raise InputError(
            "torch.jit.script cannot compile a mixmax_sb front end. Use torch.jit.trace, "
            "torch.export or torch.compile; in a recipe, leave its host out of jit_module_keys."
        )

    @checkpoints.mark_as_saver
    def save(self, path: str | Path) -> None:
        """Write a model file, with the settings and the YAML that ``export`` needs."""
        save_model(self.enhancer, path, system=self.system, settings=self._settings())

    @checkpoints.mark_as_loader
    @checkpoints.mark_as_transfer
    def load(self, path: str | Path, end_of_epoch: bool = True) -> None:
        """Take the weights from a model file, and warn if it was saved under other settings."""
        try:
            saved = transfer_model(self.enhancer, path, self).get("settings")
        except InputError:
            if self.source not in bundled_models() or not self._take_released_system(path):
                raise
            saved = transfer_model(self.enhancer, path, self).get("settings")
        if saved and saved != self._settings():
            logger.warning("%s was saved with %s, and is loaded into %r.", path, saved, self)

    def _take_released_system(self, path: str | Path) -> bool:
        """A release may give a bundled name, or the default, to another system than the file's."""
        if not (found := _released_system_of(path)):
            return False
        if self.trainable:  # The optimiser already has the present weights.
            raise InputError(
                f"{path} is of another system than {self.source} is now. Make it a model, with "
                f"mixmax-sb export --trained={path}, and give attach that folder as its enhancer."
            )
        logger.warning("%s is of another system than %s is now. It is kept.", path, self.source)
        system, stages = found
        stages.inference.estimator = self.enhancer.inference.estimator
        self.source, self.system, self._unregistered = str(path), system.text, (stages,)
        return True

    def forward(self, wavs: torch.Tensor, lengths: torch.Tensor | None = None) -> torch.Tensor:
        """Enhance ``[time]``, ``[batch, time]`` or ``[batch, time, channels]``."""
        return self._enhance(wavs, lengths)

    @uncompiled
    def _enhance(self, wavs: torch.Tensor, lengths: torch.Tensor | None) -> torch.Tensor:
        batch = as_batch(wavs[None] if getattr(wavs, "ndim", 0) == 1 else wavs)
        refuse_one_recording(wavs)
        guessing = lengths is None and not recording()
        if not guessing or (tails := soft_tails(batch, self.job.sample_rate)) is None:
            return self.enhancer(without_padding(batch, lengths), self.job).reshape(wavs.shape)
        # A tail is enhanced as a recording of its own, so that a wrong guess loses nothing.
        enhanced, rows = self.enhancer(batch * ~tails, self.job), tails[:, -1, 0]
        apart = torch.zeros_like(enhanced)
        apart[rows] = self.enhancer((batch * tails)[rows], self.job)
        return torch.where(tails, apart, enhanced).reshape(wavs.shape)


def _released_system_of(path: str | Path) -> tuple[Document, Enhancer] | None:
    """Search the package's systems, since the YAML within a file could run any code."""
    for system in map(Document, released_systems()):
        with suppress(InputError), torch.random.fork_rng(devices=[]):
            load_model(stages := system.build()["enhancer"], path)
            return system, stages.eval().requires_grad_(False)
    return None


def _trainable_copy(enhancer: Enhancer, sample_rate: int) -> Enhancer:
    stages = copy.deepcopy(enhancer).train().requires_grad_()
    # DDP would wait in vain for gradients of what only streams or higher rates use.
    idle = [getattr(stage, "stand_in", None) for stage in stages.modules()]
    idle += [stages.upper_band] * (stages.stft.hop(sample_rate) < stages.stft.bins)
    for part in filter(None, idle):
        part.requires_grad_(False)
    if not any(weights.requires_grad for weights in stages.parameters()):
        raise InputError("This model has no weights that gradients could train.")
    return stages
