"""Looks for memory growth, which no single trial shows: it takes a sibling lane or more rounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ireeharness.engines.select import choose, resolve
from ireeharness.errors import CannotTest
from ireeharness.results import Finding, Lane, Limits, Status
from ireeharness.results.signature import signature
from ireeharness.trials.lane import LaneRun, run_lane
from ireeharness.trials.summary import fail
from ireeharness.units import format_size
from ireeharness.workload import Input, Value, Workload
from ireeharness.workload.options import MAX_CALLS

OVER_STEPS = "memory over steps"
ONE_WORKER = "memory on one worker"
_IN_A_CALL = "memory within a call"

# Drivers differ by their workers' stacks and pools, which take a few MiB.
_NOISE = 48 << 20
# Growth varies with the schedule, so a loop that is this near to that, on either side, is in doubt.
_DOUBT = 36 << 20
# A worker with IREE loaded and nothing to do.
_IDLE = 48 << 20
# local-task may hold the scratch memory of a few submissions at once, where local-sync holds one.
_SUBMISSIONS_IN_FLIGHT = 3

# Over the steps, the allocator settles in the first half. After that a leak adds this much in all.
_LEAK = 2 << 20

# A whole number from this size on may be a trip count, and is scaled down by the second.
# Growth that depends on the schedule varies severalfold from run to run, so the step is large.
_LEAST_COUNT, _SCALE_DOWN = 100, 16
_SECONDS, _LEAST_ROUNDS, _MOST_ROUNDS, _RESULT_BYTES = 3.0, 16, 4000, 256 << 20


# A program need not be made for repeating: it may refuse a call, or fill the memory with its state.
_OF_REPEATING = ("error", "memory-limit")


class _Failed(Exception):
    pass


@dataclass(frozen=True)
class Growth:
    name: str
    """Of the experiment that showed it."""
    lane: Lane
    run: LaneRun
    """It has the finding."""
    measure: Callable[[LaneRun], None] | None
    """Gives the finding to another run, if that grows too. `None` for a fault met on the way."""
    workload: Workload | None = None
    """If it takes another than the user's to show it."""


