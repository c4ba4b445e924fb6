"""Runs the experiments of one triage within this thread's deadline, and keeps their record."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ireeharness.engines.setting import slowdown
from ireeharness.errors import CannotTest, InputRefused, UsageError
from ireeharness.host import stopping
from ireeharness.host.watchdog import Pace
from ireeharness.progress import activity
from ireeharness.results import Finding, Lane, LaneResult, Limits, Sanitizer, Status
from ireeharness.results.report import Evidence
from ireeharness.trials import refusals
from ireeharness.trials.lane import LaneRun, run_lane
from ireeharness.trials.summary import blank_result
from ireeharness.units import count
from ireeharness.workload import Workload

_OUT_OF_TIME = "The budget was spent."


@dataclass
class Investigation:
    workload: Workload
    """Once there is a reference, or a majority among the lanes, it expects their results."""
    limits: Limits
    seed: int
    runtimes: Mapping[Sanitizer, str]
    users_lane: Lane
    lanes: list[LaneResult] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    excuses: dict[int, list[str]] = field(default_factory=dict)
    """By the results that they are about, so that lanes which agree share one note."""
    paces: dict[Lane, Pace] = field(default_factory=dict)
    refusal: InputRefused | None = None
    """Why the program's own framework does not take the inputs."""
    unchecked: list[str] = field(default_factory=list)
    """The results that no reference could judge, and why."""
    reference_was_asked: bool = False
    reference_ran: bool = False
    reference_needs_time: bool = False
    checks_finite: bool = False
    """Whether an infinity in a result is a symptom, as a NaN from finite inputs always is."""
    second_opinion: str | None = None
    """The release that the results are held to, for want of a reference."""
    compile_failure: Finding | None = None
    """In the user's lane. A lane that is refused with any other error is a skip."""

    @property
    def seconds_left(self) -> float:
        return stopping.seconds_left()

    def require_time(self) -> None:
        if not self.seconds_left:
            raise CannotTest(_OUT_OF_TIME)

    def limits_for(self, lane: Lane, seconds: float, timeout: float | None = None) -> Limits:
        users = self.limits.timeout
        if users:  # it was meant for that lane, and ours may be far slower
            users *= max(1, slowdown(lane) // slowdown(self.users_lane))
        deadline = time.monotonic() + seconds
        return self.limits.replace(
            timeout=timeout or users, times_compiler=False, deadline=deadline
        )

    def run(
        self,
        name: str,
        lane: Lane,
        *,
        workload: Workload | None = None,
        allowance: float | None = None,
        timeout: float | None = None,
        compile_patience: float | None = None,
        seed: int = 0,
        is_users: bool = False,
        **how: Any,
    ) -> LaneRun:
        """As `run_lane`, until a trial fails. `allowance` stops one midway, after so many seconds.

        Bad input raises only in the user's own lane. Elsewhere it comes from what we changed.
        """
        workload = workload or self.workload
        allowed = min(self.seconds_left, allowance or self.seconds_left)
        limits = self.limits_for(lane, allowed, timeout).replace(
            times_compiler=is_users,
            compile_patience=compile_patience or self.limits.compile_patience,
        )
        try:
            self.require_time()
            with activity(f"Experiment: {name}"):
                how |= {"seed": self.seed + seed, "fail_fast": True, "keep_partial": True}
                run = run_lane(workload, lane, limits, **how)
                if is_users:
                    self._note_compilers_failure(run, lane, limits)
                elif self.compile_failure:
                    refusals.compare(run, self.compile_failure)
                    runs_elsewhere = lane.target and run.setting and not run.trial
                    if runs_elsewhere or (run.refusal and run.refusal is workload.input_error):
                        refusals.pass_if_it_compiles(run, workload, lane, limits)
        except (UsageError, CannotTest) as error:
            if is_users and isinstance(error, UsageError):
                raise
            run = LaneRun(blank_result(lane, str(error)))
            if self.compile_failure and isinstance(error, UsageError):
                refusals.pass_if_it_compiles(run, workload, lane, limits)
        if run.interrupted:
            self.record(name, run)
            raise KeyboardInterrupt
        if run.setting and workload is self.workload:
            self.paces.setdefault(lane, run.setting.pace)
        return run

    def _note_compilers_failure(self, run: LaneRun, lane: Lane, limits: Limits) -> None:
        refusals.follow(run, self.workload, lane, limits)
        self.compile_failure = next((f for f in run.result.findings if f.in_compiler), None)
        self.limits = refusals.limits_after(self.compile_failure, self.workload, self.limits)

    def record(self, name: str, run: LaneRun, remark: str = "") -> None:
        """Adds an experiment to the report, in place of an earlier one of that name."""
        result = run.result
        if run.trial and run.excuses and result.status == "pass":
            self.excuses.setdefault(run.trial.digest, run.excuses)
        if result.status == "skip":
            detail = run.refusal.cause if run.refusal else result.reason or ""
        elif result.findings:
            rate = (
                f" in {result.failures:,} of {result.trials:,} trials" if result.trials > 1 else ""
            )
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

    def set_aside(self, name: str, run: LaneRun) -> None:
        """Tells of a failure that the verdict is not about, as it is not the user's lane's."""
        finding = run.result.findings[0]
        said = finding.message.partition("\n")[0].rstrip(".")
        self.remark(name, "fail", f"{finding.kind}; its results are not used")
        self.notes.append(f"A failure that was not followed up, in `{name}`: {said}.")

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


@dataclass
class Symptom:
    name: str
    """Of the experiment that showed it."""
    lane: Lane
    run: LaneRun
    workload: Workload | None = None
    """If it takes another than the user's to show it."""
    measure: Callable[[LaneRun], None] | None = None
    """Adds the finding to a run, for a symptom that no single lane can notice by itself."""

    @property
    def finding(self) -> Finding:
        return self.run.result.findings[0]
