"""Record the loops that a computation calls, to call them again without the Python between them.

For a frame or two of a stream, that Python takes several times as long as the loops.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from mixmax_sb.kernels.arrays import Buffer

_steps: ContextVar[list[tuple[Any, tuple]] | None] = ContextVar("steps", default=None)


def run(loop: Callable[..., None], *arguments: Any) -> None:
    """Call a loop that leaves its results in arrays among its arguments."""
    loop(*arguments)
    if (steps := _steps.get()) is not None:
        steps.append((loop, arguments))


class Tape:
    """One call of ``function`` on ``inputs``. All its work on them must go through ``run``.

    Attributes
    ----------
    result : array
        Of the latest call. The next one overwrites it.
    """

    def __init__(self, function: Callable[..., Buffer], *inputs: Buffer) -> None:
        self._inputs = [array.copy() for array in inputs]
        self._steps: list[tuple[Any, tuple]] = []
        token = _steps.set(self._steps)
        try:
            self.result = function(*self._inputs)
        finally:
            _steps.reset(token)

    def replay(self, *inputs: Buffer) -> Buffer:
        """Return the result for other inputs of the same shapes."""
        for own, new in zip(self._inputs, inputs, strict=True):
            own[:] = new
        for loop, arguments in self._steps:
            loop(*arguments)
        return self.result
