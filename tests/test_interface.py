"""The promises of ``MixMaxEnhancement``, for both bundled models."""

import copy
import pickle
import shutil
import threading
import tracemalloc

import numpy as np
import pytest
import torch
from helpers import agreement, decibels, enhance, load, noisy, pair, read, si_sdr, streamed, write
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from speechbrain.inference.interfaces import Pretrained

from mixmax_sb import InputError, MixMaxEnhancement, bundled_model
from mixmax_sb.corpora.synthetic import synthetic_noise
from mixmax_sb.maths.cells import max_cell
from mixmax_sb.maths.primitives import formula
from mixmax_sb.stages import Estimator, Max

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def test_it_removes_noise_in_line_with_its_input(model):
    samples, clean = pair()
    enhanced = enhance(model, samples)
    assert isinstance(model, Pretrained)
    assert si_sdr(enhanced, clean) > si_sdr(samples, clean) + 4
    assert signal.correlate(enhanced, clean).argmax() == len(clean) - 1
    assert np.array_equal(enhanced, enhance(model, samples))


@pytest.mark.parametrize("name", ["gmm", "neural"])
@given(
    shape=st.tuples(st.integers(0, 3), st.integers(0, 3000), st.integers(1, 3)),
    flat=st.booleans(),
    rate=st.integers(8000, 192_000),
    dtype=st.sampled_from([torch.float16, torch.bfloat16, torch.float32, torch.float64]),
    device=st.sampled_from(DEVICES),
)
def test_the_output_is_like_the_input(name, shape, flat, rate, dtype, device):
    audio = torch.randn(shape[: 3 - flat], device=device).to(dtype)
    before, enhanced = audio.clone(), load(name)(audio, sample_rate=rate)
    assert (enhanced.shape, enhanced.dtype, enhanced.device) == (audio.shape, dtype, audio.device)
    assert enhanced.isfinite().all() and audio.equal(before)


@pytest.mark.parametrize("level", [-60, -20, 20, 90])
def test_the_output_scales_with_the_input(model, level):
    scale = 10 ** (level / 20)
    assert torch.allclose(model(noisy() * scale) / scale, model(noisy()), atol=2e-5)


def test_samples_on_the_scale_of_32_bit_integers(model):
    talker = noisy(rate=48000)
    stereo = torch.stack([talker, 0.5 * talker + 0.01 * torch.randn_like(talker)], 2)
    scale = 2**32 / stereo.abs().max()
    assert agreement(model(stereo * scale, None, 48000) / scale, model(stereo, None, 48000)) > 80


@pytest.mark.parametrize("gradients", [False, True])
@pytest.mark.parametrize("padding", [0.0, 0.3])
def test_padding_changes_nothing_and_comes_back_as_zeros(model, gradients, padding):
    batch, ends = torch.cat([noisy(seed=seed) for seed in range(3)]), [48000, 30001, 700]
    for row, end in zip(batch, ends, strict=True):
        row[end:] = padding
    lengths = torch.tensor(ends) / 48000 if padding else None
    enhanced = model(batch.clone().requires_grad_(gradients), lengths)
    for row, result, end in zip(batch, enhanced, ends, strict=True):
        assert torch.allclose(result[:end], model(row[None, :end])[0], atol=1e-5)
        assert not result[end:].any()


@pytest.mark.parametrize("estimator", ["max", "pla", "vts", "multidim"])
@pytest.mark.parametrize("name", ["gmm", "neural"])
@pytest.mark.parametrize("device", DEVICES)
def test_every_estimator_works_and_torch_agrees_with_numba(name, estimator, device):
    model, (samples, clean) = load(name, estimator=estimator), pair()
    enhanced = enhance(model, samples)
    assert decibels(enhanced[:3000]) < decibels(samples[:3000]) - 10
    assert decibels(enhanced - clean) < decibels(samples - clean)
    batch = torch.from_numpy(samples)[None, :, None].to(device)
    assert np.allclose(
        model.enhancer(batch, model.job(None), by_torch=True).cpu().flatten(), enhanced, atol=1e-4
    )


