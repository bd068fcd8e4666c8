"""Analysis and synthesis, at any sample rate."""

from functools import cache
from typing import Any

import scipy.fft
import torch

from mixmax_sb.errors import InputError, choose
from mixmax_sb.kernels import framing
from mixmax_sb.maths.primitives import Array
from mixmax_sb.stages.base import Change, Frames, Stage, cached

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
    >>> stft.hop(48000), stft.analyse(torch.ones(1, 48000), 768)[1].power.shape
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
        self.upper_bins = frame_length  # to three times the Nyquist frequency: 24 kHz from 8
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
        below_nyquist = (torch.arange(self.bins + self.upper_bins) <= hop).float()
        return window, window / overlap, *below_nyquist.split([self.bins, self.upper_bins])

    def analyse(
        self,
        samples: Array,
        hop: int,
        padded: bool = True,
        phase_bins: int = 0,
        upper: bool = False,
    ) -> tuple[Any, Frames]:
        """Cut one channel into frames.

        Arguments
        ---------
        samples : Array
            ``[..., samples]``.
        hop : int
            From ``hop``.
        padded : bool
            Whether two frames cover every sample. If not, only whole frames are cut.
        phase_bins : int
            How many bins ``Frames.parts`` has.
        upper : bool
            Whether to fill ``Frames.upper``, if the audio reaches above the model's band.

        Returns
        -------
        spectra, Frames
            The first is for ``synthesise``, and the second for the stages.
        """
        window, _, below_nyquist, upper_below_nyquist = self._constants(samples, hop)
        length = samples.shape[-1]
        count = (length + hop - 1) // hop + 1 if padded else length // hop - 1
        scale = (self.frame_length / len(window)) ** 2
        spectra, power, not_silent = framing.analyse(
            samples, window, -padded, count, self.bins, scale
        )
        parts, above = framing.parts(spectra, phase_bins) if phase_bins else (), None
        if upper and hop >= self.bins:
            upper_power = framing.power(spectra, self.bins, self.upper_bins, scale)
            above = Frames(upper_power, not_silent, upper_below_nyquist, self.bin_hertz)
        return spectra, Frames(power, not_silent, below_nyquist, self.bin_hertz, parts, above)

    def synthesise(
        self, base: Array, spectra: Any, change: Change, hop: int, padded: bool = True
    ) -> Array:
        """Make a change to the spectra, and add its effect to ``base``, the analysed samples."""
        return framing.synthesise(base, spectra, *change, self._constants(base, hop)[1], -padded)
