"""Learn a formula's steps by calling it on symbols. ``lanes`` turns the steps into instructions."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

Operand: TypeAlias = int | float
"""The index of an argument or, after those, of an earlier step; or a constant."""
Step: TypeAlias = tuple[str, tuple[Operand, ...]]


class Symbol:
    """A value within a formula, which notes each operation on it."""

    __array_ufunc__ = None  # so that a numpy number leaves the operation to it

    def __init__(self, steps: list[Step]) -> None:
        self.steps, self.index = steps, len(steps) - 1

    def __bool__(self) -> bool:
        raise TypeError("A formula may not branch on its arguments: use where.")

    def __neg__(self) -> "Symbol":
        return step("neg", self)


def _operand(value: Any) -> Operand:
    return value.index if isinstance(value, Symbol) else float(value)


def step(name: str, *operands: Any) -> Any:
    """Note an operation, of which at least one operand is a symbol."""
    steps = next(x.steps for x in operands if isinstance(x, Symbol))
    steps.append((name, tuple(map(_operand, operands))))
    return Symbol(steps)


for _name in "add", "sub", "mul", "truediv", "lt", "le", "gt", "ge":
    setattr(Symbol, f"__{_name}__", lambda a, b, name=_name: step(name, a, b))
    setattr(Symbol, f"__r{_name}__", lambda a, b, name=_name: step(name, b, a))


class Trace(NamedTuple):
    """What a formula does."""

    steps: dict[int, Step]
    """Those that a result depends on, in order, by index."""
    results: tuple[Operand, ...]
    single: bool
    """Whether it returns one value, and not a tuple."""


@cache
def trace(formula: Callable[..., Any], arguments: int) -> Trace:
    """Return the steps of a formula of so many arguments.

    Example
    -------
    >>> trace(lambda x, y: 2 * x - y, 2)
    Trace(steps={2: ('mul', (2.0, 0)), 3: ('sub', (2, 1))}, results=(3,), single=True)
    """
    steps: list[Step] = []
    symbols = []
    for _ in range(arguments):
        steps.append(("argument", ()))
        symbols.append(Symbol(steps))
    returned = formula(*symbols)
    single = not isinstance(returned, tuple)
    results = tuple(map(_operand, (returned,) if single else returned))
    needed = {x for x in results if isinstance(x, int)}
    for index in reversed(range(len(steps))):
        if index in needed:
            needed.update(x for x in steps[index][1] if isinstance(x, int))
    return Trace({i: steps[i] for i in sorted(needed) if i >= arguments}, results, single)
