"""Runs lanes within a budget, judges their results, and keeps the record."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ireeharness.engines.base import wrong_result
from ireeharness.engines.setting import slowdown
from ireeharness.errors import CannotTest, UsageError
from ireeharness.progress import activity
from ireeharness.results.finding import Finding
from ireeharness.results.lane import Lane, Limits, Sanitizer
from ireeharness.results.report import Evidence, LaneResult, Status
from ireeharness.trials import judge
from ireeharness.trials.lane import Outcome, attempt, blank_result
from ireeharness.trials.sample import sample
from ireeharness.units import count
from ireeharness.workload.spec import Results, Workload

_OUT_OF_TIME = "The budget was spent."


@dataclass
class Lab:
    workload: Workload
    limits: Limits
    deadline: float
    seed: int
    runtimes: Mapping[Sanitizer, str]
    users_lane: Lane | None = None
    reference: tuple[str, Results] | None = None
    """Who says what the results should be, for those that the workload does not expect itself."""
    lanes: list[LaneResult] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _verdicts: dict[tuple[str, int], judge.Difference | None] = field(default_factory=dict)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def run(
        self,
        name: str,
        lane: Lane,
        *,
        workload: Workload | None = None,
        trials: int = 1,
        seconds: float | None = None,
        allowance: float | None = None,
        timeout: float | None = None,
        fresh: bool = False,
        seed: int = 0,
        is_users: bool = False,
    ) -> Outcome:
        """Runs trials until one fails or `seconds` are over. `allowance` stops one midway.

        Bad input raises only in the user's own lane. Elsewhere it comes from what we changed.
        """
        workload = workload or self.workload
        allowed = min(self.seconds_left, allowance or self.seconds_left)
        users = self.limits.timeout
        if users and self.users_lane:  # it was meant for that lane, and ours may be far slower
            users *= max(1, slowdown(lane) // slowdown(self.users_lane))
        limits = replace(
            self.limits,
            timeout=timeout or users,
            times_compiler=is_users,
            deadline=time.monotonic() + allowed,
        )
        try:
            if not allowed:
                raise CannotTest(_OUT_OF_TIME)
            with activity(f"Experiment: {name}"):
                if trials == 1:
                    outcome = attempt(workload, lane, limits, self.seed + seed)
                else:
                    outcome = sample(
                        workload,
                        lane,
                        limits,
                        trials=trials,
                        seconds=min(seconds or allowed, allowed),
                        seed=self.seed + seed,
                        fail_fast=True,
                        fresh=fresh,
                    )
        except (UsageError, CannotTest) as error:
            if is_users and isinstance(error, UsageError):
                raise
            outcome = Outcome(blank_result(lane))
            outcome.result.reason = str(error)
        if outcome.interrupted:
            self.record(name, outcome)
            raise KeyboardInterrupt
        return outcome

    def judge(self, outcome: Outcome) -> Outcome:
        """Holds a lane that has found nothing to the reference."""
        trial, result = outcome.trial, outcome.result
        if not (self.reference and trial and outcome.setting and result.status == "pass"):
            return outcome
        name, expected = self.reference
        if (key := (name, trial.digest)) not in self._verdicts:
            notes: list[str] = []
            self._verdicts[key] = judge.first_real(
                outcome.setting, trial, expected, notes, seconds=self.seconds_left / 2
            )
            self.notes += [
                f"{result.label} differs from {name}, which is no fault: {n}" for n in notes
            ]
        if found := self._verdicts[key]:
            fail_always(
                result,
                wrong_result(outcome.setting, found.call, found.result, found.mismatch, name),
            )
        return outcome

    def record(self, name: str, outcome: Outcome, remark: str = "") -> None:
        """Adds an experiment to the report, in place of an earlier one of that name."""
        result = outcome.result
        if result.status == "skip":
            detail = outcome.refusal.cause if outcome.refusal else result.reason or ""
        elif result.findings:
            rate = f" in {result.failures:,} of {result.trials:,} trials" * (result.trials > 1)
            detail = f"{', '.join(dict.fromkeys(f.kind for f in result.findings))}{rate}"
        else:
            checked = f"; checked {', '.join(result.checked)}" if result.checked else ""
            detail = f"nothing in {count(result.trials, 'trial')}{checked}"
        earlier = next((e.lane for e in self.evidence if e.experiment == name), None)
        if earlier is None:
            self.lanes.append(result)
        else:
            self.lanes[earlier] = result
        result.label = name
        self._put(
            Evidence(
                experiment=name,
                status=result.status,
                detail="; ".join(filter(None, (detail, remark))),
                trials=result.trials,
                failures=result.failures,
                lane=len(self.lanes) - 1 if earlier is None else earlier,
            )
        )

    def remark(self, name: str, status: Status, detail: str) -> None:
        """Adds an experiment that is no lane."""
        self._put(Evidence(experiment=name, status=status, detail=detail))

    def fold_skips(self, names: Sequence[str], name: str) -> None:
        """Of several tries at one experiment, the skips matter only if none ran, and then once."""
        tries = [e for e in self.evidence if e.experiment in names]
        self.evidence[:] = [e for e in self.evidence if e not in tries or e.status != "skip"]
        if tries and all(e.status == "skip" for e in tries):
            self.remark(name, "skip", tries[0].detail)

    def _put(self, evidence: Evidence) -> None:
        names = [e.experiment for e in self.evidence]
        at = names.index(evidence.experiment) if evidence.experiment in names else len(names)
        self.evidence[at : at + 1] = [evidence]


Measure = Callable[[Outcome], None]
"""Adds a finding to an outcome, for a symptom that no single lane can notice by itself."""


@dataclass
class Symptom:
    name: str
    """Of the experiment that showed it."""
    lane: Lane
    outcome: Outcome
    workload: Workload | None = None
    """If it takes another than the user's to show it."""
    measure: Measure | None = None

    @property
    def finding(self) -> Finding:
        return self.outcome.result.findings[0]


def fail_always(result: LaneResult, finding: Finding) -> None:
    """Adds a finding that every trial of the lane has."""
    result.findings.insert(0, finding)
    result.status, result.reason = "fail", None
    result.failures = result.trials = max(1, result.trials)


def call_seconds(outcome: Outcome) -> float:
    """How long one trial's calls took, without compilation and start-up where that is known."""
    trial = outcome.trial
    return sum(trial.seconds.values()) if trial and trial.seconds else outcome.result.seconds
