"""Raw PCM from one pipe to another."""

import logging
from typing import Any, BinaryIO

import numpy as np
import torch

from mixmax_sb.errors import InputError
from mixmax_sb.inference.streaming import StreamingContext
from mixmax_sb.limits import check_format

logger = logging.getLogger(__name__)

_TYPES = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4"}
_HEADERS = (b"RIFF", b"RF64", b"fLaC", b"OggS", b"FORM", b"NIST")
_READ_BYTES = 1 << 16  # what a Linux pipe holds


def stream_pcm(
    context: StreamingContext, source: Any, sink: BinaryIO, channels: int, encoding: str
) -> None:
    """Enhance interleaved samples as they arrive on the buffered ``source``, until it ends."""
    check_format(context.job.sample_rate, channels)
    kind, clipped = np.dtype(_TYPES[encoding]), 0
    scale = 1.0 if kind.kind == "f" else 2.0 ** (8 * kind.itemsize - 1)

    def write(part: torch.Tensor) -> None:
        nonlocal clipped
        samples = part[0].numpy()
        if kind.kind == "i":
            clipped += int((np.abs(samples) > 1).sum())
            samples = np.rint(samples.astype(float) * scale).clip(-scale, scale - 1)
        sink.write(samples.astype(kind).tobytes())
        sink.flush()

    if (pending := source.read(4)) in _HEADERS:
        raise InputError(
            "The input has a file header, and must be raw samples. "
            f"Use 'ffmpeg ... -f {encoding} -', 'sox ... -t raw -' or 'arecord -t raw'."
        )
    frame, more = kind.itemsize * channels, True
    while more:
        pending += (more := source.read1(_READ_BYTES))
        whole = len(pending) // frame * frame
        samples = np.frombuffer(pending[:whole], kind).reshape(1, -1, channels) / scale
        pending = pending[whole:]
        write(context.push(torch.from_numpy(samples.astype(np.float32))))
    write(context.flush())
    if clipped:
        logger.warning("mixmax-sb: %d samples were clipped. --format f32le never clips.", clipped)
    if pending:
        raise InputError("The input ended within a sample. Are --format and --channels right?")
