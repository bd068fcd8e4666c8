"""How far enhanced speech is from clean speech, from ``[batch, frames, bins]`` powers."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mixmax_sb.stages.stft import Stft

_BARK_BANDS = 48
_LISTENING_POWER = 2.5e7  # of a bin of the speech band, where the threshold of hearing is near 1
_SYLLABLE = 20  # frames


class Powers(NamedTuple):
    """The power spectra of a mixture and of its two parts."""

    noisy: Tensor
    speech: Tensor
    noise: Tensor


def _pooling(band_of_bin: Tensor) -> Tensor:
    pool = functional.one_hot(band_of_bin.long()).float()
    return pool[:, pool.any(0)]


class EnhancementLoss(torch.nn.Module):
    """Audible disturbance, less rewards for the SNR and for intact envelopes.

    The disturbance is a differentiable likeness of PESQ's, and the envelope term of STOI's. Both
    count removed speech far above faint residual noise. The SNR keeps the waveform honest:
    without it, the disturbance can be lowered by colouring the speech.

    Arguments
    ---------
    stft : Stft
        Gives the bins' frequencies.
    snr_weight : float
        The reward for one dB.
    envelope_weight : float
        The reward for a correlation of 1.
    """

    bark: Tensor
    thirds: Tensor
    threshold: Tensor
    speech_band: Tensor

    def __init__(self, stft: Stft, snr_weight: float, envelope_weight: float) -> None:
        super().__init__()
        self.snr_weight, self.envelope_weight = snr_weight, envelope_weight
        hertz = torch.arange(stft.bins) * (stft.sample_rate / stft.frame_length)
        bark = 13 * (0.00076 * hertz).atan() + 3.5 * (hertz / 7500).square().atan()  # Zwicker
        pool = _pooling(bark * (_BARK_BANDS / 21.3))
        centres = (hertz @ pool / pool.sum(0)).clamp(min=15) / 1000
        high_pass = 1 / (1 + (100 / hertz.clamp(min=10)) ** 4)
        thirds = _pooling((3 * (hertz.clamp(min=1) / 150).log2() + 1.5).clamp(0, 16))
        self.register_buffer("bark", pool * high_pass[:, None])
        self.register_buffer("thirds", thirds[:, 1:16])
        self.register_buffer("threshold", 10 ** (0.364 * centres**-0.8 - 0.5))  # after Terhardt
        self.register_buffer("speech_band", ((hertz >= 250) & (hertz < 3100)).float())

    def _heard(self, power: Tensor) -> Tensor:
        level = (power @ self.speech_band).mean(1) / self.speech_band.sum()
        return power @ self.bark * (_LISTENING_POWER / (level + 1e-9))[:, None, None]

    def disturbance(self, enhanced: Tensor, speech: Tensor) -> Tensor:
        """Return each example's loudness error, with added sound counted twice."""
        got, wanted = self._heard(enhanced), self._heard(speech)
        active = wanted.sum(-1, keepdim=True) > 1e7
        colour = ((got * active).mean(1) + 1e3) / ((wanted * active).mean(1) + 1e3)
        wanted = wanted * colour.clamp(0.01, 100)[:, None] ** 0.7
        totals = [(x * (x > self.threshold)).sum(-1, keepdim=True) for x in (wanted, got)]
        got = got * ((totals[0] + 5e3) / (totals[1] + 5e3)).clamp(3e-4, 5)
        first, second = (0.19 * (x + self.threshold + 1) ** 0.23 for x in (got, wanted))
        error = ((first - second).abs() - 0.25 * torch.minimum(first, second)).relu()
        added = (((got + 50) / (wanted + 50)) ** 1.2).clamp(max=12)
        symmetric = 21 * (error.square().mean(-1) + 1e-6).sqrt()
        asymmetric = 21 * (error * added * torch.sigmoid(2 * (added - 3))).mean(-1)
        frames = torch.stack([symmetric, asymmetric], 1) / ((totals[0].mT + 1e5) / 1e7) ** 0.04
        syllables = functional.avg_pool1d(frames.clamp(max=45) ** 6, _SYLLABLE, _SYLLABLE // 2)
        overall = ((syllables + 1e-6) ** (1 / 3)).mean(-1).sqrt()
        return 0.1 * overall[:, 0] + 0.0309 * overall[:, 1]

    def envelope_correlation(self, enhanced: Tensor, speech: Tensor) -> Tensor:
        """Return each example's mean correlation of third-octave envelopes, over the speech."""
        got, wanted = ((x @ self.thirds + 1e-9).sqrt().unfold(1, 24, 6) for x in (enhanced, speech))
        scale = wanted.norm(dim=-1, keepdim=True) / got.norm(dim=-1, keepdim=True)
        got = torch.minimum(got * scale, 6.6 * wanted)
        got, wanted = (x - x.mean(-1, keepdim=True) for x in (got, wanted))
        spread = wanted.norm(dim=-1)
        correlation = (got * wanted).sum(-1) / (got.norm(dim=-1) * spread + 1e-6)
        weights = (spread.square().sum(-1) > 1e-3).float()
        return (correlation.mean(-1) * weights).sum(-1) / weights.sum(-1).clamp(min=1)

    def forward(self, gain: Tensor, powers: Powers) -> Tensor:
        """Return each example's loss. Where it has no speech, that is the mean square gain."""
        scale = 1 / powers.noisy.sum(-1, keepdim=True).mean(1, keepdim=True)
        noisy, speech, noise = (power * scale for power in powers)
        enhanced, energy = gain.square() * noisy, speech.sum(-1).mean(-1)
        # |gain * noisy - speech|^2, with the cross term found from the three powers.
        error = ((1 - gain) * (speech - gain * noisy) + gain * noise).sum(-1).mean(-1)
        snr = 10 * ((energy + 1e-9) / (error.relu() + 1e-4 * energy + 1e-9)).log10()
        loss = self.disturbance(enhanced, speech) - self.snr_weight * snr
        loss = loss + self.envelope_weight * (1 - self.envelope_correlation(enhanced, speech))
        return torch.where(energy > 1e-7, loss, 10 * gain.square().mean((1, 2)))
