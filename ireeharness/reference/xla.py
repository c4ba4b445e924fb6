"""A workload's results from outside IREE."""

from dataclasses import replace
from pathlib import Path

from ireeharness.host import cache
from ireeharness.host.python import call_in_child
from ireeharness.reference import exchange
from ireeharness.workload.spec import Results, Workload

TIME_LIMIT = 900.0
"""Seconds. A program may loop for ever; the 124M model's experiments take a third of this."""


def results(workload: Workload, seconds: float = TIME_LIMIT) -> Results:
    """By the workload's own reference, or else by XLA. Calls may be left out.

    Raises `CannotTest` where XLA cannot run the program, or takes more than `seconds`.
    """
    if workload.reference:
        return workload.reference()
    job = replace(exchange.Job.of(workload), stop_below=None)

    def build(folder: Path) -> None:
        with cache.scratch() as request:
            exchange.write(request, job)
            target = "ireeharness.reference.child.bench:results"
            call_in_child(target, request=request, folder=folder, seconds=seconds)

    label = f"Running {workload.name} on XLA"
    return exchange.read_results(cache.fetch("references", job.key(), label, build))
