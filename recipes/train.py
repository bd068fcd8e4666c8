"""Train a system: EM if it has a GMM, then gradient descent if it has parameters.

    python recipes/train.py hparams/train/du_huo.yaml --data_folder=TIMIT
    python recipes/train.py hparams/train/neural.yaml --data_folder=speech --noise=noise
    python recipes/train.py hparams/train/neural.yaml --clean=clean --noisy=noisy

The same command resumes an interrupted run. ``mixmax-sb train`` runs this file.
"""

import logging
from itertools import chain
from pathlib import Path

import speechbrain as sb
import torch
from speechbrain.utils import distributed
from speechbrain.utils.run_opts import RunOptions

from mixmax_sb.config.document import listed
from mixmax_sb.config.hparams import Hparams
from mixmax_sb.corpora.recordings import read_recordings
from mixmax_sb.enhancer import Enhancer
from mixmax_sb.errors import InputError
from mixmax_sb.runs.folder import output_folder
from mixmax_sb.runs.launch import launch
from mixmax_sb.runs.processes import rank_and_size
from mixmax_sb.training.data import Sources, Split, split, summarise
from mixmax_sb.training.gmm_phase import GmmPhase, SpeechBatches
from mixmax_sb.training.gradient_phase import GradientPhase
from mixmax_sb.training.mixture_batches import MixtureBatches
from mixmax_sb.training.model_folder import first_system, save_folder, start_from
from mixmax_sb.training.pairs import Twins, noisy_split, paired_segments, read_twins
from mixmax_sb.training.plots import plot_components, plot_histories
from mixmax_sb.training.resuming import begin_or_resume, earlier_system

logger = logging.getLogger(__name__)


def prepare_data(hparams: Hparams, twins: Twins) -> tuple[Split, Split, Split]:
    """List the speech, the noise and the rooms, and hold out speakers and noise recordings."""
    root, share, seed = hparams["data_root"], hparams["valid_share"], hparams["seed"]
    if twins:
        speech = [[pairs[0][0] for pairs in twins.values()]]
    else:
        speech = [hparams["corpus"](source, root) for source in listed(hparams.data("speech"))]
    if not any(recording.seconds for recording in chain(*speech)):
        raise InputError(f"{hparams.get('clean') or hparams['speech']} holds no samples.")
    noise = [
        [recording._replace(speaker=recording.id) for recording in read_recordings(source, root)]
        for source in listed(hparams.get("noise") or None)
    ]
    rooms = [read_recordings(source, root) for source in listed(hparams.get("rooms"))]
    return split(speech, share, seed), split(noise, share, seed), split(rooms, share, seed)


def batches(
    hparams: Hparams, enhancer: Enhancer, sources: list[Sources], twins: Twins, training: bool
) -> MixtureBatches:
    """Mix the ``sources`` of speech, noise and rooms. Pairs alone are taken as they are."""
    speech, noise, _ = sources
    mixer = hparams["mixer"](enhancer.stft, *sources) if any(noise) or not twins else None
    if twins:
        mixer = hparams["pair_mixer"](enhancer.stft, paired_segments(speech, twins), mixer)
    return MixtureBatches(mixer, enhancer, hparams, training)


def train(hparams: Hparams, run_opts: RunOptions) -> Path:
    """Train, or resume. Return the model's folder."""
    # Build the system from its own YAML.
    torch.manual_seed(hparams["seed"])
    folder, source = output_folder(hparams, run_opts), hparams.get("start_from", "")
    resumed = earlier_system(folder, hparams)
    system = resumed or first_system(hparams["system"], source).change(hparams["settings"])
    stages = system.build()
    enhancer, gmm = stages["enhancer"].eval(), stages.get("gmm")
    descends = bool(list(enhancer.parameters())) and hparams.get("gradient_epochs", 0) > 0
    fits = gmm is not None and hparams["em_epochs"] > 0
    if not (fits or descends) or (gmm is not None and not (fits or source)):
        raise InputError("There is nothing to train: the number of epochs must be at least 1.")
    earlier = start_from(source, enhancer) if source and not resumed else {}  # or a checkpoint's

    # Prepare the data and the experiment's folder.
    twins = read_twins(hparams) if hparams.get("clean") or hparams.get("noisy") else {}
    speech, noise, rooms = prepare_data(hparams, twins)
    pairs = {"pairs": noisy_split(speech, twins)} if twins else {}
    data = summarise(speech=speech, noise=noise, rooms=rooms, **pairs)
    begin_or_resume(folder, hparams, system, data, last_phase="gradient" if descends else "em")
    sb.create_experiment_directory(folder, save_env_desc=False)
    for name, part in data.items():
        logger.info("%s: %d files, %.1f minutes", name.capitalize(), part["files"], part["minutes"])

    # Fit the GMM to the clean speech. Each phase is a Brain with checkpoints of its own.
    histories, seconds = {}, 60 * earlier.get("minutes", 0)
    if gmm is not None and fits:
        em = GmmPhase(enhancer, gmm, hparams, run_opts, folder / "em")
        spectra = [SpeechBatches(list(chain(*sources)), enhancer) for sources in speech]
        if not source:
            em.start(spectra[0])
        histories[f"EM: {em.measure}"] = em.run(*spectra)
        seconds += em.history.seconds

    # Descend through the estimator, with the YAML's mixer, loss, optimisers and schedule.
    if descends:
        descent = GradientPhase(enhancer, hparams, run_opts, folder / "gradient")
        train_set, valid_set = (
            batches(hparams, enhancer, sources, twins, training)
            for *sources, training in zip(speech, noise, rooms, (True, False), strict=True)
        )
        histories["Gradient descent: loss"] = descent.run(train_set, valid_set)
        seconds += descent.history.seconds

    # Save the model for from_hparams, with the facts for its card.
    if distributed.if_main_process():
        record = {
            "command": "\n".join(filter(None, [earlier.get("command"), hparams.command])),
            "data": data,
            "minutes": round(seconds / 60, 1),
            "device": run_opts.device,
            "threads": torch.get_num_threads() * rank_and_size()[1],
            "last epoch": {name: history.epochs[-1] for name, history in histories.items()},
        }
        save_folder(folder / "model", system, enhancer.cpu(), record)
        plot_histories(histories, folder / "training.png")
        if gmm is not None:
            plot_components(gmm, enhancer.stft, folder / "components.png")
        logger.info("The trained model is in %s", folder / "model")
    distributed.ddp_barrier()
    return folder / "model"


if __name__ == "__main__":
    # parse_arguments, load_hyperpyyaml with the overrides, and ddp_init_group come first.
    raise SystemExit(launch("train", train))