@pytest.mark.parametrize("rate", [8000, 44100])
def test_torch_agrees_on_stereo_with_silence_and_a_noise_clip(model, rate):
    batch = torch.stack([noisy(2, rate), noisy(2, rate, 1)], -1)
    batch[:, rate // 2 : rate] = 0
    for clip in None, torch.from_numpy(synthetic_noise(1, rate)):
        job = model.job(rate, noise=clip)
        assert torch.allclose(
            model.enhancer(batch, job, by_torch=True), model.enhancer(batch, job), atol=1e-4
        )


@pytest.mark.parametrize("length", [1, 300, 700, 1100])
def test_torch_agrees_on_a_few_frames(model, length):
    batch, job = noisy()[:, 8000 : 8000 + length, None], model.job(None)
    by_torch = model.enhancer(batch, job, by_torch=True)
    assert torch.allclose(by_torch, model.enhancer(batch, job), atol=1e-4)


def test_torch_never_leaves_the_inputs_device(model):
    batch = torch.empty(2, 8000, 1, device="meta")
    assert model.enhancer.enhance_span(batch, model.job(None)).device == batch.device


@formula
def _timid_cell(y, mx, sx, mn, sn):
    return max_cell(y, mx, sx, mn - 1.0, sn)


class Timid(Estimator):
    cell = property(lambda self: _timid_cell)


def test_a_users_own_estimator_goes_in_by_yaml(monkeypatch):
    monkeypatch.setattr("helpers.Timid", Timid, raising=False)
    model = MixMaxEnhancement.from_hparams(overrides="estimator: !new:helpers.Timid")
    assert model(noisy()).std() > load()(noisy()).std()
    assert streamed(model, noisy(1), 320).equal(streamed(model, noisy(1), 5000))


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100, 48000, 192_000])
def test_any_rate_keeps_its_whole_band(model, rate):
    samples, clean = pair(2, rate)
    assert si_sdr(enhance(model, samples, rate), clean) > si_sdr(samples, clean) + 3
    if model.enhancer.upper_band:  # It would take the bursts below for the noise that they are.
        hertz, powers = signal.welch(np.stack([clean, enhance(model, clean, rate)]), rate)
        before, after = powers[:, hertz <= 16000][:, -10:].mean(1)
        assert after > 0.3 * before
        return
    bursts = np.random.default_rng(0).standard_normal(len(clean)) * np.abs(clean)
    enhanced = enhance(model, clean + bursts, rate)
    before, after = signal.welch(np.stack([clean + bursts, enhanced]))[1][:, -10:].mean(1)
    assert after > 0.7 * before


def test_the_stereo_image_is_intact(model):
    samples = pair()[0]
    left, right = enhance(model, np.stack([samples, -0.3 * samples], 1)).T
    assert np.allclose(right, -0.3 * left, atol=1e-6)
    assert np.allclose(left, enhance(model, samples), atol=1e-5)


def test_max_attenuation(model):
    noise = synthetic_noise(4)
    assert np.array_equal(enhance(model, noise, max_attenuation=0), noise)
    for limit in 6, 15:
        output = enhance(model, noise, max_attenuation=limit)
        removed = decibels(noise - noise.mean()) - decibels(output)  # An offset goes whole.
        assert limit - 2 < removed <= limit


def test_a_noise_clip_keeps_a_held_sound(model, tmp_path):
    held = 0.05 * signal.sawtooth(2 * np.pi * 200 * np.arange(64000) / 16000)
    samples = held + synthetic_noise(4)
    clip = write(
        tmp_path / "noise.wav", signal.resample_poly(synthetic_noise(1, seed=5), 3, 1), 48000
    )
    kept = decibels(enhance(model, samples, noise=clip))
    # The network keeps much of it unaided, so the clip need only win back half of what is lost.
    assert decibels(held) - kept < (decibels(held) - decibels(enhance(model, samples))) / 2
    with pytest.raises(InputError, match="silent or too short"):
        enhance(model, samples, noise=torch.zeros(8000))


def test_presence_and_noise_are_exposed(model):
    samples, clean = pair(4)
    found, speech, noise = (
        model.estimates(torch.from_numpy(x)) for x in (samples, clean, samples - clean)
    )
    assert found.presence.shape == (len(found.times), len(found.frequencies))
    assert found.presence[speech.power > 30 * noise.power.mean(0)].mean() > 0.8
    assert found.presence[speech.power < 0.01 * noise.power.mean(0)].mean() < 0.15
    error = (found.noise.median(0).values / noise.power.mean(0)).log10()
    assert 10 * error.median().abs() < 2
    assert model.estimates(torch.from_numpy(samples + 0.2)).presence.allclose(
        found.presence, 0, 0.01
    )


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(9000),
        np.ones(9000),
        np.eye(1, 9000, 4000)[0],
        np.sin(np.arange(9000)),
        np.full(9000, 1e-42),
    ],
    ids=["zeros", "constant", "click", "tone", "denormal"],
)
def test_degenerate_signals_stay_finite_and_get_no_louder(model, samples):
    assert decibels(enhance(model, samples)) <= decibels(samples) + 0.01


