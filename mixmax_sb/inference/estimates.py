"""What the stages find in a recording, for users to look at."""

from typing import NamedTuple

import numpy as np
import torch

from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.errors import InputError
from mixmax_sb.kernels.arrays import broadcast
from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.limits import check_format, check_samples
from mixmax_sb.maths.bands import LOG_BIAS
from mixmax_sb.maths.primitives import Value, exp, formula
from mixmax_sb.stages.timeline import Timeline


class Estimates(NamedTuple):
    """What the enhancer finds in a recording, as ``[frames, bins]`` tensors."""

    presence: torch.Tensor
    """The probability that speech dominates the bin."""
    noise: torch.Tensor
    """The noise's mean power, on the scale of ``power``."""
    power: torch.Tensor
    """The recording's power, averaged over its channels."""
    times: torch.Tensor
    """Each frame's centre in seconds."""
    frequencies: torch.Tensor
    """Each bin's frequency in Hz."""


@formula
def _noise_power(mean: Value, channel: Value) -> Value:
    return exp(mean - LOG_BIAS) * channel


def estimates(enhancer: Enhancer, samples: np.ndarray, job: Job) -> Estimates:
    """Return what the stages find in ``[samples, channels]``."""
    check_format(job.sample_rate, samples.shape[1])
    check_samples(samples)
    if not len(samples):
        raise InputError("The recording is empty.")
    hop, clip = enhancer.stft.hop(job.sample_rate), enhancer.clip_frames(job, samples)
    parts = []
    for read, keep in enhancer.spans(len(samples), job.sample_rate):
        frames = enhancer.stft.analyse(samples[read], hop)[1]
        timeline = Timeline(frames.not_silent, enhancer.stft.frame_rate)
        scene = enhancer.adaptation(frames, timeline, clip)
        belief = enhancer.inference(frames, scene, timeline, "presence")
        noise = cellwise(_noise_power, broadcast(belief.noise, belief.y), scene.channel)
        rows = slice(keep.start // hop, -(-keep.stop // hop))
        parts.append([x[rows, : hop + 1] for x in (belief.value, noise, frames.power)])
    presence, noise, power = (torch.from_numpy(np.concatenate(x)) for x in zip(*parts, strict=True))
    times = torch.arange(len(power)) * (hop / job.sample_rate)
    frequencies = torch.arange(power.shape[1]) * (job.sample_rate / (2 * hop))
    return Estimates(presence, noise, power, times, frequencies)
