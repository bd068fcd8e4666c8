"""Many files through ``mixmax-sb enhance``, and the command itself."""

import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from encoders import decode, encode
from helpers import command, pair, python, read, write

from mixmax_sb.cli import progress

LEDGER = ".mixmax-sb-0.jsonl"
SAME = "--model=neural"  # as the default


def fill(folder, *names):
    for index, name in enumerate(names):
        write(folder / name, pair(1)[0][: 8000 + index], format="WAV")
    return folder


def listing(folder):
    return sorted(
        str(path.relative_to(folder))
        for path in folder.rglob("*")
        if path.is_file() and path.name != LEDGER
    )


def test_a_folder_is_mirrored_past_a_bad_file(tmp_path, caplog):
    names = ["-x.WAV", "a/take.wav", "b/take.wav", "odd.take1", os.fsdecode(b"\xe9t\xe9.wav")]
    source = fill(tmp_path / "in", *names)
    for other in "a/broken.m4a", "notes.txt", "._take.wav":
        (source / other).write_text("not audio")
    assert command("enhance", source, "-o", tmp_path / "out") == 1
    assert listing(tmp_path / "out") == names
    assert [len(read(tmp_path / "out" / name)) for name in names] == [8000 + i for i in range(5)]
    assert all(name in caplog.text for name in ("broken.m4a", "notes.txt", "._take.wav"))
    assert "5 enhanced, 1 failed, 1 without audio, 1 hidden." in caplog.text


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


def test_media_is_found_by_content_and_every_file_is_accounted_for(tmp_path, caplog):
    source, sound = tmp_path / "in", pair(1, 48000)[0]
    kinds = {"a.mka": "flac", "a.wv": "wavpack", "a.ac3": "ac3", "a.ts": "mp2", "a.avi": "mp2"}
    kinds |= {"a.wmv": "wmav2", "a.flv": "aac", "a.mpg": "mp2", "a.m4v": "aac", "a.mts": "ac3"}
    for name, codec in kinds.items():
        encode(source / name, sound, 48000, codec)
    encode(source / "a.weba", sound, 48000, "libopus", format="webm")
    encode(source / "no suffix", sound, 48000, "aac", format="mp4")
    names = listing(source)
    encode(source / "silent.mp4", video="mpeg4")
    (source / "noise.bin").write_bytes(np.random.default_rng(0).bytes(100_000))
    (source / "empty.txt").touch()
    os.mkfifo(source / "pipe.wav")
    assert command("enhance", source, "-o", tmp_path / "out") == 0
    assert listing(tmp_path / "out") == names
    assert "12 enhanced, 0 failed, 4 without audio." in caplog.text and "silent.mp4" in caplog.text
    assert command("enhance", source / "silent.mp4", "-o", tmp_path / "b.mp4") == 1


def test_a_rerun_knows_its_own_outputs_in_any_format_and_after_a_move(tmp_path, caplog):
    source, sound = tmp_path / "in", pair(1.01, 32000)[0]
    encode(source / "a.wav", sound, 32000, "adpcm_ms")
    encode(source / "a.mp2", sound, 32000, "mp2")
    encode(source / "a.mp3", sound, 32000, "libmp3lame", options={"write_xing": "0"})
    assert command("enhance", source, "-o", tmp_path / "out") == 0
    for name in "in", "out":
        shutil.copytree(tmp_path / name, tmp_path / "moved" / name, copy_function=shutil.copyfile)
    for root in tmp_path, tmp_path / "moved":
        caplog.clear()
        assert command("enhance", root / "in", "-o", root / "out") == 0
        assert "0 enhanced, 0 failed, 3 already there" in caplog.text


