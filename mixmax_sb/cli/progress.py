"""Progress through files and within them."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

_FIGURES = "{percentage:3.0f}%{postfix} [{elapsed}<{remaining}]"
_LOG_SECONDS = 5.0  # A log gets a line this often at most, and one for each percent at most.


class Progress:
    """How many of the sources' bytes are done: a bar on a terminal, else lines for a log."""

    def __init__(self, sizes: Mapping[Path, int]) -> None:
        self.sizes, self.total = sizes, max(sum(sizes.values()), 1)
        self.shares: dict[Path, float] = {}
        self.bytes, self.files, self._lock = 0.0, 0, Lock()
        self.started = self.logged = time.monotonic()
        self.percent = 0
        self.bar: tqdm | None = None

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Show the bar during the block, with any messages above it."""
        if not sys.stderr.isatty():
            yield
            return
        layout = "{bar} " + _FIGURES
        self.bar = tqdm(total=self.total, bar_format=layout, leave=False, miniters=0)
        with self.bar, logging_redirect_tqdm():
            yield

    def update(self, target: Path, share: float, finished: bool = False) -> None:
        """Say how far one file is."""
        with self._lock:
            step = (share - self.shares.pop(target, 0)) * self.sizes[target]
            if not finished:
                self.shares[target] = share
            self.bytes, self.files = min(self.bytes + step, self.total), self.files + finished
            count = f"{self.files} of {len(self.sizes)} files" * (len(self.sizes) > 1)
            now, percent = time.monotonic(), int(100 * self.bytes / self.total)
            if self.bar is not None:
                self.bar.set_postfix_str(count, refresh=False)
                self.bar.update(self.bytes - self.bar.n)
            elif now >= self.logged + _LOG_SECONDS and percent > self.percent:
                self.logged, self.percent = now, percent
                line = tqdm.format_meter(
                    self.bytes, self.total, now - self.started, bar_format=_FIGURES, postfix=count
                )
                sys.stderr.write(f"{line}\n")
