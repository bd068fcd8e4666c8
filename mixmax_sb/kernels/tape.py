"""Record the loops that a computation calls, to call them again without the Python between them.

For a frame or two of a stream, that Python takes several times as long as the loops.
"""

import copy
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from mixmax_sb.kernels.arrays import Buffer

_steps: ContextVar[list[tuple[Any, tuple]] | None] = ContextVar("steps", default=None)


def run(loop: Callable[..., None], *arguments: Any) -> None:
    """Call a loop that leaves its results in arrays among its arguments."""
    loop(*arguments)
    if (steps := _steps.get()) is not None:
        steps.append((loop, arguments))


def _arrays(record: tuple) -> list[Buffer]:
    found = []
    for part in record:
        if isinstance(part, np.ndarray):
            found.append(part)
        elif part and isinstance(part, tuple):
            found += _arrays(part)
    return found


class Tape:
    """One call of ``function`` on a tuple of arrays, or of such tuples.

    All its work on them must go through ``run``.

    Attributes
    ----------
    result : object
        Of the latest call. The next one overwrites its arrays.

    Example
    -------
    >>> from mixmax_sb.kernels.shifts import join
    >>> tape = Tape(lambda pair: join(*pair), tuple(np.zeros((2, 1, 1), np.float32)))
    >>> tape.replay(tuple(np.ones((2, 1, 1), np.float32))).tolist()
    [[1.0, 1.0]]
    """

    def __init__(self, function: Callable[[Any], Any], inputs: tuple) -> None:
        inputs = copy.deepcopy(inputs)
        self._inputs = _arrays(inputs)
        self._steps: list[tuple[Any, tuple]] = []
        token = _steps.set(self._steps)
        try:
            self.result = function(inputs)
        finally:
            _steps.reset(token)

    def replay(self, inputs: tuple) -> Any:
        """Return the result for other inputs of the same shapes."""
        for own, new in zip(self._inputs, _arrays(inputs), strict=True):
            own[:] = new
        for loop, arguments in self._steps:
            loop(*arguments)
        return self.result
