"""The memory that a program works in: which arrays may share a place, and blocks kept for reuse."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MOST_KEPT = 256 << 20  # bytes, over all threads
_spares: list[np.ndarray] = []
_NOTHING = np.empty(0, np.float32)


class Need(NamedTuple):
    """One array of a program."""

    first: int
    last: int
    """The first and the last call during which it must keep its values."""
    rows: tuple
    """What its rows stand for. Only arrays that agree in this share a place."""
    columns: int


def share_places(needs: Sequence[Need]) -> tuple[list[int], list[Need]]:
    """Return each array's place, and what each place must hold.

    Example
    -------
    >>> share_places([Need(0, 1, (), 9), Need(1, 2, (), 9), Need(2, 3, (), 5)])[0]
    [0, 1, 0]
    """
    chosen, places = [0] * len(needs), list[Need]()
    for index, need in sorted(enumerate(needs), key=lambda pair: pair[1].first):
        # The closest fit, and then the place that was used last, which is still in the cache.
        fits = [
            (place.columns, -place.last, number)
            for number, place in enumerate(places)
            if place.rows == need.rows and place.last < need.first and place.columns >= need.columns
        ]
        if fits:
            columns, _, chosen[index] = min(fits)
            places[chosen[index]] = need._replace(columns=columns)
        else:
            chosen[index] = len(places)
            places.append(need)
    return chosen, places


def borrow() -> np.ndarray:
    """Return a block of floats that no other thread is using. It may be too small."""
    try:  # A lock might be held when a DataLoader forks, and a list needs none.
        return _spares.pop()
    except IndexError:
        return _NOTHING


def give_back(block: np.ndarray) -> None:
    """Keep a block, since faulting fresh pages in would take a third of a program's time."""
    if block.nbytes + sum(spare.nbytes for spare in _spares) <= _MOST_KEPT:
        _spares.append(block)


def release() -> None:
    """Free the blocks that are kept."""
    _spares.clear()
