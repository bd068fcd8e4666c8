"""The picture of ``mixmax-sb enhance --plot``."""

from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator

from mixmax_sb.enhancer import Enhancer, Job
from mixmax_sb.inference.estimates import estimates
from mixmax_sb.media.audio import open_media
from mixmax_sb.media.figures import figure, literal
from mixmax_sb.media.spans import read_spans
from mixmax_sb.media.tracks import Track

_COLUMNS = 512  # at least, and under twice as many: about a panel's pixels
_RANGE = 70  # dB
_LONG, _CLOSE_UP = 60.0, 10.0
"""In seconds. In a longer recording syllables run together, so a part is also shown enlarged."""
_QUIET, _LOUD = 10, 95  # the percentiles of the frames' levels that stand for noise and speech
_TICKS = (15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600)  # s
_FLOOR = 1e-20


class _Maps(NamedTuple):
    """What is drawn of one file, in dB but for the presence."""

    spectra: np.ndarray
    """``[channels, columns, bins]``"""
    presence: np.ndarray
    noise: np.ndarray
    levels: np.ndarray
    """``[2, columns]``: quiet and loud."""
    close_up: np.ndarray
    """``[frames, bins]``, from the middle."""
    close_up_start: float
    seconds: float
    top_khz: float


def _decibels(power: Any) -> np.ndarray:
    return 10 * np.log10(np.asarray(power) + _FLOOR)


def _maps(track: Track, enhancer: Enhancer, job: Job | None, stop: Event) -> _Maps:
    """Without a job, the presence and the noise are left blank."""
    length, hop = track.length(), enhancer.stft.hop(track.rate)
    width = 1 << (length // hop // _COLUMNS // 2).bit_length()  # frames in a column
    first = max(length - round(_CLOSE_UP * track.rate), 0) // 2 // hop
    last = first + round(_CLOSE_UP * track.rate / hop)
    sums, counts, top = np.zeros((track.channels + 2, 1, 1)), np.zeros(1), track.rate / 2
    levels, close_up, done = [np.empty(0)], [], 0
    for samples, keep in read_spans(track, enhancer):
        if stop.is_set():
            raise KeyboardInterrupt
        rows = slice(keep.start // hop, -(-min(keep.stop, len(samples)) // hop))
        found: list[Any] = [np.float32(0), np.float32(1)]
        powers = np.array([x.power[rows, : hop + 1] for x in enhancer.analyse(samples, hop)[1]])
        power, top = powers.mean(0), (powers.shape[2] - 1) * track.rate / (2 * hop)
        if job:
            found = [x[rows].numpy() for x in estimates(enhancer, samples, job)[:2]]
        # A mean of decibels shows the noise between words, which a mean of powers would hide.
        maps = np.stack(np.broadcast_arrays(*_decibels(powers), found[0], _decibels(found[1])))
        columns = (done + np.arange(len(power))) // width
        if not done:
            counts = np.zeros(length // hop // width + 2)
            sums = np.zeros((len(maps), len(counts), maps.shape[2]))
        used, starts, sizes = np.unique(columns, return_index=True, return_counts=True)
        sums[:, used] += np.add.reduceat(maps, starts, 1)
        counts[used] += sizes
        levels.append(_decibels(power.mean(1)))
        close_up.append(_decibels(power[max(first - done, 0) : max(last - done, 0)]))
        done += len(power)
    means = sums[:, counts > 0] / counts[counts > 0, None] if done else sums
    groups = np.array_split(np.concatenate(levels), max(min(done // 100, _COLUMNS // 2), 1))
    spread = [np.percentile(group, [_QUIET, _LOUD]) if len(group) else [0, 0] for group in groups]
    seconds, start = max(length, 1) / track.rate, first * hop / track.rate
    detail = np.concatenate(close_up) if done else sums[0]
    return _Maps(
        means[:-2], means[-2], means[-1], np.array(spread).T, detail, start, seconds, top / 1000
    )


def _clock(seconds: float, _place: object = None) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}".removeprefix("0:")


def _time_axis(axes: Any, start: float, seconds: float) -> None:
    axes.set_xlim(start, start + seconds)
    if start + seconds <= _LONG:
        axes.set_xlabel("seconds")
        return
    step = next((step for step in _TICKS if seconds / step <= 7), _TICKS[-1])
    ticks = MultipleLocator(step) if seconds > _LONG else MaxNLocator(6, integer=True)
    axes.xaxis.set(major_locator=ticks, major_formatter=FuncFormatter(_clock))
    axes.set_xlabel("h:min:s" if start + seconds >= 3600 else "min:s")


def plot_enhancement(
    enhancer: Enhancer,
    job_at: Callable[[int], Job],
    source: Path,
    result: Path,
    picture: Path,
    stop: Event,
) -> None:
    """Draw each channel before and after, the speech presence and the noise estimate."""
    both: list[_Maps] = []
    for path in source, result:
        with open_media(path) as media:
            job = None if both else job_at(media.tracks[0].rate)
            both.append(_maps(media.tracks[0], enhancer, job, stop))
    before, after = both
    channels, long = len(before.spectra), before.seconds > _LONG
    peak = np.percentile(before.spectra.max(2), 99)  # One bang must not darken all else.

    def show(axes: Any, title: str, values: np.ndarray, span: tuple, peak: float | None) -> None:
        scale = {"cmap": "magma", "vmin": -_RANGE, "vmax": 0}
        if peak is None:
            scale = {"cmap": "viridis", "vmin": 0, "vmax": 1}
        extent = span[0], span[0] + span[1], 0, before.top_khz
        shown = values.T - (peak or 0)
        image = axes.imshow(shown, origin="lower", aspect="auto", extent=extent, **scale)
        axes.set(title=title, ylabel="kHz")
        _time_axis(axes, *span)
        axes.figure.colorbar(image, label="probability" if peak is None else "dB")

    whole, close = (0, before.seconds), (before.close_up_start, _CLOSE_UP)
    with figure(picture, channels + 1 + 2 * long, 2, (6, 2.6)) as grid:
        for column, (name, maps) in enumerate([("Before", before), ("After", after)]):
            for channel, spectrum in enumerate(maps.spectra):
                title = f"{name}, channel {channel + 1}" if channels > 1 else name
                title += f": {literal(source.name)}" * (column == channel == 0)
                show(grid[channel, column], title, spectrum, whole, peak)
            if long:
                axes, levels = grid[-2, column], maps.levels - before.levels.max()
                times = np.linspace(0, before.seconds, levels.shape[1])
                axes.plot(times, levels[1], times, levels[0], linewidth=0.8)
                axes.legend(["loud frames", "quiet frames"], loc="lower right", ncols=2)
                axes.set(title=f"{name}: level", ylabel="dB", ylim=(-_RANGE - 10, 3))
                _time_axis(axes, *whole)
                title = f"{name}: {_CLOSE_UP:.0f} s from the middle"
                show(grid[-1, column], title, maps.close_up, close, before.close_up.max())
        show(grid[channels, 0], "Speech presence", before.presence, whole, None)
        show(grid[channels, 1], "Noise estimate", before.noise, whole, peak)
