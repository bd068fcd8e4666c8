"""Analysis and synthesis, at any sample rate."""

from functools import cache

import scipy.fft
import torch

from mixmax_sb.errors import InputError, choose
from mixmax_sb.kernels import framing
from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.kernels.framing import TINY_POWER, Spectra
from mixmax_sb.kernels.linear import Matrix, project
from mixmax_sb.kernels.shifts import extend, window
from mixmax_sb.maths.primitives import Array, Value, formula, maximum
from mixmax_sb.stages.base import Change, Frames, Stage, fixed

MAX_FRAME_LENGTH = 2048

_WINDOWS = {
    "root_hann": lambda size: torch.hann_window(size, dtype=torch.float64).sqrt(),
    "hann": lambda size: torch.hann_window(size, dtype=torch.float64),
    "hamming": lambda size: torch.hamming_window(size, dtype=torch.float64),
}

_fast_length = cache(scipy.fft.prev_fast_len)


@formula
def _power(real: Value, imaginary: Value, scale: Value) -> Value:
    return (real * real + imaginary * imaginary) * scale + TINY_POWER


@formula
def _change(
    real: Value, imaginary: Value, gain: Value, more_real: Value, more_imaginary: Value
) -> tuple[Value, Value]:
    """Adding the change, rather than the result, keeps a gain of 1 exact."""
    return real * (gain - 1.0) + more_real, imaginary * (gain - 1.0) + more_imaginary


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

    replayable = True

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

    @fixed
    def _constants(self, hop: int) -> tuple[torch.Tensor, ...]:
        taper = _WINDOWS[self.window](2 * hop)
        overlap = taper.square() + taper.square().roll(hop)
        below_nyquist = (torch.arange(self.bins + self.upper_bins) <= hop).float()
        return taper, taper / overlap, *below_nyquist.split([self.bins, self.upper_bins])

    @fixed
    def _top_quarter(self, bins: int) -> Matrix:
        top = (torch.arange(bins) >= bins * 3 // 4)[:, None]
        return Matrix(top / top.sum())

    @staticmethod
    def frame_count(length: int, hop: int, padded: bool = True) -> int:
        """Return the frames that ``analyse`` cuts from so many samples."""
        return (length + hop - 1) // hop + 1 if padded else length // hop - 1

    def analyse(
        self,
        samples: Array,
        hop: int,
        padded: bool = True,
        phase_bins: int = 0,
        upper: bool = False,
    ) -> tuple[Spectra, Frames]:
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
        taper, _, below_nyquist, upper_below_nyquist = self._constants(samples, hop)
        count = self.frame_count(samples.shape[-1], hop, padded)
        spectra, not_silent = framing.analyse(samples, taper, -padded, count)
        power = cellwise(_power, *spectra, (self.frame_length / (2 * hop)) ** 2)

        def band(first: int, bins: int) -> Array:
            own = window(power, 0, first, bins)
            return own if first + bins <= hop + 1 else cellwise(maximum, own, TINY_POWER)

        parts = tuple(window(x, 0, 0, phase_bins) for x in spectra) if phase_bins else ()
        frames = Frames(band(0, self.bins), not_silent, below_nyquist, self.bin_hertz, parts)
        if not (upper and hop >= self.bins):
            return spectra, frames
        above = band(self.bins, self.upper_bins), not_silent, upper_below_nyquist, self.bin_hertz
        return spectra, frames._replace(upper=Frames(*above))

    def synthesise(
        self, base: Array, spectra: Spectra, change: Change, hop: int, padded: bool = True
    ) -> Array:
        """Make a change to the spectra, and add its effect to ``base``, the analysed samples.

        Bins above those of the gain take the mean gain of its top quarter.
        """
        gain, bins = change.gain, hop + 1
        if (given := int(gain.shape[-1])) < bins:
            gain = extend(gain, project(gain, self._top_quarter(gain, given)), bins)
        added: list[Value] = [window(x, 0, 0, bins) for x in change.added]
        added = added or [0.0, 0.0]
        difference = Spectra(*cellwise(_change, *spectra, window(gain, 0, 0, bins), *added))
        return framing.synthesise(base, difference, self._constants(base, hop)[1], -padded)
