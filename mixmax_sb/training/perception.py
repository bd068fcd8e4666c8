"""Differentiable likenesses of PESQ and STOI, from ``[batch, frames, bins]`` powers.

The powers are scaled so that a noisy frame's add up to about 1.
"""

import torch
from torch import Tensor
from torch.nn import functional

from mixmax_sb.stages.stft import Stft

# The disturbance follows the steps of ITU-T P.862, with powers on a scale like its own.
_BANDS_PER_BARK = 48 / 21.3
_HIGH_PASS_HERTZ = 100  # of the input filter
_SPEECH_HERTZ = 250, 3100  # The level is set in this band,
_LISTENING_POWER = 2.5e7  # to this power a bin, where the threshold of hearing is near 1.
_ACTIVE_POWER = 1e7  # of a frame of speech
_COLOUR_FLOOR, _COLOUR_RANGE, _COLOUR_SHARE = 1e3, (0.01, 100), 0.7  # A steady filter is forgiven,
_GAIN_FLOOR, _GAIN_RANGE = 5e3, (3e-4, 5)  # and so is each frame's gain.
_SONES, _ZWICKER_POWER = 0.19, 0.23  # of the loudness
_MASKED_SHARE = 0.25  # of the softer loudness: a smaller difference is not heard
_ADDED_FLOOR, _ADDED_POWER, _ADDED_RANGE = 50, 1.2, (3, 12)  # Added sound disturbs more than lost.
_BARKS = 21  # turns a mean over the bands into a sum over the Bark scale
_SOFT_FLOOR, _SOFT_POWER, _MAX_DISTURBANCE = 1e5, 0.04, 45  # Soft frames count for more.
_SYLLABLE = 20  # frames, over which the L6 norm is taken; the syllables then have an L2 norm
_SYMMETRIC_WEIGHT, _ASYMMETRIC_WEIGHT = 0.1, 0.0309

# The envelopes are those of Taal et al.'s STOI.
_THIRDS, _LOWEST_THIRD_HERTZ = 15, 150
_SEGMENT, _SEGMENT_STEP = 24, 6  # frames: 384 ms
_MAX_EXCESS = 6.6  # An envelope is clipped at a signal-to-distortion ratio of -15 dB.
_LEAST_VARIATION = 1e-3  # of a segment that holds speech


def _pooling(band_of_bin: Tensor) -> Tensor:
    pool = functional.one_hot(band_of_bin.long()).float()
    return pool[:, pool.any(0)]


class Perception(torch.nn.Module):
    """Both measures count removed speech far above faint residual noise.

    Arguments
    ---------
    stft : Stft
        Gives the bins' frequencies.

    Example
    -------
    >>> perception, speech = Perception(Stft(16000, 512, "root_hann")), torch.rand(1, 50, 257)
    >>> round(float(perception.envelope_correlation(2 * speech, speech)), 3)
    1.0
    """

    bark: Tensor
    thirds: Tensor
    threshold: Tensor
    speech_band: Tensor

    def __init__(self, stft: Stft) -> None:
        super().__init__()
        hertz = torch.arange(stft.bins) * stft.bin_hertz
        bark = 13 * (0.00076 * hertz).atan() + 3.5 * (hertz / 7500).square().atan()  # Zwicker
        pool = _pooling(bark * _BANDS_PER_BARK)
        kilohertz = (hertz @ pool / pool.sum(0)).clamp(min=15) / 1000
        high_pass = 1 / (1 + (_HIGH_PASS_HERTZ / hertz.clamp(min=10)) ** 4)
        third = 3 * (hertz.clamp(min=1) / _LOWEST_THIRD_HERTZ).log2() + 1.5  # 1 is the lowest
        self.register_buffer("bark", pool * high_pass[:, None])
        self.register_buffer("thirds", _pooling(third.clamp(0, _THIRDS + 1))[:, 1 : _THIRDS + 1])
        self.register_buffer("threshold", 10 ** (0.364 * kilohertz**-0.8 - 0.5))  # after Terhardt
        low, high = _SPEECH_HERTZ
        self.register_buffer("speech_band", ((hertz >= low) & (hertz < high)).float())

    def _at_listening_level(self, power: Tensor) -> Tensor:
        level = (power @ self.speech_band).mean(1) / self.speech_band.sum()
        return power @ self.bark * (_LISTENING_POWER / (level + 1e-9))[:, None, None]

    def disturbance(self, enhanced: Tensor, speech: Tensor) -> Tensor:
        """Return each example's error of loudness, in about the points that PESQ would take off."""
        got, wanted = self._at_listening_level(enhanced), self._at_listening_level(speech)
        active = wanted.sum(-1, keepdim=True) > _ACTIVE_POWER
        own, clean = ((x * active).mean(1, keepdim=True) + _COLOUR_FLOOR for x in (got, wanted))
        wanted = wanted * (own / clean).clamp(*_COLOUR_RANGE) ** _COLOUR_SHARE
        own, clean = ((x * (x > self.threshold)).sum(-1, keepdim=True) for x in (got, wanted))
        got = got * ((clean + _GAIN_FLOOR) / (own + _GAIN_FLOOR)).clamp(*_GAIN_RANGE)

        first, second = (_SONES * (x + self.threshold + 1) ** _ZWICKER_POWER for x in (got, wanted))
        error = ((first - second).abs() - _MASKED_SHARE * torch.minimum(first, second)).relu()
        added = ((got + _ADDED_FLOOR) / (wanted + _ADDED_FLOOR)) ** _ADDED_POWER
        added = added.clamp(max=_ADDED_RANGE[1])
        symmetric = (error.square().mean(-1) + 1e-6).sqrt()
        asymmetric = (error * added * torch.sigmoid(2 * (added - _ADDED_RANGE[0]))).mean(-1)

        softness = ((clean.mT + _SOFT_FLOOR) / _ACTIVE_POWER) ** -_SOFT_POWER
        frames = (_BARKS * softness * torch.stack([symmetric, asymmetric], 1)).clamp(
            max=_MAX_DISTURBANCE
        )
        syllables = functional.avg_pool1d(frames**6, _SYLLABLE, _SYLLABLE // 2)
        overall = ((syllables + 1e-6) ** (1 / 3)).mean(-1).sqrt()
        return _SYMMETRIC_WEIGHT * overall[:, 0] + _ASYMMETRIC_WEIGHT * overall[:, 1]

    def envelope_correlation(self, enhanced: Tensor, speech: Tensor) -> Tensor:
        """Return each example's mean correlation of third-octave envelopes, over the speech."""
        envelopes = ((x @ self.thirds + 1e-9).sqrt() for x in (enhanced, speech))
        got, wanted = (x.unfold(1, _SEGMENT, _SEGMENT_STEP) for x in envelopes)
        scale = wanted.norm(dim=-1, keepdim=True) / got.norm(dim=-1, keepdim=True)
        got = torch.minimum(got * scale, _MAX_EXCESS * wanted)
        got, wanted = (x - x.mean(-1, keepdim=True) for x in (got, wanted))
        spread = wanted.norm(dim=-1)
        correlation = (got * wanted).sum(-1) / (got.norm(dim=-1) * spread + 1e-6)
        weights = (spread.square().sum(-1) > _LEAST_VARIATION).float()
        return (correlation.mean(-1) * weights).sum(-1) / weights.sum(-1).clamp(min=1)
