"""The recipe that runs one paper's experiments, out of the other recipes."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from speechbrain.utils import distributed

from mixmax_sb.evaluation.evaluate import evaluate
from mixmax_sb.evaluation.results import Results
from mixmax_sb.media.atomic import atomic, write_text
from mixmax_sb.media.files import write_float_wav
from mixmax_sb.media.tables import markdown
from mixmax_sb.recipe import Recipe
from mixmax_sb.settings import parse
from mixmax_sb.training.train import train

RATE = 8000
_MARK, _RESULT = "reproduce.yaml", "tables.md"


class Experiment:
    """The steps that both papers' experiments are made of. Each keeps its files in ``folder``."""

    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self.recipe, self.settings, self.folder = recipe, recipe.hparams, folder

    def write(self, name: str, signals: Callable[[], Any]) -> Path:
        """Write pairs of a name and samples into a new folder, and return it."""

        def save() -> None:
            with atomic(self.folder / name) as folder:
                for stem, samples in signals():
                    write_float_wav(folder / f"{stem}.wav", samples, RATE)

        distributed.run_on_main(save)
        return self.folder / name

    def speech(self, name: str, band: Callable[..., np.ndarray] | None = None) -> tuple[Path, Path]:
        """Write the training and the test sentences at 8 kHz, through a filter if one is given."""

        def sentences(corpus: Callable[..., Any]) -> Any:
            for recording in corpus(self.settings.timit):
                samples = recording.read(RATE)
                yield recording.id, band(samples, RATE).astype(np.float32) if band else samples

        return (
            self.write(f"{name}/train", partial(sentences, self.settings.training_set)),
            self.write(f"{name}/test", partial(sentences, self.settings.test_set)),
        )

    def train(self, name: str, speech: Path, **settings: Any) -> Path:
        """Train the paper's GMM, with changes to its system, and return the model's folder."""
        changes = parse("corpus: !name:mixmax_sb.corpora.recordings.read_recordings", name)
        changes.update(speech=speech, output_folder=self.folder / name, seed=self.settings.seed)
        return (
            train(self.recipe.nested("train", self.settings.training, changes, settings)) / "model"
        )

    def evaluate(self, name: str, speech: Path, systems: Mapping[str, Any], **more: Any) -> Results:
        """Score systems with the recipe's measures, and by default at its SNRs."""
        shared = {
            key: getattr(self.settings, key) for key in ("seed", "snrs", "measures", "workers")
        }
        changes = {**shared, **more, "clean": speech, "systems": dict(systems), "overwrite": True}
        changes["output_folder"] = self.folder / name
        return evaluate(self.recipe.nested("evaluate", "evaluate", changes))


def reproduce(recipe: Recipe) -> Path:
    """Run the YAML's ``experiment``, and write its tables."""
    folder = recipe.output_folder(_MARK, _RESULT)
    recipe.begin(folder, _MARK)
    text = markdown(*recipe.hparams.experiment(Experiment(recipe, folder)))
    if distributed.if_main_process():
        write_text(folder / _RESULT, text)
        print(f"{text}\nThese tables are in {folder / _RESULT}")
    return folder
