"""Figures 1 and 2 of Yeminy, Gannot and Keller, and their study of correlated bins."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from speechbrain.utils import distributed

from mixmax_sb.evaluation.report import plot_curves
from mixmax_sb.evaluation.results import Results
from mixmax_sb.evaluation.systems import UNPROCESSED
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.tables import Table

from .experiment import RATE, Experiment

_FIGURES = {
    "figure1.png": (UNPROCESSED, "mixmax", "multidim"),
    "figure2.png": (UNPROCESSED, "mixmax_best", "multidim_best"),
}
_SIZES = range(3, 8)


def _correlations(model: Path) -> list[str]:
    """Return the mean correlation within subbands at each distance, and its sum over a row."""
    gmm = MixMaxEnhancement.from_hparams(model, run_opts={"device": "cpu"}).hparams.gmm
    blocks = gmm.covariances[:, gmm.sizes == gmm.sizes.max()]
    std = blocks.diagonal(dim1=-2, dim2=-1).sqrt()
    magnitudes = (blocks / (std[..., None] * std[..., None, :])).abs()
    mean = (gmm.weights[:, None, None] * magnitudes.mean(1)).sum(0)
    lags = [f"{mean.diagonal(k).mean():.2f}" if k < len(mean) else "" for k in range(1, _SIZES[-1])]
    return [*lags, f"{mean.sum(1).mean() - 1:.2f}"]


def _white_noise() -> Iterator[tuple[str, np.ndarray]]:
    yield "white", 0.1 * np.random.default_rng(0).standard_normal(60 * RATE, np.float32)


def _by_noise(results: Results, measure: str) -> Table:
    rows = [
        [noise, *(f"{results.mean(s, measure, (noise, None)).value:.2f}" for s in results.systems)]
        for noise in results.noises
    ]
    title = f"{results.measures[measure].title}, mean over the SNRs"
    return Table(title, ["noise", *results.systems], rows)


def run(experiment: Experiment) -> list[Table]:
    """Compare the four variants, with the noise known from a stretch of it alone."""
    training, test = experiment.speech("speech")
    models = {d: experiment.train(f"gmm{d}", training, subbands=d) for d in (1, *_SIZES)}
    systems = {
        name: {"model": models[3 if name.startswith("multidim") else 1], "variant": name}
        for name in ("mixmax", "multidim", "mixmax_best", "multidim_best")
    }
    noises = [experiment.hparams["noisex"], "white"]
    results = experiment.evaluate("scores", test, systems, noises=noises, noise_clip=True)
    factory = next((noise for noise in results.noises if "factory" in noise.lower()), None)
    for name, shown in _FIGURES.items():
        distributed.run_on_main(plot_curves, [results, experiment.folder / name, shown, factory])

    # The window alone correlates neighbouring bins: white noise shows by how much.
    white = experiment.write("white", _white_noise)
    control = experiment.train("gmm_white", white, subbands=_SIZES[-1], components=1)
    rows = [[f"speech, {size} bins", *_correlations(models[size])] for size in _SIZES]
    rows.append([f"white noise, {_SIZES[-1]} bins", *_correlations(control)])
    header = ["subbands", *(f"{lag} apart" for lag in range(1, _SIZES[-1])), "row sum"]
    study = Table("Mean magnitude of the correlation between bins", header, rows)
    return [*(_by_noise(results, measure) for measure in results.measures), study]
