"""The benchmark's sections on training, starting up and sitting before a recogniser."""

import copy
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import soundfile
import torch
from speechbrain.lobes.features import Fbank
from speechbrain.lobes.models.CRDNN import CRDNN
from speechbrain.nnet.RNN import GRU

from mixmax_sb.errors import need
from mixmax_sb.inference.attachment import attach
from mixmax_sb.media.tables import Table
from mixmax_sb.stages import SpeechGmm
from mixmax_sb.training.em import Em

from .bench import MODELS, RATE, Bench
from .timing import Call, interleaved, seconds

_COMPONENTS = 32


def em(bench: Bench) -> list[Table]:
    """One iteration on ten minutes of features, beside scikit-learn's on one thread."""
    stft, mixture = bench.model().enhancer.stft, need("sklearn.mixture", "benchmark")
    frames = torch.from_numpy(stft.analyse(bench.audio(600), stft.hop(RATE))[1].power).log()
    theirs = mixture.GaussianMixture(
        _COMPONENTS,
        covariance_type="diag",
        init_params="random_from_data",
        max_iter=1,
        reg_covar=0.01,
        random_state=0,
    )
    ours = Em(SpeechGmm(stft, _COMPONENTS))
    ours.start(frames[:5000], 0)
    with need("threadpoolctl", "benchmark").threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that one iteration does not converge
        x = frames.numpy()
        theirs.fit(x)
        calls: dict[str, Call] = {
            # Its fit() would add a second E-step to each iteration.
            "scikit-learn": lambda: theirs._m_step(x, theirs._e_step(x)[1]),
            "mixmax_sb": lambda: ours.maximise(ours.expect(frames)[0]),
        }
        times = interleaved(calls, bench.rounds)
    rows = [
        [name, f"{1e3 * t:.0f}", f"{times['scikit-learn'] / t:.2f}"] for name, t in times.items()
    ]
    title = f"One iteration of EM: {len(frames)} frames, {_COMPONENTS} diagonal components"
    return [Table(title, ["library", "ms", "times scikit-learn"], rows)]


def _python(*arguments: object, **environment: str) -> None:
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, env={**os.environ, **environment}, check=True, capture_output=True)


def start_up(bench: Bench) -> list[Table]:
    """New processes, from launch to exit."""
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(source := f"{folder}/noisy.wav", bench.audio(3), RATE)
        enhance = "-m", "mixmax_sb", "enhance", source, "-o", f"{folder}/clean.wav", "--overwrite"
        calls: dict[str, Call] = {
            "import speechbrain": partial(_python, "-c", "import speechbrain"),
            "enhance a file of 3 s": partial(_python, *enhance),
            "--help": partial(_python, "-m", "mixmax_sb", "--help"),
        }
        times = interleaved(calls, bench.rounds)
        cold = partial(_python, *enhance, NUMBA_CACHE_DIR=f"{folder}/cache")
        times["enhance it in the first run ever"] = seconds(cold)
    return [Table("Start-up", ["command", "seconds"], [[n, f"{t:.2f}"] for n, t in times.items()])]


def asr_step(bench: Bench) -> list[Table]:
    """A training step of a CRDNN with four layers of 512 units, on 8 utterances of 3 s."""
    batch, features = torch.from_numpy(bench.audio(24)).reshape(8, -1), Fbank(n_mels=40)
    network = CRDNN(
        input_size=40, cnn_channels=(128, 256), time_pooling=True, rnn_class=GRU, rnn_layers=4
    )
    optimizer = torch.optim.Adadelta(network.parameters())

    def step(host: torch.nn.Module) -> None:
        network(host(batch)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    def backward(host: torch.nn.Module) -> None:
        host(batch).mean().backward()

    calls: dict[str, Call] = {"training step": partial(step, features)}
    calls["its filterbank"] = partial(features, batch)
    for name in MODELS:
        attach(host := copy.deepcopy(features), name)
        calls[f"the filterbank behind {name}"] = partial(host, batch)
        attach(joint := copy.deepcopy(features), name, train_in=[{}])
        calls[f"the same, with the gradients of {name}"] = partial(backward, joint)
    times = interleaved(calls, min(bench.rounds, 3))
    rows = [[name, f"{1e3 * taken:.0f}"] for name, taken in times.items()]
    return [Table("What attach adds to a step, on 24 s of audio", ["work", "ms"], rows)]


SECTIONS = [em, start_up, asr_step]
