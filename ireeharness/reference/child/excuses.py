"""XLA's experiments, which account for the elements in which a result differs from its own."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ireeharness.reference.account import NOISE_MARGIN, NOISY_RUNS, ORDER_MARGIN, Account, wide
from ireeharness.reference.child import bench, openings, precision
from ireeharness.reference.child.editor import Rewrite
from ireeharness.workload import Array, Value
from ireeharness.workload.compare import tolerance_of
from ireeharness.workload.spec import Excuse

_DEMOTIONS = {
    "f64": precision.demoted_f64,
    "i64": precision.demoted_i64,
    "f32": precision.demoted_f32,
}


def find(
    experiments: bench.Bench,
    call: int,
    result: int,
    actual: Value,
    demoted: Sequence[str],
    relative: bool,
) -> Excuse | None:
    plain = experiments.plain.get(call, [])
    if result >= len(plain) or plain[result].shape != actual.array.shape:
        return None
    with np.errstate(all="ignore"):
        return _Account(experiments, call, result, actual, relative).find(demoted)


class _Account(Account):
    def __init__(
        self, experiments: bench.Bench, call: int, result: int, actual: Value, relative: bool
    ) -> None:
        super().__init__("XLA", actual, experiments.plain[call][result], relative)
        self._bench, self._call, self._result = experiments, call, result
        self._base: list[Rewrite] = []

    def find(self, narrowed: Sequence[str]) -> Excuse | None:
        demotion = partial(self._demotion, narrowed)
        # In a large program each experiment takes a minute or more, so the likelier come first.
        inexact = (self._denormals_kept, self._rounding, self._denormals, self._overflow)
        return self.settle((demotion, self._openings, *inexact))

    def _demotion(self, narrowed: Sequence[str]) -> None:
        for name, rewrite in _DEMOTIONS.items():
            if name in narrowed and (demoted := self._outcomes(rewrite)):
                self._base.append(rewrite)
                self.demotion(name, demoted[0])

    def _openings(self) -> None:
        for opening in openings.OPENINGS:
            if self.open.any() and (outcomes := self._outcomes(opening.rewrite, openings.CHOICES)):
                self.opening("StableHLO", opening.cause, outcomes, opening.reorders)

    def _denormals_kept(self) -> None:
        """Where XLA has flushed them and IREE has not, that would pass for rounding too."""
        for exact in self._outcomes(precision.widened):
            if (self.open & self.close(self.actual, exact)).any():
                self._denormals()

    def _denormals(self) -> None:
        exact = self._outcomes(precision.widened)
        if exact and (flushed := self._outcomes(precision.flushed)):
            either = self.close(self.actual, exact[0]) | self.close(self.actual, flushed[0])
            self.excuse(
                either & ~self.close(exact[0], flushed[0]),
                "The result depends on whether denormal floats are flushed to zero, "
                "which StableHLO leaves open.",
            )

    def _rounding(self) -> None:
        (exact,) = self._outcomes(precision.widened) or [self.plain]
        noisy = partial(self._outcomes, precision.noisy, NOISY_RUNS)
        sequential = partial(self._outcomes, precision.sequential, 2)
        self.rounding(exact, [(sequential, ORDER_MARGIN), (noisy, NOISE_MARGIN)])

    def _overflow(self) -> None:
        is_narrow = self.tolerance > tolerance_of("f32")
        if is_narrow or not np.isfinite(self.actual[self.open]).all():
            for written in self._outcomes(precision.as_written):
                self.excuse(
                    self.close(self.actual, written),
                    "XLA gives the same when it computes each op as it is written.",
                    precision=True,
                )

    def _outcomes(self, rewrite: Rewrite, choices: int = 1) -> list[Array]:
        runs = self._bench.outcomes([*self._base, rewrite], choices)
        return [wide(run[self._call][self._result]) for run in runs if self._call in run]
