"""Test files from real encoders: PyAV's, and where they are installed, ffmpeg's and sox's."""

import io
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from scipy.signal import correlate


class _Pipe(io.BytesIO):
    def seekable(self):
        return False


def encode(path, samples=None, rate=16000, codec=None, *, video=None, piped=False, **settings):
    """Write audio, a second of video, or both.

    The settings are ``format``, the muxer's ``options``, the encoder's ``tuning``, ``bit_rate``,
    ``layout``, ``kind`` of sample, ``tags``, ``chapters`` and ``cover``.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    file = _Pipe() if piped else str(path)
    with av.open(file, "w", settings.get("format"), None, settings.get("options")) as output:
        output.metadata.update(settings.get("tags", {}))
        output.set_chapters(settings.get("chapters", []))
        packets = _pictures(output, video, 25) if video else []
        if samples is not None:
            packets += _sound(output, samples, rate, codec, settings)
        packets.sort(key=lambda packet: packet.dts * float(packet.time_base))
        if settings.get("cover"):
            packets = _pictures(output, "png", 1) + packets
            output.streams[-1].disposition = av.stream.Disposition.attached_pic
        output.mux(packets)
    if piped:
        path.write_bytes(file.getvalue())
    return path


def _pictures(output, codec, count):
    stream, packets = output.add_stream(codec, 25, width=64, height=48), []
    stream.codec_context.pix_fmt = "rgb24" if codec == "png" else "yuv420p"
    texture = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    for index in range(count):
        frame = av.VideoFrame.from_ndarray(np.roll(texture, index, 1))
        frame.pts, frame.time_base = index, Fraction(1, 25)
        packets += stream.encode(frame)
    return packets + stream.encode(None)


def _sound(output, samples, rate, codec, settings):
    channels = samples.size // len(samples)
    stream = output.add_stream(codec, rate, settings.get("tuning"))
    encoder = stream.codec_context
    encoder.layout = settings.get("layout", f"{channels}c")
    encoder.bit_rate = settings.get("bit_rate", 64000)
    encoder.format = settings.get("kind", encoder.format)
    frame = av.AudioFrame.from_ndarray(np.float32(samples).reshape(1, -1), "flt", encoder.layout)
    frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
    return stream.encode(frame) + stream.encode(None)


def decode(path, track=0):
    """Return ``[samples, channels]`` by PyAV's plain way."""
    with av.open(str(path)) as container:
        resampler, stream = av.AudioResampler("flt"), container.streams.audio[track]
        frames = [part for frame in container.decode(stream) for part in resampler.resample(frame)]
        return np.concatenate([f.to_ndarray().reshape(-1, f.layout.nb_channels) for f in frames])


def lag(late, early):
    """Return by how many samples the first channel of one signal follows the other's."""
    late, early = (x.reshape(len(x), -1)[:, 0] for x in (late, early))
    return int(correlate(late, early).argmax()) - len(early) + 1


def program(name, *arguments):
    """Run ffmpeg, ffprobe or sox and return its output, or skip the test if it is missing."""
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    quiet = ["-v", "error"] * (name != "sox")
    done = subprocess.run([name, *quiet, *map(str, arguments)], capture_output=True, input=b"")
    if b"Unknown encoder" in done.stderr or b"no handler" in done.stderr:
        pytest.skip(f"this {name} lacks the encoder")
    assert done.returncode == 0, done.stderr
    return done.stdout
