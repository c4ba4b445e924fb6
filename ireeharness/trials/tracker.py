"""Tells whether a changed workload or lane still shows the failure that the original had."""

import time
from dataclasses import dataclass
from typing import Any

from ireeharness.errors import CannotTest, UsageError
from ireeharness.results import Finding, Kind, Lane, LaneResult, Limits, Status
from ireeharness.results.signature import merge
from ireeharness.trials import memory, refusals
from ireeharness.trials.holds.styles import TRIALS_FOR_EVERY_STYLE
from ireeharness.trials.lane import LaneRun, run_lane
from ireeharness.trials.sameness import Mark, Marker, across_cuts, across_releases
from ireeharness.trials.statistics import trials_to_tell
from ireeharness.workload import Workload

# The chance of turning down a cut that would have done. It only leaves the result a little larger.
_RISK = 0.05

# The failure is seen this often to learn its rate, unless that takes longer than these seconds.
_SIGHTINGS, _LEARNING_SECONDS = 3, 10.0

_TRIAL_SECONDS = 20.0


@dataclass(frozen=True)
class Sighting:
    finding: Finding
    result: LaneResult
    stateless: bool
    dispatches: int | None


def look_for(
    kind: Kind | None, workload: Workload, lane: Lane, limits: Limits, *, seed: int, **how: Any
) -> LaneRun:
    """`run_lane`, unless the kind of failure that is sought takes a measurement to see."""
    if kind == "memory-growth" and lane.sanitizer == "plain":
        return memory.run_and_measure(workload, lane, limits, seed)
    return run_lane(workload, lane, limits, seed=seed, **how)


class FailureTracker:
    """Knows one failure by its marks and its rate, and gives each attempt to see it new seeds."""

    def __init__(self, limits: Limits, seed: int, marker: Marker = across_cuts) -> None:
        self.limits = limits
        self._marker, self._seed = marker, seed
        self._marks: set[Mark] = set()
        self._kind: Kind | None = None
        self._followed: Finding | None = None
        self._fresh = False
        self._trials = self._failures = 0
        self.last: LaneResult | None = None
        """The result of the latest trials, whatever they showed."""

    def expect(self, finding: Finding) -> None:
        self._marks, self._kind = {self._marker(finding)}, finding.kind
        self._followed, self._fresh = finding, finding.needs_fresh_process

    def find(
        self, workload: Workload, lane: Lane, trials: int, seconds: float, kind: Kind | None = None
    ) -> Sighting | None:
        """The first failure of that kind, or of any. Raises if the lane cannot run."""
        self._kind = kind
        seen = self._run(workload, lane, trials, seconds)
        return next((s for s in seen if kind in (None, s.finding.kind)), None)

    def learn(self, workload: Workload, lane: Lane, first: Sighting) -> list[Finding]:
        """Follows this failure from now on. Returns each sighting that its rate rests on.

        A fault that corrupts memory has several signatures, so all of its kind are kept.
        """
        self.expect(first.finding)
        self._trials, self._failures = first.result.trials, 1
        findings, spent = [first.finding], first.result.seconds
        while len(findings) < _SIGHTINGS and spent < _LEARNING_SECONDS:
            trials = 20 * self._trials
            if not (again := self.find(workload, lane, trials, _LEARNING_SECONDS, self._kind)):
                self._trials += self.last.trials if self.last else 0
                break
            findings.append(again.finding)
            self._marks.add(self._marker(again.finding))
            self._trials, self._failures = self._trials + again.result.trials, self._failures + 1
            spent += again.result.seconds
        return findings

    def sees(self, workload: Workload, lane: Lane, like: Finding | None = None) -> Sighting | None:
        """`None` if it passes, fails in another way or cannot be tested.

        With `like`, any failure of that one's kind and site will do.
        """
        least = TRIALS_FOR_EVERY_STYLE if lane.holds else 3
        trials = max(least, trials_to_tell(self._failures, self._trials, _RISK))
        try:
            seen = self._run(workload, lane, trials, _TRIAL_SECONDS)
        except (CannotTest, UsageError):
            return None
        if like:
            return next((s for s in seen if _outline(s.finding) == _outline(like)), None)
        return next((s for s in seen if self._marker(s.finding) in self._marks), None)

    def measure(self, workload: Workload, lane: Lane, trials: int, seconds: float) -> LaneResult:
        """Runs the trials that fit in the time, and counts this failure alone."""
        until, made, failures, same = time.monotonic() + seconds, 0, 0, list[Finding]()
        # A crash of the compiler, or a measurement of memory, is a single trial.
        while made < trials and (not made or time.monotonic() < until):
            seen = self._run(workload, lane, trials - made, until - time.monotonic(), False)
            assert self.last is not None
            found = [s.finding for s in seen if self._marker(s.finding) in self._marks]
            made += self.last.trials
            failures += min(self.last.failures, sum(finding.count for finding in found))
            same += found
        assert self.last is not None
        status: Status = "fail" if same else "pass"
        return self.last.replace(
            status=status, findings=merge(same), trials=made, failures=failures
        )

    def _run(
        self, workload: Workload, lane: Lane, trials: int, seconds: float, fail_fast: bool = True
    ) -> list[Sighting]:
        how = {"trials": trials, "seconds": seconds, "fail_fast": fail_fast, "fresh": self._fresh}
        run = look_for(self._kind, workload, lane, self.limits, seed=self._seed, **how)
        if self._followed:
            refusals.compare(run, self._followed)
        elif self._kind in (None, "compile-error"):
            refusals.follow(run, workload, lane, self.limits)
        result = self.last = run.result
        self._seed += result.trials
        counts = setting.statistics if (setting := run.or_raise().setting) else None
        stateless, dispatches = (counts.stateless, counts.dispatches) if counts else (False, None)
        return [Sighting(finding, result, stateless, dispatches) for finding in result.findings]


def _outline(finding: Finding) -> Mark:
    return *across_releases(finding), finding.site