def change_in_place(path):
    """Keep its size and its modification time, as a tag editor may."""
    status = path.stat()
    write(path, read(path)[::-1])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "option", "reason"),
    [
        (lambda root: change_in_place(root / "in/a.wav"), SAME, "something other than"),
        (
            lambda root: shutil.copy(root / "in/a.wav", root / "out"),
            "--model=neural",
            "has changed",
        ),
        (
            lambda root: (root / "out" / LEDGER).unlink(),
            "--model=neural",
            "not made by this command",
        ),
        (len, "--model=gmm", "another model or other options"),
        (len, "--estimator=pla", "another model or other options"),
        (len, "--max-attenuation=12", "another model or other options"),
        (len, "--noise=noise.wav", "another model or other options"),
    ],
)
def test_only_the_same_work_is_done(tmp_path, monkeypatch, caplog, change, option, reason):
    monkeypatch.chdir(fill(tmp_path, "in/a.wav", "noise.wav"))
    assert command("enhance", "in", "-o", "out") == 0
    if change is not len:
        change(tmp_path)
    before = (tmp_path / "out/a.wav").read_bytes()
    assert command("enhance", "in", "-o", "out", option) == 1
    assert "out/a.wav already exists" in caplog.text and reason in caplog.text
    assert (tmp_path / "out/a.wav").read_bytes() == before
    assert command("enhance", "in", "-o", "out", option, "--overwrite") == 0
    assert command("enhance", "in", "-o", "out", option) == 0


@pytest.mark.parametrize(
    ("how", "name", "codec", "video"),
    [
        (signal.SIGINT, "0.wav", "pcm_s16le", None),
        (signal.SIGKILL, "0.wav", "pcm_s16le", None),
        (signal.SIGINT, "0.mp4", "alac", "mpeg4"),
        (signal.SIGKILL, "0.mka", "flac", None),
    ],
)
def test_a_rerun_finishes_an_interrupted_run(tmp_path, how, name, codec, video):
    sound, out = np.resize(pair(10)[0], 2_000_000), tmp_path / "out"
    first = encode(tmp_path / "in" / name, sound, 16000, codec, video=video)
    for index in range(1, 12):
        os.link(first, first.with_stem(str(index)))
    line = [sys.executable, "-m", "mixmax_sb", "enhance", first.parent, "-o", out]
    with subprocess.Popen(line, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as process:
        while not list(out.glob(f"*{first.suffix}")) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(how)
    assert process.returncode == {signal.SIGINT: 130, signal.SIGKILL: -9}[how]
    assert {len(decode(path)) for path in out.glob(f"*{first.suffix}")} == {len(sound)}
    assert how == signal.SIGKILL or not list(out.glob(".*.partial"))
    assert command("enhance", first.parent, "-o", out) == 0
    assert listing(out) == listing(first.parent)


def test_progress_within_a_file_goes_to_a_log_in_whole_lines(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    source = write(tmp_path / "a.flac", np.resize(pair(10)[0], 16000 * 400))
    assert command("enhance", source, "-o", tmp_path / "b.wav") == 0
    percents = [int(line.partition("%")[0]) for line in capsys.readouterr().err.split("\n")[:-1]]
    assert len(percents) > 2 and percents == sorted(percents) and percents[0] < 90 < percents[-1]


def test_errors_have_lines_of_their_own_when_stderr_is_a_file(tmp_path):
    source = fill(tmp_path / "in", "a.wav", "c.wav")
    (source / "b.wav").write_text("not audio")
    log = python("-m", "mixmax_sb", "enhance", source, "-o", tmp_path / "out").stderr
    assert b"\r" not in log and f"\nmixmax-sb: {source / 'b.wav'}: ".encode() in b"\n" + log


def test_help_imports_nothing_heavy():
    done = python("-X", "importtime", "-m", "mixmax_sb", "--help", text=True)
    assert "enhance" in done.stdout and "torch" not in done.stderr and "numpy" not in done.stderr


def test_wav_files_do_not_wait_for_ffmpeg_to_load(tmp_path):
    code = "import sys; from mixmax_sb.cli.main import main; print(main(), 'av' in sys.modules)"
    done = python("-c", code, "enhance", fill(tmp_path / "in", "a.wav"), "-o", tmp_path / "out")
    assert done.stdout.split() == [b"0", b"False"]


def test_a_misspelt_option_lists_the_choices(capsys):
    assert command("enhance", "a.wav", "-o", "b.wav", "--plto") == 2
    assert "--plot" in capsys.readouterr().out
    assert command("enhance", "a.wav", "-o", "b.wav", "--model=nural") == 1
    assert "gmm, neural" in capsys.readouterr().err
