"""Put a front end before a module, and take it off again."""

import inspect
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from speechbrain.utils import checkpoints

from mixmax_sb.errors import InputError
from mixmax_sb.inference import hosts
from mixmax_sb.inference.front_end import FrontEnd
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.inference.joint import JointTraining
from mixmax_sb.inference.padding import AugmentedLengths
from mixmax_sb.kernels.graphs import recording, uncompiled

logger = logging.getLogger(__name__)

_LENGTHS = ("lengths", "length", "lens", "wav_lens", "wav_len")
"""What SpeechBrain's modules call their relative lengths."""
_ATTACHMENT = "_mixmax_sb_attachment"
"""The host's attribute for its ``Attachment``, which so follows it into a copy or a pickle."""
_WHISPER_ATTENUATION = 6.0
"""In dB. Whisper was trained on noisy speech, and makes more errors behind a strong denoiser."""


def front_end_for(host: torch.nn.Module, enhancer: Any, **settings: Any) -> FrontEnd:
    """Return the front end that ``attach`` puts before this host."""
    if hosts.is_whisper(hosts.receiver(host)):
        settings.setdefault("max_attenuation", _WHISPER_ATTENUATION)
    if rate := settings.pop("sample_rate", None) or hosts.sample_rate_of(host):
        settings["sample_rate"] = rate
    return FrontEnd(enhancer, **settings)


@checkpoints.register_checkpoint_hooks
class Attachment:
    """A front end on its host, as ``attach`` returns it.

    In a ``Checkpointer`` or a ``Pretrainer`` it stands for the front end.

    Arguments
    ---------
    host : torch.nn.Module
        The module that is called with the waveform.
    front_end : FrontEnd
        What the waveform passes first.
    training : JointTraining, optional
        Calls the front end, if that is being trained.
    augmented : AugmentedLengths, optional
        Gives the lengths where the host gets none.

    Example
    -------
    >>> attachment = attach(torch.nn.Identity())
    >>> attachment.remove()
    """

    def __init__(
        self,
        host: torch.nn.Module,
        front_end: FrontEnd,
        training: JointTraining | None = None,
        augmented: AugmentedLengths | None = None,
    ) -> None:
        self.host, self.front_end, self._training = host, front_end, training
        self._augmented, self._announced = augmented, False
        self._names = list(inspect.signature(host.forward).parameters)
        self._handles = [augmented.handle] if augmented else []
        added: dict[str, Any] = {_ATTACHMENT: self, "extra_repr": self._extra_repr}
        added["__prepare_scriptable__"] = front_end.__prepare_scriptable__
        if hosts.is_whisper(host):  # WhisperASR calls this without forward.
            added["_get_mel"] = self._get_mel
        else:
            self._handles.append(host.register_forward_pre_hook(self._pre_hook, with_kwargs=True))
        vars(host).update(added)
        self._added = list(added)

    def __repr__(self) -> str:
        return f"{self.front_end!r} before {type(self.host).__name__}"

    def _extra_repr(self) -> str:
        own = type(self.host).extra_repr(self.host)
        return f"{own}\nbehind {self.front_end!r}".lstrip()

    @uncompiled
    def _enhance(self, wavs: torch.Tensor, lengths: torch.Tensor | None = None) -> torch.Tensor:
        if recording():
            return self.front_end(wavs, lengths)
        if not self._announced:  # A recipe opens its log only after it has read its YAML.
            logger.info("Denoising with %r.", self)
            self._announced = True
        if lengths is None and self._augmented:
            lengths = self._augmented.of(wavs)
        run: Callable[..., torch.Tensor] = self._training or self.front_end
        return run(wavs, lengths)

    def _pre_hook(self, _host: torch.nn.Module, args: tuple, kwargs: dict[str, Any]) -> Any:
        given = {**dict(zip(self._names, args, strict=False)), **kwargs}
        lengths = next((given[name] for name in _LENGTHS if name in given), None)
        if args:
            return (self._enhance(args[0], lengths), *args[1:]), kwargs
        return args, {**kwargs, self._names[0]: self._enhance(kwargs[self._names[0]], lengths)}

    def _get_mel(self, wav: torch.Tensor) -> torch.Tensor:
        whisper: Any = type(self.host)
        return whisper._get_mel(self.host, self._enhance(wav))

    @checkpoints.mark_as_saver
    def _save(self, path: Path) -> None:
        self.front_end.save(path)

    @checkpoints.mark_as_loader
    @checkpoints.mark_as_transfer
    def _load(self, path: Path, end_of_epoch: bool = True) -> None:
        self.front_end.load(path)

    def _undo(self) -> None:
        for handle in self._handles:
            handle.remove()
        for name in self._added:
            del vars(self.host)[name]

    def remove(self) -> None:
        """Take the host's front end off again."""
        detach(self.host)


def attach(
    host: torch.nn.Module,
    enhancer: MixMaxEnhancement | str | Path | None = None,
    *,
    lengths_from: torch.nn.Module | None = None,
    train_in: Sequence[Any] | None = None,
    **settings: Any,
) -> Attachment:
    """Enhance the waveforms that reach ``host``, in place of any front end attached within it.

    The host keeps its class, its attributes and its ``state_dict``.

    Arguments
    ---------
    host : torch.nn.Module
        A module whose first argument is the waveform, or a ``Pretrained`` that has one.
    lengths_from : torch.nn.Module, optional
        The recipe's ``wav_augment``, whose lengths then serve a host that is passed none.
    train_in : list, optional
        To train the front end too: the recipe's ``modules``, its ``checkpointer``, and any
        ``ModuleList`` that it makes an optimiser from.
    enhancer, settings
        As for ``FrontEnd``. But ``sample_rate`` is by default the host's, and before Whisper
        ``max_attenuation`` is 6 dB.

    Returns
    -------
    Attachment
        Its ``remove`` takes the front end off again.

    Example
    -------
    >>> from speechbrain.lobes.features import Fbank
    >>> features, noise = Fbank(), torch.randn(1, 32000)
    >>> attachment = attach(features)
    >>> enhanced = features(noise).mean()
    >>> attachment.remove()
    >>> bool(enhanced < features(noise).mean() - 6)
    True
    """
    module = hosts.receiver(host)
    if any(isinstance(layer, FrontEnd) for layer in module.modules()):
        raise InputError("This host already has a FrontEnd among its layers.")
    if not isinstance(lengths_from, torch.nn.Module | None):
        raise InputError("lengths_from must be the recipe's augmenter: !ref <wav_augment>.")
    if train_in:
        settings["trainable"] = True
    front_end = front_end_for(host, enhancer, **settings)
    training = JointTraining(front_end, train_in) if train_in else None
    if front_end.enhancer.learning:
        hosts.pass_gradients(module)
        hosts.detach_statistics(module)
    detach(host)
    augmented = None if lengths_from is None else AugmentedLengths(lengths_from)
    attachment = Attachment(module, front_end, training, augmented)
    logger.info("Attached %r.", attachment)
    return attachment


def detach(host: torch.nn.Module) -> None:
    """Take off every front end that is attached to a host, or to a part or a copy of one."""
    for module in (host if isinstance(host, torch.nn.Module) else hosts.receiver(host)).modules():
        if attachment := vars(module).get(_ATTACHMENT):
            attachment._undo()
