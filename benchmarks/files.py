"""The benchmark's sections on files, and on more than one core."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import soundfile
import torch
from speechbrain.utils.data_utils import batch_pad_right

from mixmax_sb.cli.folders import FolderRun
from mixmax_sb.cli.planning import plan
from mixmax_sb.errors import InputError
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.tables import Table

from .bench import MODELS, RATE, Bench
from .timing import Call, interleaved, seconds, threads

_FILES, _FILE_SECONDS = 200, 3


def _enhance(model: MixMaxEnhancement, source: Path, target: Path) -> None:
    """Do the command's work, without its start-up."""
    FolderRun(model, overwrite=True).run(plan([source], str(target)))


def _on(count: int, call: Call) -> None:
    with threads(count):
        call()


def cores(bench: Bench) -> list[Table]:
    """Batches, a long recording and a folder, on one thread and on two."""
    uneven = [torch.from_numpy(bench.utterances[i % len(bench.utterances)]) for i in range(32)]
    clips = torch.from_numpy(bench.audio(_FILES * _FILE_SECONDS)).reshape(_FILES, -1)
    rows = []
    with tempfile.TemporaryDirectory(dir=bench.folder) as scratch:
        (source := Path(scratch, "noisy")).mkdir()
        for index, clip in enumerate(clips):
            soundfile.write(source / f"{index}.wav", clip.numpy(), RATE)
        for name in MODELS:
            model, padded = bench.model(name), batch_pad_right(uneven)
            run = model.enhance_batch
            work: dict[str, tuple[Call, int]] = {
                "padded batch of 32": (partial(run, *padded), sum(map(len, uneven))),
                "one recording of 10 min": (partial(run, clips.reshape(1, -1)), clips.numel()),
                f"batch of {_FILES} clips of 3 s": (partial(run, clips), clips.numel()),
                "the same as a folder of WAV files": (
                    partial(_enhance, model, source, Path(scratch, name)),
                    clips.numel(),
                ),
            }
            for title, (call, samples) in work.items():
                calls = {f"{count}": partial(_on, count, call) for count in (1, 2)}
                one, two = (samples / RATE / t for t in interleaved(calls, bench.rounds).values())
                rows.append([name, title, f"{one:.0f}", f"{two:.0f}", f"{two / one:.2f}"])
    return [Table("Times real time, by threads", ["model", "work", "one", "two", "ratio"], rows)]


def _ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *map(str, arguments)], check=True)


def long_file(bench: Bench) -> list[Table]:
    """48 kHz stereo from m4a to m4a on two threads, beside the ``ffmpeg`` program, once each."""
    if not shutil.which("ffmpeg"):
        raise InputError("The section long_file needs the ffmpeg program.")
    length, codec = bench.hparams["long_seconds"], ("-c:a", "aac", "-b:a", "128k")
    with tempfile.TemporaryDirectory(dir=bench.folder) as scratch:
        raw, source = Path(scratch, "raw.wav"), Path(scratch, "noisy.m4a")
        soundfile.write(raw, bench.audio(2 * min(length, 120), 48000).reshape(2, -1).T, 48000)
        _ffmpeg("-stream_loop", -1, "-i", raw, "-t", length, *codec, source)
        times = {"ffmpeg": seconds(partial(_ffmpeg, "-i", source, *codec, f"{scratch}/copy.m4a"))}
        for name in MODELS:
            model = bench.model(name)
            model.enhance_batch(torch.randn(1, 48000, 2), None, 48000)  # compiles
            work = partial(_enhance, model, source, Path(scratch, f"{name}.m4a"))
            times[name] = seconds(partial(_on, 2, work))
    rows = [[name, f"{t:.1f}", f"{t / times['ffmpeg']:.2f}"] for name, t in times.items()]
    title = f"{length / 60:g} minutes of 48 kHz stereo, m4a to m4a"
    return [Table(title, ["program", "seconds", "times ffmpeg's time"], rows)]


SECTIONS = [cores, long_file]
