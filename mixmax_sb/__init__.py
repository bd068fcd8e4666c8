"""Speech denoising for SpeechBrain with MixMax models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mixmax_sb.front_end import attach
    from mixmax_sb.interface import MixMaxEnhancement
    from mixmax_sb.resources import bundled_model

__all__ = ["MixMaxEnhancement", "attach", "bundled_model"]

# Imported on first use, so that the command's --help does not wait for torch.
_HOMES = {"MixMaxEnhancement": "interface", "attach": "front_end", "bundled_model": "resources"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
