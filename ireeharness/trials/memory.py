"""Memory that grows where it has no reason to. The tests are pure functions of measurements."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ireeharness.results.finding import Finding
from ireeharness.results.signature import signature
from ireeharness.units import format_size
from ireeharness.workload.options import MAX_CALLS
from ireeharness.workload.spec import Workload
from ireeharness.workload.values import Value

# Drivers differ by their workers' stacks and pools, which take a few MiB.
_NOISE = 48 << 20
# A worker with IREE loaded and nothing to do.
_IDLE = 48 << 20
# local-task may hold the scratch memory of a few submissions at once, where local-sync holds one.
_SUBMISSIONS_IN_FLIGHT = 3

# Over the steps, the allocator settles in the first half. After that a leak adds this much in all.
_LEAK = 2 << 20

SCALE_DOWN = 4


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


def finding(message: str) -> Finding:
    return Finding(kind="memory-growth", message=message, signature=signature("memory-growth"))


def within_a_call(lane: str, peak: int, sibling: str, sibling_peak: int) -> Finding:
    return finding(
        f"{lane} grows to {format_size(peak)}, where {sibling} needs {format_size(sibling_peak)}"
    )


def with_fewer_iterations(workload: Workload) -> Workload | None:
    """The workload with its whole-number arguments, which may be trip counts, scaled down."""

    def is_count(given: object) -> bool:
        whole = (
            isinstance(given, Value) and not given.array.shape and given.array.dtype.kind in "iu"
        )
        return whole and isinstance(given, Value) and int(given.array) >= 100

    def scaled(given: Value) -> Value:
        return replace(given, array=np.asarray(given.array // SCALE_DOWN))

    if not any(is_count(given) for call in workload.calls for given in call.inputs):
        return None
    calls = tuple(
        replace(
            call,
            inputs=tuple(
                scaled(g) if isinstance(g, Value) and is_count(g) else g for g in call.inputs
            ),
            expected=(),
        )
        for call in workload.calls
    )
    return replace(workload, calls=calls)


def repeated(workload: Workload, rounds: int) -> Workload:
    """The workload's calls, again and again on one context, unchecked."""
    kept = [index for index, call in enumerate(workload.calls) if call.role != "state"]
    calls = []
    for turn in range(min(rounds, MAX_CALLS // max(1, len(kept)))):
        place = {old: turn * len(kept) + new for new, old in enumerate(kept)}
        calls += [replace(workload.calls[index].renumbered(place), expected=()) for index in kept]
    return replace(workload, calls=tuple(calls), stop_below=None, keep_heap=False)
