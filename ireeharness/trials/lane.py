"""Runs a lane's trials, from compilation to its result. Every command does that through here."""

import math
import time
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

from ireeharness.engines.base import OnCall, Trial
from ireeharness.engines.select import choose, open_lane, pinned
from ireeharness.engines.setting import Setting
from ireeharness.errors import CannotTest, MachineTrouble
from ireeharness.host import cache, trouble
from ireeharness.host.child import Stop
from ireeharness.progress import activity
from ireeharness.results import Fault, Lane, LaneResult, Limits
from ireeharness.trials import judge
from ireeharness.trials.holds.loop import HeldLoop
from ireeharness.trials.loop import TrialLoop
from ireeharness.trials.summary import blank_result, fail, planned_result, summarize
from ireeharness.trials.tally import Tally
from ireeharness.units import count
from ireeharness.workload import Workload

INTERRUPTED = "It was interrupted."
_NOTHING_HELD = "No thread was held, so this pass says nothing of the hold. Run more trials."


@dataclass
class LaneRun:
    """What came of a lane's trials: the result for the report, and what experiments need."""

    result: LaneResult
    tally: Tally = field(default_factory=Tally)
    setting: Setting | None = None
    trial: Trial | None = None
    """One with the usual result, or else one that failed or was cut short. `None` if none began."""
    excuses: list[str] = field(default_factory=list)
    """The notes on how that trial differs from what a reference or another lane computed."""
    refusal: CannotTest | None = None
    interrupted: bool = False

    @classmethod
    def of(cls, loop: TrialLoop, tally: Tally, lane: Lane) -> "LaneRun":
        """For trials that the caller had a loop make."""
        run = cls(blank_result(lane), tally, loop.runner.setting, loop.typical, loop.excuses)
        run.count()
        run.result.lane = lane
        return run

    @contextmanager
    def running(self) -> Iterator[None]:
        """Records whatever ends the trials early, and then sums the tally up. Bad input raises."""
        began = time.monotonic()
        try:
            with cache.in_use(), trouble.recognized():
                yield
        except Fault as fault:
            fail(self.result, fault.finding)
        except CannotTest as error:
            self.refusal, self.result.reason = error, str(error)
        except KeyboardInterrupt:
            self.interrupted, self.result.reason = True, INTERRUPTED
        self.count()
        self.result.seconds = time.monotonic() - began

    def count(self) -> None:
        tally, reason = self.tally, self.result.reason or self.tally.skipped
        troubled = tally.machine_trouble or isinstance(self.refusal, MachineTrouble)
        if not tally.trials:
            self.result.reason, self.result.machine_trouble = reason, troubled
            return
        example = tally.example or self.result
        is_skip = troubled and not tally.failures
        noted = reason and not (self.interrupted or is_skip)
        early = [f"The trials ended early. {reason}"] if noted else []
        if example.lane and example.lane.holds and not (tally.failures or tally.sites[0]):
            early += [_NOTHING_HELD] if tally.modes.keys() <= {"holds"} else []
        self.result = example.replace(
            status="fail" if tally.failures else "skip" if is_skip else "pass",
            reason=reason if is_skip else None,
            machine_trouble=troubled,
            trials=tally.trials,
            failures=tally.failures,
            findings=tally.findings,
            notes=list(dict.fromkeys([*example.notes, *tally.notes, *early])),
        )

    def or_raise(self) -> Self:
        """Raises `CannotTest` for a skip."""
        if self.result.status == "skip":
            raise self.refusal or CannotTest(self.result.reason or "It did not finish")
        return self

    def discount(self, reason: str) -> None:
        """Makes a skip of it, where its outcome shows nothing."""
        result = self.result
        result.status, result.reason, result.findings = "skip", reason, []
        result.trials = result.failures = 0

    def hold_to(self, workload: Workload) -> None:
        """Judges a lane that has passed again, now that its workload has computed results."""
        if self.trial and self.setting and self.result.status == "pass":
            self.setting.stamps.require_unchanged()
            self.setting = replace(self.setting, workload=workload)
            judgement = judge.against_computed(self.setting, self.trial)
            self.excuses = judgement.notes(self.setting.lane.label)
            if judgement.fault:
                fail(self.result, judgement.fault)

    def agrees_with(self, other: "LaneRun", but_for_rounding: bool = True) -> bool:
        """Whether the two have results, and those are the same within their tolerance."""
        if not (
            self.setting
            and self.trial
            and self.trial.results
            and other.trial
            and other.trial.results
        ):
            return False
        found = judge.against_lane(self.setting, self.trial, other.trial, "it", ask=False)
        return not found.fault and (but_for_rounding or not found.excuses)

    @property
    def call_seconds(self) -> float:
        """How long one trial's calls took, without compilation and start-up where that is known."""
        trial = self.trial
        return sum(trial.seconds.values()) if trial and trial.seconds else self.result.seconds


def run_lane(
    workload: Workload,
    lane: Lane,
    limits: Limits,
    *,
    seed: int = 0,
    trials: int = 1,
    seconds: float = math.inf,
    allowance: float | None = None,
    fail_fast: bool = False,
    fresh: bool = False,
    same_seed: bool = False,
    right: Trial | None = None,
    on_call: OnCall | None = None,
    keep_partial: bool = False,
    known_hangs: Set[Stop] = frozenset(),
) -> LaneRun:
    """Runs the seeds from `seed` on, or that one again and again, from once up to `trials` times.

    No trial starts later than `seconds` after the compilation, and `allowance` stops one midway.
    `fresh` gives each a process of its own. `right` has the known bits, in place of a vote. Only
    bad input and Ctrl-C raise; with `keep_partial`, Ctrl-C returns what was finished.
    `known_hangs` were proven in a like lane.
    """
    run, loop, doing = LaneRun(blank_result(lane)), None, f"Running {lane.label}"

    def follow(index: int, trial: Trial) -> None:
        update(f"{doing}: {index + 1} of {len(workload.calls)} calls done")
        if on_call:
            on_call(index, trial)

    with run.running():
        engine = choose(workload, lane)
        run.result = planned_result(workload, pinned(workload, lane, engine))
        with (
            open_lane(workload, lane, limits, engine, allowance) as runner,
            activity(doing) as update,
        ):
            run.setting = runner.setting
            run.setting.pace.hangs |= known_hangs
            loop = (HeldLoop if lane.holds else TrialLoop)(
                runner, fresh=fresh, right=right, on_call=follow if trials == 1 else None
            )
            until = min(time.monotonic() + seconds, limits.deadline or math.inf)
            numbers = range(seed, seed + max(1, trials))
            for part in loop.run(numbers, until, closing=True, seed=seed if same_seed else None):
                tally = run.tally = run.tally + part
                update(f"{doing}: {tally.failures:,} of {count(tally.trials, 'trial')} failed")
                if fail_fast and tally.has_failed:
                    break
    if run.interrupted and not keep_partial:
        raise KeyboardInterrupt
    if loop:
        run.trial, run.excuses = loop.typical, loop.excuses
        if trials == 1 and run.tally.example:  # there a finding counts its reports, not its trials
            run.result.findings = run.tally.example.findings
        elif run.trial and not run.tally.trials:  # the calls that it finished are still of use
            run.trial.skipped = run.result.reason
            if run.result.machine_trouble:
                run.trial.findings = []
            run.result = summarize(loop.runner, run.trial).replace(
                seconds=run.result.seconds, machine_trouble=run.result.machine_trouble
            )
    return run
