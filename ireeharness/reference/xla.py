"""XLA as a `Reference`, for StableHLO and the dialects that can be translated to it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from ireeharness.errors import CannotTest
from ireeharness.host import cache, stopping
from ireeharness.host.python import call_in_child
from ireeharness.reference.job import LARGE_RESULT, Job, Parameters, contents
from ireeharness.workload import Call, Results, Value, Workload
from ireeharness.workload.spec import Excuse, Intermediate

# A program may loop for ever. The 124M model's experiments take a third of this.
_MOST_SECONDS = 900.0
# The experiments run this many calls, or the next power of two that is enough, so that asking
# about the next few calls finds them in the cache.
_FEWEST_CALLS = 8


class XlaReference:
    name = "XLA"

    def __init__(self) -> None:
        self._refusals: dict[object, CannotTest] = {}
        """By job, call and result, since each takes seconds to get."""
        self._too_little: dict[str, float] = {}
        """The seconds that did not suffice for a job, which are not spent again."""

    def results(self, workload: Workload, seconds: float = math.inf) -> Results:
        job = replace(Job.of(workload), stop_below=None)
        label = f"Running {workload.name} on XLA"
        return cast(Results, self._ask("bench:results", label, seconds, job))

    def intermediates(
        self, workload: Workload, call: int, seconds: float = math.inf
    ) -> Sequence[Intermediate]:
        job = Job.of(workload)
        job = replace(job, calls=job.calls[: call + 1], stop_below=None)
        traced = self._ask("bench:trace", f"Tracing {workload.name} on XLA", seconds, job)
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
    ) -> Excuse | None:
        """Every element must be accounted for: by agreeing with XLA, by rounding and summation
        order, by the demotion of 64-bit types, or by what StableHLO leaves open.
        """
        job = Job.of(workload)
        calls = list(job.calls[: max(_FEWEST_CALLS, 1 << call.bit_length())])
        while len(calls) > call + 1 and calls[-1].role == "state":
            calls.pop()
        large = actual.array.size > LARGE_RESULT
        job = replace(job, calls=tuple(calls), focus=(call, result) if large else None)
        label = "Testing whether the difference is benign"
        found = self._ask("excuses:find", label, seconds, job, call, result, actual, demoted)
        return cast(Excuse | None, found)

    def _ask(self, function: str, label: str, seconds: float, job: Job, *more: object) -> Any:
        """What a function in `child/` returns, from the cache if it was asked before."""
        serve = f"{__package__}.child.bench:serve"
        ask = partial(call_in_child, serve, function=function, job=job, more=more)
        key, seconds = job.key(), min(seconds, _MOST_SECONDS)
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


class JaxReference(XlaReference):
    """Takes the results from the Python functions that the program was exported from."""

    name = "JAX"

    def __init__(self, evaluate: Callable[[Sequence[Call], Parameters], Results]) -> None:
        super().__init__()
        self._evaluate = evaluate

    def results(self, workload: Workload, seconds: float = math.inf) -> Results:
        calls = [call.unchecked() for call in workload.calls]
        # JAX may cross `stop_below` a step apart from IREE, and then ends with another model.
        wanted = ("call", "step") if workload.stop_below is None else ("step",)
        while calls and calls[-1].role not in wanted:
            calls.pop()
        with stopping.within(min(seconds, _MOST_SECONDS)):
            return self._evaluate(calls, workload.parameters) if calls else {}
