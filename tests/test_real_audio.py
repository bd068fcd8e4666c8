"""Quality on real recordings, and the cases in which a denoiser can do harm."""

import numpy as np
import pytest
import torch
from helpers import DATA, decibels, enhance, load, read, real_audio, real_pairs, si_sdr, streamed
from pesq import pesq
from scipy import signal, stats

pytestmark = real_audio


@pytest.fixture(scope="module")
def pairs():
    return [pair[:2] for pair in real_pairs("voicebank", 5)]


def mean_gain(model, pairs):
    return np.mean([si_sdr(enhance(model, y), x) - si_sdr(y, x) for y, x in pairs])


def mean_pesq(run, pairs):
    return np.mean([pesq(r, x, run(y, r), "wb" if r > 8000 else "nb") for y, x, r in pairs])


@pytest.mark.parametrize(
    ("name", "step", "least"),
    [("voicebank", 1, (2.63, 2.9)), ("dns", 1, (2.15, 2.75)), ("noizeus", 7, (2.3, 2.5))],
)
def test_pesq(model, name, step, least):
    found = mean_pesq(lambda y, rate: enhance(model, y, rate), real_pairs(name, step))
    assert found >= least[model is load("neural")]


def test_pesq_of_streams_from_a_cold_start(model):
    def run(samples, _):
        return streamed(model, torch.from_numpy(samples)[None], 8000)[0].numpy()

    assert mean_pesq(run, real_pairs("voicebank")) >= (2.55, 2.6)[model is load("neural")]


def without_pauses(y, x):
    energy = np.square(x[: len(x) // 256 * 256]).reshape(-1, 256).mean(1)
    loud = np.flatnonzero(energy > 0.03 * energy.max()) * 256
    return y[loud[0] : loud[-1]], x[loud[0] : loud[-1]]


def with_silence(y, x):
    gap = np.zeros(32000, np.float32)
    return [np.concatenate([gap, s[: len(s) // 2], gap, s[len(s) // 2 :], gap]) for s in (y, x)]


def with_hum(y, x):
    phases = 2 * np.pi * 50 * np.arange(len(x)) / 16000
    return y + x.std() * sum(np.sin(k * phases + k) / (2 * k) for k in (1, 2, 3, 5)), x


def clipped(y, x):
    limit = np.quantile(np.abs(y), 0.99)
    return y.clip(-limit, limit), x


@pytest.mark.parametrize(
    "change", [without_pauses, with_silence, with_hum, clipped, lambda y, x: (y + 0.1, x)]
)
def test_awkward_recordings_still_gain(model, pairs, change):
    assert mean_gain(model, [change(*pair) for pair in pairs]) >= 2.5


def test_a_second_of_unbroken_speech_still_gains(model, pairs):
    cut = [without_pauses(*pair) for pair in pairs]
    assert mean_gain(model, [(y[:16000], x[:16000]) for y, x in cut]) >= 2.5


def test_digital_silence_at_the_ends_stays_silent_and_changes_little(model, pairs):
    padded = [[np.pad(s, 32000) for s in pair] for pair in pairs]
    assert not enhance(model, padded[0][0])[:31000].any()
    assert mean_gain(model, padded) > mean_gain(model, pairs) - 1


@pytest.mark.parametrize("factor", [2, 6])
def test_telephone_speech_stored_at_a_higher_rate(model, factor):
    gains = []
    for y, x, rate in real_pairs("noizeus", 11):
        y, x = (np.round(signal.resample_poly(s, factor, 1) * 32768) / 32768 for s in (y, x))
        gains.append(si_sdr(enhance(model, y, factor * rate), x) - si_sdr(y, x))
    assert np.mean(gains) >= 2.5


@pytest.mark.parametrize("name", ["voicebank", "dns"])
def test_noise_and_level_that_change(model, name):
    parts = [pair[:2] for pair in real_pairs(name)]
    levels = 10 ** np.random.default_rng(0).uniform(-1, 0, len(parts))
    joined = np.concatenate([level * y for level, (y, _) in zip(levels, parts, strict=True)])
    enhanced = np.split(enhance(model, joined), np.cumsum([len(y) for y, _ in parts])[:-1])
    assert (
        np.mean([si_sdr(e, x) - si_sdr(y, x) for e, (y, x) in zip(enhanced, parts, strict=True)])
        >= 2.5
    )


@pytest.mark.parametrize(("name", "step"), [("voicebank", 5), ("dns", 3)])
def test_clean_speech_passes(model, name, step):
    clean = [(x, x, rate) for _, x, rate in real_pairs(name, step)]
    assert mean_pesq(lambda x, rate: enhance(model, x, rate), clean) >= 4.4
    assert np.mean([si_sdr(enhance(model, x), x) for x, _, _ in clean]) >= 30


def noise_alone(model, name):
    noise = read(DATA / "dev" / "noisex92" / f"{name}.flac").astype(float)
    return np.stack([noise, enhance(model, noise)])


@pytest.mark.parametrize("name", ["pink", "volvo"])
def test_steady_noise_alone_is_attenuated_without_musical_tones(model, name):
    """Lone peaks that ring as tones raise the kurtosis of each bin's power over time.

    Each quarter is judged apart: the car has a few faint ticks, and one spoils a bin for all 20 s.
    """
    both = noise_alone(model, name)
    assert decibels(both[1]) < decibels(both[0]) - 20
    powers = np.abs(signal.stft(both, nperseg=512)[2][:, 4:-8, 4:-4]) ** 2
    for quarter in np.array_split(powers, 4, 2):
        before, after = np.median(stats.kurtosis(quarter, 2, fisher=False), 1)
        assert after < 1.5 * before


@pytest.mark.parametrize("name", ["factory1", "babble"])
def test_restless_noise_alone_is_attenuated_in_every_second(model, name):
    before, after = np.square(noise_alone(model, name)[:, : 19 * 16000]).reshape(2, 19, -1).sum(2)
    assert (after < before / 4).all() and after.sum() < before.sum() / 10
