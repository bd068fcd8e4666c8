"""Channels are judged alone, and tied where they hold one sound. All audio is synthetic."""

import numpy as np
import pytest
import torch
from helpers import enhance, pair, si_sdr, streamed

from mixmax_sb.demo import synthetic_noise


@pytest.fixture(params=["whole", "streamed"])
def run(request, model):
    if request.param == "whole":
        return lambda x: enhance(model, x)
    return lambda x: streamed(model, torch.tensor(x, dtype=torch.float32)[None], 320)[0].numpy()


def test_a_clean_talker_beside_a_noisy_one_is_left_as_if_alone(run):
    (left, speech), right = pair(6), 0.3 * pair(6, seed=1)[1]
    both = run(np.stack([left, right], 1))
    assert si_sdr(both[:, 0], speech) > si_sdr(run(left), speech) - 0.3
    assert si_sdr(both[:, 1], right) > min(si_sdr(run(right), right), 30) - 0.3


@pytest.mark.parametrize(("level", "noise", "delay"), [(0.5, 1, 0), (0.5, 1, 9), (0.03, 0.05, 0)])
def test_one_talker_keeps_their_place_and_no_channel_loses(run, level, noise, delay):
    speech = pair(6)[1]
    clean = np.stack([speech, level * np.roll(speech, delay)], 1)
    noisy = clean + noise * np.stack([synthetic_noise(6, seed=seed) for seed in (1, 2)], 1)
    both = run(noisy)
    kept = 20 * np.log10((both * clean).sum(0) / (clean * clean).sum(0))
    assert abs(kept[0] - kept[1]) < 0.5
    for own, alone, target in zip(both.T, map(run, noisy.T), clean.T, strict=True):
        assert si_sdr(own, target) > si_sdr(alone, target) - 0.5


def test_a_silent_channel_changes_nothing(run):
    noisy = pair()[0]
    both = run(np.stack([0 * noisy, noisy, 0 * noisy], 1))
    assert not both[:, ::2].any() and np.allclose(both[:, 1], run(noisy), atol=1e-6)


def test_chunk_sizes_do_not_matter_to_tied_channels(model):
    noisy = pair(2, 48000)[0]
    audio = torch.from_numpy(np.stack([noisy, noisy + synthetic_noise(2, 48000, 3)], 1))[None]
    assert streamed(model, audio, 960, 48000).equal(streamed(model, audio, 10**6, 48000))
