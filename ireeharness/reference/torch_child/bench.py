"""Runs a job in PyTorch, as it is and in other arithmetic, and keeps the results in the cache."""

import functools
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from iree.compiler import ir

from ireeharness.errors import CannotTest, MachineTrouble
from ireeharness.host import cache, trouble
from ireeharness.reference.job import Arrays, Job
from ireeharness.reference.torch_child.arithmetic import Arithmetic
from ireeharness.reference.torch_child.aten import FAILURES
from ireeharness.reference.torch_child.machine import Machine, Outcome
from ireeharness.reference.torch_child.precision import Widened
from ireeharness.reference.torch_child.program import Program
from ireeharness.workload import NULL, Results, Value, dtypes
from ireeharness.workload.spec import Intermediate


class Bench:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.programs = [Program(path) for path in job.programs]
        self._key = job.key()

    @functools.cached_property
    def plain(self) -> Outcome:
        run, key = Machine(self.job, self.programs, Arithmetic()).run, cache.key(self._key, "torch")
        return cache.remember("references", key, "PyTorch's results", run)

    def outcomes(
        self, kind: type[Arithmetic], demoted: Sequence[str], choices: int = 1
    ) -> list[dict[int, Arrays]]:
        """The results under each choice. There are none if an experiment finds nothing to do."""

        def run() -> list[dict[int, Arrays]]:
            found = []
            for choice in range(choices):
                arithmetic = kind(demoted, choice)
                try:
                    results = Machine(self.job, self.programs, arithmetic).run().results
                except MachineTrouble:
                    raise
                except CannotTest as error:  # such as an index that is now out of range
                    trouble.require_none(trouble.Failure("PyTorch", error.cause))
                    continue
                if kind is not Arithmetic and not arithmetic.changed:
                    break
                found.append(self.job.trimmed(results))
            return found

        key = cache.key(self._key, "torch", kind.__name__, list(demoted), choices)
        return cache.remember("references", key, f"PyTorch's results: {kind.__name__}", run)


@contextmanager
def opened(job: Job) -> Iterator[Bench]:
    """Turns whatever MLIR or PyTorch refuses into `CannotTest`."""
    try:
        with ir.Context() as context, ir.Location.unknown(), torch.no_grad():
            context.allow_unregistered_dialects = True  # for the ops of another release
            yield Bench(job)
    except (ir.MLIRError, *FAILURES) as error:
        reason = " ".join(str(error).split())[:300]
        raise CannotTest(f"PyTorch cannot run {job.programs[-1].name}: {reason}") from error


def serve(function: str, job: Job, more: Sequence[object]) -> object:
    """The child's side of `TorchReference`. `function` is one of this package's."""
    with opened(job) as bench:
        return pkgutil.resolve_name(f"{__package__}.{function}")(bench, *more)


def results(bench: Bench) -> Results:
    plain = bench.plain
    return {
        call: [
            NULL
            if (call, index) in plain.random
            else Value(array, dtypes.from_numpy(array.dtype), (call, index) in plain.scalars)
            for index, array in enumerate(arrays)
        ]
        for call, arrays in plain.results.items()
    }


def exact(bench: Bench) -> dict[int, Arrays]:
    return next(iter(bench.outcomes(Widened, ())), bench.plain.results)


def trace(bench: Bench) -> list[Intermediate]:
    return Machine(bench.job, bench.programs, Arithmetic()).trace()
