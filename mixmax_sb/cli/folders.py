"""Enhance many files: decide where each goes, then work through them on all cores."""

import logging
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from threading import Event, Lock

import torch
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from mixmax_sb.errors import InputError
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.audio import find_audio, open_audio
from mixmax_sb.media.files import enhance_file

logger = logging.getLogger(__name__)


def _identity(path: Path) -> str:
    name = str(path.resolve())
    return name.casefold() if sys.platform in ("darwin", "win32") else name


def plan(inputs: Sequence[Path], output: str, noise: Path | None = None) -> dict[Path, Path]:
    """Return the source of each target, or refuse before anything is written.

    One folder is mirrored into ``output``. Among several inputs, a folder keeps its name there.
    """
    out, pairs = Path(output), []
    for source in inputs:
        if source.is_dir():
            root = out if len(inputs) == 1 else out / source.resolve().name
            if not (found := find_audio(source, skip=out)):
                raise InputError(f"{source} holds no audio files.")
            pairs += [(root / path.relative_to(source), path) for path in found]
        elif len(inputs) == 1 and out.suffix and not (out.is_dir() or output.endswith("/")):
            pairs.append((out, source))
        else:
            pairs.append((out / source.name, source))
    if pairs[0][0] != out and out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and the output must be a folder here.")
    sources = {_identity(path) for path in (noise, *(source for _, source in pairs)) if path}
    taken: dict[str, Path] = {}
    for target, source in pairs:
        if (place := _identity(target)) in sources:
            raise InputError(
                f"{target} is an input, which is never overwritten. Choose another -o."
            )
        if not _same(other := taken.setdefault(place, source), source):
            raise InputError(f"{other} and {source} would both be written to {target}.")
    return dict(pairs)


def _same(first: Path, second: Path) -> bool:
    return first is second or _identity(first) == _identity(second)


def _shape(path: Path) -> tuple[int, int, int]:
    with open_audio(path) as audio:
        return audio.samplerate, audio.channels, audio.length()


@dataclass
class FolderRun:
    """The options of ``mixmax-sb enhance``, applied to the files of a plan."""

    model: MixMaxEnhancement
    max_attenuation: float | None = None
    noise: Path | None = None
    overwrite: bool = False
    plot: bool = False
    _stop: Event = field(default_factory=Event)
    _drawing: Lock = field(default_factory=Lock)

    def __post_init__(self) -> None:
        self._job = cache(lambda rate: self.model.job(rate, self.max_attenuation, self.noise))
        self._job(self.model.sample_rate)  # A bad option is reported once, not for every file.

    def _check(self, *_: object) -> None:
        if self._stop.is_set():
            raise KeyboardInterrupt

    def _one(self, target: Path, source: Path, resume: bool) -> bool:
        """Return whether the file was enhanced now, and not in an earlier run."""
        needed = self.overwrite or not (
            resume and target.is_file() and _shape(target) == _shape(source)
        )
        if needed:
            enhance_file(
                self.model.enhancer, self._job, source, target, self.overwrite, self._check
            )
        picture = target.with_name(f"{target.name}.png")
        if self.plot and (self.overwrite or not picture.exists()):
            from mixmax_sb.cli.spectrograms import plot_enhancement  # matplotlib is slow to import

            with self._drawing:
                plot_enhancement(self.model.enhancer, self._job, source, target, picture)
        return needed

    def run(self, pairs: dict[Path, Path], resume: bool) -> int:
        """Return how many files failed. With ``resume``, an output of the right length is done."""
        done = failed = 0
        with ThreadPoolExecutor(torch.get_num_threads()) as pool, logging_redirect_tqdm():
            try:
                tasks = {pool.submit(self._one, *pair, resume): pair[1] for pair in pairs.items()}
                for task in tqdm(
                    as_completed(tasks), total=len(tasks), unit="file", disable=not resume
                ):
                    try:
                        done += task.result()
                    except (InputError, OSError) as error:
                        failed += 1
                        logger.error("mixmax-sb: %s", error)
            finally:
                self._stop.set()
                pool.shutdown(cancel_futures=True)
        if resume:
            kept = len(pairs) - done - failed
            note = f", {kept} already there (--overwrite redoes them)" if kept else ""
            logger.warning("%d enhanced, %d failed%s.", done, failed, note)
        return failed
