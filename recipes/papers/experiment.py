"""The steps that both papers' experiments are made of."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from speechbrain.utils import distributed
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.config.document import parse
from mixmax_sb.config.hparams import Hparams
from mixmax_sb.evaluation.results import Results
from mixmax_sb.media.atomic import atomic
from mixmax_sb.media.files import write_float_wav

from ..evaluate import evaluate
from ..train import train

RATE = 8000


class Experiment:
    """Writes audio, trains and evaluates, for the ``reproduce`` recipe's ``hparams``.

    Each step keeps its files under its name in ``folder``.
    """

    def __init__(self, hparams: Hparams, run_opts: RunOptions, folder: Path) -> None:
        self.hparams, self.run_opts, self.folder = hparams, run_opts, folder
        self.timit = hparams.data("timit")

    def write(self, name: str, signals: Callable[[], Any]) -> Path:
        """Write pairs of a name and samples into a new folder, and return it."""

        def save() -> None:
            with atomic(self.folder / name) as folder:
                for stem, samples in signals():
                    write_float_wav(folder / f"{stem}.wav", samples, RATE)

        distributed.run_on_main(save)
        return self.folder / name

    def speech(self, name: str) -> tuple[Path, Path]:
        """Write the training and the test sentences at 8 kHz."""

        def sentences(corpus: Callable[..., Any]) -> Any:
            return ((recording.id, recording.read(RATE)) for recording in corpus(self.timit))

        return (
            self.write(f"{name}/train", partial(sentences, self.hparams["training_set"])),
            self.write(f"{name}/test", partial(sentences, self.hparams["test_set"])),
        )

    def train(self, name: str, speech: Path, **settings: Any) -> Path:
        """Train the paper's GMM, with changes to its system, and return the model's folder."""
        changes = parse("corpus: !name:mixmax_sb.corpora.recordings.read_recordings", name)
        changes.update(speech=speech, output_folder=self.folder / name, seed=self.hparams["seed"])
        step = Hparams(
            "train", self.hparams["training"], {**changes, **settings}, self.hparams.command
        )
        return train(step, self.run_opts)

    def evaluate(self, name: str, speech: Path, systems: Mapping[str, Any], **more: Any) -> Results:
        """Score systems with the recipe's measures, and by default at its SNRs."""
        shared = {key: self.hparams[key] for key in ("seed", "snrs", "measures", "workers")}
        changes = {**shared, **more, "clean": speech, "systems": dict(systems), "overwrite": True}
        changes["output_folder"] = self.folder / name
        return evaluate(
            Hparams("evaluate", "evaluate", changes, self.hparams.command), self.run_opts
        )
