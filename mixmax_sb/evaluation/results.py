"""Means and confidence intervals of the scores, by noise and SNR."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

from mixmax_sb.evaluation.measures import Measure
from mixmax_sb.evaluation.scoring import Score
from mixmax_sb.media.tables import Table


class Mean(NamedTuple):
    """A mean over utterances."""

    value: float
    margin: float
    """Half the width of its 95 % interval; NaN for one utterance."""


Group = tuple[str | None, float | None]
"""A noise and an SNR, where None stands for all."""


def group_name(group: Group) -> str:
    """Such as ``babble, 5 dB``."""
    noise, snr = group
    if snr is None:
        return "all" if noise is None else noise
    return f"{'all' if noise is None else noise}, {snr:g} dB"


class Results:
    """All scores of a run.

    Arguments
    ---------
    scores : list of Score
        Of every system on every case.
    measures : dict
        The measures that they hold, by name.

    Example
    -------
    >>> from mixmax_sb.evaluation.cases import Case
    >>> cases = [Case(name, None, "white", 5) for name in "ab"]
    >>> scores = [Score(case, "gmm", {"pesq": x}, {}) for case, x in zip(cases, (2, 3))]
    >>> Results(scores, {}).mean("gmm", "pesq").value
    2.5
    """

    def __init__(self, scores: Sequence[Score], measures: Mapping[str, Measure]) -> None:
        self.scores, self.measures = scores, measures
        self.systems = list(dict.fromkeys(score.system for score in scores))
        self.noises = list(dict.fromkeys(score.case.noise for score in scores))
        self.snrs = sorted({s.case.snr for s in scores if s.case.snr is not None})
        self._members: dict[tuple[str, Group], list[Score]] = defaultdict(list)
        for score in scores:
            noise, snr = score.case.noise, score.case.snr
            for group in {(noise, snr), (noise, None), (None, snr), (None, None)}:
                self._members[score.system, group].append(score)

    @property
    def groups(self) -> list[Group]:
        """Each condition, then each noise and each SNR, then all, without repeats."""
        noises: list[str | None] = [*self.noises, None] if len(self.noises) > 1 else [*self.noises]
        snrs: list[float | None] = [*self.snrs, None] if len(self.snrs) != 1 else [*self.snrs]
        if None not in snrs and any(score.case.snr is None for score in self.scores):
            snrs.append(None)
        return [(n, s) for n in noises for s in snrs if (self.systems[0], (n, s)) in self._members]

    def mean(self, system: str, measure: str, group: Group = (None, None)) -> Mean:
        """Average the scored cases. An utterance in several conditions is one observation."""
        by_utterance = defaultdict(list)
        for score in self._members.get((system, group), []):
            if measure in score.values:
                by_utterance[score.case.utterance].append(score.values[measure])
        if not by_utterance:
            return Mean(np.nan, np.nan)
        means = [np.mean(values) for values in by_utterance.values()]
        error = np.std(means, ddof=1) / np.sqrt(len(means)) if len(means) > 1 else np.nan
        value = np.concatenate(list(by_utterance.values())).mean()
        return Mean(float(value), float(error * student.ppf(0.975, max(len(means) - 1, 1))))

    def _cell(self, system: str, measure: str, group: Group) -> str:
        (value, margin), digits = self.mean(system, measure, group), self.measures[measure].digits
        missing = sum(measure in score.failures for score in self._members[system, group])
        parts = [
            "" if np.isnan(value) else f"{value:.{digits}f}",
            "" if np.isnan(margin) else f"± {margin:.{digits}f}",
            f"({missing} unscored)" if missing else "",
        ]
        return " ".join(filter(None, parts))

    def overview(self) -> Table:
        """Return each system's means over everything."""
        rows = [[s, *(self._cell(s, m, (None, None)) for m in self.measures)] for s in self.systems]
        header = ["system", *(measure.title for measure in self.measures.values())]
        return Table("Means with 95 % intervals", header, rows)

    def tables(self) -> list[Table]:
        """Return the overview, each measure by condition, and what could not be scored."""
        tables = [self.overview()]
        for name, measure in self.measures.items() if len(groups := self.groups) > 1 else ():
            rows = [
                [group_name(g), *(self._cell(s, name, g) for s in self.systems)] for g in groups
            ]
            tables.append(Table(measure.title, ["condition", *self.systems], rows))
        failures = [
            [s.case.utterance, s.case.condition, s.system, self.measures[name].title, reason]
            for s in self.scores
            for name, reason in s.failures.items()
        ]
        header = ["utterance", "condition", "system", "measure", "reason"]
        return tables + [Table("Not scored", header, failures)] * bool(failures)

    def per_utterance(self) -> Table:
        """Return every score."""
        rows = [
            [
                *(s.case.utterance, s.case.noise, s.case.snr, s.system),
                *map(s.values.get, self.measures),
                "; ".join(f"{name}: {reason}" for name, reason in s.failures.items()),
            ]
            for s in self.scores
        ]
        return Table("", ["utterance", "noise", "snr", "system", *self.measures, "unscored"], rows)
