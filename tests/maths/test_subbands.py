import numpy as np
import pytest
import torch
from scipy import stats

from mixmax_sb.kernels.arrays import convert
from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.maths.cells import max_cell
from mixmax_sb.maths.subbands import subband_moments, whitening

ALL = 0, 1, 2, 3, 4


def scene(sizes, spread=1.5):
    random, bins = np.random.default_rng(0), sum(sizes)
    factors = [random.normal(size=(size, size + 3)) for size in sizes]
    blocks = [factor @ factor.T / 3 for factor in factors]
    std = np.sqrt(np.concatenate([np.diag(block) for block in blocks]))
    y, mx, mn = random.normal(0, spread, (20, bins)), *random.normal(0, 1, (2, bins))
    return blocks, [x.astype(np.float32) for x in (y, mx, std, mn, random.uniform(1, 2, bins))]


def moments(blocks, arrays):
    y, mx, sx, mn, sn = arrays
    axes = convert(whitening([torch.tensor(block).float() for block in blocks]), y)
    return np.stack(subband_moments(y, (mx, sx), (mn, sn), axes, 0 * mx + 1, ALL))


def test_subbands_of_one_bin_are_max():
    blocks, arrays = scene([1] * 9)
    assert moments(blocks, arrays) == pytest.approx(np.stack(cellwise(max_cell, *arrays)), abs=1e-3)


@pytest.mark.parametrize("backend", [np.asarray, torch.from_numpy])
def test_unequal_subbands_follow_the_papers_equations(backend):
    blocks, arrays = scene([2, 7, 1, 3, 5, 4, 6])
    found, (y, mx, _, mn, sn), start = moments(blocks, list(map(backend, arrays))), arrays, 0
    for block in blocks:
        own, start = slice(start, start + len(block)), start + len(block)
        precisions, axes = np.linalg.eigh(np.linalg.inv(block))
        axes = axes * np.sign(0.95 ** np.arange(len(block)) @ axes)
        z, noise = y[:, own], stats.norm(mn[own], sn[own])
        r = (z - mx[own]) @ axes * np.sqrt(precisions)
        speech_wins = stats.multivariate_normal(mx[own], block).pdf(z) * noise.cdf(z).prod(1)
        noise_wins = stats.norm.cdf(r).prod(1) * noise.pdf(z).prod(1)
        rho = (speech_wins / (speech_wins + noise_wins))[:, None]
        hidden = mx[own] - (stats.norm.pdf(r) / stats.norm.cdf(r) / np.sqrt(precisions)) @ axes.T
        assert found[0, :, own].sum(1) == pytest.approx(np.log(speech_wins + noise_wins), abs=2e-3)
        assert found[1, :, own] == pytest.approx(rho * z + (1 - rho) * hidden, abs=2e-3)


def test_far_tails_are_finite():
    assert np.isfinite(moments(*scene([7, 3, 1], spread=60))).all()
