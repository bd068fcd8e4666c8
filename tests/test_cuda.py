"""A real GPU against the loops on the CPU."""

import copy

import pytest
import torch
from helpers import agreement, command, history, load, noisy, streamed, untrained, weights, write
from speechbrain.lobes.features import Fbank

from mixmax_sb import FrontEnd, MixMaxEnhancement, attach

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CLOSE = 50  # dB. SpeechBrain allows TF32, which keeps about three digits.


def stereo(rate):
    wavs = torch.stack([noisy(2, rate, seed)[0] for seed in range(6)]).view(3, 2, -1).mT
    wavs[0, rate // 2 : rate] = 0
    return wavs


@pytest.mark.parametrize("rate", [8000, 16000, 48000])
def test_a_padded_batch_in_stereo(model, rate):
    lengths = torch.tensor([1.0, 0.4, 0.8])
    result = model(stereo(rate).cuda(), lengths.cuda(), rate)
    assert result.is_cuda and agreement(result.cpu(), model(stereo(rate), lengths, rate)) > CLOSE


def test_a_stream_and_a_file(model, tmp_path):
    assert agreement(streamed(model, noisy().cuda(), 320).cpu(), streamed(model, noisy(), 320)) > 90
    on_gpu = MixMaxEnhancement.from_hparams(model.source, run_opts={"device": "cuda"})
    path = write(tmp_path / "long.wav", noisy(70)[0].numpy())
    assert agreement(on_gpu.enhance_file(path).cpu(), model.enhance_file(path)) > CLOSE


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_host_under_autocast(model, dtype):
    attach(host := torch.nn.Identity(), model)
    with torch.autocast("cuda", dtype):
        assert agreement(host(noisy().cuda()).cpu(), host(noisy())) > CLOSE
    attach(features := Fbank(), model)
    assert agreement(copy.deepcopy(features).cuda()(noisy().cuda()).cpu(), features(noisy())) > 40


@pytest.mark.parametrize("name", ["gmm", "neural"])
def test_gradients(name):
    gradients = []
    for device in "cpu", "cuda":
        front_end = FrontEnd(load(name), trainable=True).to(device).train()
        front_end(noisy().to(device)).square().sum().backward()
        own = [x.grad.flatten().cpu() for x in front_end.parameters() if x.grad is not None]
        gradients.append(torch.cat(own))
        front_end.zero_grad()
    assert agreement(*gradients) > 25


@pytest.mark.parametrize("name", ["gmm", "neural"])
def test_training_with_cuda_graphs_or_without_follows_the_cpu(name, corpus, tmp_path):
    options = f"--speech={corpus / 'clean'}", f"--noise={corpus / 'noise'}", "--batch_size=2"
    options += "--gradient_epochs=2", "--steps_per_epoch=6", f"--start_from={name}"
    options += ("--em_epochs=1",) * (name == "gmm")
    ways = ["--device=cpu"], ["--device=cuda"], ["--device=cuda", "--cuda_graphs=true"]
    losses = []
    for index, way in enumerate(ways):
        run = tmp_path / str(index)
        assert not command("train", name, *options, *way, f"--output_folder={run}")
        assert all(x.is_cpu for x in weights(run).values())
        losses.append([value for epoch in history(run / "gradient") for value in epoch.values()])
    assert losses[1] == pytest.approx(losses[0], rel=0.03)
    assert losses[2] == pytest.approx(losses[1], rel=0.01)


def test_one_compiled_graph_serves_every_size():
    enhancer, job = copy.deepcopy(untrained().enhancer), untrained().job(16000)
    enhancer.fused = True
    wavs = torch.cat([noisy(6, seed=seed) for seed in range(3)])[..., None]
    for batch in wavs, wavs[:1, :300], wavs[:2, :30011]:
        assert agreement(enhancer(batch.cuda(), job).cpu(), enhancer(batch, job)) > CLOSE
