"""Compressed audio keeps its codec, its bit rate, its timing and what is attached to it."""

import http.server
import struct
import sys
import threading
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from encoders import decode, encode, lag, program
from helpers import command, enhance, load, pair, python, read, si_sdr, write

RATE = 48000
CHAPTERS = [
    {"id": i, "start": 700 * i, "end": 700 * i + 700, "time_base": Fraction(1, 1000)}
    | {"metadata": {"title": title}}
    for i, title in enumerate(["Één", "Two"])
]


def sound(channels=2, rate=RATE):
    return np.stack([pair(1.4, rate, seed)[0] for seed in range(channels)], 1)


def run(source, name=None, *options):
    target = source.parent / "out" / (name or source.name)
    assert command("enhance", source, "-o", target, *options) == 0
    return target


def facts(path):
    with av.open(str(path)) as container:
        stream = container.streams.audio[0].codec_context
        sizes = sum(packet.size for packet in container.demux(audio=0))
        kind = container.format.name, stream.name, stream.sample_rate, stream.layout.name
        return (*kind, stream.bits_per_raw_sample), sizes


@pytest.mark.parametrize(
    ("name", "codec", "kind"),
    [
        ("a.m4a", "alac", "s16p"),
        ("a.m4a", "alac", "s32p"),
        ("a.caf", "alac", "s16p"),
        ("a.wv", "wavpack", "s16p"),
        ("a.wv", "wavpack", "fltp"),
        ("a.tta", "tta", "s16"),
        ("a.mka", "flac", "s32"),
        ("a.oga", "flac", "s16"),
        ("a.mov", "pcm_s24be", "s32"),
        ("a.voc", "pcm_s16le", "s16"),
    ],
)
def test_lossless_formats_are_exact(tmp_path, name, codec, kind):
    source = encode(tmp_path / name, sound(), RATE, codec, kind=kind)
    target, expected = run(source), enhance(load(), decode(source), RATE)
    assert facts(target)[0] == facts(source)[0] and len(decode(target)) == len(sound())
    assert np.abs(decode(target) - expected).max() < (4e-5 if "16" in kind else 3e-7)


@pytest.mark.parametrize(
    ("name", "codec", "bit_rate", "frame"),
    [
        ("a.m4a", "aac", 96000, 0),
        ("a.m4a", "aac", 224000, 0),
        ("a.aac", "aac", 128000, 1024),
        ("a.mp2", "mp2", 256000, 1152),
        ("a.ac3", "ac3", 384000, 1536),
        ("a.eac3", "eac3", 192000, 1536),
        ("a.wma", "wmav2", 160000, 2048),
        ("a.webm", "libopus", 128000, 0),
        ("a.opus", "libopus", 96000, 0),
    ],
)
def test_lossy_formats_keep_codec_bit_rate_and_timing(tmp_path, name, codec, bit_rate, frame):
    source = encode(tmp_path / name, sound(), RATE, codec, bit_rate=bit_rate)
    target, expected = run(source), enhance(load(), decode(source), RATE)
    (kind, size), (new_kind, new_size), found = facts(source), facts(target), decode(target)
    assert new_kind == kind and new_size == pytest.approx(size, rel=0.15)
    assert 0 <= len(found) - len(expected) <= frame and lag(found, expected) == 0
    assert si_sdr(found[2048 : len(expected)], expected[2048:]) > 12


