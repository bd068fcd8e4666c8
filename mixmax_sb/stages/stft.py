"""Analysis and synthesis, at any sample rate."""

import math
from functools import cache
from typing import Any

import scipy.fft
import torch

from mixmax_sb.errors import InputError, choose
from mixmax_sb.kernels import framing
from mixmax_sb.maths.primitives import Array
from mixmax_sb.stages.base import Frames, Stage, cached

MAX_FRAME_LENGTH = 2048

_WINDOWS = {
    "root_hann": lambda size: torch.hann_window(size, dtype=torch.float64).sqrt(),
    "hann": lambda size: torch.hann_window(size, dtype=torch.float64),
    "hamming": lambda size: torch.hamming_window(size, dtype=torch.float64),
}

_fast_length = cache(scipy.fft.prev_fast_len)


class Stft(Stage):
    """Half-overlapping frames, put together again by Griffin and Lim's overlap-add.

    At another rate than the model's the frame keeps its duration, so the bins keep their
    frequencies and nothing is resampled.

    Arguments
    ---------
    sample_rate : int
        The model's rate in Hz.
    frame_length : int
        Samples in a frame at that rate.
    window : str
        ``root_hann``, ``hann`` or ``hamming``, for analysis and synthesis.

    Example
    -------
    >>> stft = Stft(16000, 512, "root_hann")
    >>> stft.hop(48000), stft.analyse(torch.ones(1, 48000, 2), 768)[1].power.shape
    (768, torch.Size([1, 64, 257]))
    """

    def __init__(self, sample_rate: int, frame_length: int, window: str) -> None:
        super().__init__()
        choose("window", window, _WINDOWS)
        if frame_length % 2 or not 128 <= frame_length <= MAX_FRAME_LENGTH:
            raise InputError(
                f"frame_length is {frame_length}; it must be even, from 128 to {MAX_FRAME_LENGTH}."
            )
        self.sample_rate, self.frame_length, self.window = sample_rate, frame_length, window
        self.bins, self.bin_hertz = frame_length // 2 + 1, sample_rate / frame_length
        self.frame_rate = 2 * sample_rate / frame_length

    def hop(self, sample_rate: int) -> int:
        """Return the samples from one frame to the next: half a frame."""
        if sample_rate == self.sample_rate:
            return self.frame_length // 2
        return _fast_length(int(sample_rate / self.frame_rate))

    @cached
    def _constants(self, hop: int) -> tuple[torch.Tensor, ...]:
        window = _WINDOWS[self.window](2 * hop)
        overlap = window.square() + window.square().roll(hop)
        return window, window / overlap, (torch.arange(self.bins) <= hop).float()

    def analyse(self, samples: Array, hop: int, padded: bool = True) -> tuple[Any, Frames]:
        """Return the spectra of ``[..., samples, channels]`` and the frames for the model.

        With ``padded``, two frames cover every sample. Without, only whole frames are cut.
        """
        window, _, below_nyquist = self._constants(samples, hop)
        length = samples.shape[-2]
        count = math.ceil(length / hop) + 1 if padded else length // hop - 1
        scale = (self.frame_length / len(window)) ** 2
        spectra, power, not_silent = framing.analyse(
            samples, window, -padded, count, self.bins, scale
        )
        return spectra, Frames(power, not_silent, below_nyquist, self.bin_hertz)

    def synthesise(
        self, base: Array, spectra: Any, gain: Array, hop: int, padded: bool = True
    ) -> Array:
        """Add to ``base``, the analysed samples, the change that a gain makes to them."""
        return framing.synthesise(base, spectra, gain, self._constants(base, hop)[1], -padded)
