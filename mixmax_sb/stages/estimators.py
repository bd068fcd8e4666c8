"""The estimators: what a noisy log power says about the speech and the noise in it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from mixmax_sb.errors import InputError, choose
from mixmax_sb.maths import cells
from mixmax_sb.maths.cells import MOMENTS, CellFormula
from mixmax_sb.maths.cellwise import cellwise, hold, mixture_moments, summed_log_density
from mixmax_sb.maths.compiling import NEGLIGIBLE
from mixmax_sb.maths.primitives import Array
from mixmax_sb.maths.subbands import Whitening, subband_moments
from mixmax_sb.stages.base import Gaussian


class Observation(NamedTuple):
    """Noisy log powers, the noise's distribution, and how much each bin counts."""

    y: Array
    noise: Gaussian
    weights: Array


class Estimator(torch.nn.Module):
    """An estimator that treats each bin apart. A subclass supplies ``cell``."""

    correlated = False
    """Whether it uses the covariances within subbands."""

    @property
    def cell(self) -> CellFormula:
        """The formula for one bin and one component, as in ``mixmax_sb.maths.cells``."""
        raise NotImplementedError

    def expect(
        self, names: Sequence[str], seen: Observation, speech: Gaussian, axes: Whitening | None
    ) -> Array:
        """Return the named ``MOMENTS`` of each bin: an array, or a tuple for several names."""
        pick = tuple(map(MOMENTS.index, names))
        return cellwise(self.cell, seen.y, *speech, *seen.noise, pick=pick)

    def log_likelihoods(
        self, seen: Observation, components: Gaussian, axes: Sequence[Whitening] | None
    ) -> Array:
        """Return ``[..., frames, components]`` sums of the weighted log density over the bins."""
        return summed_log_density(self.cell, seen.y, components, seen.noise, seen.weights)

    def expect_over(
        self,
        names: Sequence[str],
        seen: Observation,
        components: Gaussian,
        axes: Sequence[Whitening] | None,
        posterior: Array,
    ) -> list[Array]:
        """Return the named ``MOMENTS``, averaged over the components under ``posterior``."""
        pick = tuple(map(MOMENTS.index, names))
        return mixture_moments(self.cell, seen.y, components, seen.noise, posterior, pick)


class Max(Estimator):
    """The MAX approximation of Nadas et al.: each bin is all speech or all noise."""

    @property
    def cell(self) -> CellFormula:
        return cells.max_cell


class Vts(Estimator):
    """The first-order vector Taylor series about the means of speech and noise."""

    @property
    def cell(self) -> CellFormula:
        return cells.vts_cell


class Pla(Estimator):
    """Du and Huo's piecewise linear approximation.

    Arguments
    ---------
    slopes : list of float, optional
        The planes' slopes, rising within [0, 1]. The default is PLA(3): 0, 1 and the slope of
        the tangent at the means.
    """

    def __init__(self, slopes: Sequence[float] | None = None) -> None:
        super().__init__()
        self.slopes = None if slopes is None else tuple(map(float, slopes))
        if self.slopes is not None and not (
            self.slopes
            and all(0 <= slope <= 1 for slope in self.slopes)
            and all(a < b for a, b in pairwise(self.slopes))
        ):
            raise InputError(f"PLA slopes must rise within [0, 1]; got {slopes}.")

    @property
    def cell(self) -> CellFormula:
        return cells.pla3_cell if self.slopes is None else cells.pla_cell(self.slopes)


class Multidim(Max):
    """The multidimensional MixMax of Yeminy et al.: each subband is all speech or all noise.

    Where no subbands are given, as for the pooled bands of the default model, it is MAX.
    """

    correlated = True

    def expect(
        self, names: Sequence[str], seen: Observation, speech: Gaussian, axes: Whitening | None
    ) -> Array:
        if axes is None:
            return super().expect(names, seen, speech, axes)
        pick = tuple(map(MOMENTS.index, names))
        return subband_moments(seen.y, speech, seen.noise, axes, seen.weights, pick)

    def log_likelihoods(
        self, seen: Observation, components: Gaussian, axes: Sequence[Whitening] | None
    ) -> Array:
        if axes is None:
            return super().log_likelihoods(seen, components, axes)
        sums = [
            (self.expect(["log_density"], seen, Gaussian(mean, std), own) * seen.weights).sum(-1)
            for mean, std, own in zip(*components, axes, strict=True)
        ]
        return np.stack(sums, -1) if type(seen.y) is np.ndarray else torch.stack(sums, -1)

    def expect_over(
        self,
        names: Sequence[str],
        seen: Observation,
        components: Gaussian,
        axes: Sequence[Whitening] | None,
        posterior: Array,
    ) -> list[Array]:
        if axes is None:
            return super().expect_over(names, seen, components, axes, posterior)
        noise = [hold(x, seen.y.shape[-2]) + 0 * seen.y for x in seen.noise]
        totals = [0 * seen.y for _ in names]
        for k, (mean, std, own) in enumerate(zip(*components, axes, strict=True)):
            if (rows := posterior[..., k] > NEGLIGIBLE).any():
                part = Observation(seen.y[rows], Gaussian(*(x[rows] for x in noise)), seen.weights)
                moments = self.expect(names, part, Gaussian(mean, std), own)
                for total, m in zip(totals, moments if len(names) > 1 else [moments], strict=True):
                    total[rows] += posterior[rows][:, k : k + 1] * m
        return totals


ESTIMATORS: dict[str, type[Estimator]] = {"max": Max, "pla": Pla, "vts": Vts, "multidim": Multidim}


def make_estimator(choice: str | Estimator, slopes: Sequence[float] | None = None) -> Estimator:
    """Turn a word into its estimator; an estimator passes through. ``slopes`` are for ``pla``."""
    if isinstance(choice, Estimator):
        return choice
    kind = choose("estimator", choice, ESTIMATORS)
    return Pla(slopes) if kind is Pla else kind()
