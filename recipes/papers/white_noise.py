"""Why our figures in white noise differ from Du and Huo's: experiments that they do not have."""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mixmax_sb.corpora.recordings import read_recordings
from mixmax_sb.evaluation.cases import mixed_cases
from mixmax_sb.evaluation.measures import (
    MEASURES,
    Measure,
    log_spectral_distortion,
    segmental_snr,
    spectrogram,
)
from mixmax_sb.evaluation.results import Results
from mixmax_sb.evaluation.scoring import Scorer
from mixmax_sb.evaluation.systems import load_systems
from mixmax_sb.media.tables import Table

from .experiment import Experiment

_SPEECH_AMPLITUDE = 0.05  # of a sentence's peak: its ends are cut as far as such a sample


def _segsnr_of_speech(enhanced: np.ndarray, clean: np.ndarray, rate: int) -> float:
    loud = np.flatnonzero(np.abs(clean) > _SPEECH_AMPLITUDE * np.abs(clean).max())
    return segmental_snr(enhanced[loud[0] : loud[-1]], clean[loud[0] : loud[-1]], rate)


def _peak_change(enhanced: np.ndarray, clean: np.ndarray, rate: int) -> float:
    return 10 * np.log10(spectrogram(enhanced, rate).max() / spectrogram(clean, rate).max())


_MEASURES = {
    "segsnr": MEASURES["segsnr"],
    "trimmed": Measure(_segsnr_of_speech, "SegSNR, ends cut"),
    "lsd": MEASURES["lsd"],
    "one_floor": Measure(partial(log_spectral_distortion, one_floor=True), "LSD, one floor"),
    "peak": Measure(_peak_change, "peak against the clean (dB)"),
}


def white_noise_checks(
    experiment: Experiment, test: Path, systems: Mapping[str, dict[str, Any]]
) -> list[Table]:
    """Score the systems from three first estimates of the noise, and by more measures."""
    hparams = experiment.hparams
    if not (snrs := [snr for snr in hparams["check_snrs"] if snr in hparams["snrs"]]):
        return []
    cases, frames = mixed_cases(read_recordings(test), "white", snrs), hparams["check_frames"]

    def score(noise_clip: bool = False, **settings: Any) -> Results:
        models = load_systems(systems, settings, experiment.run_opts.device)
        scorer = Scorer(models, _MEASURES, hparams["seed"], noise_clip=noise_clip)
        return Results(list(chain(*map(scorer, cases))), _MEASURES)

    def cell(results: Results, system: str, measure: str, snr: float) -> str:
        return f"{results.mean(system, measure, ('white', snr)).value:.2f}"

    paper, clip = score(), score(noise_clip=True)
    starts = {
        "10 frames": paper,
        f"{frames} frames": score(noise_frames=frames),
        "noise clip": clip,
    }
    published = hparams["published"]["segsnr"]["white"]
    by_start = [
        [
            *(f"{snr:g}", system),
            *(cell(own, system, "segsnr", snr) for own in starts.values()),
            f"{published[system][snr]:.2f}" if snr in published[system] else "",
        ]
        for snr in snrs
        for system in systems
    ]
    by_measure = [
        [system, start, *(cell(starts[start], system, name, min(snrs)) for name in _MEASURES)]
        for start in ("10 frames", "noise clip")
        for system in (paper.systems if starts[start] is paper else systems)
    ]
    return [
        Table(
            "SegSNR in white noise, by the first estimate of the noise",
            ["SNR", "system", *starts, "published"],
            by_start,
        ),
        Table(
            f"White noise at {min(snrs):g} dB, by variants of the measures",
            ["system", "noise from", *(measure.title for measure in _MEASURES.values())],
            by_measure,
        ),
    ]
