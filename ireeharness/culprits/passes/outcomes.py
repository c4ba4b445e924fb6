"""Says what comes of the failing calls when the program is compiled in another way."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ireeharness.compiler import flags as compile_flags
from ireeharness.compiler.compile import compile_workload
from ireeharness.culprits.halving import Outcome
from ireeharness.culprits.search import Failure
from ireeharness.engines.kinds import TOOL
from ireeharness.host import stopping
from ireeharness.results import Finding, Lane
from ireeharness.results.lane import EngineName
from ireeharness.trials.sameness import across_releases

# Without a pass, the compiler or the module may never end. This is how long one may try.
_LEAST_PATIENCE, _PATIENT_TRIALS = 15.0, 10


class Outcomes:
    """The failure's workload must expect the right results."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure
        self.cost = 0.0
        """The most seconds that one compilation and run has been seen to need."""
        # The reference cannot read IR from the middle of a compilation, so it excuses nothing.
        self._workload = replace(failure.workload, reference=None)
        if failure.workload.companions:
            compiled = compile_workload(failure.workload, failure.lane, failure.limits_now)
            self._workload = replace(self._workload, companions=compiled.modules[:-1])
        # The tool starts several times faster than a worker, but it cannot make every call.
        self._engine: EngineName | None = TOOL.name
        if self.of() is not Outcome.SAME:
            self._engine = None

    def of(
        self, program: Path | None = None, flags: Sequence[str] = (), lane: Lane | None = None
    ) -> Outcome:
        """With these in place of the failure's own. Raises `OutOfTime` at the deadline."""
        lane = lane or self.failure.lane
        flags = compile_flags.override(lane.compile_flags, flags)
        lane = lane.replace(compile_flags=tuple(flags), engine=self._engine or lane.engine)
        workload = replace(self._workload, program=program or self._workload.program)
        with self.patience():
            result = self.failure.run(workload, lane).result
        if result.status == "pass":
            return Outcome.RIGHT
        stopping.check_deadline()
        is_same = _mark(self.failure.finding) in map(_mark, result.findings)
        return Outcome.SAME if is_same else Outcome.UNKNOWN

    @contextmanager
    def timed(self, trials: int = 1) -> Iterator[None]:
        """For work that takes about as long as so many compilations and runs."""
        began = time.monotonic()
        yield
        self.cost = max(self.cost, (time.monotonic() - began) / trials)

    @contextmanager
    def patience(self) -> Iterator[None]:
        """Bounds one experiment, once it is known how long a sound one takes."""
        stopping.check_deadline()
        patience = _LEAST_PATIENCE + _PATIENT_TRIALS * self.cost
        with stopping.within(patience if self.cost else stopping.seconds_left()):
            yield

    def can_afford(self, trials: int) -> bool:
        return trials * self.cost <= stopping.seconds_left()


def _mark(finding: Finding) -> tuple[object, ...]:
    details = finding.details
    return across_releases(finding), details.get("output"), details.get("first_index")
