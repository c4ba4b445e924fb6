"""Looks for a large program's wrong op beside the experiments that find the layer.

Both are mostly compilations, each of which keeps little more than one core busy.
"""

import time
from concurrent.futures import Future
from dataclasses import replace

from ireeharness.commands.triage.investigation import Investigation
from ireeharness.culprits import wrong_result
from ireeharness.culprits.search import Failure, Lead
from ireeharness.host import stopping, trouble
from ireeharness.results import Lane
from ireeharness.trials import judge
from ireeharness.trials.lane import LaneRun


class HeadStart:
    def __init__(self, study: Investigation) -> None:
        self._study, self._thread = study, stopping.CancellableThreads(1)
        self._begun: tuple[Failure, Future[tuple[Lead, Lead | None]]] | None = None

    def begin(self, lane: Lane, run: LaneRun) -> None:
        """If the run's results look wrong. They may yet turn out to be legal."""
        study = self._study
        if not (run.setting and run.trial and wrong_result.is_large(run)):
            return
        setting = replace(run.setting, workload=study.workload)
        findings = [*run.result.findings, judge.against_computed(setting, run.trial, False).fault]
        if (finding := findings[0]) is None or finding.kind != "wrong-result":
            return
        failure = Failure(study.workload, lane, study.limits_for(lane, study.seconds_left), finding)
        until = time.monotonic() + study.seconds_left

        def search() -> tuple[Lead, Lead | None]:
            with stopping.within(until - time.monotonic()), trouble.recognized():
                return wrong_result.in_a_large_program(failure)

        self._begun = failure, self._thread.submit(search)

    def leads(self, failure: Failure) -> tuple[Lead, Lead | None] | None:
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
        self._thread.cancel()
