"""The training recipe: EM if the system has a GMM, then gradient descent if it has parameters."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from speechbrain.utils import distributed

from mixmax_sb.checkpoint import load_model, save_model
from mixmax_sb.corpora.recordings import Recording, hold_out, read_recordings
from mixmax_sb.enhancer import Enhancer
from mixmax_sb.errors import InputError
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.atomic import atomic, write_text
from mixmax_sb.recipe import Recipe, rank_and_size
from mixmax_sb.settings import Document, listed
from mixmax_sb.training.gmm_phase import GmmPhase, SpeechBatches
from mixmax_sb.training.gradient_phase import GradientPhase, MixtureBatches
from mixmax_sb.training.mixtures import Mixer
from mixmax_sb.training.phase import History
from mixmax_sb.training.plots import plot_components, plot_histories

logger = logging.getLogger(__name__)

_MARK = "train.yaml"
_SEGMENT_SECONDS = 20
_EXAMPLE_HOPS = 256
_VALID_STEPS = 6
# These may differ when a run is resumed. The data are compared by content, wherever they lie.
_FREE = {"output_folder", "workers", "ckpt_interval_minutes", "speech", "noise", "data_root"}

Sources = list[list[Recording]]


def _split(sources: Sources, share: float, seed: int) -> tuple[Sources, Sources]:
    """Return each source's training segments and validation segments."""
    cut = [[s for r in source for s in r.segments(_SEGMENT_SECONDS)] for source in sources]
    held = set(hold_out(list(chain(*cut)), share, seed)[1])
    train = [[segment for segment in source if segment not in held] for source in cut]
    return train, [[s for s in source if s in held] for source in cut] if held else train


def _summary(sources: Sources) -> dict[str, Any]:
    segments = list(chain(*sources))
    listing = ascii([(s.id, s.start, s.stop) for s in segments]).encode()
    return {
        "files": len({segment.path for segment in segments}),
        "speakers": len({segment.speaker for segment in segments}),
        "minutes": round(sum(segment.seconds for segment in segments) / 60, 1),
        "digest": hashlib.sha256(listing).hexdigest()[:16],
    }


def _check_resumable(path: Path, identity: dict[str, Any]) -> None:
    identity = json.loads(json.dumps(identity))
    before = json.loads(path.read_text()) if path.exists() else identity
    changed = [name for name in identity if (before.get(name) or None) != (identity[name] or None)]
    if changed and any(path.parent.glob("*/CKPT+*")):
        raise InputError(
            f"{path.parent} holds a run with another {', '.join(changed)}. Resume it with its own "
            "settings, or choose another --output_folder."
        )
    distributed.ddp_barrier()


def _start_from(source: str, enhancer: Enhancer) -> dict[str, Any]:
    """Take over a model's weights, and return the record of its training if that is at hand."""
    if not source:
        return {}
    model = MixMaxEnhancement.from_hparams(source, run_opts={"device": "cpu"})
    with tempfile.TemporaryDirectory() as scratch:  # through a file, for its strict checks
        save_model(model.enhancer, path := Path(scratch, "start_from.ckpt"))
        load_model(enhancer, path)
    record = Path(source, "training.json")
    return json.loads(record.read_text()) if record.is_file() else {}


def _descend(
    recipe: Recipe, enhancer: Enhancer, data: Sequence[tuple[Sources, Sources]], folder: Path
) -> History:
    settings, length = recipe.hparams, _EXAMPLE_HOPS * enhancer.stft.frame_length // 2
    (speech, valid_speech), (noise, valid_noise) = data
    train, valid = (
        MixtureBatches(
            Mixer(enhancer.stft, *sources, length),
            enhancer,
            (steps, settings.batch_size),
            settings.seed,
            training,
        )
        for sources, steps, training in (
            ((speech, noise), settings.steps_per_epoch, True),
            ((valid_speech, valid_noise), min(_VALID_STEPS, settings.steps_per_epoch), False),
        )
    )
    return GradientPhase(enhancer, recipe, folder).run(train, valid)


def _save(folder: Path, system: Document, enhancer: Enhancer, record: dict[str, Any]) -> None:
    with atomic(folder / "model") as model:
        write_text(model / "hyperparams.yaml", system.text)
        write_text(model / "training.json", json.dumps(record, indent=1))
        save_model(enhancer, model / "model.ckpt")


def train(recipe: Recipe) -> Path:
    """Train a system, or resume. Return the run's folder, whose ``model`` then holds it."""
    settings = recipe.hparams
    system = Document.find(settings.system, "systems").change(settings.settings)
    built = system.build()
    enhancer, gmm = built["enhancer"].eval(), built.get("gmm")
    descends = bool(list(enhancer.parameters())) and getattr(settings, "gradient_epochs", 0) > 0
    if (gmm is not None and settings.em_epochs < 1) or (gmm is None and not descends):
        raise InputError("There is nothing to train: the number of epochs must be at least 1.")
    earlier = _start_from(getattr(settings, "start_from", ""), enhancer)
    folder = recipe.output_folder(_MARK)
    speech = [settings.corpus(source, settings.data_root) for source in listed(settings.speech)]
    noise = [
        [r._replace(speaker=r.id) for r in read_recordings(source, settings.data_root)]
        for source in listed(getattr(settings, "noise", None))
    ]
    data = [_split(sources, settings.valid_share, settings.seed) for sources in (speech, noise)]
    if not any(data[0][0]):
        raise InputError(f"{settings.speech} holds no samples.")
    summary = {
        f"{use} {kind}": _summary(sources)
        for kind, split in zip(("speech", "noise"), data, strict=True)
        for use, sources in zip(("training", "validation"), split, strict=True)
        if any(sources)
    }
    free = _FREE | {"settings", "gradient_epochs" if descends else "em_epochs"}
    plain = {k: v for k, v in vars(settings).items() if k not in free and not callable(v)}
    identity = {**plain, **summary, "system": system.plain()}
    _check_resumable(folder / "run.json", identity)
    recipe.begin(folder, _MARK)
    distributed.run_on_main(write_text, [folder / "run.json", json.dumps(identity, indent=1)])
    for name, part in summary.items():
        logger.info("%s: %d files, %.1f minutes", name.capitalize(), part["files"], part["minutes"])

    histories = {}
    if gmm is not None:
        batches = [SpeechBatches(list(chain(*sources)), enhancer) for sources in data[0]]
        phase = GmmPhase(enhancer, gmm, recipe, folder / "em")
        phase.start(batches[0])
        histories[f"EM: {phase.measure}"] = phase.run(*batches)
    seconds = sum(history.seconds for history in histories.values())
    if descends:
        history = _descend(recipe, enhancer, data, folder / "gradient")
        histories["Gradient descent: loss"], seconds = history, seconds + history.seconds

    if distributed.if_main_process():
        record = {
            "command": "\n".join(filter(None, [earlier.get("command"), recipe.command])),
            "data": summary,
            "minutes": round(earlier.get("minutes", 0) + seconds / 60, 1),
            "device": recipe.run_opts.device,
            "threads": torch.get_num_threads() * rank_and_size()[1],
            "last epoch": {name: history.epochs[-1] for name, history in histories.items()},
        }
        _save(folder, system, enhancer.cpu(), record)
        plot_histories(histories, folder / "training.png")
        if gmm is not None:
            plot_components(gmm, enhancer.stft, folder / "components.png")
        logger.info("The trained model is in %s", folder / "model")
    distributed.ddp_barrier()
    return folder
