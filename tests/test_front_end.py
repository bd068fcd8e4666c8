"""``attach`` on SpeechBrain's own classes, with small untrained weights unless said."""

import copy
import pickle
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from helpers import agreement, decibels, load, noisy, pair, write
from hyperpyyaml import load_hyperpyyaml
from speechbrain.augment.augmenter import Augmenter
from speechbrain.augment.time_domain import AddNoise, Resample
from speechbrain.dataio.dataio import read_audio
from speechbrain.dataio.dataloader import make_dataloader
from speechbrain.dataio.dataset import DynamicItemDataset
from speechbrain.decoders.ctc import ctc_greedy_decode
from speechbrain.inference.ASR import EncoderASR, EncoderDecoderASR
from speechbrain.inference.classifiers import EncoderClassifier
from speechbrain.lobes.features import Fbank
from speechbrain.lobes.models.Xvector import Xvector
from speechbrain.nnet.adapters import AdaptedModel, LoRA
from speechbrain.nnet.containers import LengthsCapableSequential
from speechbrain.processing.features import InputNormalization
from speechbrain.utils.parameter_transfer import Pretrainer

from mixmax_sb import FrontEnd, InputError, MixMaxEnhancement, attach, detach
from mixmax_sb.checkpoint import save_model

LENGTHS = torch.tensor([1.0, 0.6])


def batch():
    wavs = torch.cat([noisy(2), noisy(2, seed=1)])
    wavs[1, 19200:] = 0
    return wavs


def encoder():
    return LengthsCapableSequential(compute_features=Fbank(), linear=torch.nn.Linear(40, 5))


def pretrained(kind):
    if kind is EncoderClassifier:
        modules = {
            "compute_features": Fbank(),
            "mean_var_norm": InputNormalization(norm_type="sentence"),
            "embedding_model": Xvector(tdnn_channels=[8] * 5, lin_neurons=8),
            "classifier": torch.nn.Identity(),
        }
        return kind(modules, {})
    hparams = {"tokenizer": SimpleNamespace(), "decoding_function": partial(ctc_greedy_decode)}
    return kind({"encoder": encoder(), "decoder": torch.nn.Identity()}, hparams)


@pytest.mark.parametrize("kind", [EncoderASR, EncoderDecoderASR, EncoderClassifier])
def test_pretrained_hosts(model, kind):
    host = pretrained(kind)

    def run(wavs):
        torch.manual_seed(0)  # Statistics pooling adds noise.
        return host.encode_batch(wavs, LENGTHS)

    keys, plain, expected = list(host.state_dict()), run(batch()), run(FrontEnd(model)(batch()))
    attach(host, "gmm", max_attenuation=3)
    attachment = attach(host, model)
    assert run(batch()).equal(expected) and not plain.equal(expected)
    assert list(host.state_dict()) == keys
    attachment.remove()
    assert run(batch()).equal(plain)


def test_two_lines_of_yaml():
    hparams = load_hyperpyyaml("""
compute_features: !new:speechbrain.lobes.features.Fbank
denoise: !apply:mixmax_sb.attach
    host: !ref <compute_features>
""")
    assert hparams["compute_features"](batch()).equal(Fbank()(FrontEnd()(batch())))
    assert hparams["compute_features"](wav=batch()).equal(Fbank()(FrontEnd()(batch())))


def test_lengths_reach_it_as_a_layer_and_as_a_hook():
    dirty, layers = batch(), LengthsCapableSequential(denoise=FrontEnd())
    dirty[1, 19200:] = 0.2
    attach(host := LengthsCapableSequential(layer=torch.nn.Identity()))
    for result in layers(dirty, LENGTHS), host(dirty, LENGTHS), host(dirty, lengths=LENGTHS):
        assert result.equal(FrontEnd()(batch()))
    assert not layers.state_dict()


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda host: pickle.loads(pickle.dumps(host))]
)
def test_copies_have_their_own_front_end(duplicate):
    attach(host := Fbank())
    twin = duplicate(host)
    assert twin(batch()).equal(host(batch()))
    detach(twin)
    assert twin(batch()).equal(Fbank()(batch())) and not host(batch()).equal(twin(batch()))


@pytest.mark.parametrize("gradients", [False, True])
def test_autocast_changes_nothing(model, gradients):
    front_end, wavs = FrontEnd(copy.deepcopy(model)), batch().requires_grad_(gradients)
    with torch.autocast("cpu", torch.bfloat16):
        result = front_end(wavs)
    assert torch.allclose(result, FrontEnd(model)(batch()), atol=1e-5)


def test_gradients_reach_the_waveform_and_are_right(model):
    front_end, wavs = FrontEnd(model), batch().requires_grad_()
    front_end(wavs).square().sum().backward()
    direction = (wavs * torch.randn(wavs.shape, generator=torch.manual_seed(0))).detach().double()
    up, down = (
        model.enhancer((batch() + step * direction)[..., None], front_end.job, by_torch=True)
        .square()
        .sum()
        for step in (1e-7, -1e-7)
    )
    assert float((wavs.grad * direction).sum()) == pytest.approx(float(up - down) / 2e-7, rel=0.02)
    assert all(parameter.grad is None for parameter in model.parameters())


