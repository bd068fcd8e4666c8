import numpy as np
import pytest
import torch

from mixmax_sb.stages import Stft
from mixmax_sb.stages.base import Change


@pytest.mark.parametrize("window", ["root_hann", "hann", "hamming"])
@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("on_torch", [False, True])
def test_a_flat_gain_is_reconstructed_exactly(window, rate, on_torch):
    stft, samples = Stft(16000, 512, window), torch.randn(1, 5001)
    samples = samples if on_torch else samples[0].numpy()
    spectra, frames = stft.analyse(samples, stft.hop(rate))
    result = stft.synthesise(samples, spectra, Change(0 * frames.power + 0.25), stft.hop(rate))
    assert np.allclose(result, 0.25 * samples, atol=1e-5)


@pytest.mark.parametrize("on_torch", [False, True])
def test_added_parts_turn_the_phase(on_torch):
    stft, angle = Stft(16000, 512, "root_hann"), 2 * torch.pi * torch.arange(80000) / 16
    cosine = angle.cos()[None] if on_torch else angle.cos().numpy()
    spectra, frames = stft.analyse(cosine, 256, phase_bins=96)
    real, imaginary = frames.parts
    sine = stft.synthesise(cosine, spectra, Change(0 * frames.power, (imaginary, -real)), 256)
    assert np.allclose(np.ravel(sine)[512:-512], angle.sin()[512:-512], atol=5e-3)


def test_the_power_is_torchs():
    samples, window = torch.randn(4096), torch.hamming_window(256)
    expected = torch.stft(
        samples, 256, 128, window=window, pad_mode="constant", return_complex=True
    )
    power = Stft(8000, 256, "hamming").analyse(samples.numpy(), 128)[1].power
    assert np.allclose(power, expected.abs().square().T, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("rate", [8000, 32000, 192000])
def test_a_tone_keeps_its_bin_and_its_power_at_any_rate(rate):
    stft = Stft(16000, 512, "root_hann")
    tones = (np.sin(2 * np.pi * 1000 * np.arange(r) / r, dtype="f4") for r in (16000, rate))
    own, other = (stft.analyse(x, stft.hop(len(x)))[1].power[10] for x in tones)
    assert own.argmax() == other.argmax() == 32
    assert other.max() == pytest.approx(own.max(), rel=0.01)
