"""A recorded program gives the very samples of the loops that Python calls one by one."""

import copy

import numpy as np
import pytest
from helpers import load, noisy
from hypothesis import given, settings
from hypothesis import strategies as st

from mixmax_sb.stages import PresenceGain


def by_python(enhancer, samples, job):
    enhancer = copy.deepcopy(enhancer)
    enhancer.stft.train()  # A stage that is training is not replayed.
    return enhancer.enhance_span(samples, job)


@pytest.mark.parametrize("name", ["gmm", "neural"])
@settings(max_examples=10)
@given(
    length=st.integers(1, 70000),
    rate=st.sampled_from([8000, 16000, 44100]),
    channels=st.integers(1, 2),
)
def test_one_program_serves_any_length(name, length, rate, channels):
    model = load(name)
    samples = np.stack([noisy(5, seed=i)[0, :length] for i in range(channels)], 1)
    samples[length // 3 : length // 2] = 0
    found = model.enhancer.enhance_span(samples, job := model.job(rate))
    assert np.array_equal(found, by_python(model.enhancer, samples, job))


@pytest.mark.parametrize(
    "change",
    [
        lambda enhancer: setattr(enhancer.gain, "smoothing", 0.0),
        lambda enhancer: setattr(enhancer, "gain", PresenceGain(0.3)),
        lambda enhancer: enhancer.inference.load_state_dict(
            {
                k: 0 * x if "corrections" in k else x
                for k, x in enhancer.inference.state_dict().items()
            }
        ),
    ],
)
def test_a_change_to_a_stage_takes_effect(change):
    model, samples = copy.deepcopy(load("gmm")), noisy().numpy().T
    before = model.enhancer.enhance_span(samples, job := model.job(None))
    change(model.enhancer)
    after = model.enhancer.enhance_span(samples, job)
    assert not np.allclose(after, before, atol=1e-4)
    assert np.array_equal(after, by_python(model.enhancer, samples, job))
