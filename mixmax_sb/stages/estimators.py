"""The estimators: what a noisy log power says about the speech and the noise in it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from mixmax_sb.errors import InputError, choose
from mixmax_sb.kernels.arrays import full_like
from mixmax_sb.kernels.cellwise import (
    broadcast,
    mixture_moments,
    picked,
    rows_above,
    summed_log_density,
)
from mixmax_sb.kernels.shifts import stack_columns
from mixmax_sb.kernels.templates import NEGLIGIBLE
from mixmax_sb.maths import cells
from mixmax_sb.maths.cells import MOMENTS, CellFormula
from mixmax_sb.maths.primitives import Array
from mixmax_sb.maths.subbands import Whitening, subband_moments
from mixmax_sb.stages.base import Gaussian, Stage


class Observation(NamedTuple):
    """Noisy log powers, the noise's distribution, and how much each bin counts."""

    y: Array
    noise: Gaussian
    weights: Array


class Estimator(Stage):
    """The base class of the estimators.

    One that treats each bin apart supplies ``cell``: a formula of y, the speech's mean and
    deviation and the noise's, which returns log p(y), E[x], E[n], E[n^2] and P(x > n). One that
    couples bins overrides ``expect``, ``log_likelihoods`` and ``expect_over``.

    Example
    -------
    >>> import torch
    >>> y, alike = torch.zeros(1, 1, 1), Gaussian(torch.zeros(1), torch.ones(1))
    >>> Max().expect(["presence"], Observation(y, alike, torch.ones(1)), alike, None)
    [tensor([[[0.5000]]])]
    """

    correlated = False
    """Whether it uses the covariances within subbands."""
    near_max = False
    """Whether a component that has no chance under MAX has none under it."""
    cell: CellFormula
    """The formula for one bin and one component, as in ``mixmax_sb.maths.cells``."""

    def expect(
        self, names: Sequence[str], observed: Observation, speech: Gaussian, axes: Whitening | None
    ) -> list[Array]:
        """Return the named ``MOMENTS`` of each bin, as ``[..., frames, bins]`` arrays."""
        pick = tuple(map(MOMENTS.index, names))
        return picked(self.cell, pick, observed.y, *speech, *observed.noise)

    def log_likelihoods(
        self, observed: Observation, components: Gaussian, axes: Sequence[Whitening] | None
    ) -> Array:
        """Return ``[..., frames, components]`` sums of the weighted log density over the bins."""
        return summed_log_density(
            self.cell, observed.y, components, observed.noise, observed.weights
        )

    def expect_over(
        self,
        names: Sequence[str],
        observed: Observation,
        components: Gaussian,
        axes: Sequence[Whitening] | None,
        posterior: Array,
    ) -> list[Array]:
        """Return the named ``MOMENTS``, averaged over the components under ``posterior``."""
        pick = tuple(map(MOMENTS.index, names))
        return mixture_moments(self.cell, observed.y, components, observed.noise, posterior, pick)


class Max(Estimator):
    """The MAX approximation of Nadas et al.: each bin is all speech or all noise.

    Example
    -------
    >>> make_estimator("max")
    Max()
    """

    replayable, cell = True, staticmethod(cells.max_cell)

    @property
    def near_max(self) -> bool:  # type: ignore[override]
        return type(self) is Max


class Vts(Estimator):
    """The first-order vector Taylor series about the means of speech and noise.

    Example
    -------
    >>> make_estimator("vts")
    Vts()
    """

    replayable, cell = True, staticmethod(cells.vts_cell)


class Pla(Estimator):
    """Du and Huo's piecewise linear approximation.

    Arguments
    ---------
    slopes : list of float, optional
        The planes' slopes, rising within [0, 1]. The default is PLA(3): 0, 1 and the slope of
        the tangent at the means.

    Example
    -------
    >>> Pla([0, 0.5, 1]).slopes
    (0.0, 0.5, 1.0)
    """

    replayable = True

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
    def cell(self) -> CellFormula:  # type: ignore[override]
        return cells.pla3_cell if self.slopes is None else cells.pla_cell(self.slopes)

    @property
    def near_max(self) -> bool:  # type: ignore[override]
        return type(self) is Pla and (self.slopes is None or {0, 1} <= {*self.slopes})


class Multidim(Max):
    """The multidimensional MixMax of Yeminy et al.: each subband is all speech or all noise.

    Where no subbands are given, as for the pooled bands of the default model, it is MAX.

    Example
    -------
    >>> make_estimator("multidim").correlated
    True
    """

    correlated = replayable = True

    def expect(
        self, names: Sequence[str], observed: Observation, speech: Gaussian, axes: Whitening | None
    ) -> list[Array]:
        if axes is None:
            return super().expect(names, observed, speech, axes)
        pick = tuple(map(MOMENTS.index, names))
        return subband_moments(observed.y, speech, observed.noise, axes, observed.weights, pick)

    def log_likelihoods(
        self, observed: Observation, components: Gaussian, axes: Sequence[Whitening] | None
    ) -> Array:
        if axes is None:
            return super().log_likelihoods(observed, components, axes)
        means, stds = components
        sums = [
            (
                self.expect(["log_density"], observed, Gaussian(means[k], stds[k]), own)[0]
                * observed.weights
            ).sum(-1)
            for k, own in enumerate(axes)
        ]
        return stack_columns(sums)

    def expect_over(
        self,
        names: Sequence[str],
        observed: Observation,
        components: Gaussian,
        axes: Sequence[Whitening] | None,
        posterior: Array,
    ) -> list[Array]:
        if axes is None:
            return super().expect_over(names, observed, components, axes, posterior)
        noise = [broadcast(x, observed.y) for x in observed.noise]
        totals = [full_like(observed.y, 0) for _ in names]
        for k, own in enumerate(axes):
            if (rows := rows_above(posterior[..., k], NEGLIGIBLE)) is not None:
                part = Observation(
                    observed.y[rows], Gaussian(*(x[rows] for x in noise)), observed.weights
                )
                moments = self.expect(names, part, Gaussian(*(x[k] for x in components)), own)
                for total, m in zip(totals, moments, strict=True):
                    total[rows] += posterior[rows][..., k : k + 1] * m
        return totals


ESTIMATORS: dict[str, type[Estimator]] = {"max": Max, "pla": Pla, "vts": Vts, "multidim": Multidim}


def make_estimator(choice: str | Estimator, slopes: Sequence[float] | None = None) -> Estimator:
    """Turn a word into its estimator; an estimator passes through. ``slopes`` are for ``pla``."""
    if isinstance(choice, Estimator):
        return choice
    kind = choose("estimator", choice, ESTIMATORS)
    return Pla(slopes) if kind is Pla else kind()
