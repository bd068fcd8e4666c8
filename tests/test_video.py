"""A video keeps its picture and subtitles, and every audio track stays in sync."""

import json

import av
import numpy as np
import pytest
from encoders import decode, encode, lag, program
from helpers import command, decibels, load, pair, write

RATE = 48000


def run(source, name=None):
    target = source.parent / "out" / (name or source.name)
    assert command("enhance", source, "-o", target) == 0
    return target


def copied(path):
    """Return the packets of the picture and the subtitles, timed from the first."""
    with av.open(str(path)) as container:
        packets = [
            p for p in container.demux() if p.size and p.stream.type in ("video", "subtitle")
        ]
        packets.sort(key=lambda packet: packet.stream_index)
        times = np.array([float((p.pts or 0) * p.time_base) for p in packets])
        return [bytes(packet) for packet in packets], np.round(times - times[0], 3).tolist()


def played(path, track=0):
    """Return a track as a player lays it out: by its timestamps, from a second before the video."""
    with av.open(str(path)) as container:
        start = min(frame.time for frame in container.decode(video=0))
    with av.open(str(path)) as container:
        stamps = [(f.time, f.samples) for f in container.decode(audio=track)]
    laid, samples, end = np.zeros(10 * RATE), decode(path, track)[:, 0], 0
    for time, count in stamps:
        place = end if time is None else round((time - start + 1) * RATE)
        end = place + count
        laid[place:end], samples = samples[:count], samples[count:]
    return laid


def assert_enhanced_in_sync(source, target, track=0):
    before, after = played(source, track), played(target, track)
    assert abs(lag(after, before)) <= RATE // 1000
    first = np.flatnonzero(np.abs(before) > 0.01)[0]  # The speech begins with a pause.
    assert decibels(after[first : first + 4000]) < decibels(before[first : first + 4000]) - 6


@pytest.mark.parametrize(
    ("name", "video", "codec"),
    [
        ("a.mp4", "libx264", "aac"),
        ("a.m4v", "libx264", "aac"),
        ("a.3gp", "mpeg4", "aac"),
        ("a.mov", "mpeg4", "pcm_s16le"),
        ("a.mkv", "libx264", "aac"),
        ("a.webm", "libvpx", "libopus"),
        ("a.ts", "libx264", "aac"),
        ("a.mts", "libx264", "ac3"),
        ("a.mpg", "mpeg2video", "mp2"),
        ("a.avi", "mpeg4", "ac3"),
        ("a.avi", "mpeg4", "libmp3lame"),
        ("a.wmv", "wmv2", "wmav2"),
        ("a.flv", "flv", "aac"),
    ],
)
def test_the_picture_is_copied_and_the_sound_is_in_sync(tmp_path, name, video, codec):
    source = encode(tmp_path / name, pair(1.5, RATE)[0], RATE, codec, video=video)
    target = run(source)
    assert copied(target) == copied(source)
    assert_enhanced_in_sync(source, target)


def clip(folder, seed=0):
    return encode(folder / f"{seed}.mp4", pair(2, RATE, seed)[0], RATE, "aac", video="libx264")


def described(path):
    entries = "stream=codec_name,sample_aspect_ratio:stream_tags=language,timecode"
    entries += ":stream_disposition=default:stream_side_data=rotation"
    return json.loads(program("ffprobe", "-of", "json", "-show_entries", entries, path))["streams"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", "-c:a aac -c:s mov_text"),
        ("a.mov", "-c:a pcm_s24le -c:s mov_text -timecode 01:02:03:04"),
        ("a.mkv", "-c:a:0 flac -c:a:1 libvorbis"),
    ],
)
def test_every_track_of_a_film(tmp_path, name, options):
    (subtitles := tmp_path / "a.srt").write_text("1\n00:00:00,200 --> 00:00:00,800\nHello\n")
    late = write(tmp_path / "late.wav", pair(2, RATE, 1)[0], RATE)
    inputs = "-i", clip(tmp_path), "-itsoffset", 0.3217, "-i", late, "-i", subtitles
    options = f"-map 0 -map 1 -map 2 -c:v copy -aspect 21:9 -metadata:s:a:1 language=deu {options}"
    program("ffmpeg", *inputs, *options.split(), source := tmp_path / name)
    target = run(source)
    assert copied(target) == copied(source) and described(target) == described(source)
    for track in 0, 1:
        assert_enhanced_in_sync(source, target, track)
    assert load().enhance_file(source, target, overwrite=True).equal(load().enhance_file(source))


def test_an_upright_phone_video_stays_upright(tmp_path):
    with av.open(str(clip(tmp_path))) as plain, av.open(str(tmp_path / "a.mov"), "w") as upright:
        copies = [upright.add_stream_from_template(stream) for stream in plain.streams]
        copies[0].set_display_rotation(-90)
        for packet in filter(lambda packet: packet.size, plain.demux()):
            packet.stream = copies[packet.stream_index]
            upright.mux(packet)
    with av.open(str(run(tmp_path / "a.mov"))) as container:
        assert next(container.decode(video=0)).rotation == -90


@pytest.mark.parametrize("lost", [1, 20])
@pytest.mark.parametrize("suffix", ["mkv", "ts"])
def test_sync_holds_after_sound_was_dropped(tmp_path, suffix, lost):
    source = tmp_path / f"a.{suffix}"
    options = {"pes_payload_size": "0"} if suffix == "ts" else {}  # a timestamp for each packet
    with av.open(str(clip(tmp_path))) as whole, av.open(str(source), "w", options=options) as holed:
        copies = [holed.add_stream_from_template(stream) for stream in whole.streams]
        for packet in filter(lambda packet: packet.size, whole.demux()):
            if packet.stream.type == "video" or not 20 <= packet.pts // 1024 < 20 + lost:
                packet.stream = copies[packet.stream_index]
                holed.mux(packet)
    before, after = (played(path)[2 * RATE :] for path in (source, run(source)))
    assert abs(lag(after, before)) <= RATE // 1000


def test_a_camcorders_files_joined_by_cat(tmp_path):
    part = encode(tmp_path / "1.ts", pair(1, RATE)[0], RATE, "mp2", video="mpeg2video")
    (source := tmp_path / "a.ts").write_bytes(2 * part.read_bytes())
    pictures, times = copied(target := run(source))
    assert pictures == 2 * copied(part)[0]
    second = played(target)[round(times[25] * RATE) :]
    second[:RATE] = 0
    assert abs(lag(second, played(part))) <= RATE // 1000


def test_the_outputs_name_decides_about_the_picture(tmp_path, caplog):
    source = clip(tmp_path)
    assert copied(run(source, "b.mkv"))[0] == copied(source)[0]
    assert_enhanced_in_sync(source, tmp_path / "out" / "b.mkv")
    with av.open(str(run(source, "b.m4a"))) as container:
        assert not container.streams.video and "the sound alone" in caplog.text
    assert command("enhance", source, "-o", tmp_path / "b.webm") == 1
    assert "copy of the picture (h264)" in caplog.text
