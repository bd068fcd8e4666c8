"""Scans of float32 samples: for their peak, and for the zeros that pad them."""

import numpy as np
import torch

from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.compiling import compiled
from mixmax_sb.kernels.graphs import recording

_SCAN = 512  # samples at a time, in the search for the last sound


@compiled
def _largest(bits: Buffer) -> int:
    """Magnitudes sort as their bit patterns do, with infinity and then NaN on top."""
    largest = np.int32(0)
    for i in range(len(bits)):
        largest = max(largest, np.int32(bits[i] & np.int32(0x7FFFFFFF)))
    return int(largest)


def peak(samples: Buffer) -> float:
    """Return the largest magnitude, or NaN if there is one."""
    if on_loops(samples):
        return float(np.int32(_largest(samples.reshape(-1).view(np.int32))).view(np.float32))
    return float(samples.detach().abs().amax())


@compiled
def _last_sound(bits: Buffer) -> int:
    """It reads bits, since a comparison of floats in a loop may take NaN for zero."""
    end = len(bits)
    while end > _SCAN and not _largest(bits[end - _SCAN : end]):
        end -= _SCAN
    while end and not _largest(bits[end - 1 : end]):
        end -= 1
    return end


def sounding_length(samples: np.ndarray) -> int:
    """Return the length of float32 ``[samples, channels]`` without the zeros at their end."""
    return -(-_last_sound(samples.reshape(-1).view(np.int32)) // samples.shape[1])


def keep_padding(enhanced: Buffer, samples: Buffer) -> Array:
    """Return ``enhanced``, with zeros wherever ``samples`` have only zeros left."""
    if not on_loops(samples):
        sounds = (samples != 0).any(-1, keepdim=True).long()
        return enhanced * (sounds.cumsum(1) - sounds < sounds.sum(1, keepdim=True))
    enhanced[sounding_length(samples) :] = 0
    return enhanced


def zero_beyond(batch: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
    """Return ``[batch, samples, channels]`` with zeros from each recording's end on."""
    if batch.is_cpu and not (batch.requires_grad or recording()):  # A scan is quicker than a copy.
        pairs = zip(batch.float().contiguous().numpy(), ends.tolist(), strict=True)
        if not any(sounding_length(samples[end:]) for samples, end in pairs):
            return batch
    beyond = torch.arange(batch.shape[1], device=batch.device) >= ends.to(batch.device)[:, None]
    return batch.masked_fill(beyond[..., None], 0)
