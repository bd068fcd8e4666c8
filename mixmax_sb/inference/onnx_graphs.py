"""A model as ONNX graphs, recorded from the stages' own torch path."""

import io
import math
import warnings
from typing import Any

import numpy as np
import torch

from mixmax_sb.corpora.synthetic import synthetic_noise, synthetic_speech
from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.errors import InputError, need
from mixmax_sb.inference.streaming import StreamingContext
from mixmax_sb.kernels.carried import TensorMemory
from mixmax_sb.kernels.graphs import fixed_sizes
from mixmax_sb.stages.timeline import CausalTimeline

WHOLE, STREAM = "model.onnx", "stream.onnx"
OPSET = 17
_TRIAL_SECONDS = 2
_MOST_ERROR = 1e-4  # of the trial's power. Rounding is far under it, and a wrong graph far above.


class _Whole(torch.nn.Module):
    def __init__(self, enhancer: Enhancer, job: Job) -> None:
        super().__init__()
        self._unregistered, self.job = (enhancer,), job  # Its weights enter as constants.

    def forward(self, noisy: torch.Tensor) -> torch.Tensor:
        return self._unregistered[0](noisy[..., None], self.job)[..., 0]


class _Step(_Whole):
    """What ``Stream`` does with one hop."""

    def forward(self, chunk: Any, state: Any = None) -> Any:
        [enhancer], hop, chunk = self._unregistered, int(chunk.shape[1]), chunk[..., None]
        memory = TensorMemory(state)
        samples: Any = torch.cat([memory.state(hop, "waiting").swap(chunk), chunk], 1)
        spectra, [frames] = enhancer.analyse(samples, hop, padded=False)
        memory.advance(frames.not_silent)
        timeline = CausalTimeline(frames.not_silent, enhancer.stft.frame_rate, memory)
        changes = enhancer.changes([frames], [timeline], self.job.strength, [None])
        overlap = memory.state(hop, "overlap")
        base: Any = torch.cat([overlap.read(1, hop, 1), chunk], 1)
        out = enhancer.synthesise(base, spectra, changes, hop, padded=False)
        overlap.write(out[:, hop:])
        return out[:, :hop, 0], memory.next_state()


def _record(
    module: _Whole, example: tuple, inputs: dict[str, list], outputs: dict[str, list], hop: int
) -> bytes:
    """Return the graph. ``inputs`` and ``outputs`` give each one's sizes, or their names."""
    onnx, file = need("onnx", "onnx"), io.BytesIO()
    free = {
        name: {axis: size for axis, size in enumerate(shape) if isinstance(size, str)}
        for name, shape in (inputs | outputs).items()
    }
    with fixed_sizes():
        # The newer exporter takes many times as long, and unrolls a GRU over the example.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", module="torch.onnx")
        torch.onnx.export(
            module,
            example,
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=free,
            opset_version=OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(file.getvalue())
    for output, (name, shape) in zip(graph.graph.output, outputs.items(), strict=True):
        output.CopyFrom(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    onnx.helper.set_model_props(
        graph, {"sample_rate": str(module.job.sample_rate), "hop": str(hop)}
    )
    return bytes(graph.SerializeToString())


def _session(graph: bytes) -> Any:
    runtime = need("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _compare(name: str, result: np.ndarray, expected: torch.Tensor) -> None:
    error = np.square(result - expected.numpy()).mean() / float(expected.square().mean())
    if not error < _MOST_ERROR:
        raise InputError(
            f"{name} would not agree with Python. A stage of your own may branch on the audio or "
            "its length, or keep state outside its Timeline."
        )


def _whole(enhancer: Enhancer, job: Job, trial: torch.Tensor, hop: int) -> bytes:
    module, shape = _Whole(enhancer, job), ["batch", "time"]
    graph = _record(module, (trial[:1, : 8 * hop],), {"noisy": shape}, {"enhanced": shape}, hop)
    _compare(WHOLE, _session(graph).run(None, {"noisy": trial.numpy()})[0], module(trial))
    return graph


def _stream(enhancer: Enhancer, job: Job, trial: torch.Tensor, hop: int) -> bytes:
    module, chunks = _Step(enhancer, job), trial[:1].split(hop, 1)[:-1]
    start = torch.zeros_like(module(chunks[0])[1])
    inputs = {"chunk": [1, hop], "state": [len(start)]}
    outputs = {"enhanced": [1, hop], "next_state": [len(start)]}
    graph = _record(module, (chunks[0], start), inputs, outputs, hop)
    session, state, parts = _session(graph), start.numpy(), []
    for chunk in chunks:
        part, state = session.run(None, {"chunk": chunk.numpy(), "state": state})
        parts.append(part)
    expected = StreamingContext(enhancer, job).push(torch.cat(chunks, 1))
    _compare(STREAM, np.concatenate(parts[1:], 1), expected)
    return graph


@torch.no_grad()
def onnx_graphs(enhancer: Enhancer) -> dict[str, bytes]:
    """Return a model's files by name, each tried against Python on synthetic audio.

    A model that learns its noise from the whole recording has no ``stream.onnx``.
    """
    rate = enhancer.stft.sample_rate
    mixtures = [
        synthetic_speech(_TRIAL_SECONDS, rate, seed) + synthetic_noise(_TRIAL_SECONDS, rate, seed)
        for seed in range(2)
    ]
    trial = torch.from_numpy(np.stack(mixtures)).float()
    arguments = enhancer, Job(rate, enhancer.strength), trial, enhancer.stft.hop(rate)
    graphs = {WHOLE: _whole(*arguments)}
    if math.isfinite(enhancer.context):
        graphs[STREAM] = _stream(*arguments)
    return graphs
