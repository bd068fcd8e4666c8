"""The papers' systems."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from helpers import decibels, enhance, load, pair, si_sdr
from scipy import signal, special

from mixmax_sb import InputError, MixMaxEnhancement
from mixmax_sb.config.document import variant
from mixmax_sb.config.packaged import HPARAMS
from mixmax_sb.kernels.screening import Screen
from mixmax_sb.maths.cells import max_cell
from mixmax_sb.stages import Max, MixtureInference, Pla, SpeechGmm, Stft
from mixmax_sb.stages.base import Gaussian
from mixmax_sb.stages.estimators import Observation

VARIANTS = sorted(path.stem for path in (HPARAMS / "variants").glob("*.yaml"))


def paper_model(run, name, **more):
    return MixMaxEnhancement.from_hparams(run / "model", overrides={**variant(name), **more})


@pytest.mark.parametrize(("estimator", "mix"), [("max", np.maximum), ("pla", np.logaddexp)])
def test_em_recovers_the_noise_and_never_lowers_its_likelihood(estimator, mix):
    random, gmm = np.random.default_rng(0), SpeechGmm(Stft(8000, 128, "hann"), 3)
    gmm.means.copy_(torch.tensor([[-3.0], [0.0], [3.0]]))
    mean, std = random.uniform(-1, 1, 65), random.uniform(1, 1.5, 65)
    speech = gmm.means.numpy()[random.integers(3, size=3000)] + random.normal(size=(3000, 65))
    y = mix(speech, random.normal(mean, std, speech.shape)).astype(np.float32)
    inference = MixtureInference(
        gmm, "max", (0, 0.15, 0.5, 0.85, 1), noise_estimator=estimator
    ).eval()
    ones, likelihoods = np.ones((1, 65), np.float32), []
    seen = Observation(y, Gaussian(2 * ones, 2 * ones), ones[0])
    screen = Screen(max_cell)
    for _ in range(25):
        components = Gaussian(gmm.means.numpy(), ones.repeat(3, 0))
        scores = inference.noise_estimator.log_likelihoods(seen, components, None)
        likelihoods.append(special.logsumexp(scores.astype(float), 1).mean())
        seen = seen._replace(noise=inference.reestimate_noise(seen, np.ones_like(y[:, :1]), screen))
    assert all(after > before - 1e-4 for before, after in pairwise(likelihoods))
    assert np.abs(seen.noise.mean - mean).mean() < 0.05 > np.abs(seen.noise.std - std).mean()


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_removes_noise_and_agrees_with_torch(paper_run, name):
    model, (noisy, clean) = paper_model(paper_run, name), pair(2, 8000, seed=9)
    enhanced = enhance(model, noisy, 8000)
    assert si_sdr(enhanced, clean) > si_sdr(noisy, clean)
    assert decibels(enhanced[:1500]) < decibels(noisy[:1500]) - 6
    by_torch = model.enhancer(
        torch.from_numpy(noisy)[None, :, None], model.job(8000), by_torch=True
    )
    assert decibels(by_torch.flatten().numpy() - enhanced) < decibels(enhanced) - 50


@pytest.mark.parametrize("estimator", [Max(), Pla(), Pla((0, 0.5, 1))])
def test_screening_leaves_the_posterior_as_it_is_however_the_noise_moves(estimator):
    random, screen = np.random.default_rng(0), Screen(max_cell)
    means = np.float32(random.normal(0, 0.5, (12, 129)) + np.linspace(-3, 3, 12)[:, None])
    speech = means[random.integers(12, size=400)] + random.normal(size=(400, 129))
    y, ones = np.float32(np.logaddexp(speech, random.normal(size=speech.shape))), 0 * means + 1
    components, skipped = Gaussian(means, ones), []
    for level in -4, 3, *np.arange(2.9, -0.1, -0.26):  # two leaps, and then a creep
        noise = Gaussian(np.float32(level) * ones[:1], ones[:1])
        exact = estimator.log_likelihoods(Observation(y, noise, ones[0]), components, None)
        screened = screen.summed_log_density(estimator.cell, y, components, noise, ones[0])
        assert np.allclose(special.softmax(screened, 1), special.softmax(exact, 1), atol=1e-5)
        skipped.append(not np.allclose(screened, exact, atol=1e-2))
    assert np.mean(skipped) > 0.5  # MAX skips none when it has just scored them all anew.
    assert estimator.near_max and not Pla([0.5]).near_max


def test_the_floor_depends_on_frequency(paper_run):
    noise = 0.05 * np.random.default_rng(0).standard_normal(40_000)
    enhanced = enhance(paper_model(paper_run, "mixmax"), noise, 8000, noise=torch.tensor(2 * noise))
    hertz, (before, after) = signal.welch(np.stack([noise, enhanced]), 8000)
    gain = np.sqrt(after / before)
    assert gain[(hertz < 1000)].min() > 0.34
    assert np.median(gain[hertz > 2000]) == pytest.approx(0.18, abs=0.01)


def test_a_noise_clip_replaces_the_first_frames(paper_run):
    model, (noisy, clean) = paper_model(paper_run, "no_max"), pair(3, 8000, seed=9)
    noise, noisy, clean = torch.from_numpy(noisy - clean), noisy[2500:], clean[2500:]
    with_clip, without = (enhance(model, noisy, 8000, noise=clip) for clip in (noise, None))
    assert si_sdr(with_clip, clean) > si_sdr(without, clean) + 2


def test_a_whole_recording_model_says_that_it_cannot_stream(paper_run):
    with pytest.raises(InputError, match="cannot stream"):
        load(paper_run / "model").make_streaming_context()


@pytest.mark.parametrize("slopes", [[], [0.5, 0.2], [0, 2], [0.5, 0.5]])
def test_bad_slopes(slopes):
    with pytest.raises(InputError, match="slopes"):
        Pla(slopes)
