"""The manual's examples, run in a folder that holds synthetic audio under their names."""

import re
import shlex
import shutil
from functools import partial

import pytest
import torch
from helpers import ROOT, command, load, pair, streamed, write
from hyperpyyaml import load_hyperpyyaml
from speechbrain.inference.ASR import EncoderASR, StreamingASR
from speechbrain.lobes.features import Fbank, StreamingFeatureWrapper
from speechbrain.lobes.models.transformer.TransformerASR import EncoderWrapper, TransformerASR
from speechbrain.nnet.containers import LengthsCapableSequential
from speechbrain.utils.dynamic_chunk_training import DynChunkTrainConfig

from mixmax_sb.config.options import load_recipe

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if blocks(p, "python") and p.stem != "streaming"],
    ids=lambda p: p.stem,
)
def test_python(page, folder):
    hparams = {"tokenizer": None, "decoding_function": partial(print)}
    asr = EncoderASR({"encoder": LengthsCapableSequential(fbank=Fbank())}, hparams)
    assert len(run_python(page, folder, asr=asr)) > 2


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "yaml")], ids=lambda p: p.stem)
def test_yaml(page):
    for block in blocks(page, "yaml"):
        host = "compute_features: !new:speechbrain.lobes.features.Fbank\n"
        assert load_hyperpyyaml(host + block)["compute_features"]._forward_pre_hooks


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda p: p.stem)
def test_commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    for _, kind, *options in (shlex.split(s, True) for s in lines if s.startswith("mixmax-sb")):
        if kind in ("asr", "benchmark", "reproduce") or any("=DATA" in o for o in options):
            assert load_recipe(kind, options)[0]["output_folder"]  # Their own tests run them.
        else:
            descends = kind == "train" and options[0] in ("gmm", "neural")
            assert command(kind, *options, *BRIEF * descends) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
