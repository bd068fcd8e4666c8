import json
import shutil

import pytest
import torch
from helpers import command, enhance, pair, si_sdr, torchrun, weights

from mixmax_sb import MixMaxEnhancement, bundled_model
from mixmax_sb.training import gmm_phase
from mixmax_sb.training.gradient_phase import GradientPhase

SMALL = "--steps_per_epoch=3", "--batch_size=3", "--gradient_epochs=2", "--noprogressbar"


def options(kind, corpus, folder):
    own = {
        "gmm": ("--components=4", "--em_epochs=3"),
        "neural": ("--units=16", f"--noise={corpus / 'noise'}"),
    }
    return (
        "train",
        kind,
        f"--speech={corpus / 'clean'}",
        f"--output_folder={folder}",
        *SMALL,
        *own[kind],
    )


@pytest.fixture(scope="module", params=["gmm", "neural"])
def run(request, corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / request.param
    assert command(*options(request.param, corpus, folder)) == 0
    return folder


def assert_same(first, second, tolerance):
    for name, value in weights(first).items():
        assert (value - weights(second)[name]).abs().float().mean() <= tolerance, name


def test_train_export_load_evaluate(run, corpus, tmp_path):
    export, scores = tmp_path / "export", tmp_path / "scores"
    assert (
        command("export", f"--trained={run}", f"--output_folder={export}", "--estimator=pla") == 0
    )
    assert sorted(p.name for p in export.iterdir()) == [
        "README.md",
        "hyperparams.yaml",
        "model.ckpt",
    ]
    assert (
        "mixmax-sb train" in (export / "README.md").read_text() and (run / "training.png").exists()
    )
    model, (noisy, clean) = MixMaxEnhancement.from_hparams(export), pair(seed=9)
    assert model.hparams.estimator == "pla"
    assert si_sdr(enhance(model, noisy), clean) > si_sdr(noisy, clean) + 3
    sets = f"--clean={corpus / 'clean'}", f"--noisy={corpus / 'noisy'}", "--measures=si_sdr"
    assert command("evaluate", *sets, f"--systems={export}", f"--output_folder={scores}") == 0
    assert len((scores / "scores.csv").read_text().splitlines()) == 15


def test_two_processes_give_the_result_of_one(run, corpus, tmp_path):
    torchrun(*options(run.name, corpus, tmp_path))
    assert_same(run, tmp_path, 2e-4)


def interrupt(monkeypatch, phase, after):
    original, calls = phase.fit_batch, iter(range(after))

    def fit_batch(self, batch):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return original(self, batch)

    monkeypatch.setattr(phase, "fit_batch", fit_batch)


def test_gradient_descent_resumes_in_mid_epoch(run, corpus, tmp_path, monkeypatch):
    line = *options(run.name, corpus, tmp_path), "--ckpt_interval_minutes=1e-9"
    with monkeypatch.context() as patch:
        interrupt(patch, GradientPhase, 4)
        assert command(*line) == 130
    assert command("export", f"--trained={tmp_path}", f"--output_folder={tmp_path}/e") == 1
    interrupt(monkeypatch, GradientPhase, 2)
    assert command(*line) == 0
    assert_same(run, tmp_path, 1e-6)


def test_em_resumes_in_mid_epoch_and_raises_its_likelihood(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(gmm_phase, "_SEGMENTS_PER_BATCH", 2)
    more = "--gradient_epochs=0", "--ckpt_interval_minutes=1e-9"
    whole, resumed = ((*options("gmm", corpus, tmp_path / name), *more) for name in "ab")
    assert command(*whole) == 0
    with monkeypatch.context() as patch:
        interrupt(patch, gmm_phase.GmmPhase, 4)
        assert command(*resumed) == 130
    interrupt(monkeypatch, gmm_phase.GmmPhase, 5)
    assert command(*resumed) == 0
    assert_same(tmp_path / "a", tmp_path / "b", 1e-6)
    [history] = (tmp_path / "b").glob("em/CKPT*/history.ckpt")
    likelihoods = [epoch["train"] for epoch in json.loads(history.read_text())[0]]
    assert len(likelihoods) == 3 and likelihoods == sorted(likelihoods)
    assert (tmp_path / "b" / "components.png").exists()


def test_other_runs_and_exports_are_never_replaced_unasked(run, corpus, tmp_path, capsys):
    before, export = weights(run), ("export", f"--trained={run}", f"--output_folder={tmp_path}")
    assert command(*options(run.name, corpus, run), "--seed=5") == 1
    assert "another seed" in capsys.readouterr().err
    assert all(torch.equal(value, before[name]) for name, value in weights(run).items())
    assert (command(*export), command(*export), command(*export, "--overwrite")) == (0, 1, 0)
    (tmp_path / "notes.txt").touch()
    assert command(*export, "--overwrite") == command(*options(run.name, corpus, tmp_path)) == 1


def test_a_corrupt_file_is_named(corpus, tmp_path, capsys):
    speech = shutil.copytree(corpus / "clean", tmp_path / "speech")
    (speech / "bad.wav").write_text("no audio")
    assert command("train", f"--speech={speech}", f"--output_folder={tmp_path}/run") == 1
    assert "bad.wav" in capsys.readouterr().err


def test_fine_tuning_starts_from_the_given_weights(corpus, tmp_path):
    line = "train", "neural", f"--speech={corpus}/clean", f"--noise={corpus}/noise", *SMALL
    start = "--start_from=neural", "--learning_rate=1e-6"
    assert command(*line, *start, f"--output_folder={tmp_path}/a") == 0
    bundled = torch.load(f"{bundled_model('neural')}/model.ckpt")["weights"]
    assert torch.allclose(weights(tmp_path / "a")["head.weight"], bundled["head.weight"], atol=1e-4)
    assert command(*line, *start, "--units=16", f"--output_folder={tmp_path}/b") == 1
