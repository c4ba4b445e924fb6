"""Runs a job on XLA as it is and rewritten, and remembers the results in the cache."""

import functools
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import jax
import numpy as np
from iree.compiler import ir

from ireeharness.errors import CannotTest
from ireeharness.host import cache
from ireeharness.reference.child import precision
from ireeharness.reference.child.editor import Rewrite
from ireeharness.reference.child.machine import Machine
from ireeharness.reference.child.unit import Program
from ireeharness.reference.job import Arrays, Job
from ireeharness.workload import Results, Value
from ireeharness.workload.spec import Intermediate


class Bench:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.programs = [Program(path) for path in job.programs]
        self._key = job.key()

    @functools.cached_property
    def plain(self) -> dict[int, Arrays]:
        def run() -> dict[int, Arrays]:
            machine = Machine(self.job, self.programs, ())
            results = machine.run()
            # A translation gives `choice` for each value that its source leaves undefined.
            if machine.translated and not _same(results, machine.run(choice=1)):
                raise CannotTest(
                    "The program has no one right result: it reads a tensor.empty, or out of bounds"
                )
            return results

        return cache.remember("references", cache.key(self._key, "plain"), "XLA's results", run)

    def outcomes(self, rewrites: Sequence[Rewrite], choices: int = 1) -> list[dict[int, Arrays]]:
        """The results under each choice. There are none if the last rewrite changes nothing."""

        def run() -> list[dict[int, Arrays]]:
            machine = Machine(self.job, self.programs, rewrites)
            count = choices if machine.is_changed(self.plain) else 0
            return [self.job.trimmed(machine.run(choice)) for choice in range(count)]

        names = [rewrite.__name__ for rewrite in rewrites]
        key, label = cache.key(self._key, names, choices), f"XLA's results with {names[-1]}"
        return cache.remember("references", key, label, run)


@contextmanager
def opened(job: Job) -> Iterator[Bench]:
    """Turns whatever MLIR or XLA refuses into `CannotTest`."""
    try:
        with ir.Context(), ir.Location.unknown(), jax.enable_x64(True):
            yield Bench(job)
    except (ir.MLIRError, jax.errors.JaxRuntimeError, ValueError, TypeError) as error:
        reason = " ".join(str(error).split())[:300]
        raise CannotTest(f"XLA cannot run {job.programs[-1].name}: {reason}") from error


def serve(function: str, job: Job, more: Sequence[object]) -> object:
    """The child's side of `XlaReference`. `function` is one of this package's."""
    with opened(job) as bench:
        return pkgutil.resolve_name(f"{__package__}.{function}")(bench, *more)


def results(bench: Bench) -> Results:
    return {call: [Value.of(array) for array in arrays] for call, arrays in bench.plain.items()}


def exact(bench: Bench) -> dict[int, Arrays]:
    return next(iter(bench.outcomes([precision.widened])), bench.plain)


def trace(bench: Bench) -> list[Intermediate]:
    return Machine(bench.job, bench.programs, ()).trace()


def _same(first: dict[int, Arrays], second: dict[int, Arrays]) -> bool:
    return all(
        np.asarray(a).tobytes() == np.asarray(b).tobytes()
        for call, arrays in first.items()
        for a, b in zip(arrays, second[call], strict=True)
    )
