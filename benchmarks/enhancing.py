"""The benchmark's sections on enhancing. Each runs on one thread unless it sets more."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from mixmax_sb.recipes.train import train

from mixmax_sb.config.document import variant
from mixmax_sb.config.hparams import Hparams
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.tables import Table
from mixmax_sb.stages.estimators import ESTIMATORS

from .bench import MODELS, RATE, Bench
from .peers import PEERS, as_pcm, logmmse, rnnoise_stream, speex
from .timing import Call, interleaved, peak_megabytes, seconds


def _race(title: str, calls: Mapping[str, Call], duration: float, rounds: int) -> Table:
    """Compare calls on audio of one duration with the first of them."""
    times, first = interleaved(calls, rounds), next(iter(calls))
    rows = [
        [
            name,
            f"{duration / t:.0f}",
            f"{times[first] / t:.2f}",
            f"{peak_megabytes(calls[name]):.1f}",
        ]
        for name, t in times.items()
    ]
    return Table(title, ["system", "times real time", f"times {first}", "peak MB"], rows)


def peers(bench: Bench) -> list[Table]:
    """Both models beside every peer, on a minute and on an utterance."""
    models, tables = {name: bench.model(name) for name in MODELS}, []
    for duration, rounds in ((60, bench.rounds), (3, 3 * bench.rounds)):
        audio = bench.audio(duration)
        calls: dict[str, Call] = {
            n: partial(peer, as_pcm(audio), RATE) for n, peer in PEERS.items()
        }
        calls.update({name: bench.call(model, audio) for name, model in models.items()})
        tables.append(_race(f"{duration} s at 16 kHz", calls, duration, rounds))
    return tables


def estimators(bench: Bench) -> list[Table]:
    """The four estimators in gmm, and MAX_PLA with a GMM trained on the spot."""
    audio, narrow = bench.audio(60), bench.audio(60, 8000)
    calls: dict[str, Call] = {"logmmse": partial(logmmse, as_pcm(audio), RATE)}
    calls.update({name: bench.call(bench.model(estimator=name), audio) for name in ESTIMATORS})
    speech = bench.hparams["speech"] or bench.hparams["audio"]
    changes = {"speech": speech, "system": "papers", "output_folder": bench.folder / "papers"}
    trained = train(Hparams("train", "gmm", changes, bench.hparams.command), bench.run_opts)
    paper: dict[str, Call] = {"logmmse": partial(logmmse, as_pcm(narrow), 8000)}
    for name in ("no_max", "max_pla"):
        paper[name.upper()] = bench.call(bench.model(str(trained), **variant(name)), narrow, 8000)
    return [
        _race("Estimators in gmm, 60 s at 16 kHz", calls, 60, bench.rounds),
        _race("Du and Huo's systems, 60 s at 8 kHz", paper, 60, bench.rounds),
    ]


def signals(bench: Bench) -> list[Table]:
    """The time a sample, at 48 kHz in stereo and on audio that invites denormal numbers."""
    mono, wide = bench.audio(60), bench.audio(60, 48000)
    fading = (mono * np.logspace(0, -45, len(mono))).astype(np.float32)
    inputs = {
        "16 kHz mono": (mono, RATE),
        "48 kHz stereo": (np.stack([wide, wide[::-1]], 1), 48000),
        "at -200 dB": (mono * np.float32(1e-10), RATE),
        "fading through denormals": (fading, RATE),
    }
    columns = []
    for model in map(bench.model, MODELS):
        times = interleaved(
            {n: bench.call(model, *given) for n, given in inputs.items()}, bench.rounds
        )
        columns.append([f"{1e9 * times[name] / inputs[name][0].size:.1f}" for name in inputs])
    return [
        Table("Nanoseconds a sample", ["input", *MODELS], list(zip(inputs, *columns, strict=True)))
    ]


def streaming(bench: Bench) -> list[Table]:
    """A stream in chunks of 20 ms."""
    chunks = bench.audio(20).reshape(-1, RATE // 50)
    tensors, pcm = torch.from_numpy(chunks).split(1), as_pcm(chunks)

    def ours(model: MixMaxEnhancement) -> tuple[Callable[[Any], Any], Any]:
        return partial(model.enhance_chunk, model.make_streaming_context()), tensors

    starts: dict[str, Call] = {"RNNoise": lambda: (rnnoise_stream(RATE), pcm)}
    starts.update({name: partial(ours, bench.model(name)) for name in MODELS})
    times: dict[str, list[list[float]]] = {name: [] for name in starts}
    for _ in range(bench.rounds + 1):
        for name, start in starts.items():
            push, given = start()
            times[name].append([1e6 * seconds(partial(push, chunk)) for chunk in given])
    means = {name: np.median(np.mean(own[1:], 1)) for name, own in times.items()}
    rows = [
        [
            name,
            f"{mean:.0f}",
            f"{np.quantile(times[name][1:], 0.99):.0f}",
            f"{means['RNNoise'] / mean:.1f}",
        ]
        for name, mean in means.items()
    ]
    header = ["system", "mean µs", "99th percentile µs", "times RNNoise"]
    return [Table("Streaming, a chunk of 20 ms", header, rows)]


def growth(bench: Bench) -> list[Table]:
    """From a second to an hour, and from one utterance to 256."""
    models, rows = list(map(bench.model, MODELS)), []
    for count, duration in ((1, 1), (1, 10), (1, 60), (1, 600), (1, 3600), (16, 3), (256, 3)):
        batch = torch.from_numpy(bench.audio(count * duration)).reshape(count, -1)
        rows.append([f"{count} x {duration} s"])
        for call in (partial(model.enhance_batch, batch) for model in models):
            rounds = bench.rounds if count * duration < 600 else 1
            [taken] = interleaved({"": call}, rounds).values()
            working = peak_megabytes(call) - batch.nbytes / 1e6
            rows[-1] += [f"{count * duration / taken:.0f}", f"{working:.1f}"]
    header = [f"{name}, {unit}" for name in MODELS for unit in ("times real time", "MB")]
    return [Table("Growth, with the peak memory beside the output", ["batch", *header], rows)]


def device(bench: Bench) -> list[Table]:
    """64 utterances of 10 s by torch, on ``--device``; with ``--compile``, fused."""
    options, audio = bench.run_opts, bench.audio(640)
    batch, rows = torch.from_numpy(audio).reshape(64, -1, 1), []
    [baseline] = interleaved({"": partial(speex, as_pcm(audio), RATE)}, 1).values()
    for name in MODELS:
        model = MixMaxEnhancement.from_hparams(name, run_opts=options)
        call = partial(model.enhancer, batch.to(options.device), model.job(RATE), by_torch=True)
        [taken] = interleaved({"": call}, bench.rounds).values()
        error = (call().cpu() - model.enhance_batch(batch)).abs().max() / batch.abs().max()
        rows.append([name, f"{640 / taken:.0f}", f"{baseline / taken:.2f}", f"{error:.0e}"])
    header = ["model", "times real time", "times Speex", "largest difference from numba"]
    place = (
        torch.cuda.get_device_name(options.device) if "cuda" in options.device else options.device
    )
    return [Table(f"By torch on {place}", header, rows)]


SECTIONS = [peers, estimators, signals, streaming, growth, device]