@pytest.mark.parametrize(
    ("rate", "level", "bit_rate"), [(44100, 0, 320000), (44100, 0.667, 128000), (16000, 0.9, 24000)]
)
def test_an_mp3_keeps_its_bit_rate_and_length(tmp_path, rate, level, bit_rate):
    settings = {"compression_level": level, "bitrate_mode": "CONSTANT"}
    source = write(tmp_path / "a.mp3", sound(2, rate), rate, **settings)
    for path in source, (target := run(source)):
        with av.open(str(path)) as container:
            assert container.streams[0].codec_context.bit_rate == bit_rate
    assert len(decode(target)) == len(decode(source)) and lag(decode(target), decode(source)) == 0


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("a.mp3", "-q:a 2 -write_xing 0"),
        ("a.wav", "-c:a mp3"),
        ("a.ogg", "-c:a libvorbis -q:a 8"),
        ("a.webm", "-c:a libvorbis -q:a 1"),
    ],
)
def test_files_of_another_ffmpeg(tmp_path, name, arguments):
    program(
        "ffmpeg",
        "-i",
        write(tmp_path / "in.wav", sound(), RATE),
        *arguments.split(),
        tmp_path / name,
    )
    target = run(source := tmp_path / name, None, "--max-attenuation=0")
    (kind, size), (new_kind, new_size) = facts(source), facts(target)
    assert new_kind == kind and new_size == pytest.approx(size, rel=0.2)
    assert 0 <= len(decode(target)) - len(decode(source)) <= 1152
    assert lag(decode(target), decode(source)) == 0


@pytest.mark.parametrize(
    ("name", "maker", "added", "codec"),
    [
        ("a.amr", "sox {} -t amr-nb", ".m4a", "aac"),
        ("a.gsm", "sox {}", ".m4a", "aac"),
        ("a.spx", "ffmpeg -i {}", ".opus", "opus"),
    ],
)
def test_what_cannot_be_written_gets_the_nearest_codec(tmp_path, caplog, name, maker, added, codec):
    plain, source = write(tmp_path / "plain.wav", sound(1, 8000), 8000), tmp_path / "in" / name
    source.parent.mkdir()
    program(*(plain if word == "{}" else word for word in maker.split()), source)
    for _ in range(2):
        assert command("enhance", source.parent, "-o", tmp_path / "out") == 0
    target = tmp_path / "out" / (name + added)
    assert f"{target}: It holds {codec}, as" in caplog.text and "1 already there" in caplog.text
    found, expected = load().enhance_file(target, max_attenuation=0), load().enhance_file(source)
    assert len(found) == len(expected) and si_sdr(found, expected) > 8


def shorten(samples):
    """No encoder is packaged, so this writes the simplest stream of shorten 2: no prediction."""

    def rice(value, bits):
        return "0" * (value >> bits) + "1" + (f"{value % 2**bits:0{bits}b}" if bits else "")

    # 16-bit samples, one channel, blocks of 256, no LPC, no means, no bytes to skip
    bits = [rice(9, 2) + rice(value, 9) for value in (5, 1, 256, 0, 0, 0)]
    for block in samples.reshape(-1, 256).tolist():
        bits += [
            rice(0, 2),
            rice(10, 3),
            *(rice(~(x << 1) if x < 0 else x << 1, 11) for x in block),
        ]
    text = "".join(bits) + rice(4, 2)
    text += "0" * (-len(text) % 32)
    return b"ajkg\2" + int(text, 2).to_bytes(len(text) // 8, "big")


def test_shorten_sphere_comes_back_as_plain_sphere(tmp_path, caplog):
    samples = np.int16(pair(1.024)[0] * 32768)
    fields = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i {len(samples)}\n"
        "sample_rate -i 16000\nsample_n_bytes -i 2\nsample_byte_format -s2 01\n"
        "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    (source := tmp_path / "a.wv1").write_bytes(fields.encode().ljust(1024) + shorten(samples))
    target = run(source)
    assert soundfile.info(target).format == "NIST" and "cut short" not in caplog.text
    assert np.allclose(read(target), enhance(load(), samples / 32768), atol=4e-5)


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.wav", "pcm_s24le", "5.1(side)"),
        ("a.flac", "flac", "quad"),
        ("a.m4a", "aac", "5.0"),
        ("a.ac3", "ac3", "5.0(side)"),
        ("a.opus", "libopus", "5.0"),
        ("a.wv", "wavpack", "7.1"),
    ],
)
@pytest.mark.parametrize("into", [None, "b.ogg"])
def test_each_channel_keeps_its_place(tmp_path, name, codec, layout, into):
    samples = sound(av.AudioLayout(layout).nb_channels)
    kind = {"kind": "s16p"} if codec == "wavpack" else {}
    samples[:, 3] *= len(samples.T) < 6  # The low-frequency channel does not carry speech.
    source = encode(tmp_path / name, samples, RATE, codec, layout=layout, bit_rate=448000, **kind)
    target = run(source, into, "--max-attenuation=0")
    assert into or facts(target)[0] == facts(source)[0]
    before, after = decode(source)[2048:60000], decode(target)[2048:60000]
    assert min(si_sdr(x, y) for x, y in zip(before.T, after.T, strict=True) if x.any()) > 8


