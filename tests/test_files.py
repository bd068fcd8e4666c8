"""One file through ``mixmax-sb enhance``."""

import os
import struct
import tracemalloc

import numpy as np
import pytest
import soundfile
from helpers import command, decibels, enhance, load, pair, python, read, write
from matplotlib.image import imread


def run(source, target, *options):
    return command("enhance", source, "-o", target, *options)


def stereo(rate):
    return np.stack([pair(1.5, rate, seed)[0] for seed in (0, 1)], 1)


@pytest.mark.parametrize(
    ("name", "container", "subtype", "rate", "error"),
    [
        ("a.wav", "WAV", "PCM_16", 16000, 4e-5),
        ("a.WAV", "WAVEX", "PCM_24", 44100, 1e-6),
        ("a.wav", "WAV", "PCM_U8", 8000, 1e-2),
        ("a.wav", "WAV", "ULAW", 8000, 2e-2),
        ("a.wav", "WAV", "FLOAT", 96000, 0),
        ("a.wav", "RF64", "PCM_32", 48000, 1e-7),
        ("SA1.WAV", "NIST", "PCM_16", 16000, 4e-5),
        ("no suffix", "FLAC", "PCM_24", 22050, 1e-6),
        ("a.aif", "AIFF", "DOUBLE", 16000, 0),
        ("é $(x) '.ogg", "OGG", "VORBIS", 32000, 0.1),
        ("a.opus", "OGG", "OPUS", 48000, 0.15),
        ("a.mp3", "MP3", "MPEG_LAYER_III", 44100, 0.1),
    ],
)
def test_the_format_is_kept(tmp_path, name, container, subtype, rate, error):
    source = write(tmp_path / name, stereo(rate), rate, subtype, format=container)
    (target := tmp_path / "out").mkdir()
    assert run(source, target) == 0
    before, after = soundfile.info(source), soundfile.info(target / name)
    for field in "format", "subtype", "samplerate", "channels", "frames":
        assert getattr(after, field) == getattr(before, field)
    assert np.abs(read(target / name) - enhance(load(), read(source), rate)).max() <= error


@pytest.mark.parametrize("subtype", ["GSM610", "IMA_ADPCM", "MS_ADPCM"])
def test_block_codecs_keep_their_length(tmp_path, subtype):
    source = write(tmp_path / "a.wav", pair(1, 8000)[0], 8000, subtype)
    assert run(source, tmp_path / "b.wav") == 0
    assert soundfile.info(tmp_path / "b.wav").frames == soundfile.info(source).frames


@pytest.mark.parametrize(
    ("subtype", "name", "expected"),
    [
        ("PCM_24", "b.FLAC", ("FLAC", "PCM_24")),
        ("FLOAT", "b.flac", ("FLAC", "PCM_24")),
        ("PCM_16", "b.opus", ("OGG", "OPUS")),
    ],
)
def test_the_outputs_name_chooses_the_container(tmp_path, subtype, name, expected):
    assert run(write(tmp_path / "a.wav", stereo(16000), subtype=subtype), tmp_path / name) == 0
    info = soundfile.info(tmp_path / name)
    assert (info.format, info.subtype) == expected


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "aiff"])
def test_tags_are_kept(tmp_path, suffix):
    with soundfile.SoundFile(source := tmp_path / f"a.{suffix}", "w", 16000, 1) as file:
        file.title, file.artist = "Interview 3", "Zoe"
        file.write(pair(1)[0])
    target = tmp_path / f"b.{suffix}"
    assert run(source, target) == 0
    with soundfile.SoundFile(target) as file:
        assert (file.title, file.artist) == ("Interview 3", "Zoe")


@pytest.mark.parametrize("length", [0, 1, 100])
@pytest.mark.parametrize("suffix", ["wav", "ogg", "aiff"])
def test_very_short_files_are_ordinary(tmp_path, length, suffix):
    source = write(tmp_path / f"a.{suffix}", pair(1)[0][:length])
    assert run(source, tmp_path / f"b.{suffix}", "--plot") == 0
    assert len(read(tmp_path / f"b.{suffix}")) == length


def test_it_turns_down_what_would_clip_and_says_so(tmp_path, caplog):
    source = write(tmp_path / "a.wav", 20 * pair()[0], subtype="FLOAT")
    assert run(source, tmp_path / "b.flac") == 0
    expected = enhance(load(), read(source))
    assert np.allclose(
        read(tmp_path / "b.flac"), 0.999 * expected / np.abs(expected).max(), atol=1e-5
    )
    assert "turned down" in caplog.text


def test_long_files_match_enhance_batch_in_constant_memory(tmp_path):
    peaks = []
    for seconds in 150, 500:
        source = write(tmp_path / "a.wav", np.resize(pair(10)[0], 16000 * seconds), subtype="FLOAT")
        tracemalloc.start()
        assert run(source, tmp_path / "b.wav", "--overwrite") == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert np.array_equal(read(tmp_path / "b.wav"), enhance(load(), read(source)))
    assert peaks[1] < peaks[0] + 10e6


