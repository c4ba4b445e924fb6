"""Looks for a symptom, from the cheapest way to the dearest, and stops at the first."""

import math
import time
from collections.abc import Callable, Iterable

from ireeharness.commands.triage import consensus, not_finite, variations
from ireeharness.commands.triage.chance import Chance
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.head_start import HeadStart
from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.errors import CannotTest
from ireeharness.results import Finding, Lane
from ireeharness.results.signature import signature
from ireeharness.trials import memory
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.summary import fail
from ireeharness.workload import Workload

# A first burst finds the common failures.
_FIRST_TRIALS, _FIRST_SECONDS = 100, 3.0
# Unless the whole budget is to be used, the search for rare ones ends at the first of these limits.
_ENOUGH_TRIALS, _ENOUGH_SWEEPS = 3000, 2
# It gets what the steps before it have left of the patience, but at least this share.
_LEAST_OF_PATIENCE = 0.2
# Races in the scheduler need the threads to meet, so a sanitized runtime gets several chances.
_SANITIZED_RUNTIME_TRIALS = 50

# The shares of the remaining budget that a step may take.
_USERS_LANE_SHARE, _STRESS_SHARE, _SIBLING_SHARE = 0.6, 0.75, 0.3

# vmvx is an interpreter: from 30 to 1,000 times slower than native code on real work.
_VMVX_LEAST_SLOWDOWN, _VMVX_HANG_SLOWDOWN = 30, 10_000
# No driver is this much slower than another for a good reason.
_DRIVER_HANG_SLOWDOWN = 1000
_LEAST_HANG_SECONDS = 20.0
# How many times its --timeout a call gets to show that it is only slow.
_LONGER = 10


def _lengthened(limit: float) -> float:
    return max(_LEAST_HANG_SECONDS, limit * _LONGER)


def longer_timeout(passed: LaneRun, limit: float | None) -> float | None:
    """A call that only just keeps its limit would miss it now and then, like a rare hang."""
    slowest = max(passed.trial.seconds.values(), default=0.0) if passed.trial else 0.0
    return _lengthened(limit) if limit and slowest > limit / 2 else None


