"""Padding that augmentation has left other than zero, before a host that passes no lengths."""

from typing import Any

import torch

_BLOCK_SECONDS = 0.008
# Padding lasts this long, and all of it is this much softer than all but a share of the recording.
_LEAST_SECONDS, _POWER_RATIO, _SOFT_SHARE = 0.1, 2.0, 0.15
_LEAST_RECORDING_SECONDS = 0.3


def soft_tails(batch: torch.Tensor, sample_rate: int) -> torch.Tensor | None:
    """Return where ``[batch, samples, channels]`` looks like padding that is not zero, or None.

    The noise of a recording goes on through its pauses, so an end that is softer than they are
    is not part of it. The result is ``[batch, samples, 1]``, and false where a row ends in zeros.
    """
    size, length = round(_BLOCK_SECONDS * sample_rate), batch.shape[1]
    if len(batch) < 2 or length < (_LEAST_SECONDS + _LEAST_RECORDING_SECONDS) * sample_rate:
        return None
    power = batch.detach().float().unfold(1, 2 * size, size).square().mean((2, 3)).cpu()
    index = torch.arange(blocks := power.shape[1])
    loudest_after = power.flip(1).cummax(1).values.flip(1)
    as_soft = torch.searchsorted(power.sort().values, _POWER_RATIO * loudest_after, right=True)
    fits = (as_soft - (blocks - index) <= _SOFT_SHARE * index) & (power[:, -1:] > 0)
    fits &= index >= _LEAST_RECORDING_SECONDS / _BLOCK_SECONDS
    fits &= blocks - index >= _LEAST_SECONDS / _BLOCK_SECONDS
    if not fits.any():
        return None
    starts = torch.where(fits, index * size, length).amin(1, keepdim=True).to(batch.device)
    return (torch.arange(length, device=batch.device) >= starts)[..., None]


class AugmentedLengths:
    """Keeps the lengths that an augmenter returns, for when its waveforms reach the front end.

    Arguments
    ---------
    augmenter : torch.nn.Module
        Returns ``(waveforms, lengths)``, as SpeechBrain's ``Augmenter`` does.

    Example
    -------
    >>> kept = AugmentedLengths(augmenter := torch.nn.Identity())
    >>> wavs, _ = augmenter((torch.ones(1, 8), torch.tensor([0.5])))
    >>> kept.of(wavs), kept.of(2 * wavs)
    (tensor([0.5000]), None)
    """

    def __init__(self, augmenter: torch.nn.Module) -> None:
        self._last: tuple[torch.Tensor, ...] = ()
        self.handle = augmenter.register_forward_hook(self._keep)

    def _keep(self, _augmenter: torch.nn.Module, _inputs: Any, output: Any) -> None:
        wavs, lengths = output
        self._last = wavs.detach(), lengths

    def of(self, wavs: torch.Tensor) -> torch.Tensor | None:
        """Return the lengths, if these are the waveforms that the augmenter returned last."""
        if self._last and self._last[0].shape == wavs.shape and self._last[0].to(wavs).equal(wavs):
            return self._last[1]
        return None
