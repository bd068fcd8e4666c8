"""wav2vec2 and Whisper, with their weights from the Hugging Face Hub."""

import copy
import csv
import json

import pytest
import torch
from helpers import DATA, command, noisy, read, real_audio, write
from mixmax_sb.recipes.asr import prepare_cases
from speechbrain.inference.ASR import WhisperASR
from speechbrain.nnet.adapters import AdaptedModel, LoRA

from mixmax_sb import FrontEnd, InputError, attach, detach
from mixmax_sb.config.options import load_recipe
from mixmax_sb.evaluation.cases import Case
from mixmax_sb.evaluation.recognisers import Wav2Vec2Recogniser, WhisperRecogniser
from mixmax_sb.evaluation.word_errors import count_errors


def fetched(kind, source):
    try:
        return kind(source).eval()
    except OSError as error:
        pytest.skip(f"The Hub is out of reach: {error}")


@pytest.fixture(scope="module")
def whisper():
    return fetched(WhisperRecogniser, "openai/whisper-tiny")


@pytest.fixture(scope="module")
def wav2vec2():
    return fetched(Wav2Vec2Recogniser, "facebook/wav2vec2-base-960h").host


def test_wav2vec2(wav2vec2):
    wavs, lengths = torch.cat([noisy(1), noisy(1, seed=1)]), torch.tensor([1.0, 0.7])
    expected = wav2vec2(FrontEnd()(wavs, lengths), lengths)
    attach(wav2vec2)
    assert wav2vec2(wavs, lengths).equal(expected)
    detach(wav2vec2)
    assert not wav2vec2(wavs, lengths).equal(expected)


def test_whisper_in_a_recipe_and_in_its_interface(whisper):
    host, tokens = whisper.host, torch.tensor([[whisper.host.bos]])
    hparams = {"language": "en", "sample_rate": 16000, "whisper": host}
    asr = WhisperASR({"whisper": host, "decoder": whisper.search}, hparams)
    plain, expected = host._get_mel(noisy()), host(FrontEnd(max_attenuation=6)(noisy()), tokens)
    attachment = attach(asr)
    assert host(noisy(), tokens)[1].equal(expected[1])
    assert asr.encode_batch(noisy(), torch.ones(1)).equal(expected[0])
    twin = copy.deepcopy(host)
    attachment.remove()
    assert host._get_mel(noisy()).equal(plain) and not twin._get_mel(noisy()).equal(plain)


def test_whisper_within_an_adapted_model(whisper):
    adapted = AdaptedModel(whisper.host, LoRA, all_linear=True, manual_adapter_insertion=True)
    expected = adapted._get_mel(FrontEnd(max_attenuation=6)(noisy()))
    attach(adapted)
    assert whisper.host._get_mel(noisy()).equal(expected)
    detach(adapted)
    assert not whisper.host._get_mel(noisy()).equal(expected)


@pytest.mark.parametrize("frozen", [True, False])
def test_gradients_pass_wav2vec2_to_a_trained_front_end(wav2vec2, frozen):
    host = copy.deepcopy(wav2vec2)
    host.model.encoder.layers = host.model.encoder.layers[:1]
    if not frozen:  # as the wrapper leaves it with freeze=False
        host.freeze = False
        host.train().requires_grad_()
    front_end = attach(host, "gmm", train_in=[{}]).front_end
    host(noisy(1)).square().mean().backward()
    assert all(weights.grad.any() for weights in front_end.parameters())
    assert frozen == all(weights.grad is None for weights in host.parameters())


def test_whisper_hears_all_of_a_long_recording(whisper, monkeypatch):
    wav, parts = torch.randn(1, 70 * 16000), []
    wav[:, 26 * 16000 :][:, :4000] = 0
    monkeypatch.setattr(whisper, "_window", lambda part: parts.append(part) or " some words")
    assert whisper(wav) == "some words some words some words"
    assert torch.cat(parts, 1).equal(wav) and max(part.shape[1] for part in parts) <= 30 * 16000
    assert not parts[0][0, -1000:].any() and not parts[1][0, :1000].any()


def test_whisper_is_scored_by_its_normaliser(whisper):
    case = Case("a", None, "clean", None)
    said, heard = "MISTER GREY PAID TWENTY FIVE DOLLARS", " Mr. Gray paid $25."
    assert count_errors(case, "", said, heard, whisper.words).errors == 0
    assert count_errors(case, "", "HMM", "Thank you.", whisper.words)[2:4] == (0, 2)


def test_the_words_come_from_the_manifest(tmp_path):
    rows = {"a": {"wav": write(tmp_path / "a.wav", noisy(1)[0]).name, "wrd": "TWO WORDS"}}
    (manifest := tmp_path / "test.json").write_text(json.dumps(rows))
    hparams = load_recipe("asr", [f"--speech={manifest}"])[0]
    assert prepare_cases(hparams, False)[1] == {"a": "TWO WORDS"}
    with pytest.raises(InputError, match="--transcripts"):
        prepare_cases(load_recipe("asr", [f"--speech={tmp_path}"])[0], False)


@real_audio
@pytest.mark.usefixtures("whisper", "wav2vec2")
def test_the_wer_recipe(tmp_path):
    folder, name = DATA / "dev" / "librispeech", "1688-142285-0003"
    speech = write(tmp_path / "speech" / f"{name}.wav", read(folder / f"{name}.flac")).parent
    options = f"--transcripts={folder / 'transcripts.tsv'}", "--snrs=10", "--systems=gmm"
    assert not command("asr", f"--speech={speech}", f"--output_folder={tmp_path}/out", *options)
    rows = list(
        csv.DictReader((tmp_path / "out/transcripts.csv").read_text("utf-8-sig").splitlines())
    )
    assert len(rows) == 8 and "all noisy" in (tmp_path / "out/wer.md").read_text()
    assert all(int(r["errors"]) < 0.4 * int(r["words"]) for r in rows if r["condition"] == "clean")
