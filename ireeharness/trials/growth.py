"""Looks for memory growth, which no single trial shows: it takes a sibling lane or more steps."""

from msgspec.structs import replace

from ireeharness.results.finding import Finding
from ireeharness.results.lane import Lane, Limits
from ireeharness.trials import memory
from ireeharness.trials.lane import Outcome, attempt, fail
from ireeharness.units import format_size
from ireeharness.workload.spec import Workload

_SECONDS, _LEAST_ROUNDS, _MOST_ROUNDS, _RESULT_BYTES = 3.0, 16, 4000, 256 << 20


def attempt_measured(workload: Workload, lane: Lane, limits: Limits, seed: int) -> Outcome:
    """One trial, which also fails if its memory grows."""
    outcome = attempt(workload, lane, limits, seed)
    if outcome.result.status == "pass":
        finding = _within_a_call(workload, lane, limits, outcome)
        if finding := finding or _over_the_calls(workload, lane, limits, outcome):
            fail(outcome.result, finding)
    return outcome


def _passing(workload: Workload, lane: Lane, limits: Limits) -> Outcome | None:
    outcome = attempt(workload, lane, limits)
    if outcome.interrupted:
        raise KeyboardInterrupt
    return outcome if outcome.result.status == "pass" else None


def _within_a_call(workload: Workload, lane: Lane, limits: Limits, own: Outcome) -> Finding | None:
    driver = "local-task" if lane.driver == "local-sync" else "local-sync"
    other = replace(lane, driver=driver, backend=lane.target_backend)
    sibling = _passing(workload, other, limits) if lane.hal_driver.startswith("local-") else None
    peak, floor = own.result.peak_memory, sibling and sibling.result.peak_memory
    if peak and floor and memory.outgrows(peak, floor):
        return memory.within_a_call(lane.label, peak, driver, floor)
    return None


def _over_the_calls(workload: Workload, lane: Lane, limits: Limits, own: Outcome) -> Finding | None:
    if not (own.trial and own.trial.resident_bytes):
        return None
    size = sum(value.array.nbytes for values in own.trial.results.values() for value in values)
    seconds = sum(own.trial.seconds.values()) + 1e-4
    rounds = min(_MOST_ROUNDS, int(_SECONDS / seconds), _RESULT_BYTES // (size + 1))
    if rounds < _LEAST_ROUNDS:
        return None
    long = _passing(memory.repeated(workload, rounds), lane, limits)
    resident = list(long.trial.resident_bytes.values()) if long and long.trial else []
    calls = sum(call.role != "state" for call in workload.calls)
    if rise := memory.growth_per_round(resident[:: max(1, calls)]):
        return memory.finding(
            f"Memory grows by {format_size(rise)} each time that the calls are made"
        )
    return None