def attached(path):
    with av.open(str(path)) as container:
        tags = container.metadata | container.streams.audio[0].metadata
        chapters = [(c["start"] * c["time_base"], c["metadata"]) for c in container.chapters()]
        cover = bytes(next(container.demux(video=0)))
        return {key.lower(): value for key, value in tags.items()}["artist"], chapters, cover


@pytest.mark.parametrize("suffix", ["mp3", "m4a", "flac", "ogg", "opus", "mka"])
def test_cover_art_chapters_and_tags_are_kept_in_any_container(tmp_path, caplog, suffix):
    extras = {"tags": {"artist": "Zoë"}, "chapters": CHAPTERS, "cover": True}
    source = encode(tmp_path / "a.mp4", sound(), RATE, "aac", **extras)
    converted = run(source, f"a.{suffix}")
    assert len(attached(source)[1]) == 2 and attached(source)[2].startswith(b"\x89PNG")
    again = run(converted)
    assert attached(converted) == attached(again) == attached(source)
    with av.open(str(converted)) as first, av.open(str(again)) as second:
        assert len(first.streams) == len(second.streams) and "no place" not in caplog.text


def test_what_has_no_place_is_named(tmp_path, caplog):
    run(encode(tmp_path / "a.mp4", sound(), RATE, "aac", chapters=CHAPTERS, cover=True), "a.wav")
    assert "no place for the cover art" in caplog.text and "for the chapters" in caplog.text


def test_a_time_code_survives_a_trip_through_flac(tmp_path):
    settings = {"tags": {"time_reference": "172800000"}, "options": {"write_bext": "1"}}
    source = encode(tmp_path / "a.wav", sound(), RATE, "pcm_s24le", **settings)
    content = run(run(source, "a.flac"), "a.wav").read_bytes()
    assert struct.unpack_from("<Q", content, content.index(b"bext") + 8 + 338) == (172800000,)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("b.mp2", "mp2"), ("b.mp3", "mp3float"), ("b.m4a", "aac"), ("b.opus", "opus")],
)
def test_a_name_gets_the_codec_that_it_promises(tmp_path, caplog, name, codec):
    target = run(write(tmp_path / "a.wav", sound(2, 176400), 176400), name)
    assert facts(target)[0][1] == codec and "as it cannot be at 176400" in caplog.text
    assert len(decode(target)) / facts(target)[0][2] == pytest.approx(1.4, abs=0.04)


@pytest.mark.parametrize("name", ["a.mp3", "a.m4a", "a.m3u8"])
def test_a_playlist_opens_no_other_file_and_no_url(tmp_path, monkeypatch, name):
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "other.ts", sound(), RATE, "aac")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for place in "other.ts", f"http://127.0.0.1:{server.server_port}/other.ts":
            hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.4,\n{place}\n#EXT-X-ENDLIST\n"
            for text in hls, f"ffconcat version 1.0\nfile {place}\n":
                (tmp_path / name).write_text(text)
                assert command("enhance", name, "-o", "b.wav") == 1
        server.shutdown()
    assert not requests and not (tmp_path / "b.wav").exists()


MEMORY = """
import sys
from mixmax_sb.cli.main import main
for name in sys.argv[1:]:
    assert main(["enhance", name, "-o", "out"]) == 0
    print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_through_ffmpeg(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for name, seconds in ("a.mkv", 200), ("b.mkv", 1500):  # 83 MB more, as floats
        encode(
            tmp_path / name, np.resize(pair(10)[0], 16000 * seconds), 16000, "flac", video="mpeg4"
        )
    short, long = map(int, python("-c", MEMORY, "a.mkv", "b.mkv", cwd=tmp_path).stdout.split())
    assert long < short + 30_000  # kB
