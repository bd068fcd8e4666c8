import shutil

import numpy as np
import pytest
import torch
from helpers import ROOT, command, enhance, history, pair, python, torchrun, weights, write
from mixmax_sb.recipes import train

from mixmax_sb import MixMaxEnhancement, bundled_model
from mixmax_sb.config.packaged import HPARAMS
from mixmax_sb.training import gmm_phase
from mixmax_sb.training.gradient_phase import GradientPhase
from mixmax_sb.training.mixing.mixer import Example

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
    exported, noisy = MixMaxEnhancement.from_hparams(export), pair(seed=9)[0]
    trained = MixMaxEnhancement.from_hparams(run / "model", overrides={"estimator": "pla"})
    assert np.array_equal(enhance(exported, noisy), enhance(trained, noisy))
    sets = f"--clean={corpus / 'clean'}", f"--noisy={corpus / 'noisy'}", "--measures=si_sdr"
    assert command("evaluate", *sets, f"--systems={export}", f"--output_folder={scores}") == 0
    assert len((scores / "scores.csv").read_text().splitlines()) == 15


@pytest.mark.parametrize("kind", ["gmm", "neural"])
def test_two_processes_give_the_result_of_one(kind, corpus, tmp_path):
    """SOAP's first axes are a matter of rounding, so Adam stands in for it."""
    adam = ["--optimizers={soap: {opt_class: !name:torch.optim.Adam }}"] * (kind == "neural")
    assert command(*options(kind, corpus, tmp_path / "one"), *adam) == 0
    torchrun(*options(kind, corpus, tmp_path / "two"), *adam)
    assert_same(tmp_path / "one", tmp_path / "two", 2e-5)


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
    likelihoods = [epoch["train"] for epoch in history(tmp_path / "b" / "em")]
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


@pytest.mark.parametrize("kind", ["gmm", "neural"])
def test_validation_loss_falls(kind, corpus, tmp_path, monkeypatch):
    """Validation's batches never change, so with no learning the loss would stay as it is.

    EM leaves the GMM so near its best that a few small, random batches would only shake it.
    """
    monkeypatch.setattr("helpers.OnePair", OnePair, raising=False)
    line = *options(kind, corpus, tmp_path), "--gradient_epochs=4", "--steps_per_epoch=4"
    mixer = ["--mixer=!name:helpers.OnePair {seconds: 1}"] * (kind == "gmm")
    assert command(*line, *mixer, "--scheduler={lr_lambda: {warm_up_steps: 4}}") == 0
    losses = [epoch["valid"] for epoch in history(tmp_path / "gradient")]
    assert losses[-1] < losses[0] - 0.03


class Muting(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.weight = weight

    def forward(self, enhanced, speech, noisy, rate):
        return self.weight * enhanced.var(1) / noisy.var(1)


class OnePair:
    def __init__(self, stft, speech, noise, rooms, seconds):
        self.seconds = seconds

    def rate(self, random):
        return 16000

    def mix(self, seed, rate):
        return Example(*pair(self.seconds), np.ones(self.seconds * rate, np.float32))


def test_a_users_own_loss_mixer_optimiser_and_schedule(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("helpers.Muting", Muting, raising=False)
    monkeypatch.setattr("helpers.OnePair", OnePair, raising=False)
    own = (
        "--loss=!new:helpers.Muting {weight: 1000}",
        "--mixer=!name:helpers.OnePair {seconds: 1}",
        "--optimizers={sgd: {opt_class: !name:torch.optim.SGD {lr: 0.0001}}}",
        "--scheduler=!name:torch.optim.lr_scheduler.ExponentialLR {gamma: 0.5}",
    )
    assert command(*options("neural", corpus, tmp_path), *own) == 0
    first, second = history(tmp_path / "gradient")
    assert 10 < second["valid"] < first["valid"] < 1000
    [saved] = tmp_path.glob("gradient/CKPT*/sgd.ckpt")
    assert torch.load(saved)["param_groups"][0]["lr"] == pytest.approx(0.0001 * 0.5**6)


def test_resuming_compares_the_data_by_content(corpus, tmp_path, capsys):
    first = shutil.copytree(corpus / "clean", tmp_path / "first")
    line = "train", "--system=papers", "--components=2", f"--output_folder={tmp_path}/run"
    assert command(*line, f"--speech={first}", "--em_epochs=1") == 0
    moved = first.rename(tmp_path / "moved")
    assert command(*line, f"--speech={moved}", "--em_epochs=2", "--variance_floor=1e-2") == 0
    for path in moved.iterdir():
        write(path, pair(seed=20)[1])
    assert command(*line, f"--speech={moved}", "--em_epochs=3") == 1
    assert "another training speech" in capsys.readouterr().err
    assert len(history(tmp_path / "run" / "em")) == 2


def test_another_mixer_does_not_resume(run, corpus, capsys):
    assert command(*options(run.name, corpus, run), "--mixer={snr: [0, 5]}") == 1
    assert "another mixer." in capsys.readouterr().err


def test_the_script_with_a_data_folder(tmp_path):
    for seed, speaker in enumerate(["TRAIN/DR1/MABC0", "TRAIN/DR1/FABC0"]):
        write(tmp_path / "TIMIT" / speaker / "SA1.WAV", pair(seed=seed)[1], format="NIST")
    script = shutil.copy(ROOT / "recipes" / "train.py", tmp_path)
    line = HPARAMS / "train" / "du_huo.yaml", "--data_folder=TIMIT", "--em_epochs", "2"
    done = python(script, *line, cwd=tmp_path, text=True)
    assert done.returncode == 0, done.stderr
    assert weights(tmp_path / "results" / "du_huo")["gmm.means"].shape == (32, 129)


def test_a_debug_run_leaves_the_folder_free_for_the_real_one(corpus, tmp_path):
    line = *options("gmm", corpus, tmp_path), "--gradient_epochs=0"
    assert command(*line, "--debug") == 0
    assert weights(tmp_path / "debug") and not (tmp_path / "model").exists()
    assert command(*line) == 0 and len(history(tmp_path / "em")) == 3


def test_a_run_keeps_its_system_when_the_packaged_one_changes(corpus, tmp_path, monkeypatch):
    line = "train", "--system=papers", f"--speech={corpus}/clean", f"--output_folder={tmp_path}"
    assert command(*line, "--components=2", "--em_epochs=1") == 0
    packaged = train.first_system
    monkeypatch.setattr(train, "first_system", lambda *a: packaged(*a).change({"window": "hann"}))
    assert command(*line, "--components=2", "--em_epochs=2") == 0
    assert command(*line, "--em_epochs=3") == 1
