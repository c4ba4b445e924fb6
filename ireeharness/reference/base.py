"""What the references share: each is asked in a child, within a time, and its answers are kept."""

import functools
import importlib.metadata
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from ireeharness.errors import CannotTest
from ireeharness.host import cache, extras, stopping
from ireeharness.host.warm import call_in_warm_child
from ireeharness.reference.job import LARGE_RESULT, Arrays, Job, contents
from ireeharness.workload import NULL, Results, Value, Workload
from ireeharness.workload.spec import Excuse, Intermediate

# A program may loop for ever. The 124M model's experiments take a third of this.
MOST_SECONDS = 900.0
# The experiments run this many calls, or the next power of two that is enough, so that asking
# about the next few calls finds them in the cache.
_FEWEST_CALLS = 8


class ChildReference:
    """A `Reference` that runs a workload's MLIR in a child."""

    name: str
    package: str
    """The child's code. It has `bench.serve(function, job, more)`, through which it is asked for
    `bench:results`, `bench:exact`, `bench:trace` and `excuses:find`."""
    libraries: tuple[str, ...]
    """The distributions whose versions decide its answers."""
    extra: str | None = None
    """The extra that installs them."""
    refuses_inputs = True

    def __init__(self) -> None:
        self._refusals: dict[object, CannotTest] = {}
        """By job, call and result, since each takes seconds to get."""
        self._too_little: dict[str, float] = {}
        """The seconds that did not suffice for a job, which are not spent again."""

    def results(self, workload: Workload, seconds: float = math.inf) -> Results:
        job = replace(self._job(workload), stop_below=None)
        label = f"Running {workload.name} on {self.name}"
        return cast(Results, self._ask("bench:results", label, seconds, job))

    def exact_results(self, workload: Workload, seconds: float = math.inf) -> Results:
        job, label = replace(self._job(workload), stop_below=None), "Computing in f64"
        found: dict[int, Arrays] = self._ask("bench:exact", label, seconds, job)
        return {
            call: [Value.of(array) if array.size else NULL for array in arrays]
            for call, arrays in found.items()
        }

    def intermediates(
        self, workload: Workload, call: int, seconds: float = math.inf
    ) -> Sequence[Intermediate]:
        job = self._job(workload)
        job = replace(job, calls=job.calls[: call + 1], stop_below=None)
        traced = self._ask("bench:trace", f"Tracing {workload.name} on {self.name}", seconds, job)
        # The cache goes by contents, so what it holds has `-` for the program's path.
        return [
            step._replace(source=f"{workload.program}{step.source[1:]}")
            if (step.source or "").startswith("-:")
            else step
            for step in traced
        ]

    def excuse(
        self,
        workload: Workload,
        call: int,
        result: int,
        actual: Value,
        demoted: Sequence[str],
        seconds: float = math.inf,
        relative: bool = False,
    ) -> Excuse | None:
        """Every element must be accounted for: by agreeing with the reference, by rounding and
        summation order, by the demotion of 64-bit types, or by what the dialect leaves open.
        """
        job = self._job(workload)
        calls = list(job.calls[: max(_FEWEST_CALLS, 1 << call.bit_length())])
        while len(calls) > call + 1 and calls[-1].role == "state":
            calls.pop()
        large = actual.array.size > LARGE_RESULT
        job = replace(job, calls=tuple(calls), focus=(call, result) if large else None)
        label = "Testing whether the difference is benign"
        about = call, result, actual, demoted, relative
        return cast(Excuse | None, self._ask("excuses:find", label, seconds, job, *about))

    def _job(self, workload: Workload) -> Job:
        return Job.of(workload)

    def _ask(self, function: str, label: str, seconds: float, job: Job, *more: object) -> Any:
        """What a function of `package` returns, from the cache if it was asked before."""
        if self.extra:
            extras.require(self.extra, f"{self.name}, the reference for this program,")
        job = replace(job, implementation=_implementation(self.libraries))
        serve = f"{self.package}.bench:serve"
        ask = functools.partial(call_in_warm_child, serve, function=function, job=job, more=more)
        key, seconds = job.key(), min(seconds, MOST_SECONDS)
        if refusal := self._refusals.get((key, *more[:2])):
            raise refusal
        name = cache.key(key, function, [contents(part) for part in more])
        try:
            with stopping.within(seconds if seconds > self._too_little.get(key, 0) else 0):
                return cache.remember("references", name, label, ask)
        except stopping.OutOfTime:
            self._too_little[key] = max(seconds, self._too_little.get(key, 0))
            raise
        except CannotTest as error:
            self._refusals[key, *more[:2]] = error
            raise


@functools.cache
def _implementation(libraries: tuple[str, ...]) -> str:
    versions = [importlib.metadata.version(name) for name in (*libraries, "numpy")]
    return cache.key(libraries, versions, sorted(Path(__file__).parent.rglob("*.py")))