def test_under_ddp(tmp_path):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        host = encoder()
        expected = host(FrontEnd()(batch()))
        attach(wrapped := torch.nn.parallel.DistributedDataParallel(host))
        for _ in range(2):
            (result := wrapped(batch(), LENGTHS)).sum().backward()
        assert result.equal(expected) and host.linear.weight.grad.any()
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_in_a_dataio_pipeline(tmp_path, start):
    paths = [str(write(tmp_path / f"{seed}.wav", pair(1, seed=seed)[0])) for seed in range(2)]
    dataset = DynamicItemDataset({path: {"wav": path} for path in paths})
    dataset.add_dynamic_item(read_audio, takes="wav", provides="raw")
    dataset.add_dynamic_item(front_end := FrontEnd(), takes="raw", provides="sig")
    dataset.set_output_keys(["sig"])
    expected = front_end(torch.stack([read_audio(path) for path in paths]))
    [loaded] = make_dataloader(dataset, batch_size=2, num_workers=1, multiprocessing_context=start)
    assert loaded.sig.data.equal(expected)


def test_it_weakens_as_the_snr_rises(model):
    samples, clean = map(torch.from_numpy, pair())
    removed = []
    for level in 1, 0.1, 0.003:
        mixed = clean + level * (samples - clean)
        removed.append(decibels(mixed[:3000]) - decibels(FrontEnd(model)(mixed)[:3000]))
    assert removed[0] > 10 and removed[0] > removed[1] >= removed[2] and removed[2] < 0.01


def test_a_wrong_host_is_explained():
    with pytest.raises(InputError, match="torch module"):
        attach(len)
    with pytest.raises(InputError, match="takes the waveform"):
        attach(load())


def test_the_rate_comes_from_the_host():
    wavs, model = noisy(2, 8000), load()
    attach(host := LengthsCapableSequential(features=Fbank(sample_rate=8000)), model)
    assert host(wavs).equal(Fbank(sample_rate=8000)(FrontEnd(model, 8000)(wavs)))
    assert attach(host, model, sample_rate=16000).front_end.job.sample_rate == 16000
    assert attach(Resample(44100, 16000), model).front_end.job.sample_rate == 44100
    asr = pretrained(EncoderASR)
    asr.hparams.sample_rate = 22050
    assert attach(asr, model).front_end.job.sample_rate == 22050


def test_through_an_adapted_model():
    adapted = AdaptedModel(encoder(), LoRA, all_linear=True)
    dirty = batch()
    dirty[1, 19200:] = 0.2
    expected = adapted(FrontEnd(load())(batch()))
    attach(adapted, load())
    assert adapted(dirty, LENGTHS).equal(expected)


def test_a_front_end_from_the_inference_yaml_is_replaced_and_removed():
    asr = pretrained(EncoderASR)
    plain, expected = (asr.encode_batch(x, LENGTHS) for x in (batch(), FrontEnd(load())(batch())))
    for change, result in (partial(attach, enhancer=load()), expected), (detach, plain):
        attach(asr.mods.encoder.compute_features, load(), max_attenuation=3)
        change(asr)
        assert asr.encode_batch(batch(), LENGTHS).equal(result)
    with pytest.raises(InputError, match="already has a FrontEnd"):
        attach(LengthsCapableSequential(denoise=FrontEnd(load())), load())


def test_it_shows_in_the_log_and_in_repr(caplog):
    host, text = Fbank(), "FrontEnd('gmm', sample_rate=16000, max_attenuation=9,"
    attach(host, "gmm", max_attenuation=9)
    caplog.clear()
    with caplog.at_level("INFO"):
        host(batch()), host(batch())
    assert caplog.text.count(text) == 1 and text in repr(torch.nn.Sequential(host))
    detach(host)
    assert repr(host) == repr(Fbank())


def test_lengths_from_the_augmenter_are_exact():
    augment = Augmenter(concat_original=True, augmentations=[AddNoise()])
    attach(host := torch.nn.Identity(), load(), lengths_from=augment)
    wavs, lengths = augment(batch(), LENGTHS)
    assert wavs[3, 19200:].all() and host(wavs).equal(FrontEnd(load())(wavs, lengths))
    assert host(wavs.flip(0)).equal(FrontEnd(load())(wavs.flip(0)))  # as in validation


@pytest.mark.parametrize("level", [1e-8, 0.03])
def test_padding_that_is_not_zero_hardly_matters(model, level):
    """The first is what a convolution by FFT leaves, and the second added noise."""
    wavs, front_end = batch(), FrontEnd(model)
    wavs += level * wavs.std() * torch.randn(wavs.shape)
    result, exact = front_end(wavs), front_end(wavs, LENGTHS)
    assert result[0].equal(exact[0]) and agreement(result[1, :19200], exact[1, :19200]) > 25
    assert result[1, 19200:].any()  # It may have been part of the recording.


def test_unfrozen_weights_get_gradients_on_the_cpu(model):
    options = {"run_opts": {"device": "cpu"}, "freeze_params": False}
    unfrozen = MixMaxEnhancement.from_hparams(model.source, **options).train()
    result = unfrozen(batch())
    result.square().sum().backward()
    assert agreement(result, model(batch())) > 60
    named = unfrozen.enhancer.inference.named_parameters()  # Only streams use the stand-in.
    assert all(weights.grad.any() for name, weights in named if "stand_in" not in name)


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x.enhancer, FrontEnd])
@pytest.mark.parametrize("own_state", [False, True])
def test_a_stock_pretrainer_loads_it(tmp_path, part, own_state):
    target, path = copy.deepcopy(load()), tmp_path / "model.ckpt"
    if own_state and part is not FrontEnd:
        torch.save(part(load()).state_dict(), path)
    else:
        save_model(load().enhancer, path)
    target.enhancer.inference.prior.direct.data.zero_()
    pretrainer = Pretrainer(loadables={"model": part(target)}, paths={"model": str(path)})
    pretrainer.collect_files()
    pretrainer.load_collected()
    assert target(batch()).equal(load()(batch()))


def test_it_leaves_a_recipe_its_random_numbers():
    before = torch.get_rng_state()
    attach(torch.nn.Identity(), "neural")
    assert torch.get_rng_state().equal(before)
