"""The model file: tensors, the front end they were trained behind, and a format version."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from mixmax_sb.errors import InputError

if TYPE_CHECKING:
    from mixmax_sb.enhancer import Enhancer

FORMAT_VERSION = 1
MAX_BYTES = 1 << 30


def front_end(enhancer: Enhancer) -> dict[str, Any]:
    """Return the settings that the weights are valid for."""
    stft = enhancer.stft
    return {
        "sample_rate": stft.sample_rate,
        "frame_length": stft.frame_length,
        "window": stft.window,
        "normalised": enhancer.adaptation.normalises,
    }


def _weights(enhancer: Enhancer) -> dict[str, str]:
    """Map each tensor's name in the file, which no choice of stages changes, to its own."""
    names = enhancer.state_dict()
    return {name.removeprefix("inference.").removeprefix("prior."): name for name in names}


def save_model(enhancer: Enhancer, path: str | Path, **notes: str) -> None:
    """Write an enhancer's weights, and any ``notes``, which loading ignores."""
    state = enhancer.state_dict()
    weights = {key: state[name].detach().cpu().clone() for key, name in _weights(enhancer).items()}
    content = {"format": FORMAT_VERSION, "front_end": front_end(enhancer), "weights": weights}
    torch.save(content | notes, path)


def _load(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"The model file {path} is missing.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it holds more than the limit of {MAX_BYTES >> 20} MB")
            if archive.testzip():
                raise ValueError("a checksum fails")
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many kinds for a damaged pickle
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path} is truncated, damaged or not a model: {reason}") from error


def read_model(path: Path) -> dict[str, Any]:
    """Return what a model file holds."""
    content = _load(path)
    if not isinstance(content, dict) or not {"format", "front_end", "weights"} <= content.keys():
        raise InputError(f"{path} is not a mixmax_sb model.")
    if content["format"] != FORMAT_VERSION:
        raise InputError(
            f"{path} has format {content['format']}, and this release reads {FORMAT_VERSION}. "
            "Upgrade mixmax_sb."
        )
    return content


def load_model(enhancer: Enhancer, path: str | Path, end_of_epoch: bool = True) -> None:
    """Load weights strictly, as tensors only: a hook for ``Pretrainer`` and ``Checkpointer``."""
    content = read_model(Path(path))
    for setting, value in front_end(enhancer).items():
        if (trained := content["front_end"].get(setting)) != value:
            raise InputError(f"{path} was trained with {setting} {trained}; the YAML has {value}.")
    names, weights, own = _weights(enhancer), content["weights"], enhancer.state_dict()
    if odd := sorted(names.keys() ^ weights.keys()):
        raise InputError(f"{path} does not match the YAML: only one of them has {', '.join(odd)}.")
    for key, name in names.items():
        saved = weights[key]
        if not isinstance(saved, torch.Tensor) or not saved.isfinite().all():
            raise InputError(f"{path} is damaged: {key} is not a finite tensor.")
        if saved.shape != own[name].shape:
            raise InputError(
                f"{path} does not match the YAML: {key} has the shape {list(saved.shape)}, "
                f"not {list(own[name].shape)}."
            )
        if not saved.is_floating_point() and not saved.equal(own[name].cpu()):
            raise InputError(f"{path} does not match the YAML: {key} differ.")
    enhancer.load_state_dict({name: weights[key] for key, name in names.items()})


def transfer_model(
    enhancer: Enhancer, path: str | Path, loadable: torch.nn.Module
) -> dict[str, Any]:
    """Load a model file or the ``loadable``'s own ``state_dict``, and return what the file held."""
    content = _load(Path(path))
    if isinstance(content, dict) and content.keys() == loadable.state_dict().keys():
        loadable.load_state_dict(content)
    else:
        load_model(enhancer, path)
    return content
