"""From a decoder's frames to blocks of floats, with little Python for each frame."""

from typing import Any

import av
import numpy as np

from mixmax_sb.media.tracks import BLOCK_FRAMES


class Converter:
    """Gathers frames, whose format may change, into float32 blocks of one rate and layout."""

    def __init__(self, rate: int, layout: Any) -> None:
        self.rate, self.layout = rate, layout
        self.kind: tuple | None = None
        self.ready: list[np.ndarray] = []

    def add(self, frame: Any) -> None:
        """Append a frame."""
        kind = frame.sample_rate, frame.layout.nb_channels, frame.format.name
        if kind != self.kind:
            self.flush()
            layout = frame.layout if kind[1] == self.layout.nb_channels else self.layout
            self.kind, self.queue = kind, av.AudioFifo()
            self.resampler = av.AudioResampler("flt", layout, self.rate)
        frame.pts = None
        self.queue.write(frame)
        if self.queue.samples >= BLOCK_FRAMES:
            self._convert(self.queue.read())

    def add_silence(self, samples: int) -> None:
        """Append silence, in no more memory than a block."""
        self.flush()
        zeros = np.zeros((min(samples, BLOCK_FRAMES), self.layout.nb_channels), np.float32)
        self.ready += [zeros[: samples - done] for done in range(0, samples, BLOCK_FRAMES)]

    def flush(self) -> None:
        """Make all that was appended ready."""
        if self.kind:
            if self.queue.samples:
                self._convert(self.queue.read())
            self._convert(None)
        self.kind = None

    def _convert(self, frame: Any) -> None:
        for part in self.resampler.resample(frame):
            self.ready.append(part.to_ndarray().reshape(-1, self.layout.nb_channels))

    def take(self) -> list[np.ndarray]:
        """Return the ``[samples, channels]`` blocks that are ready, and forget them."""
        ready, self.ready = self.ready, []
        return ready