class Discovery:
    def __init__(self, study: Investigation, lane: Lane, patience: float) -> None:
        """`patience` is the seconds after which to stop looking; if infinite, the budget says."""
        self._study, self._lane, self._patience = study, lane, patience
        self._began = time.monotonic()
        self.first_runs: dict[Lane, LaneRun] = {}
        """One trial of each lane that has been tried."""
        self.tie = False
        """Whether the lanes differ, and nothing says which is right."""
        self.results_are_unchecked = False
        """Whether some have neither an expected value nor an outside reference."""
        self.chance = Chance(study, lane)
        self.head_start = HeadStart(study)

    def search(self) -> Symptom | None:
        """`None` if there is none, or if the user's lane cannot run."""
        study, lane = self._study, self._lane
        allowance = study.seconds_left * _USERS_LANE_SHARE
        first = self.first_runs[lane] = study.run(
            lane.label, lane, allowance=allowance, is_users=True
        )
        study.record(lane.label, first)
        first = self.first_runs[lane] = self._if_only_slow(first) or first
        if first.result.status == "skip":
            return self._far_slower(first) if first.trial else None
        if first.result.status == "fail":
            self.head_start.begin(lane, first)
            return self._overrun(first) or Symptom(lane.label, lane, first)
        if longer := longer_timeout(first, study.limits.timeout):
            study.limits = study.limits.replace(timeout=longer)
            study.notes.append(f"A call nearly outlasts --timeout, so later ones got {longer:g} s.")
        steps: list[Callable[[], Symptom | None]] = [
            lambda: self._without_vmvx(self._results()),
            self._peak_memory,
            self._burst,
            self._sanitizers,
            lambda: not_finite.symptom(study, lane, first),
            self._memory_over_steps,
            self._rare_faults,
        ]
        for step in steps:
            if (symptom := step()) or study.refusal:
                return symptom
        return None

    def _burst(self) -> Symptom | None:
        seconds = min(_FIRST_SECONDS, self._patience * _LEAST_OF_PATIENCE)
        return self.chance.search(seconds, ("unaided", "chaos"), _FIRST_TRIALS)

    def _without_vmvx(self, symptom: Symptom | None) -> Symptom | None:
        """A race in the scheduler may happen to show first on vmvx, where every experiment is slow.

        If the user's own backend soon fails in the same way, that failure is followed instead.
        """
        on_ours = symptom and symptom.lane.target_backend == "vmvx" != self._lane.target_backend
        if not (symptom and on_ours and symptom.finding.site == "scheduler"):
            return symptom
        own = self._burst()
        return own if own and own.finding.kind == symptom.finding.kind else symptom

    def _if_only_slow(self, first: LaneRun) -> LaneRun | None:
        """The lane again without the user's timeout, if it then passes or fails otherwise."""
        study, limit = self._study, self._study.limits.timeout
        stopped = [finding.details.get("stopped") for finding in first.result.findings]
        if not (limit and first.trial and stopped == ["timeout"]):
            return None
        name, patience = "without --timeout", _lengthened(limit)
        again = study.run(name, self._lane, timeout=patience, allowance=study.seconds_left / 2)
        if any(finding.kind != "hang" for finding in again.result.findings):
            study.limits = study.limits.replace(timeout=None)
            study.record(self._lane.label, again, "once it is given more than --timeout")
            return again
        # A hang that comes and goes also passes now and then, but well within the limit.
        if again.result.status != "pass" or again.call_seconds < limit / 2:
            return None
        study.limits = study.limits.replace(timeout=None)
        study.record(self._lane.label, again, "slow, not hung")
        study.notes.append(f"It outlasts --timeout, but ends after {again.call_seconds:.3g} s.")
        return again

    def _run_once(self, experiment: X, trials: int = 1) -> tuple[Lane, LaneRun] | None:
        study = self._study
        try:
            (lane,) = variations.lanes(experiment, study.workload, self._lane, study.runtimes)
        except variations.NotApplicable:
            return None
        except CannotTest as error:
            study.remark(experiment, "skip", str(error))
            return None
        if lane not in self.first_runs:
            allowance, timeout = study.seconds_left * _SIBLING_SHARE, None
            if experiment is X.VMVX:
                seconds = self.first_runs[self._lane].call_seconds
                if seconds * _VMVX_LEAST_SLOWDOWN > allowance:
                    study.remark(experiment, "skip", "The interpreter would outlast the budget.")
                    return None
                timeout = max(_LEAST_HANG_SECONDS, seconds * _VMVX_HANG_SLOWDOWN)
            self.first_runs[lane] = study.run(
                experiment, lane, trials=trials, allowance=allowance, timeout=timeout
            )
            variations.discount_own_doing(self.first_runs[lane], self._lane)
            study.record(experiment, self.first_runs[lane])
        return lane, self.first_runs[lane]

    def _results(self) -> Symptom | None:
        study, first = self._study, self.first_runs[self._lane]
        unchecked = not consensus.expects_everything(study.workload, first)
        if unchecked and not consensus.consult_outside(study):
            if study.refusal:
                return None
            self.results_are_unchecked = not study.workload.is_executable
            unchecked = not consensus.ask_newest_release(study, self._lane, first)
        else:
            unchecked = False
        if not unchecked:
            self.head_start.begin(self._lane, first)
            self.head_start.settle(first)
            if symptom := self._judged():
                return symptom
            self.head_start.close()
        if symptom := not_finite.symptom(study, self._lane, first, judged=True):
            return symptom
        for experiment in (X.SYNC, X.TASK, X.NATIVE, X.VMVX):
            self._run_once(experiment)
        if unchecked:
            voters = list(self.first_runs.values())
            if symptom := self._sanitizers(variations.KERNEL_CHECKS):
                return symptom  # so what the lanes computed proves nothing
            self.tie = not consensus.vote(study, voters)
        return self._judged()

    def _judged(self) -> Symptom | None:
        """The first lane to fail, now that there may be a reference to hold them to."""
        symptoms = []
        for lane, run in self.first_runs.items():
            run.hold_to(self._study.workload)
            self._study.record(run.result.label, run)
            if run.result.status == "fail":
                symptoms.append(Symptom(run.result.label, lane, run))
        return next(iter(symptoms), None)

    def _sibling(self) -> tuple[Lane, LaneRun] | None:
        found = self._run_once(X.TASK if self._lane.hal_driver == "local-sync" else X.SYNC)
        on_cpu = self._lane.on_cpu
        return found if found and on_cpu and found[1].result.status == "pass" else None

    def _far_slower(self, first: LaneRun) -> Symptom | None:
        """A lane that progresses and never ends hangs, if its sibling is done at once."""
        if not (sibling := self._sibling()):
            return None
        seconds, waited = sibling[1].call_seconds, first.result.seconds
        if waited < max(_LEAST_HANG_SECONDS, seconds * _DRIVER_HANG_SLOWDOWN):
            return None
        message = f"It ran for over {waited:.0f} s, where {sibling[0].label} takes {seconds:.2g} s"
        hang = Finding(kind="hang", message=message, signature=signature("hang", "The runtime"))
        fail(first.result, hang)
        self._study.record(self._lane.label, first)
        return Symptom(self._lane.label, self._lane, first)

    def _overrun(self, first: LaneRun) -> Symptom | None:
        """A lane that runs out of memory may be growing without need."""
        ran_out = first.trial and first.result.findings[0].kind == "memory-limit"
        return self._peak_memory() if ran_out else None

    @property
    def _growth(self) -> memory.GrowthCheck:
        def run(name: str, lane: Lane, workload: Workload) -> LaneRun:
            allowance = study.seconds_left * _SIBLING_SHARE
            made = study.run(name, lane, workload=workload, allowance=allowance)
            if made.result.status == "fail" and name not in (memory.OVER_STEPS, memory.ONE_WORKER):
                study.set_aside(name, made)
            return made

        study = self._study
        return memory.GrowthCheck(study.workload, run, study.remark)

    def _peak_memory(self) -> Symptom | None:
        if not (sibling := self._sibling()):
            return None
        pair = [(self._lane, self.first_runs[self._lane]), sibling]
        (_, flat), (lane, run) = sorted(pair, key=lambda p: p[1].result.peak_memory or 0)
        if growth := self._growth.within_a_call(lane, run, flat):
            self._study.record(run.result.label, run)  # even if another lane shows it better
        return self._grown(growth)

    def _memory_over_steps(self) -> Symptom | None:
        lane, sibling = self._lane, self._sibling()
        growth = self._growth.over_the_rounds(lane, self.first_runs[lane], sibling and sibling[0])
        return self._grown(growth)

    def _grown(self, growth: memory.Growth | None) -> Symptom | None:
        if growth is None:
            return None
        self._study.record(growth.name, growth.run)
        return Symptom(growth.name, growth.lane, growth.run, growth.workload, growth.measure)

    def _rare_faults(self) -> Symptom | None:
        """What is left of the budget afterwards is for placing a fault that comes at the end."""
        seconds = self._study.seconds_left * _STRESS_SHARE
        if math.isinf(self._patience):
            return self.chance.search(seconds)
        left = self._began + self._patience - time.monotonic()
        seconds = min(seconds, max(left, self._patience * _LEAST_OF_PATIENCE))
        return self.chance.search(seconds, (), _ENOUGH_TRIALS, _ENOUGH_SWEEPS)

    def _sanitizers(self, experiments: Iterable[X] = variations.SANITIZER_LANES) -> Symptom | None:
        for experiment in experiments:
            sanitizer, driver = variations.SANITIZER_LANES[experiment]
            several = driver == "local-task" and sanitizer in self._study.runtimes
            found = self._run_once(experiment, _SANITIZED_RUNTIME_TRIALS if several else 1)
            if found and found[1].result.status == "fail":
                return Symptom(experiment, *found)
        return None
