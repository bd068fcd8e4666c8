"""Pictures of a training run."""

from collections.abc import Mapping
from pathlib import Path

from mixmax_sb.maths.primitives import DB_PER_NEPER
from mixmax_sb.media.figures import figure
from mixmax_sb.stages.gmm import SpeechGmm
from mixmax_sb.stages.stft import Stft
from mixmax_sb.training.phase import History


def plot_histories(histories: Mapping[str, History], path: Path) -> None:
    """Draw each phase's figures over its epochs."""
    with figure(path, 1, len(histories), (5.5, 3.5)) as grid:
        for axes, (title, history) in zip(grid[0], histories.items(), strict=True):
            epochs = range(1, len(history.epochs) + 1)
            for key, label in (("train", "training"), ("valid", "validation")):
                axes.plot(epochs, [epoch[key] for epoch in history.epochs], ".-", label=label)
            axes.set(title=title, xlabel="epoch")
            axes.xaxis.get_major_locator().set_params(integer=True)
            axes.legend()


def plot_components(gmm: SpeechGmm, stft: Stft, path: Path) -> None:
    """Draw the components' means and deviations, from the softest to the loudest."""
    order = gmm.means.mean(1).argsort()
    extent = 0.5, len(order) + 0.5, 0, stft.sample_rate / 2000
    panels = {"Mean": gmm.means, "Deviation": gmm.variances.sqrt()}
    with figure(path, 1, 2, (5.5, 3.5)) as grid:
        for axes, (title, values) in zip(grid[0], panels.items(), strict=True):
            image = axes.imshow(
                values[order].T.numpy() * DB_PER_NEPER,
                origin="lower",
                aspect="auto",
                extent=extent,
                interpolation="nearest",
            )
            axes.set(title=title, xlabel="component", ylabel="kHz")
            axes.figure.colorbar(image, label="dB")
