"""Spare the loops the components that have no chance in a frame."""

import numpy as np

from mixmax_sb.kernels.arrays import Array, Buffer, on_loops
from mixmax_sb.kernels.cellwise import Formula, summed_log_density

# A component is skipped if its cheap score lies this far under the frame's best:
_FAR_NEPERS, _FAR_NEPERS_A_BIN = 30.0, 0.4  # beyond what PLA can add to MAX's sums
_NEPERS_A_BIN_AND_DEVIATION = 0.7  # and further, as the noise moves away
_STALE = 0.8  # deviations, at which so wide a margin saves less than new scores do


def _distance(first: Buffer, second: Buffer) -> float:
    """How far apart two noises are, in deviations: the mean over the bins, in the worst row."""
    apart = abs(first[0] - second[0]) + abs(first[1] - second[1])
    return float((apart / np.minimum(first[1], second[1])).mean(-1).max())


class Screen:
    """Scores every component by a cheap formula, and only the leading ones by others.

    It serves one set of frames and components. The cheap scores are kept for as long as the noise
    stays near that under which they were found, as it does in the later steps of EM.
    """

    def __init__(self, cheap: Formula) -> None:
        self.cheap = cheap
        self._noise: Buffer = None
        self._scores: Buffer = None

    def summed_log_density(
        self, formula: Formula, y: Buffer, speech: Buffer, noise: Buffer, weights: Buffer
    ) -> Array:
        """As ``cellwise.summed_log_density``. A skipped component's sum is far under any other."""
        given = y, speech, noise, weights
        if not on_loops(y):
            return summed_log_density(formula, *given)
        if self._noise is None or (moved := _distance(self._noise, noise)) > _STALE:
            self._noise, self._scores, moved = noise, summed_log_density(self.cheap, *given), 0.0
            if formula is self.cheap:
                return self._scores
        bins = y.shape[1]
        margin = max(_FAR_NEPERS, _FAR_NEPERS_A_BIN * bins)
        margin += _NEPERS_A_BIN_AND_DEVIATION * bins * moved
        return summed_log_density(formula, *given, (self._scores, margin))
