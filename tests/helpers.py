"""What the tests share. All audio is synthetic, unless a test is marked ``real_audio``."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from mixmax_sb import MixMaxEnhancement
from mixmax_sb.cli.main import main
from mixmax_sb.config.document import Document
from mixmax_sb.corpora.synthetic import synthetic_noise, synthetic_speech

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("MIXMAX_SB_DATA", ROOT.parent / "shared" / "data"))
TORCHRUN = "-m", "torch.distributed.run", "--standalone", "--local_addr=127.0.0.1"
real_audio = pytest.mark.skipif(not DATA.is_dir(), reason="MIXMAX_SB_DATA has no real audio")


@cache
def load(name="neural", **overrides):
    return MixMaxEnhancement.from_hparams(name, overrides=overrides, run_opts={"device": "cpu"})


@cache
def untrained():
    """The packaged neural system, small and with random weights: it has every kind of stage."""
    torch.manual_seed(0)
    system = Document.find("neural", "systems").change({"units": 16, "bands": 24})
    stages = system.build()
    model = MixMaxEnhancement(stages["modules"], stages, {"device": "cpu"})
    model.system = system
    return model


@cache
def _pair(seconds, rate, seed):
    clean = synthetic_speech(seconds, rate, seed)
    return clean + synthetic_noise(seconds, rate, seed), clean


def pair(seconds=3, rate=16000, seed=0):
    """Return synthetic noisy speech and its clean speech."""
    return tuple(x.copy() for x in _pair(seconds, rate, seed))


def noisy(seconds=3, rate=16000, seed=0):
    return torch.from_numpy(pair(seconds, rate, seed)[0])[None]


def enhance(model, samples, rate=16000, **options):
    batch = torch.from_numpy(np.asarray(samples, np.float32))[None]
    return model.enhance_batch(batch, None, rate, **options)[0].numpy()


def streamed(model, audio, sizes, rate=16000, **options):
    context = model.make_streaming_context(rate, **options)
    parts = [model.enhance_chunk(context, chunk) for chunk in audio.split(sizes, 1)]
    return torch.cat([*parts, model.flush(context)], 1)


def si_sdr(estimate, clean):
    estimate, clean = (np.asarray(x, float).ravel() for x in (estimate, clean))
    correlation = np.corrcoef(estimate, clean)[0, 1] ** 2
    return 10 * np.log10(correlation / max(1 - correlation, 1e-10))


def decibels(samples):
    return 10 * np.log10(np.mean(np.square(np.asarray(samples, float))) + 1e-30)


def agreement(result, expected):
    """Return how many dB the difference lies under ``expected``."""
    result, expected = (torch.as_tensor(x).detach() for x in (result, expected))
    assert result.shape == expected.shape
    return decibels(expected) - decibels(result - expected)


def write(path, samples, rate=16000, subtype=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(os.fsencode(path), samples, rate, subtype, **options)
    return path


def read(path):
    return soundfile.read(os.fsencode(path), dtype="float32")[0]


def real_pairs(name, step=1):
    """Return every ``step``-th noisy and clean recording of a set, with its rate."""
    folder = DATA / "dev" / name
    paths = sorted((folder / "noisy").rglob("*.flac"))[::step]
    return [(read(p), read(folder / "clean" / p.name), soundfile.info(p).samplerate) for p in paths]


def command(*arguments):
    """Run ``mixmax-sb`` in this process, and return its exit status."""
    return main(list(map(str, arguments)))


def python(*arguments, **options):
    """Run Python in a new process."""
    line = [sys.executable, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, timeout=600, **options)


def torchrun(*arguments):
    done = python(*TORCHRUN, "--nproc_per_node=2", "-m", "mixmax_sb", *arguments, "--device=cpu")
    assert done.returncode == 0, done.stderr.decode()


def weights(run):
    return torch.load(run / "model" / "model.ckpt")["weights"]


def history(phase):
    """Return the figures of each epoch, from the folder of a phase's checkpoints."""
    return json.loads(next(phase.glob("CKPT*/history.ckpt")).read_text())[0]
