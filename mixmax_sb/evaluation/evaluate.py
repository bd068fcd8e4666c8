"""The evaluation recipe."""

import logging
import shutil
from itertools import chain
from pathlib import Path
from typing import Any

from speechbrain.utils import distributed

from mixmax_sb.corpora.recordings import is_manifest, read_recordings
from mixmax_sb.errors import InputError, choose, need
from mixmax_sb.evaluation.cases import Case, mixed_cases, paired_cases
from mixmax_sb.evaluation.measures import MEASURES
from mixmax_sb.evaluation.parallel import map_in_parallel
from mixmax_sb.evaluation.report import plot_curves, write_report
from mixmax_sb.evaluation.results import Results
from mixmax_sb.evaluation.scoring import Scorer
from mixmax_sb.evaluation.systems import load_systems
from mixmax_sb.media.atomic import write_text
from mixmax_sb.media.tables import markdown, write_csv
from mixmax_sb.recipe import Recipe
from mixmax_sb.settings import listed

logger = logging.getLogger(__name__)

_MARK, _RESULT = "evaluate.yaml", "summary.md"
_DEBUG_CASES = 4


def _cases(settings: Any) -> list[Case]:
    if settings.noisy and settings.noises:
        raise InputError("Give either --noisy or --noises, not both.")
    if not (settings.noisy or settings.noises or is_manifest(settings.clean)):
        raise InputError(
            "Give --noisy=FOLDER to pair with the clean speech, or --noises to mix in."
        )
    clean = settings.corpus(settings.clean, settings.data_root)
    if settings.noises:
        return mixed_cases(clean, settings.noises, settings.snrs)
    columns = ("noisy_wav", "wav") if settings.noisy else ("noisy_wav",)
    noisy = read_recordings(settings.noisy or settings.clean, settings.data_root, columns)
    return paired_cases(clean, noisy)


@distributed.main_process_only
def _write(results: Results, scorer: Scorer, recipe: Recipe, folder: Path) -> None:
    write_csv(folder / "scores.csv", results.per_utterance())
    plot_curves(results, folder / "curves.png")
    write_report(results, scorer, folder / "curves.png", recipe.command, folder / "report.html")
    write_text(folder / _RESULT, markdown(*results.tables()))
    print(markdown(results.overview()))
    if failures := sum(len(score.failures) for score in results.scores):
        logger.warning("%d scores could not be computed; %s names them.", failures, _RESULT)
    print(f"The report is {folder / 'report.html'}")


def evaluate(recipe: Recipe) -> Results:
    """Score systems on noisy speech, and write the tables, the curves and the report."""
    settings = recipe.hparams
    measures = {name: choose("measure", name, MEASURES) for name in listed(settings.measures)}
    if not measures:
        raise InputError(f"measures must list at least one of {', '.join(MEASURES)}.")
    need("jinja2", "scoring")
    folder = recipe.output_folder(_MARK, _RESULT)
    cases, systems = _cases(settings), load_systems(recipe)
    recipe.begin(folder, _MARK)
    audio = folder / "audio" if settings.save_audio else None
    if audio:
        distributed.run_on_main(shutil.rmtree, [audio, True])
    scorer = Scorer(
        systems, measures, settings.seed, settings.sample_rate, settings.noise_clip, audio
    )
    scores = map_in_parallel(
        scorer, cases[: _DEBUG_CASES if recipe.run_opts.debug else None], recipe
    )
    results = Results(list(chain(*scores)), measures)
    _write(results, scorer, recipe, folder)
    return results
