"""Searches by halves, where an experiment may say nothing. They do no I/O of their own."""

import enum
from collections.abc import Callable, Sequence
from typing import TypeVar

from ireeharness.trials.search.edges import spread

Item = TypeVar("Item")


class Outcome(enum.Enum):
    RIGHT = "the results are the expected ones"
    SAME = "it fails as it did"
    UNKNOWN = "it was refused, or it fails in another way"


def narrow(right: int, same: int, test: Callable[[int], Outcome]) -> tuple[int, int]:
    """Moves a point that is right and a later one that fails as close together as they can be.

    Every point that is left between the two was tried, once, and said nothing.
    """
    tried = set[int]()
    while (point := next((p for p in spread(right, same) if p not in tried), None)) is not None:
        tried.add(point)
        outcome = test(point)
        if outcome is Outcome.RIGHT:
            right = point
        elif outcome is Outcome.SAME:
            same = point
    return right, same


def leave_out(items: Sequence[Item], test: Callable[[Sequence[Item]], Outcome]) -> list[Item]:
    """The last item without which it is right; or else several, none of which can be put back.

    `test` leaves the given items out. If the fault stays, they are all cleared. If it says nothing,
    one of them may be needed, and each half is tried by itself. Empty if nothing made it right.
    """
    smallest: list[Item] = []

    def single(group: Sequence[Item]) -> list[Item]:
        nonlocal smallest
        outcome = test(group)
        if outcome is Outcome.RIGHT and (not smallest or len(group) < len(smallest)):
            smallest = list(group)
        if outcome is Outcome.SAME or len(group) == 1:
            return list(group) if outcome is Outcome.RIGHT else []
        middle = len(group) // 2
        return single(group[middle:]) or single(group[:middle])

    if items and (found := single(items)):
        return found
    for item in list(smallest):
        rest = [other for other in smallest if other != item]
        if rest and test(rest) is Outcome.RIGHT:
            smallest = rest
    return smallest
