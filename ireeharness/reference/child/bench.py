"""Runs a job on XLA as it is and rewritten, and remembers the results in the cache."""

import functools
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
from iree.compiler import ir

from ireeharness.errors import CannotTest
from ireeharness.host import cache
from ireeharness.reference import exchange
from ireeharness.reference.child.editor import Rewrite
from ireeharness.reference.child.machine import Machine
from ireeharness.reference.child.unit import Program
from ireeharness.reference.exchange import Arrays, Job
from ireeharness.workload.values import Array


class Bench:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.programs = [Program(path) for path in job.programs]
        self._key = job.key()

    @functools.cached_property
    def plain(self) -> dict[int, Arrays]:
        def build(folder: Path) -> None:
            machine = Machine(self.job, self.programs, ())
            results = machine.run()
            # A translation gives `choice` for each value that its source leaves undefined.
            if machine.translated and not _same(results, machine.run(choice=1)):
                raise CannotTest(
                    "The program has no one right result: it reads a tensor.empty, or out of bounds"
                )
            exchange.write(folder, results)

        found: dict[int, Arrays] = exchange.read(
            cache.fetch("references", cache.key(self._key, "plain"), "XLA's results", build)
        )
        return found

    def outcomes(self, rewrites: Sequence[Rewrite], choices: int = 1) -> list[dict[int, Arrays]]:
        """The results under each choice. There are none if the last rewrite changes nothing."""

        def build(folder: Path) -> None:
            machine = Machine(self.job, self.programs, rewrites)
            count = choices if machine.is_changed(self.plain) else 0
            exchange.write(folder, [self._trimmed(machine.run(c)) for c in range(count)])

        names = [rewrite.__name__ for rewrite in rewrites]
        key, label = cache.key(self._key, names, choices), f"XLA's results with {names[-1]}"
        return list(exchange.read(cache.fetch("references", key, label, build)))

    def _trimmed(self, results: dict[int, Arrays]) -> dict[int, Arrays]:
        for call, arrays in results.items():
            for index, array in enumerate(arrays):
                if array.size > exchange.LARGE_RESULT and (call, index) != self.job.focus:
                    arrays[index] = np.empty(0)
        return results


@contextmanager
def opened(job: Job) -> Iterator[Bench]:
    """Turns whatever MLIR or XLA refuses into `CannotTest`."""
    try:
        with ir.Context(), ir.Location.unknown(), jax.enable_x64(True):
            yield Bench(job)
    except (ir.MLIRError, jax.errors.JaxRuntimeError, ValueError, TypeError) as error:
        reason = " ".join(str(error).split())[:300]
        raise CannotTest(f"XLA cannot run {job.programs[-1].name}: {reason}") from error


def serve(function: str, folder: str) -> None:
    """The child's side of `XlaReference`: replaces the question in `folder` with its answer."""
    job, *more = exchange.read(Path(folder))
    with opened(job) as bench:
        exchange.write(Path(folder), pkgutil.resolve_name(function)(bench, *more))


def results(bench: Bench) -> dict[int, Arrays]:
    return bench.plain


def intermediates(bench: Bench) -> list[tuple[str, str | None, Array]]:
    return Machine(bench.job, bench.programs, ()).trace()


def _same(first: dict[int, Arrays], second: dict[int, Arrays]) -> bool:
    return all(
        np.asarray(a).tobytes() == np.asarray(b).tobytes()
        for call, arrays in first.items()
        for a, b in zip(arrays, second[call], strict=True)
    )