@pytest.mark.parametrize("setting", ["floor_seconds", "noise_seconds", "channel_seconds"])
def test_the_context_of_a_span_grows_with_the_windows(setting):
    model = MixMaxEnhancement.from_hparams("gmm", overrides={"adaptation": {setting: 8}})
    samples = np.resize(pair(7)[0], 16000 * 85) * np.linspace(1, 9, 16000 * 85, dtype="f4")
    whole = model.enhancer.enhance_span(samples[:, None], model.job(None))[:, 0]
    seam = slice(16000 * 64, 16000 * 67)
    assert decibels((enhance(model, samples) - whole)[seam]) < decibels(whole[seam]) - 65


def test_long_recordings_have_no_seams_and_no_growing_memory(model):
    samples, peaks = np.resize(pair(10)[0], 16000 * 400), []
    whole = model.enhancer.enhance_span(samples[: 16000 * 90, None], model.job(None))[:, 0]
    # A recurrent layer remembers further than a span's context, so the two differ, but evenly.
    difference = enhance(model, samples[: 16000 * 90]) - whole
    assert decibels(difference) < decibels(whole) - 45
    assert max(map(decibels, difference.reshape(-1, 1600))) < decibels(whole) - 25
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for seconds in 150, 400:
        tracemalloc.start()
        size = enhance(model, samples[: 16000 * seconds]).nbytes
        peaks.append(tracemalloc.get_traced_memory()[1] - size)
        tracemalloc.stop()
    torch.set_num_threads(threads)
    assert peaks[1] < 1.05 * peaks[0]


@pytest.mark.parametrize("threads", [1, 2])
def test_the_thread_count_is_obeyed_and_changes_nothing(threads):
    model, seen, before = copy.deepcopy(load()), set(), torch.get_num_threads()
    model.enhancer.gain.register_forward_hook(lambda *_: seen.add(threading.get_ident()))
    torch.set_num_threads(threads)
    enhanced = model(noisy().repeat(16, 1))
    torch.set_num_threads(before)
    assert len(seen) == threads and enhanced.equal(load()(noisy()).expand(16, -1))


def test_it_survives_pickling(model):
    assert pickle.loads(pickle.dumps(model))(noisy()).equal(model(noisy()))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((torch.tensor([[0.1, torch.nan]]),), "NaN"),
        ((torch.tensor([[0.1, -torch.inf, 0]]),), "infinite"),
        ((torch.tensor([[0.1, torch.nan]], requires_grad=True),), "NaN"),
        ((torch.full((1, 9), 1e30),), "beyond"),
        ((torch.zeros(100),), "shape"),
        ((torch.zeros(1, 2, 16000),), "channels"),
        ((torch.zeros(1, 100, dtype=torch.int16),), "floating point"),
        (([[0.0] * 100],), "torch tensor"),
        ((torch.zeros(1, 100), torch.tensor([100])), "lengths"),
        ((torch.zeros(2, 100), torch.ones(3)), "lengths"),
        ((torch.zeros(1, 100), None, 16), "sample rate"),
    ],
)
def test_bad_audio_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        load().enhance_batch(*arguments)


def test_enhance_file(tmp_path):
    source, target = write(tmp_path / "a.wav", pair()[0]), tmp_path / "b.wav"
    enhanced = load().enhance_file(str(source), target)
    assert np.array_equal(enhanced, enhance(load(), read(source)))
    assert np.allclose(read(target), enhanced, atol=4e-5)
    for arguments, cause in {
        (source, target): "already exists",
        (source, source): "never overwritten",
        (tmp_path / "none.wav",): "No such file",
        (__file__,): "not an audio",
    }.items():
        with pytest.raises(InputError, match=cause):
            load().enhance_file(*arguments)


def test_a_stale_savedir_does_not_win(tmp_path):
    shutil.copytree(bundled_model("neural"), tmp_path, dirs_exist_ok=True)
    model = MixMaxEnhancement.from_hparams(bundled_model("gmm"), savedir=tmp_path)
    assert model(noisy()).equal(load("gmm")(noisy()))
    assert type(model.enhancer.inference.estimator) is Max


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"source": "nueral"}, "gmm, neural"),
        ({"source": "./results/exprot"}, "no model folder"),
        ({"overrides": {"estimator": "plah"}}, "max, pla, vts, multidim"),
        ({"overrides": {"estimater": "pla"}}, "Choose from: estimator"),
        ({"overrides": {"max_attenuation": -3}}, "0 dB or more"),
        ({"source": "gmm", "overrides": {"components": 10**6}}, "from 1 to 1024"),
    ],
)
def test_a_mistake_in_loading_lists_the_choices(options, cause):
    with pytest.raises(InputError, match=cause):
        MixMaxEnhancement.from_hparams(**options)
