"""What a crash, a pipe, a cut or ``cat`` leaves is read as far as there is audio."""

import os
import struct
import wave

import numpy as np
import pytest
import soundfile
from encoders import decode, encode, lag
from helpers import command, pair, read, write

from mixmax_sb.media.audio import open_media

SOUND = np.round(pair(6)[0] * 32768) / 32768


def passed_through(source, suffix=None):
    """Return the output for no attenuation, by a decoder that believes its header."""
    target = source.with_name(f"out{suffix or source.suffix}")
    assert command("enhance", source, "-o", target, "--max-attenuation=0", "--overwrite") == 0
    return decode(target)[:, 0]


def spoil(path, share):
    content = bytearray(path.read_bytes())
    start, count = len(content) // 2, int(share * len(content))
    content[start : start + count] = np.random.default_rng(0).bytes(count)
    path.write_bytes(content)
    return path


def test_pythons_wave_killed_while_recording(tmp_path, caplog):
    with (tmp_path / "live.wav").open("wb", buffering=0) as file, wave.open(file, "wb") as recorder:
        recorder.setparams((1, 2, 16000, 0, "NONE", ""))
        for block in np.int16(SOUND * 32768).reshape(-1, 1600):
            recorder.writeframesraw(block.tobytes())
        (source := tmp_path / "a.wav").write_bytes((tmp_path / "live.wav").read_bytes())
    assert soundfile.info(source).frames == 1600
    assert np.array_equal(passed_through(source), SOUND) and "never finished" in caplog.text
    assert np.array_equal(passed_through(source, ".flac"), SOUND)


@pytest.mark.parametrize("suffix", ["wav", "rf64", "w64", "aiff", "caf", "au", "nist"])
def test_libsndfile_killed_while_recording(tmp_path, suffix):
    with soundfile.SoundFile(live := tmp_path / f"live.{suffix}", "w", 16000, 1) as recorder:
        recorder.write(SOUND)
        (source := tmp_path / f"a.{suffix}").write_bytes(live.read_bytes())
    assert np.array_equal(passed_through(source), SOUND)
    assert np.array_equal(read(tmp_path / f"out.{suffix}"), SOUND)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_U8", "ULAW", "IMA_ADPCM"])
@pytest.mark.parametrize("stated", [0, 1024, 0x7FFFFFFF, 0xFFFFFFFF])
@pytest.mark.parametrize("both", [False, True])
def test_a_wav_that_misstates_its_data(tmp_path, caplog, subtype, stated, both):
    source = write(tmp_path / "a.wav", SOUND, subtype=subtype)
    content, whole = bytearray(source.read_bytes()), read(source)
    for offset in [4] * both + [content.index(b"data") + 4]:
        struct.pack_into("<I", content, offset, stated)
    source.write_bytes(content)
    assert np.array_equal(passed_through(source, ".flac"), whole) and "cut" not in caplog.text


@pytest.mark.parametrize(
    "tail", [b"TAG" + bytes(125), bytes(4000), b"LIST\x40\0\0\0INFO", b"id3 \1\0\0\0x"]
)
def test_what_follows_a_whole_wav_is_not_audio(tmp_path, caplog, tail):
    source = write(tmp_path / "a.wav", SOUND)
    source.write_bytes(source.read_bytes() + tail)
    assert np.array_equal(passed_through(source, ".flac"), SOUND) and str(source) not in caplog.text


def test_a_wav_with_more_than_its_header_can_count(tmp_path):
    source = write(tmp_path / "a.wav", np.stack([SOUND] * 2, 1), subtype="DOUBLE")
    os.truncate(source, source.stat().st_size + 2**32)  # sparse, so it takes no room
    with open_media(source) as media:
        assert media.tracks[0].length() == len(SOUND) + 2**28


@pytest.mark.parametrize(
    ("name", "codec", "settings"),
    [
        ("a.wav", "pcm_s16le", {"format": "wav"}),
        ("a.wav", "pcm_s16le", {"format": "wav", "options": {"rf64": "always"}}),
        ("a.w64", "pcm_s16le", {"format": "w64"}),
        ("a.aiff", "pcm_s16be", {"format": "aiff"}),
        ("a.caf", "pcm_s16be", {"format": "caf"}),
        ("a.au", "pcm_s16be", {"format": "au"}),
        ("a.flac", "flac", {"format": "flac"}),
        ("a.mka", "flac", {"format": "matroska"}),
    ],
)
def test_a_file_that_was_written_to_a_pipe(tmp_path, caplog, name, codec, settings):
    source = encode(tmp_path / name, SOUND, 16000, codec, piped=True, **settings)
    assert np.array_equal(passed_through(source), SOUND) and "cut" not in caplog.text


