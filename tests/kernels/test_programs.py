"""A recorded program gives the very samples of the loops that Python calls one by one."""

import copy

import numpy as np
import pytest
from helpers import load, noisy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import correlate1d

from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.kernels.programs import EXAMPLE_FRAMES, Program
from mixmax_sb.kernels.shifts import window
from mixmax_sb.kernels.sliding import sliding_mean
from mixmax_sb.maths.primitives import add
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


@pytest.mark.parametrize("frames", [1, 3, 4, 5, 60, 64, 65, 68, 127, 200])
@pytest.mark.parametrize("depth", [1, 20])
def test_loops_that_lag_see_their_neighbours_across_tiles(frames, depth):
    """Twenty of them lag by more than a tile."""
    taps = np.float32([0.2, 0.5, 0.3])

    def smoothed(x, weights):
        y, weights = window(x, 0, 0, 5), window(weights, 0, 0, 1)
        first = cellwise(add, y, y)
        for _ in range(depth):
            y = sliding_mean(y, weights, taps, 1)
        return window(cellwise(add, y, first), 0, 0, 6)

    x = np.random.default_rng(0).standard_normal((frames, 6), np.float32)
    y, total = x[:, :5].astype(float), correlate1d(np.ones((frames, 1)), taps, 0, mode="constant")
    for _ in range(depth):
        y = correlate1d(y, taps, 0, mode="constant") / total
    found = Program(smoothed, (EXAMPLE_FRAMES, 6))(x, np.ones_like(x), frames)
    assert np.allclose(found[:, :5], y + 2 * x[:, :5], atol=1e-5)
