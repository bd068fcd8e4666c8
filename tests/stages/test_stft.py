import numpy as np
import pytest
import torch

from mixmax_sb.stages import Stft


@pytest.mark.parametrize("window", ["root_hann", "hann", "hamming"])
@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("on_torch", [False, True])
def test_a_flat_gain_is_reconstructed_exactly(window, rate, on_torch):
    stft, samples = Stft(16000, 512, window), torch.randn(1, 5001, 2)
    samples = samples if on_torch else samples[0].numpy()
    spectra, frames = stft.analyse(samples, stft.hop(rate))
    result = stft.synthesise(samples, spectra, 0 * frames.power + 0.25, stft.hop(rate))
    assert np.allclose(result, 0.25 * samples, atol=1e-5)


def test_the_power_is_torchs():
    samples, window = torch.randn(4096), torch.hamming_window(256)
    expected = torch.stft(
        samples, 256, 128, window=window, pad_mode="constant", return_complex=True
    )
    power = Stft(8000, 256, "hamming").analyse(samples[:, None].numpy(), 128)[1].power
    assert np.allclose(power, expected.abs().square().T, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("rate", [8000, 32000, 192000])
def test_a_tone_keeps_its_bin_and_its_power_at_any_rate(rate):
    stft = Stft(16000, 512, "root_hann")
    tones = (
        np.sin(2 * np.pi * 1000 * np.arange(r) / r, dtype="f4")[:, None] for r in (16000, rate)
    )
    own, other = (stft.analyse(x, stft.hop(len(x)))[1].power[10] for x in tones)
    assert own.argmax() == other.argmax() == 32
    assert other.max() == pytest.approx(own.max(), rel=0.01)
