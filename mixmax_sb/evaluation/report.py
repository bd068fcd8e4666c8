"""The curves and the HTML report of an evaluation."""

import base64
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from mixmax_sb.errors import need
from mixmax_sb.evaluation.results import Results
from mixmax_sb.evaluation.scoring import Scorer
from mixmax_sb.evaluation.systems import UNPROCESSED
from mixmax_sb.media.atomic import write_text
from mixmax_sb.media.figures import figure, literal

_EXAMPLES = 2  # of the best, and of the worst
_PLAYER_SECONDS = 15


def plot_curves(
    results: Results, path: Path, systems: Sequence[str] = (), noise: str | None = None
) -> None:
    """Draw each measure over the SNR, for one noise or all; without SNRs, over the noises."""
    by_snr, systems = len(results.snrs) > 1, systems or results.systems
    places: list[Any] = results.snrs if by_snr else [literal(name) for name in results.noises]
    groups = [(noise, s) for s in results.snrs] if by_snr else [(n, None) for n in results.noises]
    columns = min(3, len(results.measures))
    with figure(path, math.ceil(len(results.measures) / columns), columns, (4, 3)) as grid:
        for axes, (name, measure) in zip(grid.flat, results.measures.items(), strict=False):
            lines = [
                axes.errorbar(
                    places,
                    *np.transpose([results.mean(system, name, group) for group in groups]),
                    fmt="o-" if by_snr else "o",
                    markersize=3,
                    capsize=3,
                )
                for system in systems
            ]
            axes.set(title=measure.title, xlabel="input SNR (dB)" if by_snr else "noise")
            axes.grid(alpha=0.3)
        for axes in grid.flat[len(results.measures) :]:
            axes.remove()
        names = [literal(system) for system in systems]
        grid[0, 0].figure.legend(lines, names, loc="outside upper center", ncols=5)


def _embedded(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _players(signals: dict[str, np.ndarray], rate: int) -> dict[str, str]:
    """Encode signals under one gain, so that they compare and none clips."""
    peak, players = max(np.abs(x).max() for x in signals.values()), {}
    for name, samples in signals.items():
        file = io.BytesIO()
        soundfile.write(file, samples[: _PLAYER_SECONDS * rate] / peak * 0.9, rate, format="FLAC")
        players[name] = _embedded("audio/flac", file.getvalue())
    return players


def _examples(results: Results, scorer: Scorer, system: str) -> Iterator[dict[str, Any]]:
    """Yield the cases where a system gains most and least, by the first measure."""
    name, measure = next(iter(results.measures.items()))
    before, after = (
        {s.case: s.values[name] for s in results.scores if s.system == who and name in s.values}
        for who in (UNPROCESSED, system)
    )
    ranked = [case for case in after if case in before]
    ranked.sort(key=lambda case: measure.sign * (before[case] - after[case]))
    count = min(_EXAMPLES, math.ceil(len(ranked) / 2))
    for kind, cases in (("Best", ranked[:count]), ("Worst", ranked[count:][::-1][:count])):
        for case in cases:
            audio = case.load(scorer.rate, scorer.seed)
            signals = {"noisy": audio.noisy, "enhanced": scorer.output(system, case, audio)}
            signals |= {"clean": audio.clean} if case.clean else {}
            change = " to ".join(f"{values[case]:.{measure.digits}f}" for values in (before, after))
            caption = f"{kind}: {case.utterance}, {case.condition}. {measure.title} {change}."
            yield {"caption": caption, "players": _players(signals, audio.rate)}


def write_report(results: Results, scorer: Scorer, curves: Path, command: str, path: Path) -> None:
    """Write one page that needs no other file."""
    jinja = need("jinja2", "scoring")
    template = jinja.Template(Path(__file__).with_suffix(".html").read_text(), autoescape=True)
    page = template.render(
        command=command,
        cases=len(results.scores) // len(results.systems),
        tables=results.tables(),
        curves=_embedded("image/png", curves.read_bytes()),
        examples={system: list(_examples(results, scorer, system)) for system in scorer.systems},
    )
    write_text(path, page)
