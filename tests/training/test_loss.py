"""The loss and the optimiser, on synthetic speech."""

import numpy as np
import pytest
import torch
from helpers import pair
from pesq import pesq
from pystoi import stoi
from scipy import stats

from mixmax_sb.stages import Stft
from mixmax_sb.training.loss import EnhancementLoss
from mixmax_sb.training.muon import Muon

WEIGHTS = "snr_weight", "envelope_weight", "spectral_weight", "disturbance_weight"


def loss(enhanced, speech, noisy, rate=16000, only=None):
    weights = {name: float(only in (None, name)) for name in WEIGHTS}
    waveforms = (torch.as_tensor(x).float()[None] for x in (enhanced, speech, noisy))
    return EnhancementLoss(Stft(16000, 512, "root_hann"), **weights)(*waveforms, rate)[0]


@pytest.mark.parametrize("rate", [8000, 16000, 48000])
def test_the_snr_term_is_the_waveforms_snr(rate):
    noisy, speech = pair(3, rate)
    snr = 10 * np.log10(speech.var() / (noisy - speech).var())
    assert -loss(noisy, speech, noisy, rate, "snr_weight") == pytest.approx(snr, abs=0.2)


def test_the_likenesses_rank_as_pesq_and_stoi_do():
    noisy, speech = pair(4)
    outputs = [speech + share * (noisy - speech) for share in (0.01, 0.05, 0.2, 0.6, 2, 5)]
    disturbances = [float(loss(x, speech, noisy, only="disturbance_weight")) for x in outputs]
    assert stats.pearsonr(disturbances, [pesq(16000, speech, x, "wb") for x in outputs])[0] < -0.9
    envelopes = [float(loss(x, speech, noisy, only="envelope_weight")) for x in outputs]
    assert stats.pearsonr(envelopes, [stoi(speech, x, 16000) for x in outputs])[0] < -0.9


def test_the_spectral_term_counts_the_phase_at_its_weight():
    noisy, speech = pair()
    spectral = [loss(k * speech, speech, noisy, only="spectral_weight") for k in (1, -1, 2)]
    assert spectral[0] == 0
    assert spectral[1] / spectral[2] == pytest.approx(30 * 4 / (100 * (2**0.3 - 1) ** 2), rel=0.02)


def test_the_level_does_not_matter():
    noisy, speech = pair()
    soft = loss(1e-3 * noisy, 1e-3 * speech, 1e-3 * noisy)
    assert soft == pytest.approx(float(loss(noisy, speech, noisy)), rel=1e-3)


@pytest.mark.parametrize(("speech", "noise"), [(0, 1), (1, 0), (0, 0)])
def test_gradients_are_finite_without_speech_or_noise(speech, noise):
    noisy, clean = map(torch.from_numpy, pair())
    clean, noisy = speech * clean, speech * clean + noise * (noisy - clean)
    enhanced = noisy.clone().requires_grad_()
    loss(enhanced, clean, noisy).backward()
    assert enhanced.grad.isfinite().all()
    assert (loss(0.1 * noisy, clean, noisy) < loss(noisy, clean, noisy)) == (noise == 1)


@pytest.mark.parametrize("shape", [(12, 30), (30, 12)])
def test_muon_takes_torchs_steps(shape):
    start = torch.randn(shape)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimizers = (
        Muon([ours], 0.01, 0.1),
        torch.optim.Muon([theirs], 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(4):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * (ours - start).norm()


def test_an_example_that_is_nearly_all_offset_does_not_swamp_its_batch():
    noisy = 0.01 + 1e-6 * np.random.default_rng(0).standard_normal(16000)
    left_over = 0.1 * noisy
    assert loss(left_over, 0 * noisy, noisy) < 200
