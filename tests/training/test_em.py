import numpy as np
import pytest
import torch
from sklearn.mixture import GaussianMixture

from mixmax_sb import InputError
from mixmax_sb.stages import SpeechGmm, Stft
from mixmax_sb.training.em import Em

STFT = Stft(8000, 128, "hann")


def frames(count=3000, distance=0.5):
    random = np.random.default_rng(0)
    means, noise = random.normal(0, distance, (4, 65)), random.normal(size=(count, 66))
    return torch.tensor(
        means[random.integers(4, size=count)] + noise[:, 1:] + 0.5 * noise[:, :-1] - 9
    ).float()


def started(data, components=4, subbands=1, floor=1e-6):
    em = Em(SpeechGmm(STFT, components, subbands), floor)
    em.start(data, seed=0)
    return em


@pytest.mark.filterwarnings("ignore:.*converge")
def test_it_follows_scikit_learn_from_the_same_start():
    em = started(data := frames())
    weights, means, variances = (
        x.double().numpy() for x in (em.gmm.weights, em.gmm.means, em.gmm.variances)
    )
    start = {
        "weights_init": weights / weights.sum(),
        "means_init": means,
        "precisions_init": 1 / variances,
    }
    theirs = GaussianMixture(4, covariance_type="diag", max_iter=5, tol=0, reg_covar=0, **start)
    theirs.fit(data.double())
    for _ in range(5):
        em.maximise(em.expect(data)[0])
    assert np.allclose(em.gmm.weights, theirs.weights_, atol=1e-4)
    assert np.allclose(em.gmm.means, theirs.means_, atol=1e-3)
    assert np.allclose(em.gmm.variances, theirs.covariances_, atol=1e-3)
    assert float(em.expect(data)[1]) / len(data) == pytest.approx(
        theirs.score(data.double()), abs=1e-3
    )


@pytest.mark.parametrize("subbands", [3, 7, [1, 2, 3, 4, 5, 6, 7] + [6] * 6 + [1]])
def test_full_covariances_are_recovered(subbands):
    em = started(data := frames(8000, distance=12), subbands=subbands)
    for _ in range(3):
        em.maximise(em.expect(data)[0])
    densities = torch.zeros(len(data), 4)
    for k in range(4):
        for block in (blocks := em.gmm.blocks(em.gmm.covariances[k])):
            beside = torch.diag(torch.full((len(block) - 1,), 0.5), 1)
            assert torch.allclose(block, 1.25 * torch.eye(len(block)) + beside + beside.T, atol=0.2)
        normal = torch.distributions.MultivariateNormal(em.gmm.means[k], torch.block_diag(*blocks))
        densities[:, k] = normal.log_prob(data) + em.gmm.weights[k].log()
    assert float(em.expect(data)[1]) == pytest.approx(float(densities.logsumexp(1).sum()), rel=1e-5)


def test_torch_gathers_what_the_loops_do():
    em = started(data := frames(), subbands=3)
    for by_torch, by_loops in zip(em.gather(data), em.expect(data), strict=True):
        assert torch.allclose(by_torch, by_loops, rtol=1e-4, atol=0.05)


def test_dead_components_are_revived_and_variances_floored():
    data = frames()
    data[:, 5] = 1
    em = started(data, floor=0.01)
    em.gmm.means[2] += 50
    em.prepare()
    assert em.maximise(em.expect(data)[0]) == 1
    assert em.expect(data)[0][:, 0].min() > 50
    assert em.gmm.variances[:, 5] == pytest.approx(0.01)


def test_too_little_speech():
    with pytest.raises(InputError, match="too few"):
        started(frames(5))
