"""Kinds of recording that test sets lack, made from real voices, each with its right value."""

from functools import cache

import numpy as np
import pytest
import soundfile
import torch
from helpers import DATA, decibels, enhance, load, real_audio, si_sdr, streamed
from pesq import pesq
from scipy import signal

pytestmark = real_audio

SECOND, FULL_BAND = 16000, 48000


@cache
def recordings(folder, rate=SECOND, every=1):
    """Return first channels, high-passed: a denoiser is right to remove their rumble."""
    found = []
    for path in sorted((DATA / "dev" / folder).iterdir())[every // 2 :: every]:
        samples, own = soundfile.read(path, always_2d=True)
        high_pass = signal.butter(8, 90, "highpass", fs=rate, output="sos")
        found.append(signal.sosfilt(high_pass, signal.resample_poly(samples[:, 0], rate, own)))
    return found


def sentences():
    return recordings("voicebank/clean", every=11)


def passages():
    return recordings("dns/clean", every=6)


def spoken_part(speech):
    loud = np.flatnonzero(np.abs(speech) > np.abs(speech).max() / 10)
    return speech[max(loud[0] - 1000, 0) : loud[-1] + 1000]


def under(reference, snr, sound):
    return sound * 10 ** ((decibels(reference) - snr - decibels(sound)) / 20)


def hiss(length, dullness=0.6, seed=0):
    white = np.random.default_rng([seed, length]).standard_normal(length)
    return signal.lfilter([1], [1, -dullness], white)


def in_noise(speech, snr, **kind):
    return speech + under(speech, snr, hiss(len(speech), **kind))


def band_level(samples, low, high):
    spectrum = np.fft.rfft(samples * np.hanning(len(samples)))
    hertz = np.fft.rfftfreq(len(samples), 1 / FULL_BAND)
    return decibels(np.abs(spectrum[(hertz >= low) & (hertz < high)]))


def falls_short(request, condition):
    """Expect the test to fail: docs/quality.md lists these limits."""
    request.applymarker(pytest.mark.xfail(condition, strict=True, reason="a stated limit"))


def test_a_call_with_a_track_for_each_talker(model):
    near = np.concatenate(sentences())
    far = under(near, 12, np.concatenate(passages())[: len(near)])
    turns = np.arange(len(near)) // (3 * SECOND) % 2
    clean = near * turns, far * (1 - turns)
    tracks = in_noise(clean[0], 3), clean[1]
    together = enhance(model, np.stack(tracks, 1)).T
    for speech, track, output in zip(clean, tracks, together, strict=True):
        assert si_sdr(output, speech) > min(si_sdr(enhance(model, track), speech), 30) - 1


def test_a_talker_keeps_their_place_between_two_microphones(model):
    speech = np.concatenate(passages()[:2])
    noise = [under(speech, 8, hiss(len(speech), seed=seed)) for seed in (1, 2)]
    left, right = enhance(model, np.stack([0.4 * speech + noise[0], speech + noise[1]], 1)).T
    assert 20 * np.log10(left @ speech / (right @ speech) / 0.4) == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize("rate", [SECOND, FULL_BAND])
def test_singing_passes(model, rate, request):
    falls_short(request, model is load("gmm"))
    assert (
        min(si_sdr(enhance(model, song, rate), song) for song in recordings("singing", rate)) >= 20
    )


@pytest.mark.parametrize("seconds", [0.4, 0.9])
def test_a_clean_word_passes(model, seconds):
    words = [spoken_part(x)[1000:][: int(seconds * SECOND)] for x in sentences()]
    assert min(si_sdr(enhance(model, word), word) for word in words) >= 25


def test_a_noisy_word_gains(model):
    words = [spoken_part(x)[1000:][: SECOND * 4 // 5] for x in sentences()]
    assert (
        np.mean([si_sdr(enhance(model, in_noise(word, 4, dullness=0.4)), word) for word in words])
        >= 8
    )


def test_an_offset_does_no_harm(model):
    for speech in sentences():
        assert (
            si_sdr(enhance(model, speech - 0.015), speech)
            > min(si_sdr(enhance(model, speech), speech), 35) - 1
        )


def test_light_noise_in_full_band_speech_is_lessened(model):
    clean = recordings("fullband", FULL_BAND)
    scores = [si_sdr(enhance(model, in_noise(x, 24, dullness=0), FULL_BAND), x) for x in clean]
    assert np.median(scores) >= 25


def test_the_treble_of_speech_stays(model):
    speech = np.concatenate(recordings("fullband", FULL_BAND))
    output = enhance(model, in_noise(speech, 17, dullness=0.2), FULL_BAND)
    assert band_level(output, 8000, 16000) > band_level(speech, 8000, 16000) - 3


@pytest.mark.parametrize("dullness", [0, 0.85])
def test_no_whistle_stays_at_the_edge_of_the_models_band(model, dullness):
    left = []
    for speech in recordings("fullband", FULL_BAND):
        noisy = in_noise(np.pad(spoken_part(speech), (FULL_BAND, 0)), 24, dullness=dullness)
        before, after = (
            x[: FULL_BAND * 9 // 10] for x in (noisy, enhance(model, noisy, FULL_BAND))
        )
        bands = (7600, 8000), (6000, 7000)
        edge, below = (band_level(after, *band) - band_level(before, *band) for band in bands)
        left.append(edge - below)
    assert np.mean(left) < 6


@pytest.mark.parametrize("hertz", [9500, 15625])
def test_a_whine_above_the_models_band_goes(model, hertz):
    speech = np.concatenate(recordings("fullband", FULL_BAND))
    noisy = speech + under(
        speech, 8, np.sin(2 * np.pi * hertz / FULL_BAND * np.arange(len(speech)))
    )
    before, after = (
        band_level(x, hertz - 80, hertz + 80) for x in (noisy, enhance(model, noisy, FULL_BAND))
    )
    assert after < before - 20


def test_typing_in_a_quiet_room(model, request):
    falls_short(request, model is load("gmm"))
    speech, keys, random = (
        np.concatenate(sentences()[:6]),
        recordings("keys"),
        np.random.default_rng(1),
    )
    typing = np.zeros(len(speech))
    for place in np.cumsum(random.integers(1200, 5000, len(speech) // 5000)):
        key = keys[random.integers(len(keys))][: len(speech) - place]
        typing[place : place + len(key)] += random.uniform(0.4, 1) * key
    assert pesq(SECOND, speech, enhance(model, speech + under(speech, 16, typing)), "wb") >= 2.6


def test_a_radio_with_squelch(model):
    band = signal.butter(5, [350, 3200], "bandpass", fs=SECOND, output="sos")
    calls = [signal.sosfilt(band, spoken_part(x)) for x in sentences()]
    static = [under(x, 7, signal.sosfilt(band, hiss(len(x), 0))) for x in calls]
    speech, noise = (np.concatenate([np.pad(x, SECOND) for x in own]) for own in (calls, static))
    noisy = speech + noise + 2e-5 * hiss(len(speech))
    assert si_sdr(enhance(model, noisy), speech) >= si_sdr(noisy, speech) + 3


def test_faint_hiss_falls_evenly_through_a_long_pause(model):
    speech = passages()[1]
    clean = np.concatenate([speech, np.zeros(10 * SECOND), speech])
    noisy = clean + under(speech, 33, hiss(len(clean), 0.8))
    pause = slice(len(speech) + SECOND // 2, len(speech) + 19 * SECOND // 2)
    before, after = (x[pause].reshape(18, -1).var(1) for x in (noisy, enhance(model, noisy)))
    assert 10 * np.log10(before / after).min() >= 12


def test_noise_goes_at_once_after_a_cut(model):
    clean, later = passages()[2:4]
    noisy = np.concatenate([clean, in_noise(np.pad(later, (SECOND, 0)), 12)])
    pause = slice(len(clean) + SECOND // 10, len(clean) + SECOND)
    assert decibels(enhance(model, noisy)[pause]) <= decibels(noisy[pause]) - 15


@pytest.mark.parametrize("as_stream", [False, True])
def test_soft_speech_after_loud_still_gains(model, as_stream):
    def run(samples):
        if not as_stream:
            return enhance(model, samples)
        return streamed(model, torch.tensor(samples[None]).float(), 1024)[0].numpy()

    gains = []
    for loud, other in zip(passages(), np.roll(np.array(passages()), 1, 0), strict=True):
        soft = under(loud, 27, spoken_part(other))
        noisy = np.concatenate([in_noise(loud, 9), in_noise(soft, 9)])
        after, wanted = slice(len(loud), len(loud) + 2 * SECOND), soft[: 2 * SECOND]
        gains.append(si_sdr(run(noisy)[after], wanted) - si_sdr(noisy[after], wanted))
    assert np.mean(gains) >= 1
