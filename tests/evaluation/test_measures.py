"""Signals whose scores can be worked out on paper."""

import numpy as np
import pesq
import pytest
from helpers import pair, si_sdr

from mixmax_sb.evaluation import measures
from mixmax_sb.evaluation.levels import active_power, noise_gain
from mixmax_sb.evaluation.word_errors import paired_interval, words

WHITE = np.random.default_rng(0).standard_normal((2, 160_000))


def tone(hertz, seconds=4, rate=8000):
    return np.sin(2 * np.pi * hertz * np.arange(seconds * rate) / rate)


@pytest.mark.parametrize(("factor", "snr"), [(0.9, 20), (1, 30), (101, -20)])
def test_segmental_snr_is_held_in_its_range(factor, snr):
    assert measures.segmental_snr(factor * WHITE[0], WHITE[0], 8000) == pytest.approx(snr)


def test_segmental_snr_averages_decibels():
    error = np.repeat([0.1, 1.0], 80_000)
    assert measures.segmental_snr(WHITE[0] * (1 + error), WHITE[0], 8000) == pytest.approx(
        10, abs=0.05
    )


def test_log_spectral_distortion_ignores_what_is_50_db_down():
    assert measures.log_spectral_distortion(0.1 * WHITE[0], WHITE[0], 8000) == pytest.approx(20)
    assert measures.log_spectral_distortion(tone(1000) + 1e-3 * tone(3000), tone(1000), 8000) < 1e-3


@pytest.mark.parametrize(("rate", "total"), [(8000, 0.8153), (48000, 1.0)])
def test_weighted_snr_gives_a_band_its_importance(rate, total):
    hertz = np.fft.rfftfreq(len(WHITE[0]), 1 / rate)
    in_band = np.abs(np.log2(hertz.clip(1) / 2000)) < 1 / 6
    error = np.fft.irfft(np.fft.rfft(WHITE[0]) * np.where(in_band, 1, 0.1))
    found = measures.weighted_snr(WHITE[0] + error, WHITE[0], rate)
    assert found == pytest.approx(20 * (1 - 0.0898 / total), abs=0.02)


def test_si_sdr():
    noisy, clean = pair()
    assert measures.si_sdr(3 * noisy + 1, clean, 16000) == pytest.approx(
        si_sdr(noisy, clean), abs=1e-3
    )


@pytest.mark.parametrize(
    ("name", "seconds", "cause"),
    [("pesq", 0.1, "1/4"), ("stoi", 0.2, "0.4 s")],
)
def test_what_cannot_be_scored_says_why(name, seconds, cause):
    samples = np.resize(WHITE[0], int(16000 * seconds))
    with pytest.raises(measures.Unscorable, match=cause):
        measures.MEASURES[name].function(samples, samples, 16000)


def test_the_active_level_leaves_out_pauses_but_not_the_hangover():
    assert active_power(1e-4 * tone(500, 20), 8000) == pytest.approx(0.5e-8, rel=0.01)
    bursts = np.tile(np.append(tone(500, 2), np.zeros(40_000)), 3)
    # The envelope takes 0.02 s to rise to the threshold and 0.09 s to fall to it.
    assert active_power(bursts, 8000) == pytest.approx(0.5 * 2 / (2 + 0.2 + 0.07), rel=0.01)


def test_the_snr_is_measured_in_the_telephone_band():
    assert noise_gain(tone(1000) + tone(30), tone(1500) + 5 * tone(20), 8000, 20) == pytest.approx(
        0.1, rel=0.02
    )


def test_words():
    assert words("Mr. Hale\u2019s 'shop-boy', I said!") == [
        "MISTER",
        "HALE'S",
        "SHOP",
        "BOY",
        "I",
        "SAID",
    ]


def test_the_bootstrap_agrees_with_the_normal_interval():
    changes = np.random.default_rng(0).normal(1, 2, 400)
    expected = 10 * (changes.mean() + np.array([-1.96, 1.96]) * changes.std() / 20)
    assert paired_interval(changes, np.full(400, 10), 0) == pytest.approx(expected, abs=0.1)


def short_words(count, seconds, rate=16000):
    """Synthetic words of 0.24 s, evenly spaced, and the same in a little noise."""
    time = np.arange(round(seconds * rate)) / rate
    vowel = sum(np.sin(2 * np.pi * 150 * k * time) / k for k in range(1, 20))
    clean = 0.1 * vowel * (time % (seconds / count) < 0.24)
    noise = 0.003 * np.random.default_rng(0).standard_normal(len(time))
    return (clean + noise).astype(np.float32), clean.astype(np.float32)


@pytest.mark.parametrize(
    ("count", "seconds", "rate"), [(64, 38, 16000), (54, 25, 8000), (150, 70, 8000)]
)
def test_pesq_on_more_words_than_its_table_holds(count, seconds, rate):
    """The signal is alike throughout, so it must score what its first eight seconds do."""
    noisy, clean = short_words(count, seconds, rate)
    expected = pesq.pesq(rate, clean[: 8 * rate], noisy[: 8 * rate], "nb" if rate == 8000 else "wb")
    assert measures.pesq(noisy, clean, rate) == pytest.approx(expected, abs=0.05)


def test_pesq_is_the_librarys_own_and_ignores_a_long_silence():
    noisy, clean = pair(5)
    assert measures.pesq(noisy, clean, 16000) == pytest.approx(pesq.pesq(16000, clean, noisy, "wb"))
    noisy, clean = (np.pad(x, (0, 16000 * 40)) for x in (noisy, clean))
    assert measures.pesq(noisy, clean, 16000) == pytest.approx(
        measures.pesq(noisy[:96000], clean[:96000], 16000), abs=0.05
    )
