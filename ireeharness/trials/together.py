"""Runs one trial of each of many lanes, side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future

from ireeharness.compiler.probe_plan import FlavourMismatch
from ireeharness.engines.select import resolve
from ireeharness.host import machine
from ireeharness.host.stopping import CancellableThreads, wait_for_any
from ireeharness.results import Lane, LaneResult, Limits
from ireeharness.trials.budget import Budget, waits_for
from ireeharness.trials.lane import INTERRUPTED, LaneRun, run_lane
from ireeharness.trials.summary import blank_result
from ireeharness.workload import Workload

# A lane's memory over the plain lane's: shadow memory, red zones and quarantine.
_MEMORY_FACTOR = {"plain": 1, "asan": 3, "tsan": 7}
_COMPILER_MEMORY = 1 << 30


def run_together(
    workload: Workload,
    lanes: Sequence[Lane],
    limits: Limits,
    seed: int = 0,
    seconds: float | None = None,
    on_lane: Callable[[LaneResult], None] | None = None,
) -> list[LaneRun]:
    """As many at once as the cores and the memory allow. Ctrl-C keeps what was finished.

    `seconds` is each lane's budget. `on_lane` is called in this thread as each one ends.
    """
    runs, budget = dict[int, LaneRun](), Budget(seconds)
    resolved = [resolve(workload, lane) for lane in lanes]

    def planned(index: int) -> Callable[[], LaneRun]:
        lane, refusal = lanes[index], budget.refusal(resolved[index])
        own, allowance = budget.bounds(resolved[index], limits)

        def run() -> LaneRun:
            if refusal:
                return LaneRun(blank_result(resolved[index], refusal))
            try:
                return run_lane(
                    workload, lane, own, seed=seed, allowance=allowance, keep_partial=True
                )
            except FlavourMismatch as error:  # a prebuilt module may suit the other lanes
                return LaneRun(blank_result(lane, str(error)))

        return run

    def ended(index: int, run: LaneRun) -> None:
        runs[index] = run
        if not run.interrupted:
            budget.learn(resolved[index], run)
            if on_lane:
                on_lane(run.result)

    def is_ready(index: int) -> bool:
        pending = (resolved[other] for other in range(len(lanes)) if other not in runs)
        return not any(waits_for(resolved[index], other) for other in pending)

    ended(0, planned(0)())  # alone, to learn what a lane needs
    unit = (runs[0].result.peak_memory or 0) / _MEMORY_FACTOR[lanes[0].sanitizer]
    needs = [max(unit * _MEMORY_FACTOR[lane.sanitizer], _COMPILER_MEMORY) for lane in lanes]
    waiting = [] if runs[0].interrupted else list(range(1, len(lanes)))
    free, threads = machine.usable_memory(), CancellableThreads(machine.cores())
    running: dict[Future[LaneRun], int] = {}
    try:
        while waiting or running:
            taken = sum(needs[index] for index in running.values())
            fits = [i for i in filter(is_ready, waiting) if not running or taken + needs[i] <= free]
            if fits and len(running) < machine.cores():
                waiting.remove(fits[0])
                running[threads.submit(planned(fits[0]))] = fits[0]
                continue
            for future in wait_for_any(running):
                ended(running.pop(future), future.result())
    except KeyboardInterrupt:
        pass
    finally:
        threads.cancel()
    runs |= {index: future.result() for future, index in running.items()}
    return [
        runs.get(index) or LaneRun(blank_result(lane, INTERRUPTED), interrupted=True)
        for index, lane in enumerate(lanes)
    ]
