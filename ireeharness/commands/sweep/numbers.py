"""Finds the number at which a failure starts, and checks that nothing contradicts it."""

from dataclasses import dataclass
from itertools import islice

from ireeharness.results.report import CANNOT_TEST, PASS
from ireeharness.trials.search.edges import Edge, Search, spread

# How many values are tried between two ends that agree. A range this short is tried whole.
_LOOKS_BETWEEN = 16

# A failure that comes and goes has no lowest value to be found by halving, so the checks end.
_MOST_ROUNDS = 3

# Below this, a limit is no more likely to lie on a power of two than anywhere else.
_ROUND_FROM = 64


@dataclass(frozen=True)
class Threshold:
    last_good: int | None
    first_bad: int | None
    monotonic: bool | None
    """Whether every value tried below passes and none above does; `None` if none fails."""


def split(low: int, high: int) -> int:
    """Prefers powers of two, where limits lie, and then round numbers, which any tiling divides."""
    powers = [1 << n for n in range(max(low, 0).bit_length(), max(high - 1, 0).bit_length())]
    if powers:
        return powers[len(powers) // 2]
    if _is_round(low):
        return low + 1
    if _is_round(high):
        return high - 1
    step = 1 << max(0, ((high - low) // 2).bit_length() - 1)
    return ((low + high) // 2 + step // 2) // step * step


def _is_round(number: int) -> bool:
    return number >= _ROUND_FROM and number.bit_count() == 1


def find_threshold(search: Search) -> Threshold:
    search.run(islice(spread(search.low, search.high, split), _LOOKS_BETWEEN), _is_onset)
    for _ in range(_MOST_ROUNDS):
        if not (edge := onset(search)):
            break
        for point in _checks(search, edge):
            search.visit(point)
        search.settle(_is_onset)
        if onset(search) == edge:
            break
    if edge := onset(search):  # a pass above the edge may only have been lucky
        for point in sorted(search.records):
            while point > edge.first and search.confirm(point):
                pass
            if point > edge.first and search.records[point].outcome == PASS:
                break
    return threshold_of(search)


def threshold_of(search: Search) -> Threshold:
    passing = [point for point, r in search.records.items() if r.outcome == PASS]
    failing = [p for p, r in search.records.items() if r.outcome not in (PASS, CANNOT_TEST)]
    if not failing:
        return Threshold(max(passing, default=None), None, None)
    monotonic = all(point < min(failing) for point in passing)
    edge = onset(search)
    if edge is None:
        return Threshold(None, min(failing), monotonic)
    return Threshold(edge.last, edge.first, monotonic)


def onset(search: Search) -> Edge | None:
    """The lowest edge from a pass to a failure."""
    return next(filter(_is_onset, search.edges()), None)


def _is_onset(edge: Edge) -> bool:
    return edge.before == PASS


def _checks(search: Search, edge: Edge) -> list[int]:
    """Values on both sides, near and far. The far ones are odd, since `split` shuns those."""
    below = (edge.last - 1, (search.low + 2 * edge.last) // 3 | 1)
    above = (edge.first + 1, min((edge.first + search.high) // 2, edge.first * 9 // 8) | 1)
    return [point for point in (*below, *above) if search.low < point < search.high]
