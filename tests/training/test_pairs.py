"""Training on a user's own pairs, and ``gmm`` on their noise."""

import json

import numpy as np
import pytest
from helpers import command, history, load, weights, write

from mixmax_sb.stages import Stft
from mixmax_sb.training.data import split
from mixmax_sb.training.em import Em
from mixmax_sb.training.pairs import PairMixer, paired_segments, read_twins

BRIEF = "--steps_per_epoch=1", "--batch_size=2", "--gradient_epochs=1", "--noprogressbar"


def train(folder, *options):
    return command("train", "neural", "--units=16", f"--output_folder={folder}", *BRIEF, *options)


def data(folder):
    return json.loads((folder / "model" / "training.json").read_text())["data"]


def test_examples_are_aligned_excerpts_of_every_twin(tmp_path):
    clean = np.random.default_rng(0).uniform(-0.2, 0.2, 25 * 16000)  # It is cut in two segments.
    for name, factor in ("clean", 1), ("noisy/fan_5dB", 2), ("noisy/fan_0dB", 3):
        write(tmp_path / name / "a.wav", factor * clean, subtype="FLOAT")
        write(tmp_path / name / "short.wav", factor * clean[:9000], subtype="FLOAT")
    sources = {name: str(tmp_path / name) for name in ("clean", "noisy")}
    twins = read_twins({**sources, "data_root": None})
    segments = split([[pairs[0][0] for pairs in twins.values()]], 0, 0).training
    mixer = PairMixer(Stft(16000, 512, "hann"), paired_segments(segments, twins), None, 50, 0, 1)
    assert mixer.rate(np.random.default_rng(0)) == 16000
    factors, padded = set(), 0
    for seed in range(150):
        noisy, speech, _ = mixer.mix((seed,), 16000)
        factors.add(factor := round(float(noisy.std() / speech.std())))
        assert noisy.shape == (12800,) and np.allclose(noisy, factor * speech, atol=1e-6)
        padded += not speech[9000:].any()
    assert factors == {2, 3} and 0 < padded < 15


def test_folders_and_a_voicebank_manifest_train_alike(corpus, tmp_path):
    folders = f"--clean={corpus / 'clean'}", f"--noisy={corpus / 'noisy'}"
    rows = {
        path.stem: {f"{x}_wav": f"{{data_root}}/{x}/{path.name}" for x in ("noisy", "clean")}
        for path in (corpus / "clean").iterdir()
    }
    (manifest := tmp_path / "train.json").write_text(json.dumps(rows))
    assert not train(tmp_path / "a", *folders)
    assert not train(tmp_path / "b", f"--clean={manifest}", f"--data_root={corpus}")
    assert not train(tmp_path / "c", *folders, f"--noise={corpus / 'noise'}")
    a, b, c = (history(tmp_path / name / "gradient") for name in "abc")
    assert a == b != c
    assert [
        data(tmp_path / "a")[f"{use} pairs"]["files"] for use in ("training", "validation")
    ] == [6, 1]


@pytest.mark.parametrize(
    ("noisy", "rate", "message"),
    [(None, 0, "need both"), (15000, 16000, "differ in length"), (8000, 8000, "in sample rate")],
)
def test_bad_pairs_are_named(tmp_path, capsys, noisy, rate, message):
    write(tmp_path / "clean" / "a.wav", np.full(16000, 0.1))
    options = [f"--clean={tmp_path / 'clean'}"]
    if noisy:
        options += [f"--noisy={write(tmp_path / 'noisy' / 'a.wav', np.ones(noisy), rate).parent}"]
    assert train(tmp_path / "out", *options) and message in capsys.readouterr().err


def test_gmm_goes_on_from_a_model_with_recorded_noise(corpus, tmp_path, monkeypatch):
    def run(name, *options):
        common = "--start_from=gmm", f"--speech={corpus / 'clean'}", *BRIEF
        assert not command("train", "gmm", *common, f"--output_folder={tmp_path / name}", *options)
        return weights(tmp_path / name)

    start, noise = load("gmm").enhancer.inference.prior.state_dict(), f"--noise={corpus / 'noise'}"
    plain, recorded = run("plain", "--em_epochs=0"), run("recorded", "--em_epochs=0", noise)
    assert recorded["gmm.means"].equal(start["gmm.means"])
    assert 0 < (recorded["band_corrections"] - start["band_corrections"]).abs().max() < 0.01
    assert history(tmp_path / "plain/gradient") != history(tmp_path / "recorded/gradient")
    assert not recorded["band_corrections"].equal(plain["band_corrections"])
    monkeypatch.delattr(Em, "start")  # EM goes on from the model, with no k-means++.
    means = run("em", "--em_epochs=1", "--gradient_epochs=0")["gmm.means"]
    assert not means.equal(start["gmm.means"])
