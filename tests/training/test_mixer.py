"""The mixer, on synthetic speech and noise."""

import numpy as np
import pytest
from helpers import decibels, pair, write
from scipy import signal

from mixmax_sb import InputError
from mixmax_sb.config.hparams import Hparams
from mixmax_sb.corpora.recordings import read_recordings
from mixmax_sb.stages import Stft
from mixmax_sb.training.mixing.noises import NOISES
from mixmax_sb.training.mixing.pools import load_noise
from mixmax_sb.training.mixing.sounds import Sounds
from mixmax_sb.training.mixing.voices import VOICES, mouth_sounds

PACKAGED = Hparams("train", "neural", {"speech": "unused", "noise": "unused"})["mixer"]


@pytest.fixture
def mixer(corpus):
    def make(speech=corpus / "clean", rooms=(), **settings):
        sources = [read_recordings(speech)], [read_recordings(corpus / "noise")], list(rooms)
        return PACKAGED(Stft(16000, 512, "root_hann"), *sources, **settings)

    return make


def examples(mixer, count=8, rate=16000):
    return [mixer.mix((5, index), rate) for index in range(count)]


def test_an_example_depends_on_its_seed_alone(mixer):
    used = mixer()
    first = examples(used, 40)
    assert np.array_equal(first[-1], mixer(cache_gigabytes=0).mix((5, 39), 16000))
    assert len({x.noisy.tobytes() for x in first}) == 40
    assert np.isfinite(first).all() and np.array(first).dtype == np.float32


@pytest.mark.parametrize("kind", NOISES)
def test_each_noise_comes_at_the_snr_and_the_level(mixer, kind):
    own = mixer(noises={kind: 1}, snr=[7, 7], level=[-30, -30], chances={})
    for noisy, speech, _ in examples(own):
        assert decibels(speech) == pytest.approx(-30, abs=0.1)
        assert decibels(noisy - speech) == pytest.approx(-37, abs=0.1)


def test_a_resampled_recording_is_filled_up_to_the_edge_of_the_band(tmp_path):
    white = 0.1 * np.random.default_rng(0).standard_normal(64000)
    rolled_off = signal.lfilter(signal.firwin(401, 7550, fs=16000), 1, white)
    rolled_off[32000:] *= 0.01
    [recording] = read_recordings(write(tmp_path / "resampled.wav", rolled_off))
    filled = load_noise(recording, 16000)
    for half in filled[1000:31000], filled[33000:63000]:
        hertz, power = signal.welch(half, 16000)
        assert power[hertz > 7600].mean() == pytest.approx(power[hertz < 7000].mean(), rel=0.3)


def test_children_and_singers(mixer, tmp_path):
    tone = np.sin(2 * np.pi * 200 * np.arange(96000) / 16000) * (np.arange(96000) % 8000 < 6000)
    speech = write(tmp_path / "tone.wav", 0.3 * tone + 1e-4 * pair(6)[0])
    for _, child, _ in examples(mixer(speech, voices={"child": 1}, chances={})):
        hertz, power = signal.periodogram(child, 16000)
        assert 235 < hertz[power.argmax()] < 330
    periodic = []
    for _, singer, _ in examples(mixer(voices={"singer": 1}, chances={})):
        frames = singer.reshape(-1, 640)
        loudest = frames[frames.var(1).argmax()]
        likeness = signal.correlate(loudest, loudest)[639:] / (loudest @ loudest)
        periodic.append(likeness[12:250].max())
    assert np.median(periodic) > 0.75 and set(VOICES) == {"adult", "child", "singer"}


@pytest.mark.parametrize("rate", [16000, 48000])
def test_mouth_sounds_are_faint_and_come_just_before_the_voice(rate):
    for seed in range(8):
        sounds = Sounds(np.random.default_rng(seed), 3 * rate, rate)
        voice = sounds.white()
        assert not mouth_sounds(sounds, voice).any()
        voice[rate // 2 : 2 * rate] = 0
        added = mouth_sounds(sounds, voice)
        assert -43 < decibels(added) < -20
        assert np.square(added[rate * 11 // 10 : 2 * rate]).sum() > 0.99 * np.square(added).sum()


def test_the_chances_are_shares(mixer):
    made = examples(mixer(frames=40, chances={"clean": 0.5, "noise_only": 0.25}), 120)
    assert np.mean([np.array_equal(x.noisy, x.speech) for x in made]) == pytest.approx(
        0.5, abs=0.12
    )
    assert np.mean([not x.speech.any() for x in made]) == pytest.approx(0.25, abs=0.12)


def test_faults_of_the_recording(mixer):
    def made(chance):
        return examples(mixer(chances={chance: 1}, noises={"steady": 1}, level=[0, 0]))

    assert all(not x.noisy[24000:].any() and x.noisy[:6000].all() for x in made("short"))
    assert all(abs((x.noisy - x.speech).mean()) > 0.02 for x in made("offset"))
    assert all((abs(x.noisy) == abs(x.noisy).max()).sum() > 1 for x in made("clipped"))
    assert all(np.corrcoef(x.noisy, x.speech)[0, 1] > 0.4 for x in made("codec"))
    for noisy, speech, emphasis in made("level_step"):
        halves = np.split((noisy - speech) * emphasis, 2)
        assert emphasis.max() > 1.8 and abs(decibels(halves[0]) - decibels(halves[1])) < 6


def test_full_band_batches_need_full_band_speech(mixer, tmp_path):
    random, wide = np.random.default_rng(0), write(tmp_path / "a.wav", pair(4, 48000)[1], 48000)
    assert {mixer().rate(random) for _ in range(100)} == {8000, 16000}
    full = mixer(wide, chances={"full_band": 1})
    assert full.rate(random) == 48000
    for _, speech, _ in examples(full, 3, 48000):
        hertz, power = signal.welch(speech, 48000)
        assert len(speech) == 200 * 768 and power[hertz > 9000].sum() > 1e-5 * power.sum()


def test_an_unknown_kind_is_named(mixer):
    with pytest.raises(InputError, match="kind of noise 'babel'"):
        mixer(noises={"babel": 1})
