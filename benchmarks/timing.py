"""Clocks, memory and the machine."""

import platform
import re
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from mixmax_sb.kernels import workspace

Call = Callable[[], Any]


def seconds(call: Call) -> float:
    """Time one call, to the end of any work that it leaves on a GPU."""
    start = time.perf_counter()
    call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def interleaved(calls: Mapping[str, Call], rounds: int) -> dict[str, float]:
    """Return each call's median time. They take turns, after a round that is not counted."""
    times = [[seconds(call) for call in calls.values()] for _ in range(rounds + 1)][1:]
    return dict(zip(calls, map(statistics.median, zip(*times, strict=True)), strict=True))


def peak_megabytes(call: Call) -> float:
    """Return the most that a call holds through Python, numpy and numba, with its result."""
    workspace.release()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Set torch's threads for the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def machine() -> str:
    """Describe the processor and the libraries."""
    from llvmlite.binding import get_host_cpu_name

    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "numba", "speechbrain"))
    return (
        f"{named[1] if named else platform.machine()} ({get_host_cpu_name()}), "
        f"{platform.system()}, Python {platform.python_version()}, {libraries}"
    )
