"""How far enhanced speech is from clean speech."""

import math

import torch
from torch import Tensor

from mixmax_sb.kernels.cellwise import fused
from mixmax_sb.stages.stft import Stft
from mixmax_sb.training.perception import Perception

_COMPRESSION = 0.3  # the power that magnitudes are raised to, which is near that of loudness
_MAGNITUDE_WEIGHT, _COMPLEX_WEIGHT = 70, 30
_LEAST_POWER = 1e-7  # of a bin, where the noisy mean is 1: the compression is steep at zero
_LEAST_ERROR = 1e-4  # An SNR above 40 dB earns nothing more.
_LEAST_SPEECH = 1e-5  # An example with less power than this has no speech.
_RESIDUE_WEIGHT = 10  # on the power that is left of such an example
_OFFSET_SHARE = 1e-3  # of an offset's power counts as sound, for an example that has little else


def _compare(real: Tensor, imaginary: Tensor, clean_real: Tensor, clean_imaginary: Tensor) -> tuple:
    """Return both powers, and the sums of the compressed error, the plain error and the speech."""
    got = real.square() + imaginary.square() + _LEAST_POWER
    wanted = clean_real.square() + clean_imaginary.square() + _LEAST_POWER
    own, clean = (((_COMPRESSION - 1) / 2 * power.log()).exp() for power in (got, wanted))
    magnitudes = (own * got.sqrt() - clean * wanted.sqrt()).square()
    values = (own * real - clean * clean_real).square()
    values = values + (own * imaginary - clean * clean_imaginary).square()
    compressed = _MAGNITUDE_WEIGHT * magnitudes + _COMPLEX_WEIGHT * values
    error = (real - clean_real).square() + (imaginary - clean_imaginary).square()
    return got, wanted, *(x.sum(-1).mean(-1) for x in (compressed, error, wanted))


class EnhancementLoss(torch.nn.Module):
    """The error of compressed spectra and the audible disturbance, less rewards for intact speech.

    The compressed spectra make soft sounds and the phase count. The disturbance is a likeness of
    PESQ's, and the envelope term of STOI's. The SNR keeps the waveform honest: without it, the
    disturbance can be lowered by colouring the speech.

    Arguments
    ---------
    stft : Stft
        Gives the frames.
    snr_weight : float
        The reward for one dB.
    envelope_weight : float
        The reward for a correlation of 1.
    spectral_weight, disturbance_weight : float
        The factors on those two terms.
    knee : float, optional
        Beyond this distance from the best, an example's loss grows only as its log. That keeps a
        small model from spending itself on examples that it cannot mend.

    Example
    -------
    >>> loss = EnhancementLoss(Stft(16000, 512, "root_hann"), snr_weight=0.1, envelope_weight=3)
    >>> speech, noise = torch.randn(2, 1, 16000)
    >>> noisy = speech + noise
    >>> bool(loss(speech, speech, noisy, 16000) < loss(noisy, speech, noisy, 16000))
    True
    """

    def __init__(
        self,
        stft: Stft,
        snr_weight: float,
        envelope_weight: float,
        spectral_weight: float = 1.0,
        disturbance_weight: float = 1.0,
        knee: float | None = None,
    ) -> None:
        super().__init__()
        self.hop, self.bins, self.perception = stft.hop, stft.bins, Perception(stft)
        self.snr_weight, self.envelope_weight = snr_weight, envelope_weight
        self.spectral_weight, self.disturbance_weight = spectral_weight, disturbance_weight
        self.knee = knee

    def _perceived(self, enhanced: Tensor, speech: Tensor) -> Tensor:
        disturbance = self.perception.disturbance(enhanced, speech)
        correlation = self.perception.envelope_correlation(enhanced, speech)
        return self.disturbance_weight * disturbance + self.envelope_weight * (1 - correlation)

    def forward(self, enhanced: Tensor, speech: Tensor, noisy: Tensor, rate: int) -> Tensor:
        """Return each example's loss, from ``[batch, samples]`` waveforms at ``rate``."""
        hop = self.hop(rate)
        # This gives the noisy signal a power of 1 a bin, if it is spread over the model's bins.
        level = noisy.var(1) + _OFFSET_SHARE * noisy.mean(1).square()
        scale = (level * hop * hop / (self.bins - 1) + 1e-20).rsqrt()[:, None, None]
        window = torch.hann_window(2 * hop, dtype=noisy.dtype, device=noisy.device).sqrt() * scale
        spectra = (torch.fft.rfft(x.unfold(1, 2 * hop, hop) * window) for x in (enhanced, speech))
        parts = (part.contiguous() for x in spectra for part in (x.real, x.imag))
        got, wanted, compressed, error, power = (x / self.bins for x in fused(_compare)(*parts))
        own_band = (torch.nn.functional.pad(x, (0, self.bins - x.shape[-1])) for x in (got, wanted))
        snr = 10 * (power / (error + _LEAST_ERROR * power)).log10()
        heard = fused(self._perceived)(*own_band) - self.snr_weight * snr
        residue = _RESIDUE_WEIGHT * error
        loss = self.spectral_weight * compressed + torch.where(
            power > _LEAST_SPEECH, heard, residue
        )
        if self.knee is None:
            return loss
        above_best = loss - 10 * math.log10(_LEAST_ERROR) * self.snr_weight
        return self.knee * torch.log1p(above_best.relu() / self.knee)
