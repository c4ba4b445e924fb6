"""Finds where the outcome changes along a line of points, given an oracle that may be flaky.

Points on the way get only a few trials. A pass that the answer rests on, beside a failure or at an
end of the line, gets many; if it then fails, the search goes on from there.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from ireeharness.results.report import CANNOT_TEST, PASS
from ireeharness.trials.search.answers import Answer, Confidence, PointRecord
from ireeharness.trials.statistics import (
    MOST_TRIALS,
    chance_of_missing,
    trials_to_clear,
    trials_to_tell,
)

Oracle = Callable[[int, int], Answer]
"""Given a point and a number of trials."""

Split = Callable[[int, int], int]
"""Chooses a point strictly between two others."""

# How often a failure is seen at an edge before its rate is relied on. For one that comes every
# time, this makes the fewest trials in all: four on its side, and eight on the other.
_SIGHTINGS = 4

# A failure that stays away for this many times its usual wait is rarer than it looked.
_PATIENT_WAITS = 20

# Points without an answer that are tried in the middle of a stretch of them. It exceeds the number
# of IREE's releases, and keeps a range of a billion sizes from being tried one by one.
_MOST_UNTESTABLE = 40


@dataclass(frozen=True)
class Edge:
    last: int
    first: int
    """The points between these two could not be tested."""
    before: str
    after: str


def halve(low: int, high: int) -> int:
    return (low + high) // 2


def spread(low: int, high: int, split: Split = halve) -> Iterator[int]:
    """The points between two, in an order that leaves no wide gap for long."""
    gaps = [(low, high)]
    for start, end in gaps:
        if end - start > 1:
            yield (point := split(start, end))
            gaps += [(start, point), (point, end)]


class Search:
    """Holds what is known, so that an interrupted search still has something to say."""

    def __init__(
        self, oracle: Oracle, low: int, high: int, confidence: Confidence, split: Split = halve
    ) -> None:
        self.low, self.high = low, high
        self.records: dict[int, PointRecord] = {}
        self._oracle, self._confidence, self._split = oracle, confidence, split
        self._certain: set[int] = set()
        self._confirming: dict[int, tuple[float, int]] = {}
        """The risk that a pass may carry, and the trials that it had beforehand."""
        self._refuted = 0

    def run(self, between: Iterable[int], enough: Callable[[Edge], bool] = lambda _: False) -> None:
        """Tests the ends and, while all agree, the points of `between`. Then closes in."""
        for end in dict.fromkeys((self.low, self.high)):
            if end not in self.records:
                self._ask(end, 1)
        self.settle(enough)
        for point in between:
            if self.edges():
                break
            self.visit(point)
            self.settle(enough)

    def survey(self) -> None:
        """Tests every point by itself, for points that have no order and whose rates may differ."""
        trials = self._blind_trials(self._confidence.error_rate / (self.high - self.low + 1))
        for point in range(self.low, self.high + 1):
            self._ask(point, trials)
            self._confirming[point] = (self._confidence.error_rate, 0)

    def settle(self, enough: Callable[[Edge], bool] = lambda _: False) -> None:
        """Narrows and confirms the edges from the lowest up, until one is `enough`."""
        while self._step(enough):
            pass

    def visit(self, point: int) -> None:
        """Gives a new point the trials that would usually show a failure."""
        if point not in self.records:
            self._ask(point, self._usual_trials())

    def confirm(self, point: int) -> bool:
        """Makes sure of a pass. Returns whether that took new trials.

        The trials that got the point here do not count, as it was chosen for their luck.
        """
        record = self.records[point]
        if record.outcome != PASS:
            return False
        risk, before = self._confirming.setdefault(point, (self._risk(), record.trials))
        needs = [trials_to_tell(r.failures.total(), r.trials, risk) for r in self._examples(point)]
        missing = max(needs) + before if needs else self._blind_trials(risk)
        missing -= record.trials
        if record.closed or missing <= 0:
            return False
        if not any(map(self._measure, self._nearest_failures(point))):
            self._ask(point, missing)
            self._refuted += record.outcome != PASS
        return True

    def edges(self) -> list[Edge]:
        answered = [(p, r) for p, r in sorted(self.records.items()) if r.outcome != CANNOT_TEST]
        return [
            Edge(last, first, before.outcome, after.outcome)
            for (last, before), (first, after) in pairwise(answered)
            if not before.agrees(after)
        ]

    def error_rate(self) -> float:
        """The one asked for, or more if the oracle ran out of time at a pass that counts."""
        chances = [
            self._chance_missed(point)
            for point in self._confirming
            if self.records[point].closed and self.records[point].outcome == PASS
        ]
        return min(1.0, max(self._confidence.error_rate, sum(chances)))

    def _step(self, enough: Callable[[Edge], bool]) -> bool:
        """Does the next thing that needs doing, and returns whether there was one."""
        edges = self.edges()
        for edge in edges:
            sides = (edge.last, edge.first)
            if (point := self._inside(*sides)) is not None:
                if not any(map(self._top_up, sides)):
                    self.visit(point)
                return True
            two_faults = PASS not in (edge.before, edge.after)
            if any(map(self._measure if two_faults else self.confirm, sides)):
                return True
            if enough(edge):
                return self._check_ends(self.low)
        return self._check_ends(self.low, self.high)

    def _check_ends(self, *ends: int) -> bool:
        """An end without an answer is replaced by the nearest point that has one."""
        answered = [point for point, r in self.records.items() if r.outcome != CANNOT_TEST]
        for end in ends if answered else ():
            nearest = min(answered, key=lambda point: abs(point - end))
            beyond = [p for p in self.records if (p - nearest) * (end - nearest) > 0]
            tried = min(beyond, key=lambda point: abs(point - nearest), default=nearest)
            if abs(end - nearest) < _MOST_UNTESTABLE:
                tried = end
            if (point := self._inside(*sorted((nearest, tried)))) is not None:
                self.visit(point)
                return True
            if self.confirm(nearest):
                return True
        return False

    def _inside(self, last: int, first: int) -> int | None:
        """The next point to try between two, where those tried so far gave no answer."""
        tried = sorted(point for point in self.records if last <= point <= first)
        gaps = list(pairwise(tried))
        inner = sorted(gaps[1:-1], key=lambda gap: gap[0] - gap[1])
        choices = [*gaps[:1], *gaps[-1:], *(inner if len(tried) < _MOST_UNTESTABLE else ())]
        return next((self._split(low, high) for low, high in choices if high - low > 1), None)

    def _usual_trials(self) -> int:
        """For the rarest failure so far. One that has come every time gets a single trial."""
        seen: dict[str, tuple[int, int]] = {}
        for point, record in self.records.items():
            if record.failures and point not in self._certain:
                failures, trials = seen.get(record.outcome, (0, 0))
                seen[record.outcome] = failures + record.failures.total(), trials + record.trials
        if not seen:
            return self._blind_trials(self._risk())
        # A miss costs a whole descent, in which there must be much less than one more.
        descent = max(1, (self.high - self.low).bit_length())
        rate = min(failures / trials for failures, trials in seen.values())
        return min(MOST_TRIALS, trials_to_clear(rate, 1 - 1 / (4 * descent)))

    def _top_up(self, point: int) -> bool:
        """Tests a pass again if the failure has turned out to be much rarer since."""
        record, usual = self.records[point], self._usual_trials()
        if record.outcome != PASS or record.closed or 2 * record.trials >= usual:
            return False
        self._ask(point, usual - record.trials)
        return True

    def _measure(self, point: int) -> bool:
        """Waits for a failure to come again, unless it has been seen often enough."""
        record = self.records[point]
        seen = record.failures.total()
        if record.closed or seen >= _SIGHTINGS:
            return False
        usual = max(record.trials / seen, 1 / self._confidence.min_rate)
        self._ask(point, round(_PATIENT_WAITS * usual))
        if record.failures.total() == seen:
            if seen == 1 and not record.closed and self._is_alone(point):
                record.stray, _ = record.failures.popitem()
            else:
                record.closed = True
        return True

    def _is_alone(self, point: int) -> bool:
        """Whether the search is following some failure, and this point's is not one of them."""
        elsewhere = {
            name
            for other, record in self.records.items()
            if other != point and other not in self._certain
            for name in record.failures
        }
        return bool(elsewhere) and self.records[point].outcome not in elsewhere

    def _nearest_failures(self, point: int) -> list[int]:
        """For each failure that is a matter of chance, the nearest point that shows it."""
        failing = [p for p, r in self.records.items() if r.failures and p not in self._certain]
        failing.sort(key=lambda other: -abs(other - point))
        return list({self.records[other].outcome: other for other in failing}.values())

    def _examples(self, point: int) -> list[PointRecord]:
        return [self.records[other] for other in self._nearest_failures(point)]

    def _risk(self) -> float:
        """The answer is wrong only if a failing point survives `confirm`.

        The nth of them to be tried gets 1/n(n+1) of the error rate, and those shares add up to one.
        Each is halved, since a point that was chosen for failing looks a little worse than it is.
        """
        return self._confidence.error_rate / (2 * (self._refuted + 1) * (self._refuted + 2))

    def _blind_trials(self, risk: float) -> int:
        return trials_to_clear(self._confidence.min_rate, 1 - risk)

    def _chance_missed(self, point: int) -> float:
        clean = self.records[point].trials
        chances = [
            chance_of_missing(r.failures.total(), r.trials, clean) for r in self._examples(point)
        ]
        return max(chances, default=(1 - self._confidence.min_rate) ** clean)

    def _ask(self, point: int, trials: int) -> None:
        answer = self._oracle(point, trials)
        self.records.setdefault(point, PointRecord()).add(answer, trials)
        if answer.certain:
            self._certain.add(point)
