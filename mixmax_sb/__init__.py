"""Speech denoising for SpeechBrain with MixMax models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mixmax_sb.errors import InputError

if TYPE_CHECKING:
    from mixmax_sb.config.packaged import bundled_model
    from mixmax_sb.inference.attachment import attach, detach
    from mixmax_sb.inference.front_end import FrontEnd
    from mixmax_sb.inference.interface import MixMaxEnhancement

__all__ = ["FrontEnd", "InputError", "MixMaxEnhancement", "attach", "bundled_model", "detach"]

# Imported on first use, so that the command's --help does not wait for torch.
_HOMES = {
    "MixMaxEnhancement": "inference.interface",
    "FrontEnd": "inference.front_end",
    "attach": "inference.attachment",
    "detach": "inference.attachment",
    "bundled_model": "config.packaged",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
