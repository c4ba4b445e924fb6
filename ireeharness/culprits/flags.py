"""Finds the flags that a fault needs, by taking them away in halves. No I/O.

A cure is a set of flags without which the fault goes. Where either of two flags causes it, there is
one cure, with both. Where it takes two together, there are two cures, with one each.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto


class Outcome(Enum):
    GONE = auto()
    STAYS = auto()
    UNKNOWN = auto()
    """It does not compile that way, fails in another way, or was not tried often enough."""


Test = Callable[[frozenset[str]], Outcome]
"""What becomes of the fault without these flags."""


@dataclass(frozen=True)
class Cure:
    without: tuple[str, ...]
    """The fault was seen to go without exactly these."""
    guilty: tuple[str, ...]
    """Those of them that were seen to bring it back. The others only had to go along."""


def cures(flags: Sequence[str], test: Test) -> list[Cure]:
    """The smallest first. No two share a flag, and no set is tested twice."""

    @functools.cache
    def outcome(removed: frozenset[str]) -> Outcome:
        return test(removed) if removed else Outcome.STAYS

    found, left = [], list(dict.fromkeys(flags))
    while removed := _take_away(left, outcome):
        found.append(cure := _put_back(removed, outcome))
        left = [flag for flag in left if flag not in cure.without]
    return sorted(found, key=lambda cure: len(cure.without))


def _take_away(flags: list[str], test: Test) -> list[str]:
    """Some of them without which the fault goes, or none. It spares those that the lane needs."""
    removed, pending = list[str](), [flags]
    while pending:
        group = pending.pop(0)
        outcome = test(frozenset(removed + group))
        if outcome is Outcome.GONE:
            return removed + group
        if outcome is Outcome.STAYS:
            removed += group
        else:
            pending[:0] = _halves(group)
    return []


def _put_back(removed: list[str], test: Test) -> Cure:
    guilty, pending = [], [removed]
    while pending:
        group = pending.pop(0)
        fewer = [flag for flag in removed if flag not in group]
        outcome = test(frozenset(fewer))
        if outcome is Outcome.GONE:
            removed = fewer
        elif outcome is Outcome.STAYS and len(group) == 1:
            guilty += group
        else:
            pending[:0] = _halves(group)
    return Cure(tuple(removed), tuple(guilty))


def _halves(group: list[str]) -> list[list[str]]:
    middle = len(group) // 2
    return [group[:middle], group[middle:]] if middle else []
