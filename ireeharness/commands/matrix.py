"""`matrix`: drivers and sanitizers, run side by side and compared."""

from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import product
from typing import NamedTuple

import msgspec

from ireeharness.engines.base import Trial, wrong_result
from ireeharness.engines.setting import Setting
from ireeharness.host import child, machine
from ireeharness.results.lane import CPU_DRIVERS, SANITIZERS, Lane, Limits, Sanitizer
from ireeharness.results.report import LaneResult, Report
from ireeharness.trials import judge
from ireeharness.trials.lane import (
    INTERRUPTED,
    Outcome,
    attempt_among_others,
    blank_result,
    fail,
)
from ireeharness.workload.spec import Workload

# A lane's memory over the plain lane's: shadow memory, red zones and quarantine.
_MEMORY_FACTOR = {"plain": 1, "asan": 3, "tsan": 7}
_COMPILER_MEMORY = 1 << 30


class _Ran(NamedTuple):
    setting: Setting
    trial: Trial
    result: LaneResult

    def fail(self, found: judge.Difference, against: str) -> None:
        finding = wrong_result(self.setting, found.call, found.result, found.mismatch, against)
        fail(self.result, finding)
        self.result.agrees = None


def matrix(
    workload: Workload,
    lane: Lane | None = None,
    limits: Limits | None = None,
    *,
    drivers: Sequence[str] = CPU_DRIVERS,
    sanitizers: Sequence[Sanitizer] = SANITIZERS,
    runtimes: Mapping[Sanitizer, str] | None = None,
    seed: int = 0,
) -> Report:
    """Runs `lane` with each driver and sanitizer. `runtimes` has the user's own, by flavour."""
    base, runtimes = lane or Lane(), runtimes or {}
    if workload.arguments is not None:
        drivers, sanitizers = [base.driver], [base.sanitizer]  # both are built into the program
    lanes = [
        msgspec.structs.replace(base, driver=d, sanitizer=s, runtime=runtimes.get(s))
        for s, d in product(dict.fromkeys(sanitizers), dict.fromkeys(drivers))
    ]
    outcomes = run_together(workload, lanes, limits or Limits(), seed)
    interrupted = any(outcome.interrupted for outcome in outcomes)
    try:
        if not interrupted:
            _compare(workload, outcomes)
    except KeyboardInterrupt:
        interrupted = True
    order = list(dict.fromkeys(drivers))
    results = sorted((o.result for o in outcomes), key=lambda result: order.index(result.driver))
    return Report(command="matrix", workload=workload.name, lanes=results, interrupted=interrupted)


def run_together(
    workload: Workload, lanes: Sequence[Lane], limits: Limits, seed: int = 0
) -> list[Outcome]:
    """One trial of each lane, as many at once as the cores and the memory allow."""
    outcomes = {
        0: attempt_among_others(workload, lanes[0], limits, seed)
    }  # alone, to learn what a lane needs
    unit = (outcomes[0].result.peak_memory or 0) / _MEMORY_FACTOR[lanes[0].sanitizer]
    needs = [max(unit * _MEMORY_FACTOR[lane.sanitizer], _COMPILER_MEMORY) for lane in lanes]
    waiting = [] if outcomes[0].interrupted else list(range(1, len(lanes)))
    free = machine.usable_memory()
    running: dict[Future[Outcome], int] = {}
    with ThreadPoolExecutor(machine.cores()) as pool:
        try:
            while waiting or running:
                taken = sum(needs[index] for index in running.values())
                fits = [i for i in waiting if not running or taken + needs[i] <= free]
                if fits and len(running) < machine.cores():
                    waiting.remove(fits[0])
                    job = pool.submit(attempt_among_others, workload, lanes[fits[0]], limits, seed)
                    running[job] = fits[0]
                    continue
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    outcomes[running.pop(future)] = future.result()
        except KeyboardInterrupt:
            with child.cancelling():
                outcomes |= {index: future.result() for future, index in running.items()}
        except BaseException:
            with child.cancelling():
                wait(running)
            raise
    return [outcomes.get(index) or _never_started(lane) for index, lane in enumerate(lanes)]


def _never_started(lane: Lane) -> Outcome:
    result = blank_result(lane)
    result.reason = INTERRUPTED
    return Outcome(result, interrupted=True)


def _compare(workload: Workload, outcomes: Sequence[Outcome]) -> None:
    """Holds lanes of one module to each other bit for bit, and then the modules by tolerance."""
    groups: list[list[_Ran]] = []
    for outcome in outcomes:
        if not (outcome.trial and outcome.setting and outcome.result.status == "pass"):
            continue
        ran = _Ran(outcome.setting, outcome.trial, outcome.result)
        group = next((g for g in groups if judge.same_module(ran.setting, g[0].setting)), None)
        if group is None:
            groups.append([ran])
            continue
        first = group[0]
        found = next(
            judge.differences(workload, ran.trial.results, first.trial.results, True), None
        )
        if found:
            ran.fail(found, f"{first.result.label} (the same module)")
        elif ran.trial.results:
            ran.result.agrees = f"bitwise with {first.result.label}"
            group.append(ran)
    for group in groups[1:]:
        _compare_modules(group, groups[0])


def _compare_modules(group: Sequence[_Ran], standards: Sequence[_Ran]) -> None:
    ours, standard = group[0], standards[0]
    notes: list[str] = []
    found = judge.first_real(
        ours.setting, ours.trial, standard.trial.results, notes, expected_by=standard.setting.lane
    )
    label = standard.result.label
    ours.result.notes += [
        f"{ours.result.label} differs from {label}, which is no fault: {n}" for n in notes
    ]
    if found:
        for ran in standards if found.theirs else group:
            if ran.result.status == "pass":
                ran.fail(found, ours.result.label if found.theirs else label)
    elif not notes:
        ours.result.agrees = f"within tolerance with {label}"
