"""Score systems on noisy speech.

    python recipes/evaluate.py hparams/evaluate/evaluate.yaml --clean=clean --noisy=noisy
    python recipes/evaluate.py hparams/evaluate/evaluate.yaml --noisy=interviews
    python recipes/evaluate.py hparams/evaluate/timit.yaml --data_folder=TIMIT --systems=MODEL

``mixmax-sb evaluate`` runs this file.
"""

import logging
import shutil
from itertools import chain
from pathlib import Path
from typing import Any

import speechbrain as sb
from speechbrain.utils import distributed
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.config.document import listed
from mixmax_sb.config.hparams import Hparams
from mixmax_sb.corpora.manifests import is_manifest
from mixmax_sb.corpora.recordings import read_recordings
from mixmax_sb.errors import InputError, need
from mixmax_sb.evaluation.cases import Case, mixed_cases, paired_cases, unpaired_cases
from mixmax_sb.evaluation.measures import choose_measures
from mixmax_sb.evaluation.outputs import OutputFolder
from mixmax_sb.evaluation.report import plot_curves, write_report
from mixmax_sb.evaluation.results import Results
from mixmax_sb.evaluation.scoring import Scorer
from mixmax_sb.evaluation.systems import load_systems
from mixmax_sb.media.atomic import write_text
from mixmax_sb.media.tables import markdown, write_csv
from mixmax_sb.runs.folder import output_folder, save_hparams
from mixmax_sb.runs.launch import launch
from mixmax_sb.runs.parallel import map_in_parallel

logger = logging.getLogger(__name__)

SUMMARY = "summary.md"
DEBUG_CASES = 4


def prepare_cases(hparams: Hparams) -> list[Case]:
    """Pair clean recordings with noisy twins or noises to mix in, or take noisy ones alone."""
    noisy, noises = hparams["noisy"], hparams["noises"]
    if noisy and noises:
        raise InputError("Give either --noisy or --noises, not both.")
    if noisy and not hparams["clean"]:
        if hparams["noise_clip"]:
            raise InputError("--noise_clip needs --clean: the clip is noisy minus clean.")
        return unpaired_cases(read_recordings(noisy, hparams["data_root"], ("noisy_wav", "wav")))
    source = hparams.data("clean")
    if not (noisy or noises or is_manifest(source)):
        raise InputError(
            "Give --noisy=FOLDER to pair with the clean speech, or --noises to mix in."
        )
    clean = hparams["corpus"](source, hparams["data_root"])
    if noises:
        return mixed_cases(clean, noises, hparams["snrs"])
    columns = ("noisy_wav", "wav") if noisy else ("noisy_wav",)
    return paired_cases(clean, read_recordings(noisy or source, hparams["data_root"], columns))


def inputs(cases: list[Case], systems: dict[str, Any]) -> set[Path]:
    """Return the audio files that the evaluation reads."""
    outputs = [
        system.files.values() for system in systems.values() if isinstance(system, OutputFolder)
    ]
    recordings = chain(*((case.clean, case.noisy, case.source) for case in cases), *outputs)
    return {recording.path for recording in recordings if recording}


def evaluate(hparams: Hparams, run_opts: RunOptions) -> Results:
    """Score the systems, and write the tables, the curves and the report."""
    need("jinja2", "scoring")

    # Prepare the data, the systems and the experiment's folder.
    folder = output_folder(hparams, run_opts, SUMMARY)
    cases = prepare_cases(hparams)[: DEBUG_CASES if run_opts.debug else None]
    measures = choose_measures(listed(hparams["measures"]), has_clean=bool(hparams["clean"]))
    systems = load_systems(hparams["systems"], hparams["settings"], run_opts.device, cases)
    audio = folder / "audio" if hparams["save_audio"] else None
    if audio and any(
        path.resolve().is_relative_to(audio.resolve()) for path in inputs(cases, systems)
    ):
        raise InputError(f"--save_audio would replace {audio}, which is being read.")
    save_hparams(hparams, folder)
    sb.create_experiment_directory(folder, save_env_desc=False)
    if audio:
        distributed.run_on_main(shutil.rmtree, [audio, True])

    # Enhance and score each case, on all cores.
    scorer = Scorer(
        systems, measures, hparams["seed"], hparams["sample_rate"], hparams["noise_clip"], audio
    )
    scores = map_in_parallel(scorer, cases, hparams["workers"], run_opts)
    results = Results(list(chain(*scores)), measures)
    if not any(score.values for score in results.scores if score.system in systems):
        reason = next(iter(results.scores[-1].failures.values()))
        raise InputError(f"Nothing could be scored: {reason}")

    # Write the results. The summary comes last: it marks the run as finished.
    if distributed.if_main_process():
        write_csv(folder / "scores.csv", results.per_utterance())
        plot_curves(results, curves := folder / "curves.png")
        write_report(results, scorer, curves, hparams.command, folder / "report.html")
        write_text(folder / SUMMARY, markdown(*results.tables()))
        print(markdown(results.overview()))
        if failures := sum(len(score.failures) for score in results.scores):
            logger.warning("%d scores could not be computed; %s names them.", failures, SUMMARY)
        print(f"The report is {folder / 'report.html'}")
    return results


if __name__ == "__main__":
    # parse_arguments, load_hyperpyyaml with the overrides, and ddp_init_group come first.
    raise SystemExit(launch("evaluate", evaluate))
