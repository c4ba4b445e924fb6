"""How often a symptom comes in its own lane, and so how many clean trials clear another lane."""

from collections.abc import Callable

from ireeharness.results.report import Count
from ireeharness.trials.statistics import trials_to_tell

_FAILURES_FOR_A_RATE = 3
# A search stops at the first failure, so a short count of a fault that comes and goes is too high.
# Such a fault is watched for this many trials, or until it has failed this often.
_FAIR_SAMPLE = Count(trials=40, failures=10)
_MOST_TRIALS = 100_000
# Of the remaining budget, for one spell of watching.
_SHARE = 0.15

Trials = Callable[[int, float], Count]
"""Runs up to so many fresh trials, for up to so many seconds, and stops at a failure."""


class Rate:
    def __init__(self, run: Trials, seconds_left: Callable[[], float], has_passed: bool) -> None:
        """`has_passed`: whether the lane passed before the trials that showed the symptom."""
        self._run, self._seconds_left, self._has_passed = run, seconds_left, has_passed

    def watch(self, seen: Count) -> Count:
        """Adds trials to those `seen`, until they show the rate or the time for that is up."""
        until = self._seconds_left() * (1 - _SHARE)
        while self._seconds_left() > until and (wanted := self._wanted(seen)):
            more = self._run(wanted, self._seconds_left() - until)
            if not more.trials:
                break
            seen += more
        return seen

    def trials_to_clear_now(self, risk: float) -> int:
        """By a new count, for after a pass: a race's rate follows the machine's load, so that the
        pass may only show a quiet spell.
        """
        seen = self.watch(Count()) if self._has_passed else Count()
        return trials_to_tell(seen.failures, seen.trials, risk) if seen.trials else 1

    def _wanted(self, seen: Count) -> int:
        self._has_passed |= seen.failures < seen.trials
        if seen.failures < _FAILURES_FOR_A_RATE:
            return _MOST_TRIALS if self._has_passed else 1
        if self._has_passed and seen.failures < _FAIR_SAMPLE.failures:
            return max(0, _FAIR_SAMPLE.trials - seen.trials)
        return 0
