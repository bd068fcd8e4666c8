"""The compiled loops against numpy, scipy and torch, at widths that fill no whole register."""

import os
import platform
from functools import partial

import numpy as np
import pytest
import torch
from helpers import python
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special

from mixmax_sb.kernels import framing
from mixmax_sb.kernels.arrays import convert
from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.kernels.convolution import Layer, convolve, state_size
from mixmax_sb.kernels.linear import Matrix, project, softmax
from mixmax_sb.kernels.offsets import without_offset
from mixmax_sb.kernels.recurrence import Gru, residual_gru
from mixmax_sb.kernels.sliding import sliding_extreme, sliding_mean, sliding_weight
from mixmax_sb.maths.primitives import exp, formula, log

sizes = st.integers(1, 110)


def values(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@formula
def _exp_and_log(x, y) -> tuple[float, float]:
    return exp(x), log(y)


def test_a_formula_that_branches_is_told_so():
    with pytest.raises(TypeError, match="use where"):
        cellwise(lambda x: x if x > 0 else -x, values(2, 3))


def test_exp_and_log():
    x = np.linspace(-80, 80, 10_001, dtype=np.float32)[None]
    powers, logs = cellwise(_exp_and_log, x, np.exp(x))
    assert powers == pytest.approx(np.exp(x.astype(float)), rel=1e-5, abs=0)
    assert logs == pytest.approx(x, abs=1e-5)


@given(rows=st.integers(1, 9), inputs=sizes, outputs=sizes, band=sizes)
def test_products_match_numpy_and_do_not_depend_on_other_rows(rows, inputs, outputs, band):
    x, matrix = values(rows, inputs), np.triu(np.tril(values(inputs, outputs), band), -band)
    packed = Matrix(torch.from_numpy(matrix)).packed()
    assert project(x, packed) == pytest.approx(x @ matrix, abs=1e-4)
    assert np.array_equal(project(x[:1], packed), project(x, packed)[:1])


@given(components=sizes)
def test_softmax(components):
    scores, offsets = 20 * values(5, components), values(components)
    posterior, total = softmax(scores, offsets)
    assert posterior == pytest.approx(special.softmax(scores + offsets, 1), abs=1e-5)
    assert total == pytest.approx(special.logsumexp(scores + offsets, 1), abs=1e-4)


@given(rows=st.integers(1, 20), bins=sizes, width=st.integers(1, 9), place=st.floats(0, 0.99))
def test_sliding_windows_skip_rows_without_weight(rows, bins, width, place):
    x, weights, before = (
        values(rows, bins),
        (values(rows, 1) > -0.3).astype("f4"),
        int(place * width),
    )
    taps, means, lows = np.arange(1, width + 1, dtype=np.float32), x.copy(), x.copy()
    for t in range(rows):
        if used := [i for i in range(rows) if 0 <= i - t + before < width and weights[i]]:
            means[t] = np.average(x[used], 0, taps[np.array(used) - t + before])
            lows[t] = x[used].min(0)
    for arrays in (x, weights), (torch.from_numpy(x)[None], torch.from_numpy(weights)[None]):
        assert np.allclose(sliding_mean(*arrays, taps, before), means, atol=1e-5)
        assert np.allclose(sliding_extreme(*arrays, -1.0, width, before), lows)


@given(rows=st.integers(1, 40), bins=sizes, width=st.integers(1, 19), place=st.floats(0, 0.99))
def test_rows_with_distant_keys_do_not_count_for_each_other(rows, bins, width, place):
    x, keys, weights = values(rows, bins), 1.5 * values(rows, 1), np.abs(values(1, rows)).T / 5
    taps, before = np.arange(1, width + 1, dtype=np.float32), int(place * width)
    lag = np.arange(rows) - np.arange(rows)[:, None] + before
    shares = (lag + 1) * (lag >= 0) * (lag < width) * weights.T
    shares *= np.interp(np.abs(keys - keys.T), [1, 2], [1, 0])
    for own in (x, weights, keys), [torch.from_numpy(a)[None] for a in (x, weights, keys)]:
        means = sliding_mean(*own[:2], taps, before, keys=own[2])
        assert np.allclose(means, shares @ x / shares.sum(1)[:, None], atol=1e-5)
        totals = sliding_weight(own[1], taps, before, keys=own[2])
        assert np.allclose(np.ravel(totals), shares.sum(1), atol=1e-4)


@given(hop=st.integers(9, 400), length=st.integers(1, 4000))
def test_transforms_of_any_size_match_numpy(hop, length):
    samples, window, frames = values(length), values(2 * hop), (length - 1) // hop + 2
    spectra, _ = framing.analyse(samples, window, -1, frames)
    padded = np.pad(samples, (hop, frames * hop - length))
    cut = np.lib.stride_tricks.sliding_window_view(padded, 2 * hop)[::hop]
    assert np.allclose(spectra.real + 1j * spectra.imag, np.fft.rfft(cut * window), atol=2e-4)

    other = framing.Spectra(*values(2, frames, hop + 1))
    for t, frame in enumerate(np.fft.irfft(other.real + 1j * other.imag)):
        padded[t * hop :][: 2 * hop] += frame * window
    found = framing.synthesise(samples, other, window, -1)
    assert np.allclose(found, padded[hop:][:length], atol=1e-5)


@given(units=sizes)
def test_the_recurrence_is_torchs_gru(units):
    torch.manual_seed(0)
    gru, x = torch.nn.GRU(units, units), values(7, units)
    inputs, recurrent, input_bias, bias = gru.all_weights[0]
    layer = convert(Gru(Matrix(inputs.T), input_bias, Matrix(recurrent.T), bias), x)
    state = np.zeros((1, units), np.float32)
    found = np.concatenate(
        [residual_gru(part, layer, state, np.ones_like(part[:, :1])) for part in (x[:3], x[3:])]
    )
    assert found == pytest.approx(x + gru(torch.from_numpy(x))[0].detach().numpy(), abs=1e-5)


def test_a_backward_layer_starts_at_the_last_sound():
    gru, x, not_silent = torch.nn.GRU(9, 9), values(7, 9), np.float32([[1, 0, 1, 1, 1, 0, 0]]).T
    inputs, recurrent, input_bias, bias = gru.all_weights[0]
    layer = Gru(Matrix(inputs.T), input_bias, Matrix(recurrent.T), bias, backward=True)
    expected = x.copy()
    expected[:5] += gru(torch.from_numpy(x[:5]).flip(0))[0].flip(0).detach().numpy()
    for own, mask in (
        (x, not_silent.copy()),
        (torch.tensor(x)[None], torch.tensor(not_silent)[None]),
    ):
        with torch.no_grad():
            found = residual_gru(own, convert(layer, own), np.zeros((1, 9), np.float32), mask)
        assert np.allclose(found, expected, atol=1e-5)


@given(frames=st.sampled_from([1, 5, 131]), bins=sizes, look_ahead=st.booleans())
def test_convolutions_match_scipy(frames, bins, look_ahead):
    shapes = (4, 3, 3, 3), (4, 4, 3, 1), (8, 4, 1, 3)
    layers = [Layer(values(*s) / 3, values(s[0], bins), hidden=s[0] == 4) for s in shapes]
    planes, mask = values(3, frames, bins), (values(frames, 1) > -1).astype("f4")
    x = planes
    for weights, bias, hidden, _ in layers:
        weights = weights.copy()
        weights[:, :, 2:] *= look_ahead
        y = [sum(map(partial(ndimage.correlate, mode="constant"), x, own)) for own in weights]
        y = y + bias[:, None]
        x = mask * (y.clip(0) + (x if len(x) == len(y) else 0) if hidden else y)
    states = [np.zeros((1, state_size(layer)), np.float32) for layer in layers]
    packed = [layer.packed() for layer in layers]
    assert np.allclose(convolve(list(planes), packed, mask, states, look_ahead), x, atol=1e-4)
    tensors = [Layer(torch.tensor(w), torch.tensor(b), hidden) for w, b, hidden, _ in layers]
    batch = list(torch.tensor(planes)[:, None]), tensors, torch.tensor(mask)[None]
    assert np.allclose(torch.cat(convolve(*batch, states, look_ahead)), x, atol=1e-4)


@pytest.mark.parametrize("silence", [0, 3])
def test_an_offset_is_removed_outside_digital_silence(silence):
    sound = np.float32([[3, -1], [0, -2], [4, -3], [1, -6]])
    samples, expected = (np.pad(x, ((silence, silence), (0, 0))) for x in (sound, sound - [2, -3]))
    assert np.allclose(without_offset(samples), expected)
    assert np.allclose(without_offset(torch.from_numpy(samples)[None]), expected)


@pytest.mark.parametrize("length", [1, 2, 17, 18, 5003])
def test_the_offset_at_any_length(length):
    samples = torch.randint(-1, 3, (1, length, 2)).float()
    assert np.allclose(without_offset(samples[0].numpy()), without_offset(samples)[0], atol=1e-6)


ON_AVX2 = """
import numpy as np, torch
from mixmax_sb import MixMaxEnhancement
from mixmax_sb.kernels import templates
from mixmax_sb.maths import cells
model, x = MixMaxEnhancement.from_hparams("gmm"), torch.randn(1, 9000, 1)
assert (model(x) - model.enhancer(x, model.job(None), by_torch=True)).abs().max() < 1e-4
[function] = templates.log_likelihood_loop(cells.max_cell, False, 24)._compiled.values()
code = function._library.get_asm_str()
assert "zmm" not in code and sum("vfmadd" in s and "ymm" in s for s in code.splitlines()) > 30
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 is x86's")
def test_a_first_run_compiles_for_avx2_and_says_so(tmp_path):
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    done = python("-c", ON_AVX2, env={**os.environ, **target, "NUMBA_CACHE_DIR": str(tmp_path)})
    assert done.returncode == 0, done.stderr.decode()
    assert done.stderr.count(b"compiling for this machine") == 1
