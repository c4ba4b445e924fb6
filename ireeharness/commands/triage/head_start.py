"""Looks for a large program's wrong op beside the experiments that find the layer.

Both are mostly compilations, each of which keeps little more than one core busy.
"""

import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ireeharness.commands.triage import variations
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.investigation import Investigation
from ireeharness.culprits.ops import find
from ireeharness.culprits.search import Failure, Lead
from ireeharness.engines.select import prepare
from ireeharness.errors import HarnessError
from ireeharness.host import stopping, trouble
from ireeharness.results import Fault, Finding, Lane
from ireeharness.trials import judge
from ireeharness.trials.lane import LaneRun

SHARE_FOR_THE_OP = 0.8
"""Of the remaining budget."""

# An experiment that needs the same module waits for it, so each gets only a share of the time.
_SHARE_AHEAD = 0.25
_MANY_DISPATCHES = 20

Found = tuple[Lead, Failure | None]
"""As from `find.wrong_op_alone`."""


def is_large(run: LaneRun) -> bool:
    statistics = run.setting.statistics if run.setting else None
    return bool(statistics and statistics.dispatches > _MANY_DISPATCHES)


class HeadStart:
    def __init__(self, study: Investigation) -> None:
        self._study, self._thread = study, stopping.CancellableThreads(1)
        self._begun: tuple[Failure, Future[Found]] | None = None
        self._proof = Future[None]()

    def begin(self, lane: Lane, run: LaneRun) -> None:
        """If the run's results look wrong. They may yet turn out to be legal."""
        study = self._study
        if not (run.setting and run.trial and is_large(run)):
            return
        if run.result.findings:
            finding: Finding | None = run.result.findings[0]
        else:
            setting = replace(run.setting, workload=study.workload)
            finding = judge.against_computed(setting, run.trial, ask=False).fault
        if finding is None or finding.kind != "wrong-result":
            return
        failure = Failure(study.workload, lane, study.limits_for(lane, study.seconds_left), finding)
        until = time.monotonic() + study.seconds_left * SHARE_FOR_THE_OP

        def prove() -> None:
            if not self._proof.done():
                self._proof.set_result(None)

        def search() -> Found:
            with stopping.within(until - time.monotonic()), trouble.recognized():
                return find.wrong_op_alone(failure, on_proof=prove)

        self._begun = failure, self._thread.submit(search)
        self._thread.submit(self._compile_ahead, failure, until)

    def _compile_ahead(self, failure: Failure, until: float) -> None:
        """Leaves in the cache what the rules will ask for, from the last on, as they may have begun
        with the first. They meet any error again themselves.
        """
        workload, runtimes = failure.workload, self._study.runtimes
        for experiment in (X.VMVX, X.ASAN_SYNC):
            seconds = (until - time.monotonic()) * _SHARE_AHEAD
            with stopping.within(seconds), suppress(HarnessError, Fault, variations.NotApplicable):
                for lane in variations.lanes(experiment, workload, failure.lane, runtimes):
                    prepare(workload, lane, failure.limits_now)

    def settle(self, run: LaneRun) -> None:
        """Waits until the reference has said whether the run's results are legal, which it then
        remembers, or until an op is shown to be wrong by itself, which makes that needless.
        """
        study, trial = self._study, run.trial
        if not (self._begun and run.setting and trial):
            return
        setting, seconds = replace(run.setting, workload=study.workload), study.seconds_left

        def ask() -> None:
            with stopping.within(seconds):
                judge.against_computed(setting, trial)

        thread = stopping.CancellableThreads(1)
        try:
            either: list[Future[Any]] = [thread.submit(ask), self._proof]
            done = stopping.wait_for_any(either)
        finally:
            thread.cancel()
        if either[0] not in done:
            study.workload = judge.showing_wrong(study.workload, trial, self._begun[0].finding)

    def result(self, failure: Failure) -> Found | None:
        """What it finds of that very failure. `None` unless that has an op."""
        if self._begun is None:
            return None
        begun, future = self._begun
        same = [(f.lane, f.finding.signature, f.finding.call) for f in (begun, failure)]
        if same[0] != same[1]:
            self.close()
            return None
        return found if (found := future.result())[0].profile else None

    def close(self) -> None:
        self._begun = None
        self._thread.cancel()
