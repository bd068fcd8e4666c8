"""Work through the files of a plan, on all cores and in all processes."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from threading import Event, Lock, Semaphore
from typing import Literal, NamedTuple

import numpy as np
import torch

from mixmax_sb.cli.ledger import Ledger, settings_digest
from mixmax_sb.cli.planning import Corpus, Plan, identity
from mixmax_sb.cli.progress import Progress
from mixmax_sb.cli.sharing import merged
from mixmax_sb.errors import InputError
from mixmax_sb.inference.interface import MixMaxEnhancement
from mixmax_sb.media.atomic import atomic
from mixmax_sb.media.files import open_source, plan_output, refuse_target, write_output
from mixmax_sb.media.spans import enhanced_blocks
from mixmax_sb.media.tracks import SilentError, Track
from mixmax_sb.runs.processes import rank_and_size

logger = logging.getLogger(__name__)

_NAMES_SHOWN = 20  # More files that are left out are counted by their suffix.
_SYNCING = 4  # outputs that may wait for the disk while the cores go on to other files


class Outcome(NamedTuple):
    """What became of one source."""

    kind: Literal["enhanced", "done", "failed", "no audio"]
    output: Path | None = None


@dataclass
class FolderRun:
    """The options of ``mixmax-sb enhance``, applied to the files of a plan."""

    model: MixMaxEnhancement
    max_attenuation: float | None = None
    noise: Path | None = None
    overwrite: bool = False
    plot: bool = False

    def run(self, plan: Plan) -> int:
        """Do this process's share of the work. Return how many files failed in all processes."""
        self._job = cache(lambda rate: self.model.job(rate, self.max_attenuation, self.noise))
        job = self._job(self.model.sample_rate)  # A bad option is reported once, not for each file.
        rank, processes = rank_and_size()
        self._plan, self._stop, self._drawing = plan, Event(), Lock()
        self._ledger = plan.folder and Ledger(
            plan.folder, settings_digest(self.model.enhancer, job), rank
        )
        sizes = {target: _size(source) for target, source in plan.sources.items()}
        # Longest first, so that no core is left with a long file at the end.
        order = sorted(sizes, key=lambda target: (-sizes[target], target))
        outcomes = merged(self._share({target: sizes[target] for target in order[rank::processes]}))
        counts = Counter(outcome.kind for outcome in outcomes.values())
        if rank == 0 and plan.folder:
            counts["failed"] += sum(not self._list(corpus, outcomes) for corpus in plan.corpora)
            silent = [
                plan.sources[t] for t, outcome in outcomes.items() if outcome[0] == "no audio"
            ]
            _summarise(counts, sorted(plan.others + silent), plan.hidden)
        return counts["failed"] if rank == 0 else 0  # torchrun kills the rest when one fails.

    def _share(self, sizes: dict[Path, int]) -> dict[Path, Outcome]:
        cores = torch.get_num_threads()
        self._progress, self._threads = Progress(sizes), max(cores // max(len(sizes), 1), 1)
        self._cores = Semaphore(cores)
        with self._progress.shown(), ThreadPoolExecutor(cores + _SYNCING) as pool:
            try:
                return dict(zip(sizes, pool.map(self._attempt, sizes), strict=True))
            finally:
                self._stop.set()
                pool.shutdown(cancel_futures=True)

    def _attempt(self, target: Path) -> Outcome:
        source = self._plan.sources[target]
        try:
            with ExitStack() as turn:
                turn.enter_context(self._cores)
                outcome = self._one(source, target, turn.close)
            if self.plot and outcome.output:
                self._draw(source, outcome.output)
        except Exception as error:  # Whatever one file does, the others go on.
            if isinstance(error, SilentError) and source in self._plan.found:
                outcome = Outcome("no audio")
            else:
                named = str(source) in str(error) or str(target) in str(error)
                logger.error("mixmax-sb: %s%s", "" if named else f"{source}: ", error)
                outcome = Outcome("failed")
        self._progress.update(target, 1, finished=True)
        return outcome

    def _one(self, source: Path, target: Path, free_core: Callable[[], None]) -> Outcome:
        ledger = self._ledger
        if self._stop.is_set():
            raise KeyboardInterrupt
        if ledger and not self.overwrite and (done := ledger.done(source, target)):
            return Outcome("done", done)
        with open_source(source) as media:
            output = plan_output(media, target)
            added = output.target.name.removeprefix(target.name)
            if added and identity(output.target) in self._plan.reserved:
                raise InputError(f"{source} would be written to {output.target}, which is taken.")
            refuse_target(source, output.target, self.overwrite)
            begun = ledger and ledger.begin(media.path, target)

            def written(partial_file: Path) -> None:
                if ledger and begun:
                    ledger.add(begun, partial_file, added)
                free_core()

            write_output(output, partial(self._enhance, target, output.tracks), written)
        return Outcome("enhanced", output.target)

    def _enhance(self, target: Path, tracks: Sequence[Track], track: Track) -> Iterator[np.ndarray]:
        job = self._job(track.rate)
        for block in enhanced_blocks(track, self.model.enhancer, job, self._threads):
            if self._stop.is_set():
                raise KeyboardInterrupt
            yield block
            self._progress.update(target, sum(own.progress for own in tracks) / len(tracks))

    def _draw(self, source: Path, output: Path) -> None:
        picture = output.with_name(f"{output.name}.png")
        if self.overwrite or not picture.exists():
            from mixmax_sb.cli.spectrograms import plot_enhancement  # matplotlib is slow to import

            with self._drawing:
                plot_enhancement(
                    self.model.enhancer, self._job, source, output, picture, self._stop
                )
        elif picture.stat().st_mtime_ns < output.stat().st_mtime_ns:
            logger.warning("%s is older than its audio. Delete it, or use --overwrite.", picture)

    def _list(self, corpus: Corpus, outcomes: dict[Path, Outcome]) -> bool:
        """Write the manifest of a corpus's outputs, and return whether that succeeded."""
        found = {name: outcomes[target].output for name, target in corpus.outputs.items()}
        files = {name: os.path.abspath(path) for name, path in found.items() if path}  # noqa: PTH100
        if len(files) < len(found):
            logger.error(
                "mixmax-sb: %s is not written, as %d of its recordings failed. Mend them or "
                "remove their rows, and run the same command again.",
                corpus.target,
                len(found) - len(files),
            )
            return False
        content = corpus.manifest.with_files(files).encode(errors="surrogateescape")
        try:
            if corpus.target.is_file() and corpus.target.read_bytes() == content:
                return True
            refuse_target(corpus.manifest.path, corpus.target, self.overwrite)
            with atomic(corpus.target) as partial_file:
                partial_file.write_bytes(content)
        except (InputError, OSError) as error:
            logger.error("mixmax-sb: Cannot write %s: %s", corpus.target, error)
            return False
        return True


def _size(path: Path) -> int:
    try:
        return path.stat().st_size or 1
    except OSError:  # It is named when its turn comes.
        return 1


def _summarise(counts: Counter, others: Sequence[Path], hidden: Sequence[Path]) -> None:
    for what, paths in ("No audio", others), ("Hidden", hidden):
        rest = Counter(path.suffix.lower() or "no suffix" for path in paths[_NAMES_SHOWN:])
        more = [f"{count} more ({suffix})" for suffix, count in rest.most_common()]
        if paths:
            logger.warning(
                "%s, left out: %s", what, ", ".join([*map(str, paths[:_NAMES_SHOWN]), *more])
            )
    extras = {"already there": counts["done"], "without audio": len(others), "hidden": len(hidden)}
    notes = "".join(f", {count} {what}" for what, count in extras.items() if count)
    logger.warning("%d enhanced, %d failed%s.", counts["enhanced"], counts["failed"], notes)
