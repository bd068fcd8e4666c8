"""wav2vec2 and Whisper, with their weights from the Hugging Face Hub."""

import copy
import csv

import pytest
import torch
from helpers import DATA, command, noisy, read, real_audio, write
from speechbrain.inference.ASR import WhisperASR

from mixmax_sb import FrontEnd, attach, detach
from mixmax_sb.evaluation.recognisers import Wav2Vec2Recogniser, WhisperRecogniser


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
