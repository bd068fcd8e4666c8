"""Many files through ``mixmax-sb enhance``, and the command itself."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import command, pair, python, read, write


def fill(folder, *names):
    for index, name in enumerate(names):
        write(folder / name, pair(1)[0][: 8000 + index], format="WAV")
    return folder


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_a_folder_is_mirrored_past_a_bad_file(tmp_path, caplog):
    names = ["-x.WAV", "a/take.wav", "b/take.wav", "odd.take1", os.fsdecode(b"\xe9t\xe9.wav")]
    source = fill(tmp_path / "in", *names)
    for other in "a/broken.m4a", "notes.txt", "._take.wav":
        (source / other).write_text("not audio")
    assert command("enhance", source, "-o", tmp_path / "out") == 1
    assert listing(tmp_path / "out") == names
    assert [len(read(tmp_path / "out" / name)) for name in names] == [8000 + i for i in range(5)]
    assert "broken.m4a" in caplog.text and "5 enhanced, 1 failed" in caplog.text


def test_an_output_inside_the_input_is_not_read_again(tmp_path, caplog):
    source = fill(tmp_path, "a.wav")
    assert command("enhance", source, "-o", source / "clean") == 0
    write(source / "b.wav", np.zeros(9))
    assert command("enhance", source, "-o", source / "clean") == 0
    assert listing(source / "clean") == ["a.wav", "b.wav"] and "1 already there" in caplog.text


def test_two_inputs_never_land_on_one_output(tmp_path, capsys):
    source, out = fill(tmp_path / "in", "a/take.wav", "b/take.wav"), tmp_path / "out"
    assert command("enhance", source / "a/take.wav", source / "b/take.wav", "-o", out) == 1
    assert "both be written" in capsys.readouterr().err and not out.exists()
    assert command("enhance", source / "a", source / "b", "-o", out) == 0
    assert listing(out) == ["a/take.wav", "b/take.wav"]
    assert command("enhance", source, "-o", source, "--overwrite") == 1


def test_another_recording_of_the_same_name_does_not_pass_for_done(tmp_path, caplog):
    first, second = fill(tmp_path / "monday", "a.wav"), fill(tmp_path / "friday", "b.wav", "a.wav")
    assert command("enhance", first, "-o", tmp_path / "out") == 0
    assert command("enhance", second, "-o", tmp_path / "out") == 1
    assert "already exists" in caplog.text and len(read(tmp_path / "out" / "a.wav")) == 8000


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_rerun_finishes_an_interrupted_run(tmp_path, how):
    first, out = (
        write(tmp_path / "in" / "0.wav", np.resize(pair(10)[0], 2_000_000)),
        tmp_path / "out",
    )
    for index in range(1, 20):
        os.link(first, first.with_stem(str(index)))
    line = [sys.executable, "-m", "mixmax_sb", "enhance", first.parent, "-o", out]
    with subprocess.Popen(line, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as process:
        while not list(out.glob("*.wav")) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(how)
    assert process.returncode == {signal.SIGINT: 130, signal.SIGKILL: -9}[how]
    assert {path.stat().st_size for path in out.glob("*.wav")} == {first.stat().st_size}
    assert command("enhance", first.parent, "-o", out) == 0
    assert listing(out) == listing(first.parent)


def test_help_imports_nothing_heavy():
    done = python("-X", "importtime", "-m", "mixmax_sb", "--help", text=True)
    assert "enhance" in done.stdout and "torch" not in done.stderr and "numpy" not in done.stderr


def test_a_misspelt_option_lists_the_choices(capsys):
    assert command("enhance", "a.wav", "-o", "b.wav", "--plto") == 2
    assert "--plot" in capsys.readouterr().out
    assert command("enhance", "a.wav", "-o", "b.wav", "--model=nural") == 1
    assert "gmm, neural" in capsys.readouterr().err
