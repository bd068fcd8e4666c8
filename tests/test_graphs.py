"""Traced, exported and compiled graphs, on other audio than their example, against the loops."""

import io

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import agreement, command, load, noisy, streamed, untrained
from speechbrain.lobes.features import Fbank

from mixmax_sb import FrontEnd, InputError, MixMaxEnhancement, attach
from mixmax_sb.inference.onnx_graphs import onnx_graphs
from mixmax_sb.stages import PresenceGain
from mixmax_sb.training.model_folder import save_folder

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:::torch.onnx")
LENGTHS = torch.tensor([1.0, 0.5, 0.8])


def example():
    return torch.randn(2, 700)


def audio():
    """Three recordings, one with a gap of digital silence and one padded."""
    wavs = torch.cat([noisy(2, seed=seed) for seed in range(3)])[:, :30011]
    wavs[0, 9000:14000] = wavs[1, 21000:] = 0
    return wavs


def session(graph):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options)


@pytest.fixture(scope="module", params=["gmm", "untrained"])
def exported(request, tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("onnx"), request.param
    if source == "untrained":
        record = {"command": "", "data": {}, "last epoch": {}, "minutes": 0}
        record |= {"device": "cpu", "threads": 1}
        save_folder(folder / "run" / "model", untrained().system, untrained().enhancer, record)
        source = folder / "run"
    assert not command("export", f"--trained={source}", "--onnx", f"--output_folder={folder}/out")
    return folder / "out"


def test_the_whole_graph_at_any_length(exported):
    graph, model = session(exported / "model.onnx"), load(exported)
    for wavs in audio(), noisy()[:, :1], noisy()[:, :1024], torch.zeros(1, 300):
        [result] = graph.run(["enhanced"], {"noisy": wavs.numpy()})
        assert agreement(result, model(wavs)) > 50 or np.array_equal(result, model(wavs))
    assert graph.run(None, {"noisy": np.zeros((1, 0), np.float32)})[0].shape == (1, 0)


def test_torch_onnx_export_with_lengths_cuts_spans_where_python_does(monkeypatch):
    """With almost no context, any other cut would give other samples."""
    monkeypatch.setattr("mixmax_sb.enhancer.SPAN_FRAMES", 32)
    monkeypatch.setattr("mixmax_sb.enhancer.Enhancer.context", 0.1)
    front_end, file = FrontEnd(untrained(), sample_rate=8000), io.BytesIO()
    axes = {"wavs": {0: "batch", 1: "time"}, "lengths": {0: "batch"}}
    options = {"dynamo": False, "input_names": list(axes), "dynamic_axes": axes}
    torch.onnx.export(front_end, (example(), torch.ones(2)), file, **options)
    for wavs in audio(), audio()[:, : 2 * 32 * 128]:
        inputs = {"wavs": wavs.numpy(), "lengths": LENGTHS.numpy()}
        [result] = session(file.getvalue()).run(None, inputs)
        assert agreement(result, front_end(wavs, LENGTHS)) > 50


def test_the_streaming_graph(exported):
    graph, wav = session(exported / "stream.onnx"), torch.cat([audio()[:1], noisy()], 1)[:, :76800]
    state, parts = np.zeros(graph.get_inputs()[1].shape, np.float32), []
    for chunk in torch.nn.functional.pad(wav, (0, 256)).split(256, 1):
        part, state = graph.run(
            ["enhanced", "next_state"], {"chunk": chunk.numpy(), "state": state}
        )
        parts.append(part)
    assert agreement(np.concatenate(parts[1:], 1), streamed(load(exported), wav, 1000)) > 50


def test_the_files_are_standard_and_say_their_rate(exported):
    for name in "model.onnx", "stream.onnx":
        onnx.checker.check_model(graph := onnx.load(exported / name))
        assert {node.domain for node in graph.graph.node} == {""}
        metadata = {entry.key: entry.value for entry in graph.metadata_props}
        assert metadata == {"sample_rate": "16000", "hop": "256"}


def test_a_model_of_the_papers_has_only_the_whole_graph(paper_run, tmp_path):
    options = "--onnx", "--estimator=multidim", f"--output_folder={tmp_path}/out"
    assert not command("export", f"--trained={paper_run}", *options)
    [path], wav = (tmp_path / "out").glob("*.onnx"), noisy(seed=5)
    assert (
        agreement(session(path).run(None, {"noisy": wav.numpy()})[0], load(path.parent)(wav)) > 50
    )


def test_a_stage_that_bakes_in_the_example_is_refused():
    class ByLength(PresenceGain):
        def forward(self, belief, *others):
            return super().forward(belief, *others) * (1.0 if belief.y.shape[-2] < 50 else 0.5)

    enhancer = MixMaxEnhancement.from_hparams("gmm").enhancer
    enhancer.gain = ByLength()
    with pytest.raises(InputError, match="would not agree"):
        onnx_graphs(enhancer)


@pytest.mark.parametrize("make", [load, untrained])
def test_a_saved_trace_of_a_host(make):
    attach(host := Fbank(), make())
    torch.jit.save(torch.jit.trace(host, example(), check_trace=False), file := io.BytesIO())
    assert agreement(torch.jit.load(io.BytesIO(file.getvalue()))(audio()), host(audio())) > 50


def test_a_trace_of_the_model_itself_in_stereo():
    stereo = audio()[1:].T[None]
    traced = torch.jit.trace(untrained(), example().T[None], check_trace=False)
    assert agreement(traced(stereo), untrained()(stereo)) > 50


def test_torch_export_with_free_sizes():
    attach(host := torch.nn.Identity(), load("gmm"))
    free = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    program = torch.export.export(host, (torch.randn(2, 5000),), dynamic_shapes=(free,))
    for wavs in audio(), noisy(12):
        assert agreement(program.module()(wavs), host(wavs)) > 50
    with pytest.raises(InputError, match="not trainable"):
        torch.export.export(FrontEnd(load(), trainable=True), (example(),))


def test_torch_export_of_a_network():
    front_end, wavs = FrontEnd(untrained()), audio()[:2, :3000]
    program = torch.export.export(front_end, (torch.randn(wavs.shape),))
    assert agreement(program.module()(wavs), front_end(wavs)) > 50


def test_torch_compile_leaves_the_loops_alone():
    operations = []

    def backend(graph, _):
        operations.extend(str(node.target) for node in graph.graph.nodes)
        return graph

    attach(host := torch.nn.Sequential(torch.nn.Tanh()), load())
    assert torch.compile(host, backend=backend)(audio()).equal(host(audio()))
    assert any("tanh" in name for name in operations) and len(operations) < 6


def test_script_is_refused():
    attach(host := Fbank(), load())
    for module in torch.nn.Sequential(host), FrontEnd(load()):
        with pytest.raises(InputError, match=r"torch\.jit\.trace"):
            torch.jit.script(module)
