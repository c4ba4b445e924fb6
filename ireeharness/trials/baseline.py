"""Gives a workload its expected results, so that a search can follow a silently wrong one."""

from dataclasses import replace

import msgspec

from ireeharness.errors import CannotTest
from ireeharness.reference import xla
from ireeharness.results.lane import Lane, Limits
from ireeharness.trials.lane import attempt
from ireeharness.workload.compare import tolerance_of
from ireeharness.workload.spec import Results, Workload

XLA = "xla"

# Two sound compilations each stray from the exact result, and a sequence of steps compounds that.
_BETWEEN_MODULES = 10


def has_expected(workload: Workload) -> bool:
    return any(call.expected for call in workload.calls)


def without_expected(workload: Workload) -> Workload:
    return replace(workload, calls=tuple(replace(call, expected=()) for call in workload.calls))


def expecting(
    workload: Workload, against: str | Lane | None, lane: Lane, limits: Limits
) -> Workload:
    """`against` is `xla`, a driver in place of the lane's, or a lane. The user's values stay."""
    if against is None:
        return workload
    workload = replace(workload, stop_below=None)
    results = xla.results(workload) if against == XLA else _results(workload, against, lane, limits)
    calls = [
        replace(call, expected=call.expected or tuple(results.get(index, ())))
        for index, call in enumerate(workload.calls)
    ]
    tolerance = workload.tolerance
    if tolerance is None and len(calls) > 1:
        types = {value.dtype for values in results.values() for value in values}
        tolerance = max(map(tolerance_of, types), default=0) * _BETWEEN_MODULES or None
    return replace(workload, calls=tuple(calls), tolerance=tolerance)


def _results(workload: Workload, other: str | Lane, lane: Lane, limits: Limits) -> Results:
    if isinstance(other, str):
        other = msgspec.structs.replace(lane, driver=other, backend=None, chaos=False)
    outcome = attempt(workload, other, limits)
    if outcome.interrupted:
        raise KeyboardInterrupt
    if outcome.result.status != "pass" or not outcome.trial:
        why = outcome.result.reason or outcome.result.findings[0].message
        raise CannotTest(f"There is nothing to compare with, as {other.label} does not pass: {why}")
    return outcome.trial.results
