"""PyTorch as a `Reference`, for MLIR of `torch.aten.*` ops and for the models exported to it."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

from ireeharness.errors import CannotTest, InputRefused, MachineTrouble
from ireeharness.host import stopping
from ireeharness.reference.base import MOST_SECONDS, ChildReference
from ireeharness.reference.job import Job, Parameters
from ireeharness.workload import NULL, Results, Value, Workload
from ireeharness.workload.spec import Excuse

_AS_EXPORTED = "It agrees with what PyTorch gives for the ops that the model was exported to."


class TorchReference(ChildReference):
    name = "PyTorch"
    package = f"{__package__}.torch_child"
    libraries = ("torch",)
    extra = "torch"


class EagerReference(TorchReference):
    """Takes the results from the user's own object, for as long as the workload is its export.

    The exported ops are asked what that cannot say: which results are random, and which are benign.
    """

    def __init__(self, program: Path, parameters: Parameters, ask: Callable[..., Any]) -> None:
        """`ask(function, **arguments)` calls `results` or `excuse` on the object, in a child."""
        super().__init__()
        self._export, self._ask_eager = ((program,), tuple(parameters)), ask
        self._answers: dict[str, Results | CannotTest] = {}
        """Not in the cache, since nothing tells what else the user's file reads."""

    def results(self, workload: Workload, seconds: float = math.inf) -> Results:
        if not self._is_export(workload):
            return super().results(workload, seconds)
        with stopping.within(min(seconds, MOST_SECONDS)):
            job = Job.of(workload)
            if (key := job.key()) not in self._answers:
                self._answers[key] = self._eager_results(workload, job)
        if isinstance(answer := self._answers[key], CannotTest):
            raise answer
        return answer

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
        with stopping.within(min(seconds, MOST_SECONDS)):
            try:
                found = super().excuse(workload, call, result, actual, demoted, seconds, relative)
                if found and self._is_export(workload):
                    # The exported ops speak for the model only if they account for its result too.
                    own = self.results(workload)[call][result]
                    if own is not NULL and not super().excuse(workload, call, result, own, ()):
                        return None
                return Excuse(_AS_EXPORTED, agrees=True) if found and found.agrees else found
            except CannotTest as error:
                if not (_is_about_an_op(error) and self._is_export(workload)):
                    raise
            calls = Job.of(workload).calls[: call + 1]
            eager = self._ask_eager("excuse", calls=calls, result=result, actual=actual)
        return cast(Excuse | None, eager)

    def _is_export(self, workload: Workload) -> bool:
        return (workload.programs, tuple(workload.parameters)) == self._export

    def _eager_results(self, workload: Workload, job: Job) -> Results | CannotTest:
        answer: Results | CannotTest
        try:
            answer = cast(Results, self._ask_eager("results", calls=job.calls))
            if not any(value is NULL for values in answer.values() for value in values):
                return answer
        except InputRefused as error:
            if error.source:
                return error
            answer = error  # a saved program has its lines only in the MLIR
        except CannotTest as error:
            if not _is_about_an_op(error):
                raise
            answer = error
        try:
            return super().results(workload)
        except InputRefused as error:
            return error
        except CannotTest as error:
            if not _is_about_an_op(error):
                raise
            return answer


def _is_about_an_op(error: CannotTest) -> bool:
    return not isinstance(error, InputRefused | MachineTrouble | stopping.OutOfTime)
