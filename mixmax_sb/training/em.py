"""Expectation maximisation for ``SpeechGmm``, from statistics that add up over batches."""

import math

import torch
from torch.nn.functional import one_hot

from mixmax_sb.errors import InputError
from mixmax_sb.kernels.arrays import Buffer, convert
from mixmax_sb.kernels.linear import Matrix, project, softmax
from mixmax_sb.kernels.statistics import add_weighted, chunks, describe, fastest_kind, in_tiles
from mixmax_sb.stages.gmm import SpeechGmm

_DEAD_SHARE = 1e-3  # of an even share of the frames
_DEAD_COUNT = 1.5  # frames: a component needs two to have a variance
_SPLIT_DEVIATIONS = 0.2  # by which the halves of a split component move apart


class Em:
    """The two steps of EM.

    A frame's statistics are 1, its bins, and the products of bins that lie within a subband's
    width of each other. Its log likelihood under each component is linear in them, so a step is
    two matrix products. Those run on the frames' device. The sums and the M-step need float64,
    which Apple's GPUs lack, so there they stay on the CPU.

    Arguments
    ---------
    gmm : SpeechGmm
        Updated in place.
    variance_floor : float
        The least variance along any axis of a subband.

    Example
    -------
    >>> from mixmax_sb.stages import Stft
    >>> em, frames = Em(SpeechGmm(Stft(8000, 128, "hann"), 1)), torch.full((9, 65), 3.0)
    >>> revived = em.maximise(em.expect(frames)[0])
    >>> float(em.gmm.means[0, 0])
    3.0
    """

    def __init__(self, gmm: SpeechGmm, variance_floor: float = 0.01) -> None:
        self.gmm, self.variance_floor = gmm, variance_floor
        self.bins, self.size = gmm.means.shape[1], gmm.covariances.shape[-1]
        self.device = torch.device("cpu") if gmm.means.is_mps else gmm.means.device
        places = torch.arange(self.size, device=self.device)
        sizes, self._used = gmm.sizes.to(self.device), gmm.used.to(self.device)
        self._bin = ((sizes.cumsum(0) - sizes)[:, None] + places) * self._used
        self._pairs = self._used[:, :, None] & self._used[:, None, :]
        lag = (places - places[:, None]).abs()
        lower = torch.minimum(self._bin[:, :, None], self._bin[:, None, :])
        self._product = 1 + (1 + lag) * self.bins + lower
        self.prepare()

    def zeros(self) -> torch.Tensor:
        """Return empty ``[components, statistics]`` sums."""
        shape = len(self.gmm.weights), 1 + (1 + self.size) * self.bins
        return torch.zeros(shape, dtype=torch.float64, device=self.device)

    def prepare(self) -> None:
        """Take up the GMM's present parameters."""
        parameters = self.gmm.weights, self.gmm.means, self.gmm.covariances
        weights, means, covariances = (x.to(self.device) for x in parameters)
        self._centre = weights @ means  # keeps the products small enough for float32
        means = (means.double() - self._centre)[:, self._bin] * self._used
        precisions = torch.linalg.inv(covariances.double())
        pull = (precisions @ means[..., None])[..., 0]
        spread = (pull * means).sum((1, 2)) + covariances.double().logdet().sum(1)
        factors = self.zeros()
        factors[:, 0] = weights.log() - (spread + self.bins * math.log(2 * math.pi)) / 2
        factors[:, 1 : 1 + self.bins] = pull[:, self._used]
        factors.index_add_(1, self._product[self._pairs], precisions[:, self._pairs], alpha=-0.5)
        self._factors = factors.float()

    def expect(
        self, frames: torch.Tensor, labels: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the sums of ``[frames, bins]`` and their total log likelihood.

        ``labels`` assigns each frame to one component, in place of the posterior.
        """
        return self.gather(fastest_kind(frames), labels)

    def gather(
        self, frames: Buffer, labels: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Do the same on an array of either kind."""
        sums = self.zeros()
        total, constants = sums.new_zeros(()), (Matrix(self._factors.T), self._centre)
        zeros = torch.zeros(len(sums)), torch.zeros(sums.shape)
        factors, centre, no_offsets, part = convert((*constants, *zeros), frames)

        def step(own: Buffer, given: Buffer = None) -> Buffer:
            statistics = describe(own, centre, self.size)
            posterior, log_likelihoods = softmax(project(statistics, factors), no_offsets)
            add_weighted(posterior if given is None else given, statistics, part)
            return log_likelihoods

        by_posterior = in_tiles(step, frames)
        for rows in chunks(frames):
            part[:] = 0
            if labels is None:
                log_likelihoods = by_posterior(frames[rows])
            else:
                given = convert(one_hot(labels[rows], len(sums)), frames)
                log_likelihoods = step(frames[rows], given)
            sums += torch.as_tensor(part).to(self.device)
            total += torch.as_tensor(log_likelihoods.sum(0)).to(self.device)
        return sums, total

    def maximise(self, sums: torch.Tensor) -> int:
        """Update the GMM from the sums of all frames. Return how many components were revived."""
        gmm, counts = self.gmm, sums[:, 0].clone()
        moments = sums / counts[:, None].clamp(min=1e-30)
        means = moments[:, 1 : 1 + self.bins]
        padded = means[:, self._bin]
        covariances = moments[:, self._product] - padded[..., None] * padded[..., None, :]
        identity = torch.eye(self.size).to(sums)
        variances, axes = torch.linalg.eigh(torch.where(self._pairs, covariances, identity))
        floored = axes * variances.clamp(min=self.variance_floor)[..., None, :] @ axes.mT
        gmm.means.copy_((means + self._centre).to(gmm.means.dtype))
        gmm.covariances.copy_(torch.where(self._pairs, floored, identity).to(gmm.means.dtype))
        dead = (
            (counts < max(_DEAD_SHARE * float(counts.mean()), _DEAD_COUNT)).nonzero()[:, 0].tolist()
        )
        for component in dead:
            self._split(int(counts.argmax()), component, counts)
        gmm.weights.copy_((counts / counts.sum()).to(gmm.means.dtype))
        self.prepare()
        return len(dead)

    def _split(self, heaviest: int, dead: int, counts: torch.Tensor) -> None:
        """Share a component's frames with a dead one: the louder half and the softer."""
        gmm, step = self.gmm, _SPLIT_DEVIATIONS * self.gmm.variances[heaviest].sqrt()
        counts[dead] = counts[heaviest] = counts[heaviest] / 2
        gmm.covariances[dead] = gmm.covariances[heaviest].clone()
        gmm.means[dead] = gmm.means[heaviest] + step
        gmm.means[heaviest] -= step

    def start(self, frames: torch.Tensor, seed: int) -> None:
        """Set the GMM from a sample of frames, by k-means++ seeding and one hard assignment."""
        components = len(self.gmm.weights)
        if len(frames) < 2 * components:
            raise InputError(
                f"The speech has {len(frames)} frames, too few for {components} components."
            )
        generator, points = torch.Generator().manual_seed(seed), frames.cpu()
        nearest = torch.full((len(points),), 1e30)
        labels = torch.zeros(len(points), dtype=torch.long)
        for component in range(components):
            chosen = torch.multinomial(nearest.double() + 1e-30, 1, generator=generator)
            distances = (points - points[chosen]).square().sum(1)
            labels[distances < nearest] = component
            nearest = torch.minimum(nearest, distances)
        self.gmm.means.copy_(frames.mean(0))
        self.prepare()
        self.maximise(self.expect(frames, labels)[0])
