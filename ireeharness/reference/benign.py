"""Tells a benign difference from a wrong result, by experiments on XLA."""

from dataclasses import replace

from ireeharness.host import cache
from ireeharness.host.python import call_in_child
from ireeharness.progress import activity
from ireeharness.reference import exchange
from ireeharness.reference.xla import TIME_LIMIT
from ireeharness.results.lane import Lane
from ireeharness.workload.spec import Workload
from ireeharness.workload.values import Value

AGREES = "It agrees with XLA's result."
"""The note for a result that needs no excuse. Whatever differs from it still does."""

# The experiments run this many calls, or the next power of two that is enough, so that asking
# about the next few calls finds them in the cache.
_FEWEST_CALLS = 8


def explain(
    workload: Workload,
    call_index: int,
    result_index: int,
    actual: Value,
    lane: Lane | None = None,
    seconds: float = TIME_LIMIT,
) -> str | None:
    """Why `actual` is a legal result of that call, or `None` if it is a wrong one.

    Every element must be accounted for: by agreeing with XLA, by rounding and summation order, by
    the demotion of 64-bit types that `lane`'s compiler does, or by what StableHLO leaves open.
    Raises `CannotTest` where XLA cannot run the program, so that nothing is known either way.
    """
    job = exchange.Job.of(workload)
    calls = list(job.calls[: max(_FEWEST_CALLS, 1 << call_index.bit_length())])
    while len(calls) > call_index + 1 and calls[-1].role == "state":
        calls.pop()
    large = actual.array.size > exchange.LARGE_RESULT
    job = replace(job, calls=tuple(calls), focus=(call_index, result_index) if large else None)
    with activity("Testing whether the difference is benign"), cache.scratch() as request:
        exchange.write(request, (job, actual, lane or Lane()))
        note: str | None = call_in_child(
            "ireeharness.reference.child.judge:explain",
            request=request,
            call=call_index,
            result=result_index,
            seconds=seconds,
        )
    return note
