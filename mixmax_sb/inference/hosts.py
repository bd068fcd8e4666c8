"""What must be known about the modules that a front end goes before."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from speechbrain.inference.interfaces import Pretrained
from speechbrain.processing.features import InputNormalization
from torch.nn.parallel import DataParallel, DistributedDataParallel

from mixmax_sb.errors import InputError

_FIRST_MODULES = ("whisper", "encoder", "compute_features")
"""The module that sees the waveform, in each of SpeechBrain's interfaces."""
_WRAPPED = ("adapted_model", "_orig_mod")
"""Where an ``AdaptedModel`` and a compiled module keep the module that they pass calls on to."""
_RATES = ("sample_rate", "sampling_rate", "orig_freq")
"""What SpeechBrain's features, the Hugging Face wrappers and resamplers call their input's rate."""


def _unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    if isinstance(module, DataParallel | DistributedDataParallel):
        return _unwrapped(module.module)
    inner = [child for name, child in module.named_children() if name in _WRAPPED]
    return _unwrapped(inner[0]) if inner else module


def receiver(host: Any) -> torch.nn.Module:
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
    if type(module := _unwrapped(host)).__name__ == "StreamingFeatureWrapper":
        raise InputError("This host gets overlapping chunks. Feed it from enhance_chunk instead.")
    return module


def is_whisper(module: torch.nn.Module) -> bool:
    """Return whether the module is SpeechBrain's wrapper of Whisper."""
    return hasattr(type(module), "_get_mel")


def _rate_holders(host: Any) -> Iterator[Any]:
    if isinstance(host, Pretrained):  # These say what it resamples its files to.
        hparams = getattr(host, "hparams", None)
        yield from (getattr(hparams, "audio_normalizer", None), hparams)
    for module in receiver(host).modules():
        yield from (module, vars(module).get("feature_extractor"))


def sample_rate_of(host: Any) -> Any:
    """Return the first rate that the host or a part of it states, or None."""
    rates = (getattr(holder, name, None) for holder in _rate_holders(host) for name in _RATES)
    return next(filter(None, rates), None)


def pass_gradients(host: torch.nn.Module) -> None:
    """Let gradients through a Hugging Face host to its input. Its frozen weights stay frozen."""
    for module in host.modules():
        own, kinds = vars(module), type(module).__mro__  # By name: transformers is optional.
        wrapper = any(kind.__name__ == "HFTransformersInterface" for kind in kinds)
        if wrapper and not any(x.requires_grad for x in module.parameters()):
            own["freeze"] = False  # It would run under no_grad. A Filterbank's means other things.
        if kinds[0].__module__.startswith("transformers.") and own.get("_requires_grad"):
            own["_requires_grad"] = False  # wav2vec2 would take its input for a leaf.


def _update_statistics(normaliser: InputNormalization, *arguments: Any) -> None:
    with torch.no_grad():
        type(normaliser)._update_global_stats(normaliser, *arguments)


def detach_statistics(module: torch.nn.Module) -> None:
    """Keep gradients out of global normalisers, which would tie each batch to all before it."""
    for part in module.modules():
        if isinstance(part, InputNormalization):
            vars(part)["_update_global_stats"] = partial(_update_statistics, part)
