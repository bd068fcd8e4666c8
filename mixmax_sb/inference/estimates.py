"""What the stages find in a recording, for users to look at."""

import math
from typing import NamedTuple

import numpy as np
import torch

from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.errors import InputError
from mixmax_sb.kernels.cellwise import broadcast, cellwise
from mixmax_sb.limits import check_format, check_samples
from mixmax_sb.maths.bands import LOG_BIAS
from mixmax_sb.maths.primitives import Value, exp, formula
from mixmax_sb.stages import FilterGain
from mixmax_sb.stages.base import Frames
from mixmax_sb.stages.gain import Strength
from mixmax_sb.stages.timeline import Timeline


class Estimates(NamedTuple):
    """What the enhancer finds in a recording, as ``[frames, bins]`` means over its channels."""

    presence: torch.Tensor
    """The probability that speech dominates the bin."""
    noise: torch.Tensor
    """The noise's mean power, on the scale of ``power``."""
    power: torch.Tensor
    """The recording's power."""
    times: torch.Tensor
    """Each frame's centre in seconds."""
    frequencies: torch.Tensor
    """Each bin's frequency in Hz."""


@formula
def _noise_power(mean: Value, channel: Value) -> Value:
    return exp(mean - LOG_BIAS) * channel


def _of_channel(enhancer: Enhancer, frames: Frames, clip: Frames | None) -> np.ndarray:
    timeline = Timeline(frames.not_silent, enhancer.stft.frame_rate)
    scene = enhancer.adaptation(frames, timeline, clip)
    belief = enhancer.inference(frames, scene, timeline, "presence")
    noise = cellwise(_noise_power, broadcast(belief.noise, belief.y), scene.channel)
    presence = belief.value
    if isinstance(enhancer.gain, FilterGain):  # It corrects the presence, which is then its gain.
        presence = enhancer.gain(belief, scene, timeline, Strength(math.inf)).gain
    return np.array([presence, noise, frames.power])


def estimates(enhancer: Enhancer, samples: np.ndarray, job: Job) -> Estimates:
    """Return what the stages find in ``[samples, channels]``."""
    check_format(job.sample_rate, samples.shape[1])
    check_samples(samples)
    if not len(samples):
        raise InputError("The recording is empty.")
    hop, clips = enhancer.stft.hop(job.sample_rate), enhancer.clip_frames(job, samples)
    parts = []
    for read, keep in enhancer.spans(len(samples), job.sample_rate):
        channels = zip(
            enhancer.analyse(enhancer.centred(samples[read]), hop)[1], clips, strict=True
        )
        found = np.mean([_of_channel(enhancer, *channel) for channel in channels], 0)
        parts.append(found[:, keep.start // hop : -(-keep.stop // hop), : hop + 1])
    presence, noise, power = torch.from_numpy(np.concatenate(parts, 1))
    times = torch.arange(len(power)) * (hop / job.sample_rate)
    frequencies = torch.arange(power.shape[1]) * (job.sample_rate / (2 * hop))
    return Estimates(presence, noise, power, times, frequencies)
