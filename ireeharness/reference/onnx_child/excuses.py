"""onnxruntime's experiments, which account for the elements in which a result differs from its."""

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
from ireeharness.reference.onnx_child import arithmetic, openings, sums
from ireeharness.reference.onnx_child.bench import Bench
from ireeharness.workload import Array, Value
from ireeharness.workload.spec import Excuse

_DISAGREE = "onnxruntime and onnx.reference disagree on it, and IREE agrees with onnx.reference."


def find(
    bench: Bench, call: int, result: int, actual: Value, demoted: Sequence[str], relative: bool
) -> Excuse | None:
    plain = bench.plain.results.get(call, [])
    if result >= len(plain):
        return None
    if (call, result) in bench.plain.random:
        return RANDOM
    with np.errstate(all="ignore"):
        if plain[result].shape == actual.array.shape:
            return _Account(bench, call, result, actual, relative).find(demoted)
        other = bench.outcome(arithmetic.Evaluated, ()).get(call)
        if other and other[result].shape == actual.array.shape:
            return None if Account("", actual, other[result]).open.any() else Excuse(_DISAGREE)
    return None


class _Account(Account):
    def __init__(self, bench: Bench, call: int, result: int, actual: Value, relative: bool) -> None:
        super().__init__(bench.plain.name, actual, bench.plain.results[call][result], relative)
        self._bench, self._call, self._result = bench, call, result
        self._shape = actual.array.shape
        self._demoted: list[str] = []

    def find(self, narrowed: Sequence[str]) -> Excuse | None:
        demotion = partial(self._demotion, narrowed)
        own = (demotion, self._openings, self._rounding, self._denormals)
        return self.settle((*own, self._evaluator, self._converter))

    def _demotion(self, narrowed: Sequence[str]) -> None:
        for name in sorted(narrowed):
            self._demoted.append(name)
            for demoted in self._outcomes(arithmetic.Arithmetic):
                self.demotion(name, demoted)

    def _openings(self) -> None:
        for opening in openings.OPENINGS:
            if not (self.open.any() and self._bench.has(opening.ops)):
                continue
            if not (outcomes := self._outcomes(opening, opening.choices)):
                continue
            legal = np.any([~self.close(outcome, outcomes[0]) for outcome in outcomes], axis=0)
            if opening.allows == "one of them":
                legal &= np.any([self.close(self.actual, outcome) for outcome in outcomes], axis=0)
            elif opening.allows == "any order":
                legal &= self.close(np.sort(self.actual, None), np.sort(self.plain, None)).all()
            self.excuse(
                legal,
                f"ONNX leaves open {opening.cause}, and the elements that differ change on "
                "onnxruntime with its other legal outcomes.",
            )

    def _rounding(self) -> None:
        (exact,) = self._outcomes(arithmetic.Exact) or [self.plain]
        experiments = [(partial(self._outcomes, arithmetic.Noisy, NOISY_RUNS), NOISE_MARGIN)]
        if self._bench.has(tuple(sums.SUMMING)):
            experiments.append((partial(self._outcomes, arithmetic.Sequential, 2), ORDER_MARGIN))
        self.rounding(exact, experiments)

    def _denormals(self) -> None:
        for flushed in self._outcomes(arithmetic.Flushed):
            self.excuse(
                self.close(self.actual, flushed),
                "The result depends on whether denormal floats are flushed to zero, which ONNX "
                "leaves open.",
            )

    def _evaluator(self) -> None:
        for other in self._outcomes(arithmetic.Evaluated):
            self._excuse_all(other, _DISAGREE)

    def _converter(self) -> None:
        if self._bench.job.model:
            for other in self._outcomes(arithmetic.Arithmetic, upgraded=True):
                self._excuse_all(
                    other,
                    "ONNX's version converter changed what the model computes, and onnxruntime "
                    "agrees with IREE on the converted model. Export it with a newer opset.",
                )

    def _excuse_all(self, other: Array, note: str) -> None:
        """Another reading of the program must account for all that is left, or for nothing."""
        if (agrees := self.close(self.actual, other))[self.open].all():
            self.excuse(agrees, note)

    def _outcomes(
        self, way: type[arithmetic.Arithmetic], choices: int = 1, upgraded: bool = False
    ) -> list[Array]:
        runs = (self._bench.outcome(way, self._demoted, n, upgraded) for n in range(choices))
        arrays = (run[self._call][self._result] for run in runs if self._call in run)
        return [wide(array) for array in arrays if array.shape == self._shape]
