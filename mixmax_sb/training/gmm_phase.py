"""The first phase: EM on clean speech."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import speechbrain as sb
import torch
from speechbrain.utils import distributed
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.corpora.recordings import Recording
from mixmax_sb.enhancer import Enhancer
from mixmax_sb.kernels.cellwise import cellwise
from mixmax_sb.runs.processes import rank_and_size, total
from mixmax_sb.stages.adaptation import relative_log
from mixmax_sb.stages.gmm import SpeechGmm
from mixmax_sb.stages.timeline import Timeline
from mixmax_sb.training.em import Em
from mixmax_sb.training.phase import Phase

logger = logging.getLogger(__name__)

_SEGMENTS_PER_BATCH = 16
# k-means++ starts from a sample this large: many speakers, and hundreds of frames a component.
_START_SEGMENTS, _START_FRAMES = 200, 20_000


class SpeechBatches:
    """Batches of log power spectra, as the inference will see them, read as they are needed.

    Arguments
    ---------
    segments : list of Recording
        Clean speech.
    enhancer : Enhancer
        Gives the analysis and the adaptation.
    """

    def __init__(self, segments: Sequence[Recording], enhancer: Enhancer) -> None:
        self.segments, self.stft, self.adaptation = segments, enhancer.stft, enhancer.adaptation
        self.rank, self.processes = rank_and_size()

    def features(self, segments: Sequence[Recording]) -> torch.Tensor:
        """Return the ``[frames, bins]`` of all that is not digital silence."""
        stft, parts = self.stft, [np.zeros((0, self.stft.bins), np.float32)]
        for segment in segments:
            samples = segment.read(stft.sample_rate)
            frames = stft.analyse(samples, stft.hop(stft.sample_rate))[1]
            scene = self.adaptation(frames, Timeline(frames.not_silent, stft.frame_rate))
            y = cellwise(relative_log, frames.power, scene.channel, 0.0)
            parts.append(np.asarray(y)[frames.not_silent[:, 0] > 0])
        return torch.from_numpy(np.concatenate(parts))

    def sample(self, seed: int) -> torch.Tensor:
        """Return frames drawn from across the corpus."""
        random = np.random.default_rng(seed)
        chosen = random.permutation(len(self.segments))[:_START_SEGMENTS]
        drawn = (self.features([self.segments[index]]) for index in chosen)
        share = _START_FRAMES // len(chosen)
        return torch.cat([frames[random.permutation(len(frames))[:share]] for frames in drawn])

    def __len__(self) -> int:
        return -(-len(self.segments) // _SEGMENTS_PER_BATCH)

    def __getitem__(self, index: tuple[int, int]) -> torch.Tensor:
        batch = self.segments[index[1] * _SEGMENTS_PER_BATCH :][:_SEGMENTS_PER_BATCH]
        return self.features(batch[self.rank :: self.processes])


class GmmPhase(Phase):
    """An epoch is one iteration: the E-step in ``fit_batch``, the M-step in ``on_stage_end``.

    Arguments
    ---------
    enhancer : Enhancer
        The system.
    gmm : SpeechGmm
        Its speech model, which is fitted in place.
    hparams : dict
        With ``seed``, ``em_epochs``, ``variance_floor`` and ``workers``.
    run_opts : RunOptions
        SpeechBrain's.
    folder : Path
        For the checkpoints.
    """

    measure = "log likelihood per bin"

    def __init__(
        self,
        enhancer: Enhancer,
        gmm: SpeechGmm,
        hparams: Mapping[str, Any],
        run_opts: RunOptions,
        folder: Path,
    ) -> None:
        super().__init__(enhancer, {"gmm": gmm}, hparams, run_opts, folder, hparams["em_epochs"])
        self.em = Em(gmm, hparams["variance_floor"])
        self.gathered = torch.nn.Module()
        self.gathered.register_buffer("sums", self.em.zeros())
        # Of training and of validation: the log likelihood and the number of bins.
        self.gathered.register_buffer("scores", self.em.zeros().new_zeros(2, 2))
        self.checkpointer.add_recoverable("statistics", self.gathered)

    def start(self, speech: SpeechBatches) -> None:
        """Give every process the same k-means++ start, unless training is being resumed."""
        if not self.checkpointer.list_checkpoints():
            self.em.start(speech.sample(self.hparams.seed).to(self.device), self.hparams.seed)
            state = {name: value.cpu() for name, value in self.em.gmm.state_dict().items()}
            self.em.gmm.load_state_dict(distributed.ddp_broadcast(state))

    def on_stage_start(self, stage: sb.Stage, epoch: int | None = None) -> None:
        self.em.prepare()

    def _expect(self, frames: torch.Tensor, row: int) -> tuple[torch.Tensor, torch.Tensor]:
        sums, log_likelihood = self.em.expect(frames.to(self.device))
        score = total(torch.stack([log_likelihood, log_likelihood.new_tensor(frames.numel())]))
        self.gathered.get_buffer("scores")[row] += score
        return sums, -(score[0] / score[1]).cpu()

    def fit_batch(self, batch: torch.Tensor) -> torch.Tensor:
        sums, loss = self._expect(batch, 0)
        self.gathered.get_buffer("sums").add_(total(sums))
        return loss

    def evaluate_batch(self, batch: torch.Tensor, stage: sb.Stage) -> torch.Tensor:
        return self._expect(batch, 1)[1]

    def on_stage_end(self, stage: sb.Stage, stage_loss: float, epoch: int | None = None) -> None:
        sums, scores = self.gathered.buffers()
        if stage == sb.Stage.TRAIN:
            if revived := self.em.maximise(sums):
                logger.info("Revived %d dead components.", revived)
            sums.zero_()
        else:
            figures = (scores[:, 0] / scores[:, 1]).tolist()
            scores.zero_()
            self.end_epoch(*figures)
