"""A recording's segments are the samples of the whole file, in any format."""

import numpy as np
import pytest
from encoders import decode, encode, lag
from helpers import pair, read, si_sdr, write

from mixmax_sb import InputError
from mixmax_sb.corpora.recordings import read_recordings
from mixmax_sb.media.converter import Converter

RATE = 32000
SOUND = pair(9.03, RATE)[0]


def assert_segments(path, whole, least):
    [recording] = read_recordings(path)
    assert (recording.rate, recording.stop) == (RATE, len(whole))
    for part in [*recording.segments(0.9), recording._replace(start=len(whole) - 999)]:
        found, expected = part.read(RATE), whole[part.start : part.stop]
        assert lag(found, expected) == 0 and si_sdr(found, expected) > least


@pytest.mark.parametrize(
    ("name", "codec", "least"),
    [
        ("a.m4a", "alac", 99),
        ("a.wv", "wavpack", 99),
        ("a.mka", "flac", 99),
        ("a.oga", "flac", 99),
        ("a.mp3", "libmp3lame", 99),
        ("a.m4a", "aac", 99),
        ("a.aac", "aac", 99),
        ("a.ts", "mp2", 30),  # Its decoder dithers.
        ("a.wma", "wmav2", 30),
    ],
)
def test_through_ffmpeg(tmp_path, name, codec, least):
    tuning = {"aac_pns": "0"} if codec == "aac" else None  # Substituted noise is random.
    path = encode(tmp_path / name, SOUND, RATE, codec, tuning=tuning, bit_rate=48000)
    assert_segments(path, decode(path)[:, 0], least)


@pytest.mark.parametrize(
    ("name", "subtype"), [("a.flac", None), ("a.ogg", "VORBIS"), ("a.wav", "GSM610")]
)
def test_through_libsndfile(tmp_path, name, subtype):
    path = write(tmp_path / name, SOUND, RATE, subtype)
    assert_segments(path, read(path), 99)


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.mka", "aac")])
def test_a_late_segment_is_sought_and_not_decoded_up_to(tmp_path, monkeypatch, name, codec):
    [recording] = read_recordings(encode(tmp_path / name, SOUND, RATE, codec, bit_rate=48000))
    frames, add = [], Converter.add
    monkeypatch.setattr(
        Converter, "add", lambda *both: frames.append(both[1].samples) or add(*both)
    )
    assert np.any(recording._replace(start=8 * RATE).read(RATE)) and sum(frames) < 2 * RATE


def test_a_file_cut_short_stops_a_recipe(tmp_path):
    path = write(tmp_path / "a.flac", SOUND, RATE)
    path.write_bytes(path.read_bytes()[:-20000])
    with pytest.raises(InputError, match="cut short"):
        read_recordings(path)