@pytest.mark.parametrize("suffix", ["mp3", "opus"])
def test_long_lossy_files_are_read_without_glitches(tmp_path, suffix):
    source, kind = tmp_path / f"a.{suffix}", {"opus": ("OPUS", None, "OGG")}.get(suffix, ())
    with soundfile.SoundFile(source, "w", 8000, 1, *kind) as file:
        for _ in range(15):
            file.write(pair(5, 8000)[0])
    assert run(source, tmp_path / "b.wav") == 0
    assert np.allclose(read(tmp_path / "b.wav"), enhance(load(), read(source), 8000), atol=1e-4)


def test_options_reach_the_model(tmp_path):
    samples, clean = pair()
    source = write(tmp_path / "a.wav", samples, subtype="FLOAT")
    clip = write(tmp_path / "noise.wav", samples - clean)
    options = (
        "--model=neural",
        "--estimator=pla",
        "--max-attenuation=9",
        f"--noise={clip}",
        "--plot",
    )
    assert run(source, tmp_path / "b.wav", *options) == 0
    expected = enhance(load("neural", estimator="pla"), samples, max_attenuation=9, noise=clip)
    assert np.array_equal(read(tmp_path / "b.wav"), expected)
    assert imread(tmp_path / "b.wav.png").std() > 0.1


def cut_short(path):
    path.write_bytes(path.read_bytes()[:9000])


def claim_rate(path):
    content = path.read_bytes()
    path.write_bytes(content[:24] + struct.pack("<I", 2_000_000_000) + content[28:])


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("a.wav", cut_short, "cut short"),
        ("a.aiff", cut_short, "cut short"),
        ("a.flac", cut_short, "cut short"),
        ("a.wav", claim_rate, "sample rate"),
        ("a.wav", lambda path: path.write_bytes(b""), "no bytes"),
        ("a.wav", lambda path: path.write_bytes(b"\0\0\0 ftypM4A " + bytes(999)), "ffmpeg -i"),
        ("a.wav", lambda path: write(path, np.zeros((9, 17))), "17 channels"),
        ("a.wav", lambda path: write(path, np.full(999, np.nan), subtype="FLOAT"), "NaN"),
        ("a.wav", os.remove, "No such file"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(tmp_path, caplog, name, damage, cause):
    damage(source := write(tmp_path / name, pair()[0]))
    assert run(source, tmp_path / "out" / name) == 1
    assert str(source) in caplog.text and cause in caplog.text
    assert not list(tmp_path.glob("out/*"))


def test_a_wav_that_was_written_to_a_pipe_is_read_whole(tmp_path):
    content = (source := write(tmp_path / "a.wav", pair()[0])).read_bytes()
    source.write_bytes(content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:])
    assert run(source, tmp_path / "b.wav") == 0
    assert len(read(tmp_path / "b.wav")) == 48000


def test_nothing_is_overwritten_unasked(tmp_path):
    source, target = write(tmp_path / "a.wav", pair()[0]), write(tmp_path / "b.wav", pair()[0])
    os.link(source, tmp_path / "link.wav")
    content = source.read_bytes()
    assert run(source, target) == run(source, source, "--overwrite") == 1
    assert run(source, tmp_path / "link.wav", "--overwrite") == 1
    assert source.read_bytes() == target.read_bytes() == content
    assert run(source, target, "--overwrite") == 0
    assert decibels(read(target)[:3000]) < decibels(read(source)[:3000]) - 10


FULL_DISK = """
import resource, signal, sys
from mixmax_sb.cli.main import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
main(["enhance", "a.wav", "-o", "warm.wav"])
resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))
print([main(["enhance", "a.wav", "-o", f"out/b.{s}", "--overwrite"]) for s in sys.argv[1:]])
"""


def test_a_full_disk_leaves_no_partial_file_and_keeps_the_old_one(tmp_path):
    write(tmp_path / "a.wav", pair()[0])
    old = write(tmp_path / "out" / "b.wav", np.zeros(5))
    done = python("-c", FULL_DISK, "wav", "flac", "ogg", "mp3", cwd=tmp_path)
    assert done.stdout.strip() == b"[1, 1, 1, 1]" and done.stderr.count(b"Cannot write") == 4
    assert list(old.parent.iterdir()) == [old] and len(read(old)) == 5


def test_an_mp3_that_goes_on_past_its_stated_length_is_refused(tmp_path, caplog):
    source = write(tmp_path / "a.mp3", pair()[0])
    source.write_bytes(2 * source.read_bytes())
    assert run(source, tmp_path / "b.wav") == 1
    assert "goes on past" in caplog.text and not (tmp_path / "b.wav").exists()


def test_an_empty_flac_file(tmp_path):
    assert run(write(tmp_path / "a.wav", np.zeros(0)), tmp_path / "b.flac") == 0
    assert run(tmp_path / "b.flac", tmp_path / "c.wav") == 0
    assert len(read(tmp_path / "c.wav")) == 0
