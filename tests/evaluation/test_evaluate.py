import csv
import json
import re
import shutil

import numpy as np
import pytest
from helpers import command, enhance, load, pair, read, si_sdr, torchrun, write
from scipy import signal, stats

from mixmax_sb.evaluation.opinions import dnsmos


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
    assert own[0] == pytest.approx(si_sdr(enhance(load("gmm"), noisy), clean), abs=1e-3)
    assert np.array_equal(read(tmp_path / "audio/neural/recorded/s0_a.wav"), enhance(load(), noisy))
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
    assert len(list((out / "audio" / "neural" / "recorded").rglob("*.wav"))) == 4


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
    assert "(3 unscored)" in summary and "| short | fan 5 dB | neural | STOI |" in summary
    assert len(rows(tmp_path / "out")) == 8


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "noisy/s1_a.wav").unlink(), "no noisy recording"),
        (lambda folder: (folder / "clean/s1_a.wav").unlink(), "no clean recording"),
        (lambda folder: write(folder / "noisy/s1_a.wav", np.zeros(99)), "differ in length"),
    ],
)
def test_a_broken_pair_is_named(corpus, tmp_path, capsys, damage, cause):
    damage(folder := shutil.copytree(corpus, tmp_path / "corpus"))
    assert command(*paired(folder, tmp_path / "out"), "--workers=2", "--measures=lsd") == 1
    error = capsys.readouterr().err
    assert "s1_a.wav" in error and cause in error and "Traceback" not in error


def scores(folder, system, measure):
    return [float(row[measure]) for row in rows(folder) if row["system"] == system]


def test_no_input_ends_an_evaluation(tmp_path):
    noisy, clean = pair(1)
    click = np.eye(1, len(clean), 8000)[0]
    awkward = {
        "fine": (noisy, clean),
        "nan": (noisy * np.nan, clean),
        "click": (noisy, click),
        "offset": (np.ones_like(noisy), clean),
        "faint": (noisy * 1e-30, clean),
        "faint_clean": (noisy, clean * 1e-30),
        "loud": (noisy * 1e9, clean * 1e9),
        "two_samples": (noisy[:2], clean[:2]),
        "mute": (0 * noisy, clean),
    }
    for name, signals in awkward.items():
        for kind, samples in zip(("noisy", "clean"), signals, strict=True):
            write(tmp_path / kind / f"{name}.wav", samples, subtype="FLOAT")
    assert command(*paired(tmp_path, tmp_path / "out"), "--workers=2") == 0
    found = {row["utterance"]: row for row in rows(tmp_path / "out") if row["system"] != "noisy"}
    assert found.keys() == awkward.keys() and not found["fine"]["unscored"]
    assert "nan.wav" in found["nan"]["unscored"] and "NaN" in found["nan"]["unscored"]
    assert float(found["loud"]["pesq"]) == pytest.approx(float(found["fine"]["pesq"]), abs=0.01)


def test_recordings_with_no_clean_reference(tmp_path, capsys):
    noisy = pair(2)[0]
    path = write(tmp_path / "noisy" / "fan_5dB" / "talk.wav", noisy, subtype="FLOAT")
    write(path.with_name("mute.wav"), 0 * noisy)
    line = "evaluate", f"--noisy={tmp_path}/noisy", f"--output_folder={tmp_path}/out"
    assert command(*line, "--measures=[dnsmos, pesq]") == 1
    assert "pesq needs --clean" in capsys.readouterr().err
    assert command(*line) == 0
    *mute, before, after = rows(tmp_path / "out")
    assert list(after)[4:8] == ["distill_mos", "sig", "bak", "ovrl"]
    assert (after["utterance"], after["noise"], float(after["snr"])) == ("talk", "fan", 5)
    assert float(after["bak"]) == pytest.approx(dnsmos(enhance(load(), noisy), 16000, "bak"), 1e-3)
    assert float(after["bak"]) > float(before["bak"]) and "silent" in mute[1]["unscored"]
    assert (tmp_path / "out" / "report.html").read_text().count("<audio") == 2


def test_another_tools_outputs_with_a_suffix_a_delay_and_another_rate(corpus, tmp_path, capsys):
    for path in (corpus / "noisy").iterdir():
        late = np.pad(enhance(load("gmm"), read(path)), (320, 0))
        write(tmp_path / "tool" / f"{path.stem}_tool.flac", signal.resample_poly(late, 3, 1), 48000)
    line = *paired(corpus, tmp_path / "out"), "--measures=si_sdr", "--overwrite"
    line += (f"--systems={{gmm: gmm, tool: {tmp_path}/tool}}",)
    assert command(*line) == 0
    ours, theirs = (scores(tmp_path / "out", system, "si_sdr") for system in ("gmm", "tool"))
    assert len(ours) == 7 and theirs == pytest.approx(ours, abs=0.05)
    write(tmp_path / "tool" / "s3_a_tool.flac", np.ones(100) / 2)
    assert command(*line) == 1 and "differ in length" in capsys.readouterr().err
    (tmp_path / "tool" / "s3_a_tool.flac").unlink()
    assert command(*line) == 1 and "no output named s3_a" in capsys.readouterr().err


def test_outputs_of_saved_mixtures(corpus, tmp_path, capsys):
    line = "evaluate", f"--clean={corpus}/clean", "--noises=white", "--snrs=[0, 9]"
    first = *line, "--measures=si_sdr", f"--output_folder={tmp_path}/a", "--save_audio"
    assert command(*first, "--systems=gmm") == 0
    saved = f"--systems={{tool: {tmp_path}/a/audio/gmm}}"
    assert command(*line, "--measures=si_sdr", saved, f"--output_folder={tmp_path}/b") == 0
    assert scores(tmp_path / "b", "tool", "si_sdr") == scores(tmp_path / "a", "gmm", "si_sdr")
    assert command(*first, saved, "--overwrite") == 1 and "being read" in capsys.readouterr().err
