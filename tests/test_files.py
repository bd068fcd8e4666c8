"""One file through ``mixmax-sb enhance``."""

import io
import os
import struct
import threading
import tracemalloc

import numpy as np
import pytest
import soundfile
import torch
from helpers import command, decibels, enhance, load, pair, python, read, si_sdr, write
from matplotlib.image import imread

from mixmax_sb import FrontEnd, InputError
from mixmax_sb.enhancer import Enhancer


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
        ("a.opus", "OGG", "OPUS", 16000, 0.15),
        ("a.wav", "W64", "PCM_16", 16000, 4e-5),
        ("a.caf", "CAF", "PCM_24", 16000, 1e-6),
        ("a.au", "AU", "PCM_16", 16000, 4e-5),
        ("a.paf", "PAF", "PCM_16", 16000, 4e-5),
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


@pytest.mark.parametrize("threads", [1, 2])
def test_long_files_match_enhance_batch_in_constant_memory(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    peaks, turn, enhance_span = [], threading.Lock(), Enhancer.enhance_span

    def one_at_a_time(*arguments, **options):  # Else the peak depends on how the threads overlap.
        with turn:
            return enhance_span(*arguments, **options)

    monkeypatch.setattr(Enhancer, "enhance_span", one_at_a_time)
    for seconds in 270, 800:
        source = write(tmp_path / "a.wav", np.resize(pair(10)[0], 16000 * seconds), subtype="FLOAT")
        tracemalloc.start()
        assert run(source, tmp_path / "b.wav", "--overwrite") == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert np.array_equal(read(tmp_path / "b.wav"), enhance(load(), read(source)))
    assert peaks[1] < peaks[0] + 20e6  # The longer file has 34 MB more of samples.


@pytest.mark.parametrize("suffix", ["mp3", "opus"])
def test_long_lossy_files_are_read_without_glitches(tmp_path, suffix):
    source, kind = tmp_path / f"a.{suffix}", {"opus": ("OPUS", None, "OGG")}.get(suffix, ())
    with soundfile.SoundFile(source, "w", 8000, 1, *kind) as file:
        for _ in range(15):
            file.write(pair(5, 8000)[0])
    assert run(source, tmp_path / "b.wav") == 0
    expected = enhance(load(), read(source), 8000)  # Opus is decoded at another rate on the way.
    assert si_sdr(read(tmp_path / "b.wav"), expected) > {"mp3": 60, "opus": 10}[suffix]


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


def claim_rate(path):
    content = path.read_bytes()
    path.write_bytes(content[:24] + struct.pack("<I", 2_000_000_000) + content[28:])


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("a.wav", lambda path: path.write_bytes(2 * path.read_bytes()), "joined"),
        ("a.wav", lambda path: path.write_text("some notes"), "not an audio or video file"),
        ("a.wav", claim_rate, "sample rate"),
        ("a.wav", lambda path: path.write_bytes(b""), "no bytes"),
        (
            "a.wav",
            lambda path: path.write_bytes(b"\0\0\0 ftypM4A " + bytes(999)),
            "without a readable index",
        ),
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
import contextlib, io, resource, signal, sys
from mixmax_sb.cli.main import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
with contextlib.redirect_stderr(io.StringIO()):
    main(["enhance", "a.wav", "-o", "warm.m4a"])
resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))
print([main(["enhance", "a.wav", "-o", f"out/b.{s}", "--overwrite"]) for s in sys.argv[1:]])
"""


def test_a_full_disk_leaves_no_partial_file_and_keeps_the_old_one(tmp_path):
    write(tmp_path / "a.wav", pair()[0])
    old = write(tmp_path / "out" / "b.wav", np.zeros(5))
    kinds = "wav", "flac", "ogg", "mp3", "m4a", "opus", "webm", "mkv", "wma", "aac", "sph", "ts"
    done = python("-c", FULL_DISK, *kinds, cwd=tmp_path)
    assert done.stdout.strip() == b"%r" % ([1] * len(kinds))
    assert [line[:23] for line in done.stderr.splitlines()] == [b"mixmax-sb: Cannot write"] * len(
        kinds
    )
    assert list(old.parent.iterdir()) == [old] and len(read(old)) == 5


def test_an_empty_flac_file(tmp_path):
    assert run(write(tmp_path / "a.wav", np.zeros(0)), tmp_path / "b.flac") == 0
    assert run(tmp_path / "b.flac", tmp_path / "c.wav") == 0
    assert len(read(tmp_path / "c.wav")) == 0


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


@pytest.mark.parametrize("subtype", ["PCM_24", "FLOAT", "IMA_ADPCM"])
def test_a_wav_keeps_its_chunks_but_for_those_about_the_old_samples(tmp_path, subtype):
    content = write(tmp_path / "a.wav", stereo(16000), subtype=subtype).read_bytes()
    time_code = chunk(
        b"bext", b"Scene 4".ljust(338, b"\0") + struct.pack("<Q", 172800000) + bytes(256)
    )
    trailing = [chunk(b"iXML", b"<BWFXML/>"), chunk(b"cue ", struct.pack("<7I", 1, *range(6)))]
    content = chunk(b"RIFF", b"WAVE" + time_code + content[12:] + b"".join(trailing))
    (source := tmp_path / "a.wav").write_bytes(content)
    target = tmp_path / "b.wav"
    assert run(source, target) == 0
    made = target.read_bytes()
    assert all(part in made for part in (time_code, *trailing)) and b"PEAK" not in made
    assert struct.unpack_from("<I", made, 4) == (len(made) - 8,)
    assert si_sdr(read(target), enhance(load(), read(source))) > 15


@pytest.mark.parametrize("suffix", ["wav", "aiff", "caf", "au", "w64", "rf64"])
@pytest.mark.parametrize("endian", ["FILE", "BIG", "LITTLE"])
def test_no_attenuation_copies_uncompressed_audio_byte_for_byte(tmp_path, suffix, endian):
    if not soundfile.check_format(suffix, "PCM_16", endian):
        endian = "FILE"
    source = write(tmp_path / f"a.{suffix}", stereo(8000), 8000, "PCM_16", endian=endian)
    target = tmp_path / f"b.{suffix}"
    assert run(source, target, "--max-attenuation=0") == 0
    assert target.read_bytes() == source.read_bytes()


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_file_objects(tmp_path, suffix):
    source = write(tmp_path / f"a.{suffix}", stereo(22050), 22050)
    expected, just_written = load().enhance_file(source), io.BytesIO()
    just_written.write(source.read_bytes())
    with source.open("rb") as opened:
        for file in opened, just_written, Pipe(source.read_bytes()):
            assert load().enhance_file(file, tmp_path / "b.flac", overwrite=True).equal(expected)
            assert np.allclose(read(tmp_path / "b.flac"), expected, atol=4e-5) and not file.closed
        with pytest.raises(InputError, match="is the input"):
            load().enhance_file(opened, source, overwrite=True)
    with source.open() as text, pytest.raises(InputError, match="binary mode"):
        load().enhance_file(text)


def test_numpy_arrays_and_numbers():
    samples = stereo(22050)
    expected = enhance(load(), samples, 22050, max_attenuation=12)
    frozen = np.frombuffer(samples.tobytes(), np.float32).reshape(samples.shape)
    for array in (
        frozen,
        samples.astype(">f8"),
        samples[::-1].copy()[::-1],
        np.asfortranarray(samples),
    ):
        for rate, most in (np.int32(22050), np.float32(12)), (np.float64(22050), np.int64(12)):
            found = load().enhance_batch(array[None], np.ones(1), rate, max_attenuation=most)
            assert isinstance(found, np.ndarray) and found.itemsize == array.itemsize
            assert np.array_equal(found[0], expected)
    wavs = torch.from_numpy(samples)[None]
    assert FrontEnd(None, np.int64(22050), np.float32(9))(wavs).equal(
        FrontEnd(None, 22050, 9)(wavs)
    )
    with pytest.raises(InputError, match="floating point"):
        load().enhance_batch(np.zeros((1, 100), np.int16))


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_soundfiles_shape_is_not_taken_for_a_batch(kind, channels):
    for call in load().enhance_batch, FrontEnd():
        with pytest.raises(InputError, match=r"audio\[None\]"):
            call(kind(stereo(16000)[:, :channels]))


def test_a_plot_has_a_row_for_each_channel_and_two_more_for_a_long_file(tmp_path):
    heights = []
    for name, samples in (
        ("a", pair()[0]),
        ("b", stereo(8000)),
        ("c", np.resize(pair()[0], 600_000)),
    ):
        source = write(tmp_path / f"{name}.wav", samples, 8000)
        assert run(source, tmp_path / "out" / source.name, "--plot") == 0
        heights.append(len(imread(tmp_path / "out" / f"{name}.wav.png")))
    assert [2 * height // heights[0] for height in heights] == [2, 3, 4]


def test_a_codec_that_cannot_seek_is_read_again_to_be_turned_down(tmp_path, caplog):
    source = write(tmp_path / "a.wav", np.clip(30 * pair(2, 8000)[0], -1, 1), 8000, "GSM610")
    assert run(source, tmp_path / "b.flac") == 0 and "turned down" in caplog.text
    assert si_sdr(read(tmp_path / "b.flac"), enhance(load(), read(source), 8000)) > 60
