"""PyTorch's experiments, which account for the elements in which a result differs from its own."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ireeharness.reference.account import (
    NOISE_MARGIN,
    NOISY_RUNS,
    ORDER_MARGIN,
    RANDOM,
    Account,
    wide,
)
from ireeharness.reference.torch_child import bench, openings, precision
from ireeharness.reference.torch_child.arithmetic import Arithmetic
from ireeharness.workload import Array, Value
from ireeharness.workload.spec import Excuse


def find(
    experiments: bench.Bench,
    call: int,
    result: int,
    actual: Value,
    demoted: Sequence[str],
    relative: bool,
) -> Excuse | None:
    if (call, result) in experiments.plain.random:
        return RANDOM
    plain = experiments.plain.results.get(call, [])
    if result >= len(plain) or plain[result].shape != actual.array.shape:
        return None
    with np.errstate(all="ignore"):
        return _Account(experiments, call, result, actual, relative).find(demoted)


class _Account(Account):
    def __init__(
        self, experiments: bench.Bench, call: int, result: int, actual: Value, relative: bool
    ) -> None:
        super().__init__("PyTorch", actual, experiments.plain.results[call][result], relative)
        self._bench, self._call, self._result = experiments, call, result
        self._demoted: list[str] = []

    def find(self, narrowed: Sequence[str]) -> Excuse | None:
        demotion = partial(self._demotion, narrowed)
        return self.settle((demotion, self._openings, self._denormals, self._rounding))

    def _demotion(self, narrowed: Sequence[str]) -> None:
        for name in narrowed:
            self._demoted.append(name)
            for demoted in self._outcomes(Arithmetic):
                self.demotion(name, demoted)

    def _openings(self) -> None:
        for opening in openings.OPENINGS:
            if self.open.any() and (outcomes := self._outcomes(opening, openings.CHOICES)):
                self.opening("PyTorch", opening.cause, [self.plain, *outcomes], opening.reorders)

    def _denormals(self) -> None:
        exact = self._outcomes(precision.Widened)
        if exact and (flushed := self._outcomes(precision.Flushed)):
            self.excuse(
                self.close(self.actual, flushed[0]) & ~self.close(exact[0], flushed[0]),
                "The result depends on whether denormal floats are flushed to zero, as IREE does.",
            )

    def _rounding(self) -> None:
        (exact,) = self._outcomes(precision.Widened) or [self.plain]
        noisy = partial(self._outcomes, precision.Noisy, 1 + NOISY_RUNS)
        sequential = partial(self._outcomes, precision.Sequential, 2)
        self.rounding(exact, [(noisy, NOISE_MARGIN), (sequential, ORDER_MARGIN)])

    def _outcomes(self, kind: type[Arithmetic], choices: int = 1) -> list[Array]:
        runs = self._bench.outcomes(kind, self._demoted, choices)
        found = [wide(run[self._call][self._result]) for run in runs if self._call in run]
        return [outcome for outcome in found if outcome.shape == self.plain.shape]
