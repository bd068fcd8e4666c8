import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.maths.cells import max_cell, pla3_cell, pla_cell, vts_cell

CASE = 1.5, 0.5, 2.0, 1.0, 1.6**0.5  # y, and the mean and deviation of speech and of noise
CELLS = {"max": max_cell, "vts": vts_cell, "pla3": pla3_cell, "pla": pla_cell((0.0, 0.5, 1.0))}


def by_loop(cell, *case):
    return np.array(cellwise(cell, *(np.array(x, np.float32, ndmin=2) for x in case)))[:, 0]


def by_torch(cell, *case, dtype=torch.float32):
    given = (torch.tensor(np.array(x, ndmin=2), dtype=dtype) for x in case)
    return torch.stack(torch.broadcast_tensors(*cellwise(cell, *given)))[:, 0].numpy()


def random_cases(count, spread=3):
    random = np.random.default_rng(0)
    means, stds = random.normal(0, spread, (3, count)), random.uniform(0.5, 3, (2, count))
    return means[0], means[1], stds[0], means[2], stds[1]


@pytest.mark.parametrize("run", [by_loop, by_torch])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vts", [0.36559, 0.53290, 1.02169, 1.81039]),
        ("max", [0.31676, 0.21487, 1.05901, 1.72875]),
        ("pla3", [0.32733, 0.07104, 0.89826, 1.34189]),
        ("pla", [0.32570, 0.06507, 0.89619, 1.37236]),
    ],
)
def test_reference_values(run, name, expected):
    log_density, *moments, _ = run(CELLS[name], *CASE)[:, 0]
    assert [np.exp(log_density), *moments] == pytest.approx(expected, abs=3e-5)


@pytest.mark.parametrize("name", CELLS)
def test_monte_carlo(name):
    y, mx, sx, mn, sn = CASE
    x, n = np.random.default_rng(0).normal([mx, mn], [sx, sn], (2_000_000, 2)).T
    tangent = special.expit(mx - mn)
    slopes = {"max": [0, 1], "vts": [tangent], "pla3": [0, tangent, 1], "pla": [0, 0.5, 1]}[name]
    planes = [a * x + (1 - a) * n + special.entr(a) + special.entr(1 - a) for a in slopes]
    near = np.abs(np.max(planes, 0) - y) < 0.05
    x, n = x[near], n[near]
    expected = [np.log(near.mean() / 0.1), x.mean(), n.mean(), np.mean(n**2), np.mean(x > n)]
    assert by_loop(CELLS[name], *CASE)[:, 0] == pytest.approx(expected, abs=0.02)


def test_many_slopes_converge_to_quadrature_of_the_exact_model():
    y, mx, sx, mn, sn = CASE
    d = np.linspace(-40, 40, 40001)
    x, n = y - np.logaddexp(0, -d), y - np.logaddexp(0, d)  # The Jacobian is 1.
    density = stats.norm.pdf(x, mx, sx) * stats.norm.pdf(n, mn, sn)
    total, *sums = (integrate.simpson(density * f, x=d) for f in (1, x, n, n**2, d > 0))
    exact = [np.log(total), *np.divide(sums, total)]
    errors = [
        np.abs(
            by_loop(pla_cell(tuple(np.linspace(0, 1, count).tolist())), *CASE)[:, 0] - exact
        ).max()
        for count in (3, 33)
    ]
    assert errors[1] < 0.003 < 0.05 < errors[0]


def test_two_slopes_are_max():
    cases = random_cases(500)
    assert by_loop(pla_cell((0.0, 1.0)), *cases) == pytest.approx(
        by_loop(max_cell, *cases), abs=2e-3
    )


@pytest.mark.parametrize("name", CELLS)
def test_float32_loops_agree_with_torch_in_float64(name):
    cases = random_cases(500)
    expected = by_torch(CELLS[name], *cases, dtype=torch.float64)
    assert by_loop(CELLS[name], *cases) == pytest.approx(expected, abs=2e-3, rel=1e-3)


@pytest.mark.parametrize("name", CELLS)
@given(means=st.tuples(*[st.floats(-80, 80)] * 3), stds=st.tuples(*[st.floats(0.1, 10)] * 2))
def test_far_tails_are_finite(name, means, stds):
    for run in by_loop, by_torch:
        moments = run(CELLS[name], means[0], means[1], stds[0], means[2], stds[1])
        assert np.isfinite(moments).all() and -1e-5 <= moments[4, 0] <= 1 + 1e-5


def test_max_is_right_far_into_the_tails():
    y, mx, sx, mn, sn = cases = random_cases(500, spread=30)
    speech = stats.norm.logpdf(y, mx, sx) + stats.norm.logcdf(y, mn, sn)
    noise = stats.norm.logpdf(y, mn, sn) + stats.norm.logcdf(y, mx, sx)
    moments = by_loop(max_cell, *cases)
    assert moments[0] == pytest.approx(np.logaddexp(speech, noise), rel=1e-4, abs=1e-4)
    assert moments[4] == pytest.approx(special.expit(speech - noise), abs=2e-3)


@pytest.mark.parametrize("name", CELLS)
def test_gradients_are_finite_in_the_tails(name):
    cases = [
        torch.tensor(x[None], dtype=torch.float32).requires_grad_() for x in random_cases(500, 20)
    ]
    cellwise(CELLS[name], *cases)[4].sum().backward()
    assert all(x.grad.isfinite().all() for x in cases) and cases[0].grad.any()
