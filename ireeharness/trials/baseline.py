"""Gives a workload expected results, so that a search can follow a silently wrong one."""

from dataclasses import replace

from ireeharness.errors import CannotTest
from ireeharness.results import Lane, Limits
from ireeharness.trials import judge
from ireeharness.trials.lane import run_lane
from ireeharness.workload import Workload

REFERENCE = "reference"
_REFERENCE_NAMES = (REFERENCE, "xla")


def held_to(workload: Workload, against: str | Lane | None, lane: Lane, limits: Limits) -> Workload:
    """`against` is `reference` for the workload's own, a driver for the lane, or another lane."""
    if against is None:
        return workload
    workload = replace(workload, stop_below=None)
    if against in _REFERENCE_NAMES:
        reference = judge.reference_of(workload)
        return judge.expecting(workload, reference.results(workload), reference.name, strict=True)
    if isinstance(against, str):
        against = lane.replace(driver=against, backend=None, chaos=False)
    run = run_lane(workload, against, limits)
    if run.result.status != "pass" or not run.trial:
        why = run.result.reason or run.result.findings[0].message
        raise CannotTest(
            f"There is nothing to compare with, as {against.label} does not pass: {why}"
        )
    return judge.expecting(workload, run.trial.results, against.label, strict=True)