@dataclass(frozen=True)
class GrowthCheck:
    """Runs the further experiments through `run`, and tells `remark` of those that find nothing."""

    workload: Workload
    run: Callable[[str, Lane, Workload], LaneRun]
    remark: Callable[[str, Status, str], None] = lambda *_: None

    def within_a_call(self, lane: Lane, own: LaneRun, sibling: LaneRun) -> Growth | None:
        """A peak far above that of the other driver, which falls with the iterations."""
        floor, peak = sibling.result.peak_memory or 0, own.result.peak_memory or 0
        fewer = _with_fewer_iterations(self.workload)
        if not floor:
            return None

        def measure(run: LaneRun) -> None:
            if outgrows(used := run.result.peak_memory or 0, floor):
                needs = f"{sibling.result.label} needs {format_size(floor)}"
                _fail(run, f"{run.result.label} grows to {format_size(used)}, where {needs}")

        growth = Growth(own.result.label, lane, own, measure)
        in_doubt = fewer and outgrows(peak + _DOUBT, floor) and not outgrows(peak - _DOUBT, floor)
        if in_doubt and (alone := self._on_one_worker(lane)):
            if alone.run.result.status == "fail":
                return alone
            if outgrows(more := alone.run.result.peak_memory or 0, floor) and more > peak:
                growth, peak = replace(alone, measure=measure), more
        if not outgrows(peak, floor):
            if in_doubt:
                excess = f"{own.result.label} took {format_size(peak - floor)} more memory"
                advice = "which is too little to tell. Try it with more iterations."
                self.remark(_IN_A_CALL, "skip", f"{excess} than {sibling.result.label}, {advice}")
            return None
        if fewer:
            name = f"1/{_SCALE_DOWN} of the iterations"
            scaled = self.run(name, growth.lane, fewer).result
            if scaled.status == "pass" and scaled.peak_memory:
                sizes = f"{format_size(scaled.peak_memory)}, against {format_size(peak)} for all"
                self.remark(name, "pass", sizes)
                if not follows_the_count(peak, scaled.peak_memory, floor):
                    return None
        measure(own)
        if growth.run is not own:
            measure(growth.run)
        return growth

    def _on_one_worker(self, lane: Lane) -> Growth | None:
        """Work that is queued takes memory, and piles up as far as the workers lag the caller.

        A number of workers that the user chose is left alone, as a search may be about it.
        """
        if lane.hal_driver != "local-task" or lane.workers:
            return None
        run = self.run(ONE_WORKER, lane := lane.replace(workers=1), self.workload)
        result = run.result
        too_slow = any(finding.details.get("stopped") == "timeout" for finding in result.findings)
        if too_slow or result.status == "skip":
            self.remark(ONE_WORKER, "skip", result.reason or "One worker outlasts --timeout.")
            return None
        if result.status == "pass":
            self.remark(ONE_WORKER, "pass", f"a peak of {format_size(result.peak_memory or 0)}")
        return Growth(ONE_WORKER, lane, run, None)

    def over_the_rounds(self, lane: Lane, own: LaneRun, sibling: Lane | None) -> Growth | None:
        """A steady rise as the calls are repeated, which the program's state does not explain."""
        if self.workload.is_executable or not (own.trial and own.setting):
            return None
        # Repeated calls may go to another engine than one call does.
        engine = choose(_repeated(self.workload, 2), lane)
        if not own.trial.resident_bytes and engine is not own.setting.engine:
            own = self.run(OVER_STEPS, lane.replace(engine=engine.name), self.workload)
            if own.result.status == "fail":
                return Growth(OVER_STEPS, lane, own, None, _repeated(self.workload, 2))
        if not (own.trial and own.trial.resident_bytes and own.setting):
            unseen = f"The {engine.name} engine does not show the memory between calls."
            self.remark(OVER_STEPS, "skip", own.result.reason or unseen)
            return None
        calls = [i for i in own.trial.results if self.workload.calls[i].role != "state"]
        size = sum(value.array.nbytes for i in calls for value in own.trial.results[i])
        seconds = sum(own.trial.seconds[i] for i in calls) + 2e-4 * len(calls)
        rounds = min(_MOST_ROUNDS, int(_SECONDS / seconds), _RESULT_BYTES // (size + 1))
        if rounds < _LEAST_ROUNDS:
            self.remark(OVER_STEPS, "skip", "The calls are too long or too large to repeat.")
            return None
        workload = _repeated(self.workload, rounds)

        def measure(run: LaneRun) -> None:
            resident = list(run.trial.resident_bytes.values()) if run.trial else []
            if rise := growth_per_round(resident[:: len(calls)]):
                _fail(run, f"Memory grows by {format_size(rise)} each time that the calls are made")

        def grows(lane: Lane) -> LaneRun | None:
            run = self.run(OVER_STEPS, lane, workload)
            if any(
                f.kind not in _OF_REPEATING or f.site == "scheduler" for f in run.result.findings
            ):
                raise _Failed(run)
            if run.result.status != "pass":
                told = (f"The calls cannot be repeated: {f.message}" for f in run.result.findings)
                raise CannotTest(run.result.reason or next(told))
            measure(run)
            return run if run.result.findings else None

        has_state = not own.setting.is_stateless
        try:
            if (growing := grows(lane)) and has_state and (not sibling or grows(sibling)):
                raise CannotTest("It grows on every driver, as the program's own state may need")
        except _Failed as failed:
            return Growth(OVER_STEPS, lane, failed.args[0], None, workload)
        except CannotTest as error:
            self.remark(OVER_STEPS, "skip", str(error))
            return None
        if not growing:
            self.remark(OVER_STEPS, "pass", f"flat over {rounds:,} rounds of the calls")
        return Growth(OVER_STEPS, lane, growing, measure, workload) if growing else None


def run_and_measure(workload: Workload, lane: Lane, limits: Limits, seed: int) -> LaneRun:
    """One trial, which also fails if its memory grows."""
    own = run_lane(workload, lane, limits, seed=seed)
    if own.result.status != "pass":
        return own
    check = GrowthCheck(workload, lambda _, other, calls: run_lane(calls, other, limits))
    driver = "local-task" if lane.hal_driver == "local-sync" else "local-sync"
    other = resolve(workload, lane).on_driver(driver)
    sibling = run_lane(workload, other, limits) if lane.on_cpu else None
    passed = sibling is not None and sibling.result.status == "pass"
    growth = check.within_a_call(lane, own, sibling) if sibling and passed else None
    growth = growth or check.over_the_rounds(lane, own, other if passed else None)
    if growth and not own.result.findings:
        fail(own.result, growth.run.result.findings[0])
    return own


def outgrows(peak: int, sibling_peak: int) -> bool:
    """Whether one driver's peak is beyond what another's explains."""
    own_needs = max(0, sibling_peak - _IDLE)
    return peak - sibling_peak > _NOISE + own_needs * (_SUBMISSIONS_IN_FLIGHT - 1)


def follows_the_count(peak: int, scaled_peak: int, sibling_peak: int) -> bool:
    """Whether the excess falls with the iterations, rather than being a fixed cost."""
    return scaled_peak - sibling_peak < (peak - sibling_peak) * 0.75


def growth_per_round(resident: Sequence[int]) -> float:
    """The bytes that each round adds, or 0 unless memory rises all through the second half."""
    settled = resident[len(resident) // 2 :]
    if len(settled) < 8:
        return 0.0
    floors = [min(quarter) for quarter in np.array_split(np.array(settled), 4)]
    rise = float(floors[-1] - floors[0])
    steady = all(later - earlier > rise / 12 for earlier, later in pairwise(floors))
    return rise / (len(settled) * 0.75) if steady and rise > _LEAK else 0.0


def _fail(run: LaneRun, message: str) -> None:
    finding = Finding(kind="memory-growth", message=message, signature=signature("memory-growth"))
    fail(run.result, finding)


def _with_fewer_iterations(workload: Workload) -> Workload | None:
    """The workload with its whole-number arguments scaled down. `None` if it has none."""

    def scaled(given: Input) -> Input:
        if not isinstance(given, Value) or given.array.shape or given.array.dtype.kind not in "iu":
            return given
        fewer = replace(given, array=np.asarray(given.array // _SCALE_DOWN), text="")
        return fewer if int(given.array) >= _LEAST_COUNT else given

    whole = workload.unchecked()
    calls = tuple(replace(call, inputs=tuple(map(scaled, call.inputs))) for call in whole.calls)
    return None if calls == whole.calls else replace(workload, calls=calls)


def _repeated(workload: Workload, rounds: int) -> Workload:
    """The workload's calls, again and again on one context, unchecked."""
    kept = [index for index, call in enumerate(workload.calls) if call.role != "state"]
    calls = []
    for turn in range(min(rounds, MAX_CALLS // max(1, len(kept)))):
        place = {old: turn * len(kept) + new for new, old in enumerate(kept)}
        calls += [workload.calls[index].renumbered(place).unchecked() for index in kept]
    return replace(workload, calls=tuple(calls), stop_below=None, keep_heap=False)
