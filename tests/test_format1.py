"""Tiny runs on synthetic speech, saved in format 1. Every release must open them as they are."""

import json
import shutil

import numpy as np
import pytest
from helpers import ROOT, command, decibels, enhance, load, write

RUNS = ROOT / "tests" / "format1"
LEVELS = {"gmm": -8.8, "neural": -8.34, "papers": -12.28}
"""Of each model's output in dB, when it was saved."""


@pytest.mark.parametrize("name", LEVELS)
def test_a_saved_model_gives_what_it_gave(name):
    time = np.arange(16000.0)
    chirps = np.sin(time**2 / 9e3) * np.sin(time / 900) ** 4 + 0.1 * np.sin(time**2)
    assert decibels(enhance(load(RUNS / name / "model"), chirps, None)) == pytest.approx(
        LEVELS[name], abs=0.05
    )


@pytest.mark.parametrize("name", LEVELS)
def test_a_saved_run_resumes(name, tmp_path, monkeypatch):
    run = shutil.copytree(RUNS / name, tmp_path / name)
    for seed in range(2):
        write(
            tmp_path / "speech" / f"s{seed}.wav", np.random.default_rng(seed).normal(0, 0.1, 32000)
        )
    monkeypatch.chdir(tmp_path)
    phase = "em" if name == "papers" else "gradient"

    def epochs():
        return json.loads(next(run.glob(f"{phase}/CKPT*/history.ckpt")).read_text())[0]

    before = epochs()
    assert command("train", run / "train.yaml", f"--{phase}_epochs=2") == 0
    assert len(epochs()) == 2 and epochs()[:1] == before
