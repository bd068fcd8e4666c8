import csv
import json
import re
import shutil

import numpy as np
import pytest
from helpers import command, enhance, load, pair, read, si_sdr, torchrun, write
from scipy import stats


def rows(folder):
    with (folder / "scores.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def paired(corpus, folder):
    return (
        "evaluate",
        f"--clean={corpus}/clean",
        f"--noisy={corpus}/noisy",
        f"--output_folder={folder}",
    )


def test_paired_folders(corpus, tmp_path):
    assert command(*paired(corpus, tmp_path), "--systems=[gmm, neural]", "--save_audio") == 0
    noisy, clean = (read(corpus / kind / "s0_a.wav") for kind in ("noisy", "clean"))
    own = [float(row["si_sdr"]) for row in rows(tmp_path) if row["system"] == "gmm"]
    assert own[0] == pytest.approx(si_sdr(enhance(load(), noisy), clean), abs=1e-3)
    assert np.array_equal(read(tmp_path / "audio/gmm/recorded/s0_a.wav"), enhance(load(), noisy))
    margin = stats.ttest_1samp(own, 0).confidence_interval().high - np.mean(own)
    assert f"{np.mean(own):.2f} ± {margin:.2f}" in (tmp_path / "summary.md").read_text()
    page = (tmp_path / "report.html").read_text()
    assert set(re.findall(r'src="([^;]*)', page)) == {"data:image/png", "data:audio/flac"}
    assert command(*paired(corpus, tmp_path)) == 1


def test_mixing_is_the_same_in_workers_and_in_two_processes(corpus, tmp_path):
    noises = f"--noises=[white, {corpus}/noise]"
    line = (
        "evaluate",
        f"--clean={corpus}/clean",
        noises,
        "--snrs=[-5, 0, 10]",
        "--measures=[si_sdr, lsd]",
    )
    assert command(*line, f"--output_folder={tmp_path}/a", "--workers=0") == 0
    assert command(*line, f"--output_folder={tmp_path}/b", "--workers=2") == 0
    torchrun(*line, f"--output_folder={tmp_path}/c")
    assert rows(tmp_path / "a") == rows(tmp_path / "b") == rows(tmp_path / "c")
    inputs = [float(r["si_sdr"]) for r in rows(tmp_path / "a") if r["system"] == "noisy"]
    by_snr = np.reshape(inputs, (3, 3, 7))
    assert by_snr[:, 2] - by_snr[:, 1] == pytest.approx(10, abs=0.4)
    assert "fan1, -5 dB" in (tmp_path / "a" / "summary.md").read_text()


def test_a_voicebank_manifest_whose_names_stay_text(corpus, tmp_path):
    names = ["=1+1", "<script>x</script>", "../../up", "a|b $x$"]
    entries = {
        name: {f"{kind}_wav": f"{{data_root}}/{kind}/s{index}_a.wav" for kind in ("noisy", "clean")}
        for index, name in enumerate(names)
    }
    (tmp_path / "test.json").write_text(json.dumps(entries))
    out, options = tmp_path / "out", (f"--data_root={corpus}", "--measures=segsnr", "--save_audio")
    assert (
        command("evaluate", f"--clean={tmp_path}/test.json", f"--output_folder={out}", *options)
        == 0
    )
    assert {row["utterance"] for row in rows(out)} == {"'=1+1", *names[1:]}
    page = (out / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert len(list((out / "audio" / "gmm" / "recorded").rglob("*.wav"))) == 4


def test_unscored_utterances_are_counted_and_named(tmp_path):
    noisy, clean = pair()
    for name, end, level in (
        ("whole", None, 1),
        ("short", 2000, 1),
        ("silent", None, 0),
        ("empty", 0, 1),
    ):
        write(tmp_path / "noisy" / "fan_5dB" / f"{name}.wav", noisy[:end])
        write(
            tmp_path / "clean" / f"{name}.flac" if end != 0 else tmp_path / "clean/empty.wav",
            level * clean[:end],
        )
    assert command(*paired(tmp_path, tmp_path / "out")) == 0
    summary = (tmp_path / "out" / "summary.md").read_text()
    assert "(3 unscored)" in summary and "| short | fan 5 dB | gmm | STOI |" in summary
    assert len(rows(tmp_path / "out")) == 8


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "noisy/s1_a.wav").unlink(), "no noisy recording"),
        (lambda folder: (folder / "clean/s1_a.wav").unlink(), "no clean recording"),
        (lambda folder: write(folder / "noisy/s1_a.wav", np.zeros(99)), "differ in length"),
        (
            lambda folder: write(
                folder / "noisy/s1_a.wav", np.full(48000, np.nan), subtype="FLOAT"
            ),
            "NaN",
        ),
    ],
)
def test_a_broken_pair_is_named(corpus, tmp_path, capsys, damage, cause):
    damage(folder := shutil.copytree(corpus, tmp_path / "corpus"))
    assert command(*paired(folder, tmp_path / "out"), "--workers=2", "--measures=lsd") == 1
    error = capsys.readouterr().err
    assert "s1_a.wav" in error and cause in error and "Traceback" not in error
