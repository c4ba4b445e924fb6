"""Everything that an engine is given: a workload, compiled and checked, and its lane."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ireeharness.compiler.compile import Compiled, Statistics
from ireeharness.compiler.probe_plan import ProbePlan
from ireeharness.engines.kinds import Engine
from ireeharness.host import releases
from ireeharness.host.stamps import Stamps
from ireeharness.host.watchdog import Pace, Watchdog
from ireeharness.results import Lane, Limits
from ireeharness.workload import Workload
from ireeharness.workload.binding import BoundCall

# How long a call may run without any sign of progress. The worst that IREE does to a small input
# is its quadratic sort, which takes 3 s for 160 KB. Large inputs go by at far more than 10 MB/s.
_BASE_SECONDS = 30.0
_SMALL_BYTES_PER_SECOND, _MOST_FOR_SMALL = 20e3, 600.0
_LARGE_BYTES_PER_SECOND = 10e6

# How much slower than native code things run, rounded well up.
_SLOWDOWN = {"vmvx": 50, "asan": 10, "tsan": 30, "launcher": 10}

# Without the probe we cannot see progress, so a long loop looks like a stuck one.
_WITHOUT_PROGRESS = 4

# A user's own program gives no sign of its size.
_PROGRAM_SECONDS = 600.0

_KEEP_HEAP = ":".join(
    f"glibc.malloc.{setting}"
    for setting in ("mmap_max=0", "trim_threshold=0x7fffffffffff", "arena_max=1", "hugetlb=1")
)


@dataclass(frozen=True)
class Setting:
    workload: Workload
    lane: Lane
    """With its engine and backend filled in."""
    engine: Engine
    limits: Limits
    compiled: Compiled | None
    """`None` for the user's own program."""
    calls: tuple[BoundCall, ...]
    probe: ProbePlan | None
    notes: tuple[str, ...] = ()
    pace: Pace = field(default_factory=Pace)
    """What its trials have shown so far, on any runner."""
    stamps: Stamps = field(default_factory=Stamps)
    """Of the files that its trials read."""

    @property
    def modules(self) -> tuple[Path, ...]:
        """All that the runtime loads, in order."""
        if self.compiled is None:
            return ()
        return *filter(None, [self.compiled.checker]), *self.compiled.modules

    @property
    def statistics(self) -> Statistics | None:
        return self.compiled.statistics if self.compiled else None

    @property
    def is_stateless(self) -> bool:
        """Only where that is known."""
        return bool(self.statistics and self.statistics.stateless)

    @property
    def runtime_release(self) -> releases.Release:
        return releases.get(self.lane.iree_runtime or self.lane.iree)

    @property
    def environment(self) -> dict[str, str]:
        keep = self.workload.keep_heap and self.lane.sanitizer == "plain"
        return {"GLIBC_TUNABLES": _KEEP_HEAP} if keep else {}

    def watchdog(self, calls_at_once: int = 1) -> Watchdog:
        """`calls_at_once` is for an engine that cannot see where one call ends."""
        timeout = self.limits.timeout and self.limits.timeout * calls_at_once
        # A GPU works while its host sleeps, and a user's program may sleep on purpose.
        may_idle = not self.lane.on_cpu or self.compiled is None
        return Watchdog(
            self._patience * calls_at_once,
            timeout,
            self.limits.deadline,
            may_idle,
            pace=self.pace,
            sees_progress=self.probe is not None and self.compiled is not None,
        )

    @cached_property
    def _patience(self) -> float:
        if self.compiled is None:
            return _PROGRAM_SECONDS
        files = [*self.modules, *(path for _, path in self.workload.parameters)]
        size = sum(path.stat().st_size for path in files)
        size += max(call.input_bytes for call in self.calls) + self.workload.least_memory
        size += self.statistics.scratch_bytes if self.statistics else 0
        seconds = _BASE_SECONDS + min(size / _SMALL_BYTES_PER_SECOND, _MOST_FOR_SMALL)
        seconds += size / _LARGE_BYTES_PER_SECOND
        return seconds * slowdown(self.lane) * (1 if self.probe else _WITHOUT_PROGRESS)


def slowdown(lane: Lane) -> int:
    """How many times slower than plain native code the lane may rightly be."""
    traits = (lane.target_backend, lane.sanitizer, "launcher" if lane.launcher else "")
    return math.prod(_SLOWDOWN.get(trait, 1) for trait in traits)
