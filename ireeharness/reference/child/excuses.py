"""Tries to account for each element in which a result differs from XLA's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ireeharness.reference import tensors
from ireeharness.reference.child import bench, openings, precision
from ireeharness.reference.child.editor import Rewrite
from ireeharness.workload import Array, Value
from ireeharness.workload.compare import tolerance_of
from ireeharness.workload.spec import Excuse

_NOISY_RUNS = 8
# The largest of 8 samples is under a quarter of a ninth's size about once in 10,000 elements.
_NOISE_MARGIN = 4
# A sum split over vector lanes or tiles errs less than one taken term by term, or about as much.
_ORDER_MARGIN = 2
_DEMOTIONS = {"f64": precision.demoted_f64, "i64": precision.demoted_i64}


def find(
    experiments: bench.Bench, call: int, result: int, actual: Value, demoted: Sequence[str]
) -> Excuse | None:
    plain = experiments.plain.get(call, [])
    if result >= len(plain) or plain[result].shape != actual.array.shape:
        return None
    with np.errstate(all="ignore"):
        return _Account(experiments, call, result, actual).settle(demoted)


class _Account:
    """The elements that still need an excuse, and the excuses that the others have got."""

    def __init__(self, experiments: bench.Bench, call: int, result: int, actual: Value) -> None:
        self._bench, self._call, self._result = experiments, call, result
        self._base: list[Rewrite] = []
        self._tolerance = tolerance_of(actual.dtype)
        plain = experiments.plain[call][result]
        same_width = actual.array.itemsize == plain.itemsize and not self._tolerance
        self._actual = _wide(
            tensors.as_type(actual.array, plain.dtype) if same_width else actual.array
        )
        self._plain = _wide(plain)
        self._open = ~self._close(self._actual, self._plain)
        self._notes: list[str] = []

    def settle(self, narrowed: Sequence[str]) -> Excuse | None:
        if not self._open.any():
            return Excuse("It agrees with XLA's result.", agrees=True)
        self._demotion(narrowed)
        for experiment in (self._openings, self._denormals, self._rounding):
            if self._open.any():
                experiment()
        return None if self._open.any() else Excuse(" ".join(self._notes))

    def _demotion(self, narrowed: Sequence[str]) -> None:
        for name, rewrite in _DEMOTIONS.items():
            if name in narrowed and (demoted := self._outcomes(rewrite)):
                self._base.append(rewrite)
                moved = ~self._close(demoted[0], self._plain)
                self._plain = demoted[0]
                self._excuse(
                    self._close(self._actual, self._plain) & moved,
                    f"IREE demotes {name} to {name[0]}32, and XLA gives the same result for the "
                    f"demoted program. --iree-input-demote-{name}-to-{name[0]}32=false stops that.",
                )

    def _openings(self) -> None:
        for opening in openings.OPENINGS:
            if self._open.any() and (outcomes := self._outcomes(opening.rewrite, openings.CHOICES)):
                moved = np.any([~self._close(o, outcomes[0]) for o in outcomes], axis=0)
                if opening.reorders and moved.any():
                    moved &= self._could_be_rearranged(outcomes, moved)
                self._excuse(
                    moved,
                    f"StableHLO leaves open {opening.cause}, and the elements that differ "
                    "change on XLA with its other legal outcomes.",
                )

    def _could_be_rearranged(self, outcomes: Sequence[Array], moved: Array) -> Array:
        pools = [np.sort(outcome[moved]) for outcome in outcomes]
        if all(self._close(pool, pools[0]).all() for pool in pools):
            everything = np.sort(self._actual, axis=None), np.sort(outcomes[0], axis=None)
            return np.full(moved.shape, self._close(*everything).all())
        return np.asarray((self._actual >= np.min(pools)) & (self._actual <= np.max(pools)))

    def _denormals(self) -> None:
        exact = self._outcomes(precision.widened)
        if exact and (flushed := self._outcomes(precision.flushed)):
            either = self._close(self._actual, exact[0]) | self._close(self._actual, flushed[0])
            self._excuse(
                either & ~self._close(exact[0], flushed[0]),
                "The result depends on whether denormal floats are flushed to zero, "
                "which StableHLO leaves open.",
            )

    def _rounding(self) -> None:
        (exact,) = self._outcomes(precision.widened) or [self._plain]
        outcomes, bound = [self._plain], _ORDER_MARGIN * _spread([self._plain], exact)
        within = self._within(exact, outcomes, bound)
        for rewrite, runs, margin in (
            (precision.noisy, _NOISY_RUNS, _NOISE_MARGIN),
            (precision.sequential, 2, _ORDER_MARGIN),
        ):
            if (self._open & ~within).any() and (more := self._outcomes(rewrite, runs)):
                outcomes, bound = outcomes + more, np.maximum(bound, margin * _spread(more, exact))
                within = self._within(exact, outcomes, bound)
        note = "Rounding decides it: XLA gives such results when it rounds or sums another way."
        errors = np.where(self._open, np.abs(self._actual - exact), 0) if self._tolerance else 0
        if np.all(np.isfinite(errors)) and self._tolerance:
            worst = np.unravel_index(np.argmax(errors), exact.shape)
            allowed = bound[worst] + self._tolerance * (1 + abs(exact[worst]))
            note = (
                f"Rounding and summation order account for it: the result is {np.max(errors):.2g} "
                f"from the exact one (XLA in f64), where they can make {allowed:.2g}."
            )
        self._excuse(within, note)

    def _within(self, exact: Array, outcomes: Sequence[Array], bound: Array) -> Array:
        known = [exact, *outcomes]
        if not self._tolerance:  # an integer that depends on a float, such as an argmax
            inside = (self._actual >= np.min(known, axis=0)) & (
                self._actual <= np.max(known, axis=0)
            )
            return np.asarray(inside)
        near = np.abs(self._actual - exact) <= bound + self._tolerance * (1 + np.abs(exact))
        seen = np.any([self._close(self._actual, outcome) for outcome in known], axis=0)
        return np.asarray(seen | (near & np.isfinite(exact)))

    def _outcomes(self, rewrite: Rewrite, choices: int = 1) -> list[Array]:
        runs = self._bench.outcomes([*self._base, rewrite], choices)
        return [_wide(run[self._call][self._result]) for run in runs if self._call in run]

    def _excuse(self, elements: Array, note: str) -> None:
        if (self._open & elements).any():
            self._open = self._open & ~elements
            self._notes.append(note)

    def _close(self, a: Array, b: Array) -> Array:
        if not self._tolerance:
            return np.asarray(a == b)
        return np.asarray(np.isclose(a, b, self._tolerance, self._tolerance, equal_nan=True))


def _wide(array: Any) -> Array:
    kinds = {"b": np.int64, "i": np.int64, "u": np.uint64, "c": np.complex128}
    return np.atleast_1d(array).astype(kinds.get(array.dtype.kind, np.float64))


def _spread(outcomes: Sequence[Array], exact: Array) -> Array:
    """How far each element strays from its exact value."""
    errors = np.nan_to_num([np.abs(o - exact) for o in outcomes], posinf=0).max(axis=0)
    # A few samples may all be small by chance, so an element borrows from its typical neighbour.
    return np.asarray(np.clip(np.median(errors), errors, 8 * errors))
