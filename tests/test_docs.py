"""The manual's examples, run in a folder that holds synthetic audio under their names."""

import re
import shlex
import shutil
from functools import partial
from itertools import combinations
from pathlib import Path

import pytest
import torch
from helpers import (
    ROOT,
    agreement,
    command,
    decibels,
    load,
    noisy,
    pair,
    read,
    si_sdr,
    streamed,
    write,
)
from hyperpyyaml import load_hyperpyyaml
from speechbrain.inference.ASR import EncoderASR, StreamingASR
from speechbrain.lobes.features import Fbank, StreamingFeatureWrapper
from speechbrain.lobes.models.transformer.TransformerASR import EncoderWrapper, TransformerASR
from speechbrain.nnet.containers import LengthsCapableSequential
from speechbrain.utils.dynamic_chunk_training import DynChunkTrainConfig

from mixmax_sb import FrontEnd, MixMaxEnhancement
from mixmax_sb.config.options import load_recipe

RESULTS = {"train": "model/model.ckpt", "export": "model.ckpt", "evaluate": "report.html"}
PAGES = [ROOT / "README.md", ROOT / "recipes" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPE = """
compute_features: !new:speechbrain.lobes.features.Fbank
wav_augment: !new:speechbrain.augment.augmenter.Augmenter
modules: {}
checkpointer: !new:speechbrain.utils.checkpoints.Checkpointer [save]
"""
BRIEF = "--gradient_epochs=1", "--steps_per_epoch=1", "--batch_size=1"


@pytest.fixture(autouse=True)
def folder(corpus, tmp_path, monkeypatch):
    names = {
        "speech": "clean",
        "interviews": "noisy",
        "clean": "clean",
        "noisy": "noisy",
        "noise": "noise",
    }
    for name, source in names.items():
        shutil.copytree(corpus / source, tmp_path / name)
    write(tmp_path / "noisy.wav", pair()[0])
    (tmp_path / "train.csv").write_text("ID,wav\na,noisy.wav\n")
    for name, samples in zip(("calls", "denoised"), pair(1), strict=True):
        write(tmp_path / name / "a.wav", samples)
    for seed, speaker in enumerate(["TRAIN/DR1/MABC0", "TRAIN/DR1/FABC0", "TEST/DR1/MABC1"]):
        write(tmp_path / "TIMIT" / speaker / "SA1.WAV", pair(seed=seed)[1], format="NIST")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def streaming_asr():
    """An untrained Conformer, which says each frame's strongest output."""
    features = LengthsCapableSequential(fbank=Fbank(n_mels=16))
    sizes = {
        "d_model": 16,
        "nhead": 2,
        "num_encoder_layers": 1,
        "num_decoder_layers": 0,
        "d_ffn": 16,
    }
    conformer = TransformerASR(
        5,
        16,
        encoder_module="conformer",
        attention_type="RelPosMHAXL",
        normalize_before=True,
        causal=False,
        **sizes,
    )
    hparams = {
        "fea_streaming_extractor": StreamingFeatureWrapper(
            features, Fbank().get_filter_properties()
        ),
        "make_decoder_streaming_context": dict,
        "decoding_function": lambda x, _: x.argmax(-1).tolist(),
        "make_tokenizer_streaming_context": dict,
        "tokenizer": None,
        "tokenizer_decode_streaming": lambda _, tokens, __: "".join(f"{t:x}" for t in tokens),
    }
    return StreamingASR(
        {"enc": EncoderWrapper(conformer), "proj_enc": torch.nn.Identity()}, hparams
    )


def run_python(page, folder, **scope):
    for block in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (folder / named[1]).write_text(block)
        else:
            exec(compile(block, page.name, "exec"), scope)
    return scope


def test_feeding_streaming_asr(folder):
    asr, config = streaming_asr(), DynChunkTrainConfig(16, 2)
    scope = run_python(ROOT / "docs" / "streaming.md", folder, asr=asr, config=config)
    enhanced = streamed(load(), torch.cat(scope["microphone"], 1), 999, max_attenuation=20)
    context, chunks = asr.make_streaming_context(config), enhanced.split(scope["size"], 1)
    expected = "".join(asr.transcribe_chunk(context, chunk)[0] for chunk in chunks[:-1])
    assert len(set(expected)) > 1 and scope["text"].startswith(expected)
    assert len(scope["text"]) >= enhanced.shape[1] // 160


def gain_in_si_sdr(enhanced):
    noisy, clean = pair()
    return si_sdr(enhanced, clean) - si_sdr(noisy, clean)


def recogniser():
    hparams = {"tokenizer": None, "decoding_function": partial(print)}
    return EncoderASR({"encoder": LengthsCapableSequential(fbank=Fbank())}, hparams)


def encoded(asr, wav):
    return asr.encode_batch(wav, torch.ones(1))


def check_readme(scope):
    assert gain_in_si_sdr(scope["clean"]) > 3
    expected = encoded(recogniser(), FrontEnd(scope["enhancer"])(noisy()))
    assert encoded(scope["asr"], noisy()).equal(expected)


def check_usage(scope):
    assert gain_in_si_sdr(read("enhanced.wav")) > 3
    assert scope["clean"][1, 24000:].abs().max() == 0
    assert decibels(scope["gentle"]) - decibels(scope["batch"]) == pytest.approx(-11, abs=1.5)


def check_asr(scope):
    assert encoded(scope["asr"], noisy()).equal(encoded(recogniser(), noisy()))
    assert scope["encoder"](noisy()).equal(Fbank()(FrontEnd()(noisy())))
    scope["dataset"].set_output_keys(["sig"])
    assert gain_in_si_sdr(scope["dataset"][0]["sig"]) > 3


def check_hparams(scope):
    outputs = [
        model(noisy())[0] for model in (load("gmm"), *map(scope.get, ("pla", "quick", "vts")))
    ]
    assert all(gain_in_si_sdr(output) > 3 for output in outputs)
    assert not any(first.equal(second) for first, second in combinations(outputs, 2))


def check_architecture(scope):
    """Softer noise means less attenuation."""
    assert type(scope["enhancer"].enhancer.inference.estimator).__name__ == "Cautious"
    assert scope["enhancer"](noisy()).std() > MixMaxEnhancement.from_hparams("gmm")(noisy()).std()


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if blocks(p, "python") and p.stem not in ("streaming", "onnx")],
    ids=lambda p: p.stem,
)
def test_python(page, folder):
    """Each page with examples has a function above that checks what they made."""
    globals()[f"check_{page.stem.lower()}"](run_python(page, folder, asr=recogniser()))