@pytest.mark.parametrize(
    ("name", "codec", "settings"),
    [
        ("a.wav", "pcm_s16le", {}),
        ("a.aiff", "pcm_s24be", {}),
        ("a.flac", "flac", {}),
        ("a.flac", "flac", {"format": "flac", "piped": True}),  # as a kill leaves it
        ("a.wv", "wavpack", {}),
        ("a.mka", "flac", {}),
        ("a.m4a", "alac", {"options": {"movflags": "faststart"}}),
        ("a.opus", "libopus", {}),
        ("a.aac", "aac", {}),
        ("a.mp3", "libmp3lame", {"bit_rate": 32000}),
    ],
)
def test_a_file_cut_short_is_enhanced_as_far_as_it_goes(tmp_path, caplog, name, codec, settings):
    source = encode(tmp_path / name, SOUND, 16000, codec, **settings)
    whole = passed_through(source, ".wav")
    assert "cut short" not in caplog.text
    os.truncate(source, int(0.7 * source.stat().st_size))
    part = passed_through(source, ".wav")
    assert 3 * 16000 < len(part) < len(whole) and f"{source}: It is cut short" in caplog.text
    assert np.array_equal(part[:-2048], whole[: len(part) - 2048])


@pytest.mark.parametrize("suffix", ["wav", "aiff", "au", "nist"])
def test_a_file_that_lacks_100_bytes(tmp_path, caplog, suffix):
    source = write(tmp_path / f"a.{suffix}", SOUND)
    os.truncate(source, source.stat().st_size - 100)
    assert np.array_equal(passed_through(source), SOUND[:-50]) and "cut short" in caplog.text
    caplog.clear()
    passed_through((tmp_path / f"out.{suffix}").rename(source))
    assert "cut short" not in caplog.text


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.flac", "flac"), ("a.m4a", "aac"), ("a.opus", "libopus"), ("a.ts", "mp2")],
)
def test_silence_keeps_the_timing_across_damage(tmp_path, caplog, name, codec):
    source = encode(tmp_path / name, SOUND, 16000, codec)
    whole, found = passed_through(source, ".wav"), passed_through(spoil(source, 0.05), ".wav")
    assert len(found) == len(whole) and lag(found[-16000:], whole[-16000:]) == 0
    assert "damage" in caplog.text and np.abs(found).max() < 1.2 * np.abs(whole).max()


@pytest.mark.parametrize(
    ("name", "codec", "share"),
    [("a.wv", "wavpack", 0.2), ("a.flac", "flac", 0.5), ("a.mka", "flac", 0.5)],
)
def test_damage_that_cannot_be_read_past_is_an_error(tmp_path, caplog, name, codec, share):
    source = spoil(encode(tmp_path / name, np.tile(SOUND, 4), 16000, codec), share)
    assert command("enhance", source, "-o", tmp_path / "b.wav") == 1
    assert f"{source}: It is damaged" in caplog.text and not (tmp_path / "b.wav").exists()


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
@pytest.mark.parametrize(("rate", "channels"), [(48000, 1), (24000, 2)])
def test_a_chained_ogg_is_read_whole(tmp_path, subtype, rate, channels):
    first = write(tmp_path / "1.ogg", pair(1, 48000)[0], 48000, subtype).read_bytes()
    second = np.stack([pair(2, rate, 1)[0]] * channels, 1)
    second = write(tmp_path / "2.ogg", second, rate, subtype).read_bytes()
    (source := tmp_path / "a.ogg").write_bytes(first + second + first)
    found = passed_through(source)
    assert len(found) == 4 * 48000 and lag(found[-48000:], pair(1, 48000)[0]) == 0


def test_an_mp3_goes_on_past_its_stated_length(tmp_path):
    source = write(tmp_path / "a.mp3", SOUND)
    source.write_bytes(2 * source.read_bytes())
    assert 0 <= len(passed_through(source)) - 2 * len(SOUND) < 4 * 1152


def test_mp4_files_joined_by_cat_are_refused_and_not_halved(tmp_path, caplog):
    source = encode(tmp_path / "a.m4a", SOUND, 16000, "alac")
    source.write_bytes(2 * source.read_bytes())
    assert command("enhance", source, "-o", tmp_path / "b.wav") == 1 and "joined" in caplog.text


def test_a_flac_file_without_its_beginning(tmp_path):
    source = encode(tmp_path / "a.flac", SOUND, 16000, "flac")
    source.write_bytes(source.read_bytes()[30000:])
    found = passed_through(source, ".wav")
    assert len(found) > 3 * 16000 and np.array_equal(found, SOUND[-len(found) :])
