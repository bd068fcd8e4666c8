"""Tables 1 to 4 of Du and Huo (2008)."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mixmax_sb.corpora.recordings import read_recordings
from mixmax_sb.errors import InputError
from mixmax_sb.evaluation.cases import paired_cases
from mixmax_sb.evaluation.measures import MEASURES
from mixmax_sb.evaluation.results import Results
from mixmax_sb.evaluation.systems import UNPROCESSED
from mixmax_sb.media.tables import Table

from .experiment import RATE, Experiment
from .white_noise import white_noise_checks

_AURORA = "babble", "restaurant", "street"
_SYSTEMS = "NO_MAX", "NO_PLA", "MAX_PLA"


def recovered_noises(noizeus: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each Aurora-2 noise: noisy minus clean at 0 dB, joined at one level."""
    cases = paired_cases(read_recordings(noizeus / "clean"), read_recordings(noizeus / "noisy"))
    for name in _AURORA:
        parts = [case.load(RATE, 0).noise for case in cases if (case.noise, case.snr) == (name, 0)]
        if not parts:
            raise InputError(f"{noizeus / 'noisy'} has no folder {name}_0dB.")
        yield name, np.concatenate([part * (0.05 / part.std()) for part in parts])


def _table(
    number: int, measure: str, systems: Sequence[str], results: Results, experiment: Experiment
) -> Table:
    """Set our means beside the published ones, at the SNRs that have them all."""
    published, rows = experiment.hparams["published"][measure], []
    for snr in results.snrs[::-1]:
        if not all(snr in published["white"][system] for system in systems):
            continue
        for system in systems:
            ours = (results.mean(system, measure, (noise, snr)).value for noise in published)
            theirs = (own[system][snr] for own in published.values())
            cells = (f"{a:.2f} ({b:.2f})" for a, b in zip(ours, theirs, strict=True))
            rows.append([f"{snr:g}", system, *cells])
    title = f"Table {number}: {MEASURES[measure].title}, ours (published)"
    return Table(title, ["SNR", "system", *published], rows)


def run(experiment: Experiment) -> list[Table]:
    """Train the GMM, score the three systems in four noises, and check what differs."""
    noizeus = Path(experiment.hparams["noizeus"]).expanduser()
    aurora = experiment.write("noise", lambda: recovered_noises(noizeus))
    training, test = experiment.speech("speech")
    model = experiment.train("gmm", training)
    systems = {system: {"model": model, "variant": system.lower()} for system in _SYSTEMS}
    results = experiment.evaluate("scores", test, systems, noises=["white", aurora])
    layouts = [(m, s) for s in ((UNPROCESSED, "NO_MAX"), _SYSTEMS) for m in ("segsnr", "lsd")]
    tables = [_table(i + 1, *layout, results, experiment) for i, layout in enumerate(layouts)]
    return [*tables, *white_noise_checks(experiment, test, systems)]
