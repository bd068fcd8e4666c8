"""The predictors beside their makers' own entry points, on synthetic speech."""

import distillmos
import numpy as np
import pytest
import torch
from helpers import pair
from scipy.signal import resample_poly
from speechmos import dnsmos as makers

from mixmax_sb.evaluation.opinions import distill_mos, dnsmos


def levelled(samples):
    return samples * np.float32(0.05 / samples.std())


@pytest.mark.parametrize("seconds", [2.4, 10])
def test_dnsmos_is_its_makers_at_any_level(seconds, monkeypatch):
    # These features serve only their P.808 model, and take librosa 20 s to compile.
    monkeypatch.setattr(makers.DNSMOS, "audio_melspec", lambda *_, **__: np.zeros((900, 120)))
    noisy = levelled(pair(seconds)[0])
    expected = makers.run(noisy, 16000)
    for scale in ("sig", "bak", "ovrl"):
        found = dnsmos(1e-3 * noisy, 16000, scale)
        assert found == pytest.approx(expected[f"{scale}_mos"], abs=1e-3)


@pytest.mark.parametrize("seconds", [2.4, 9.2])
def test_distill_mos_is_its_makers_at_any_level(seconds):
    noisy = levelled(pair(seconds)[0])
    with torch.inference_mode():
        expected = distillmos.ConvTransformerSQAModel().eval()(torch.from_numpy(noisy)[None])
    assert distill_mos(30 * noisy, 16000) == pytest.approx(expected.item(), abs=1e-3)


def test_dnsmos_hears_the_end_of_a_long_recording():
    noisy, clean = map(levelled, pair(9.01))
    halves = [dnsmos(half, 16000, "bak") for half in (clean, noisy)]
    assert halves[0] > halves[1] + 0.5
    both = dnsmos(np.append(clean, noisy), 16000, "bak")
    assert both == pytest.approx(np.mean(halves), abs=0.01)


def test_another_rate_scores_alike():
    noisy = pair()[0]
    wide = resample_poly(noisy, 3, 1)
    assert dnsmos(wide, 48000, "ovrl") == pytest.approx(dnsmos(noisy, 16000, "ovrl"), abs=0.1)