def test_the_yaml_for_a_recogniser():
    for block in blocks(ROOT / "docs" / "asr.md", "yaml"):
        features = load_hyperpyyaml(RECIPE + block)["compute_features"]
        assert features(noisy()).mean() < Fbank()(noisy()).mean() - 3


def commands(page):
    """Yield a page's recipe scripts and ``mixmax-sb`` commands, as a subcommand and options."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        line = re.sub(r"^python recipes/(\w+)\.py ", r"mixmax-sb \1 ", line)
        if line.startswith("mixmax-sb"):
            yield shlex.split(line, True)[1:]


def test_onnx(folder):
    [arguments] = commands(page := ROOT / "docs" / "onnx.md")
    assert command(*arguments) == 0
    scope, model = run_python(page, folder), load("neural")
    wav = torch.from_numpy(scope["noisy"])
    assert agreement(scope["enhanced"], model(wav)) > 50
    assert agreement(scope["streamed"], streamed(model, wav, 999)) > 50


@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(commands(p)) and p.stem != "onnx"], ids=lambda p: p.stem
)
def test_commands(page, folder):
    shutil.copytree(ROOT / "hparams", folder / "hparams")
    for kind, *options in commands(page):
        if kind in ("asr", "benchmark", "reproduce") or any("=DATA" in o for o in options):
            assert load_recipe(kind, options)[0]["output_folder"]  # Their own tests run them.
            continue
        descends = kind == "train" and Path(options[0]).stem in ("gmm", "neural")
        assert command(kind, *options, *BRIEF * descends) == 0
        if kind in RESULTS:
            assert Path(load_recipe(kind, options)[0]["output_folder"], RESULTS[kind]).is_file()
        elif "-o" in options:
            assert Path(options[options.index("-o") + 1]).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
