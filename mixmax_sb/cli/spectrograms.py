"""The picture of ``mixmax-sb enhance --plot``."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.inference.estimates import estimates
from mixmax_sb.media.audio import open_audio
from mixmax_sb.media.figures import figure, literal
from mixmax_sb.media.files import read_spans

_COLUMNS = 1200  # about as many as the picture has, however long the recording
_RANGE = 70  # dB


def _maps(enhancer: Enhancer, job_at: Callable[[int], Job], path: Path) -> tuple[np.ndarray, tuple]:
    """Return a file's ``[3, columns, bins]`` power, presence and noise, and their extent."""
    with open_audio(path) as audio:
        length = audio.length()
    with open_audio(path) as audio:
        rate, hop = audio.samplerate, enhancer.stft.hop(audio.samplerate)
        width = 1 << (length // hop // _COLUMNS).bit_length()
        parts, top = [], rate / 2
        for samples, keep in read_spans(audio, enhancer):
            found = estimates(enhancer, samples, job_at(rate))
            maps = np.stack([found.power, found.presence, found.noise])
            maps, top = maps[:, keep.start // hop : keep.stop // hop], float(found.frequencies[-1])
            starts = np.arange(0, maps.shape[1], width)
            sizes = np.diff(starts, append=maps.shape[1])
            parts.append(np.add.reduceat(maps, starts, 1) / sizes[:, None])
    maps = np.concatenate(parts, 1) if parts else np.zeros((3, 1, 1))
    return maps, (0, max(length, 1) / rate, 0, top / 1000)


def plot_enhancement(
    enhancer: Enhancer, job_at: Callable[[int], Job], source: Path, result: Path, picture: Path
) -> None:
    """Draw both files' spectrograms, the speech presence and the noise estimate."""
    (before, presence, noise), extent = _maps(enhancer, job_at, source)
    after = _maps(enhancer, job_at, result)[0][0]
    peak = before.max() + 1e-20
    before, after, noise = (10 * np.log10(x / peak + 1e-20) for x in (before, after, noise))
    panels = {
        f"Before: {literal(source.name)}": (before, -_RANGE, 0, "magma", "dB"),
        "After": (after, -_RANGE, 0, "magma", "dB"),
        "Speech presence": (presence, 0, 1, "viridis", "probability"),
        "Noise estimate": (noise, -_RANGE, 0, "magma", "dB"),
    }
    with figure(picture, 2, 2, (6, 2.6), sharex=True, sharey=True) as grid:
        for axes, (title, panel) in zip(grid.flat, panels.items(), strict=True):
            values, low, high, colours, unit = panel
            image = axes.imshow(
                values.T, colours, vmin=low, vmax=high, origin="lower", aspect="auto", extent=extent
            )
            axes.set(title=title, xlabel="seconds", ylabel="kHz")
            axes.label_outer()
            axes.figure.colorbar(image, label=unit)
