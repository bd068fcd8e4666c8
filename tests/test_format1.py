"""Tiny runs on synthetic speech, saved in format 1. Every release must open them as they are."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, command, decibels, enhance, history, load, noisy, weights, write

from mixmax_sb import FrontEnd, InputError, MixMaxEnhancement
from mixmax_sb.config.document import Document
from mixmax_sb.config.packaged import released_systems

RUNS = ROOT / "tests" / "format1"
NAMES = "gmm", "neural", "filter", "papers"


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_gives_the_waveform_that_it_gave(name):
    """``input.npy`` is synthetic, and each ``NAME.npy`` is what its own release made of it."""
    given, expected = np.load(RUNS / "input.npy"), np.load(RUNS / f"{name}.npy")
    assert decibels(expected - given) > decibels(given) - 20
    error = enhance(load(RUNS / name / "model"), given, None) - expected
    assert decibels(error) < decibels(expected) - 90


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_run_resumes(name, tmp_path, monkeypatch):
    run = shutil.copytree(RUNS / name, tmp_path / name)
    for seed in range(2):
        write(
            tmp_path / "speech" / f"s{seed}.wav", np.random.default_rng(seed).normal(0, 0.1, 32000)
        )
    monkeypatch.chdir(tmp_path)
    phase = "em" if name == "papers" else "gradient"
    before, saved = history(run / phase), weights(run)
    line = "train", run / "train.yaml"

    assert command(*line) == 0
    assert all(tensor.equal(saved[key]) for key, tensor in weights(run).items())
    assert command(*line, "--seed=5") == 1
    assert command(*line, f"--{phase}_epochs=2") == 0
    assert len(history(run / phase)) == 2 and history(run / phase)[:1] == before
    assert not all(tensor.equal(saved[key]) for key, tensor in weights(run).items())


@pytest.mark.parametrize("path", released_systems(), ids=lambda x: f"{x.parent.name}/{x.stem}")
def test_a_recogniser_keeps_its_front_end_when_the_bundled_model_changes(path, tmp_path):
    stages = (system := Document(path)).build()
    earlier = MixMaxEnhancement(stages["modules"], stages, {"device": "cpu"})
    earlier.system = system
    FrontEnd(earlier).save(saved := tmp_path / "front_end.ckpt")
    (frozen := FrontEnd()).load(saved)
    assert frozen(noisy()).equal(FrontEnd(earlier)(noisy()))

    if path.parent.name != "neural":
        with pytest.raises(InputError, match="mixmax-sb export --trained="):
            FrontEnd(trainable=True).load(saved)
    assert command("export", f"--trained={saved}", f"--output_folder={tmp_path}/model") == 0
    (trained := FrontEnd(tmp_path / "model", trainable=True)).load(saved)
    assert trained.eval()(noisy()).equal(frozen(noisy()))
