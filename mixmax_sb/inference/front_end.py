"""The enhancer in front of a recogniser."""

import inspect
from pathlib import Path
from typing import Any

import torch
from speechbrain.inference.interfaces import Pretrained
from torch.nn.parallel import DistributedDataParallel

from mixmax_sb.enhancer import Job
from mixmax_sb.errors import InputError
from mixmax_sb.inference.batches import (
    as_batch,
    plain,
    plain_rate,
    refuse_one_recording,
    without_padding,
)
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.stages.gain import Strength

_LENGTHS = ("lengths", "length", "lens", "wav_lens", "wav_len")
"""What SpeechBrain's modules call their relative lengths."""
_ATTACHMENT = "_mixmax_sb_attachment"
"""The host's attribute for its ``Attachment``, which so follows it into a copy or a pickle."""
_FIRST_MODULES = ("whisper", "encoder", "compute_features")
"""The module that sees the waveform, in each of SpeechBrain's interfaces."""
_WHISPER_ATTENUATION = 6.0
"""In dB. Whisper was trained on noisy speech, and makes more errors behind a strong denoiser."""


class FrontEnd(torch.nn.Module):
    """An enhancer set for recognisers, which suffer more from lost speech than from noise.

    It is a layer with no weights of its own to save, train or cast, and a step for a ``dataio``
    pipeline. ``attach`` puts one before a module.

    Arguments
    ---------
    enhancer : MixMaxEnhancement, str or Path, optional
        A model, or a source for ``from_hparams``. The default is ``gmm``.
    sample_rate : int
        Of the waveforms.
    max_attenuation : float
        In dB. What this leaves of the input is mixed back in (observation adding).
    full_below, none_above : float
        Between these estimated SNRs, in dB, the attenuation fades to nothing.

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
    ) -> None:
        super().__init__()
        if not isinstance(enhancer, MixMaxEnhancement):
            enhancer = MixMaxEnhancement.from_hparams(enhancer, run_opts={"device": "cpu"})
        self._unregistered = (enhancer.enhancer,)  # In a tuple it is no submodule.
        strength = Strength(*map(plain, (max_attenuation, full_below, none_above)))
        self.job = Job(plain_rate(sample_rate), strength)

    def forward(self, wavs: torch.Tensor, lengths: torch.Tensor | None = None) -> torch.Tensor:
        """Enhance ``[time]``, ``[batch, time]`` or ``[batch, time, channels]``."""
        batch = as_batch(wavs[None] if getattr(wavs, "ndim", 0) == 1 else wavs)
        refuse_one_recording(wavs)
        return self._unregistered[0](without_padding(batch, lengths), self.job).reshape(wavs.shape)


class _PreHook:
    """Enhances the first argument of a module's ``forward``."""

    def __init__(self, front_end: FrontEnd, host: torch.nn.Module) -> None:
        self.front_end, self.names = front_end, list(inspect.signature(host.forward).parameters)

    def __call__(self, _host: torch.nn.Module, args: tuple, kwargs: dict[str, Any]) -> Any:
        given = {**dict(zip(self.names, args, strict=False)), **kwargs}
        lengths = next((given[name] for name in _LENGTHS if name in given), None)
        if args:
            return (self.front_end(args[0], lengths), *args[1:]), kwargs
        return args, {**kwargs, self.names[0]: self.front_end(kwargs[self.names[0]], lengths)}


class _WhisperMel:
    """Stands in for Whisper's ``_get_mel``, which ``WhisperASR`` calls without ``forward``."""

    def __init__(self, front_end: FrontEnd, host: Any) -> None:
        self.front_end, self.host = front_end, host

    def __call__(self, wav: torch.Tensor) -> torch.Tensor:
        return type(self.host)._get_mel(self.host, self.front_end(wav))


def _receiver(host: Any) -> Any:
    """Return the module that is called with the waveform."""
    if isinstance(host, Pretrained):
        if not (names := [name for name in _FIRST_MODULES if name in host.mods]):
            raise InputError(
                f"Attach to the module that takes the waveform, one of mods: {list(host.mods)}. "
                "For StreamingASR, feed it from enhance_chunk."
            )
        host = host.mods[names[0]]
    if not isinstance(host, torch.nn.Module):
        raise InputError(f"The host must be a torch module, not {type(host).__name__}.")
    if type(host).__name__ == "StreamingFeatureWrapper":
        raise InputError("This host gets overlapping chunks. Feed it from enhance_chunk instead.")
    return host.module if isinstance(host, DistributedDataParallel) else host


def _is_whisper(module: torch.nn.Module) -> bool:
    return hasattr(module, "_get_mel")


def front_end_for(host: torch.nn.Module, enhancer: Any, **settings: Any) -> FrontEnd:
    """Return the front end that ``attach`` puts before this host."""
    if _is_whisper(_receiver(host)):
        settings = {"max_attenuation": _WHISPER_ATTENUATION, **settings}
    return FrontEnd(enhancer, **settings)


class Attachment:
    """A front end on its host, as ``attach`` returns it.

    Arguments
    ---------
    host : torch.nn.Module
        The module that is called with the waveform.
    front_end : FrontEnd
        What the waveform passes first.

    Example
    -------
    >>> attachment = attach(torch.nn.Identity())
    >>> attachment.remove()
    """

    def __init__(self, host: Any, front_end: FrontEnd) -> None:
        self.host, self.handle = host, None
        if _is_whisper(host):
            host._get_mel = _WhisperMel(front_end, host)
        else:
            hook = _PreHook(front_end, host)
            self.handle = host.register_forward_pre_hook(hook, with_kwargs=True)
        vars(host)[_ATTACHMENT] = self

    def remove(self) -> None:
        """Take the host's front end off again."""
        detach(self.host)


def attach(
    host: torch.nn.Module, enhancer: MixMaxEnhancement | str | Path | None = None, **settings: Any
) -> Attachment:
    """Enhance the waveforms that reach ``host``, in place of any front end it already has.

    The host keeps its class, its attributes and its ``state_dict``.

    Arguments
    ---------
    host : torch.nn.Module
        A module whose first argument is the waveform, or a ``Pretrained`` that has one.
    enhancer, settings
        As for ``FrontEnd``, but before Whisper ``max_attenuation`` is by default 6 dB.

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
    module, front_end = _receiver(host), front_end_for(host, enhancer, **settings)
    detach(module)
    return Attachment(module, front_end)


def detach(host: torch.nn.Module) -> None:
    """Take the front end off a host, or off a copy of one. Without one, do nothing."""
    module = _receiver(host)
    if (attachment := vars(module).pop(_ATTACHMENT, None)) and attachment.handle:
        attachment.handle.remove()
    elif attachment:
        del module._get_mel
