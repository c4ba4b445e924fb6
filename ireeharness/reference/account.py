"""Accounts for each element in which a result differs from a reference's."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ireeharness.reference import tensors
from ireeharness.workload import Array, Value
from ireeharness.workload.compare import scaled, tolerance_of
from ireeharness.workload.spec import Excuse

NOISY_RUNS = 8
# The largest of 8 samples is under a quarter of a ninth's size about once in 10,000 elements.
NOISE_MARGIN = 4
# A sum split over vector lanes or tiles errs less than one taken term by term, or about as much.
ORDER_MARGIN = 2
# A sum that falls short by this share in every order has stalled: its terms no longer count. Any
# order gives something between that and the exact sum, and nothing as far off the other way.
_STALLED = 0.05

SMALLEST_NORMAL = 1e-37
"""Below it, a CPU may flush to zero."""

RANDOM = Excuse("It depends on a random op, so it has no one right value.")

Experiment = tuple[Callable[[], Sequence[Array]], float]
"""Gives the reference's results as it rounds in other ways, and a margin on their errors."""


class Account:
    """The elements that still need an excuse, and the excuses that the others have got.

    Its arrays are `wide`. Use it with NumPy's floating-point warnings off.
    """

    def __init__(self, name: str, actual: Value, plain: Array, relative: bool = False) -> None:
        """`plain` is what the reference of that name gives. `relative` is as for its `excuse`."""
        self.name, self.tolerance = name, tolerance_of(actual.dtype)
        same_width = actual.array.itemsize == plain.itemsize and not self.tolerance
        self.actual = wide(
            tensors.as_type(actual.array, plain.dtype) if same_width else actual.array
        )
        self.plain = wide(plain)
        self._floor = scaled(self.tolerance, actual.dtype, plain).absolute
        if relative:
            largest = np.abs(self.plain[np.isfinite(self.plain)]).max(initial=0)
            self._floor = min(self._floor, max(self.tolerance * largest, SMALLEST_NORMAL))
        self.open = ~self.close(self.actual, self.plain)
        self._notes: list[str] = []
        self._by_precision = False

    def settle(self, steps: Iterable[Callable[[], None]]) -> Excuse | None:
        """Takes the steps, each of which may `excuse` some elements, until none is left open."""
        if not self.open.any():
            return Excuse(f"It agrees with {self.name}'s result.", agrees=True)
        for step in steps:
            if self.open.any():
                step()
        if self.open.any():
            return None
        return Excuse(" ".join(self._notes), precision=self._by_precision)

    def demotion(self, dtype: str, demoted: Array) -> None:
        """`demoted` is the result with that type narrowed. Later steps start from it."""
        moved, self.plain = ~self.close(demoted, self.plain), demoted
        narrow = f"{dtype[0]}{int(dtype[1:]) // 2}"
        self.excuse(
            self.close(self.actual, demoted) & moved,
            f"IREE demotes {dtype} to {narrow}, and {self.name} gives the same result for the "
            f"demoted program. --iree-input-demote-{dtype}-to-{narrow}=false stops that.",
            precision=True,
        )

    def opening(self, dialect: str, cause: str, outcomes: Sequence[Array], reorders: bool) -> None:
        """Excuses the elements that change among the legal `outcomes` of what `dialect` leaves
        open. If that only `reorders` them, the result must hold the same values.
        """
        moved = np.any([~self.close(outcome, outcomes[0]) for outcome in outcomes], axis=0)
        if reorders and moved.any():
            moved &= self._could_be_rearranged(outcomes, moved)
        self.excuse(
            moved,
            f"{dialect} leaves open {cause}, and the elements that differ change on {self.name} "
            "with its other legal outcomes.",
        )

    def rounding(self, exact: Array, experiments: Iterable[Experiment]) -> None:
        """Excuses what is as near to `exact`, computed in f64, as the reference gets."""
        outcomes, bound = [self.plain], ORDER_MARGIN * _spread([self.plain], exact)
        within = self._within(exact, outcomes, bound)
        for run, margin in experiments:
            if (self.open & ~within).any() and (more := list(run())):
                spread, stalled = margin * _spread(more, exact), _stalled(more, exact)
                spread = np.where(stalled, np.minimum(spread, _STALLED * np.abs(exact)), spread)
                outcomes, bound = outcomes + more, np.maximum(bound, spread)
                between = _between(self.actual, [exact, *(o * (1 - _STALLED) for o in more)])
                within = within | self._within(exact, outcomes, bound) | (stalled & between)
        note = (
            f"Rounding decides it: {self.name} gives such results when it rounds or sums "
            "another way."
        )
        errors = np.where(self.open, np.abs(self.actual - exact), 0) if self.tolerance else 0
        if np.all(np.isfinite(errors)) and self.tolerance:
            worst = np.unravel_index(np.argmax(errors), exact.shape)
            allowed = bound[worst] + self._floor + self.tolerance * abs(exact[worst])
            note = (
                f"Rounding and summation order account for it: the result is {np.max(errors):.2g} "
                f"from the exact one ({self.name} in f64), where they can make {allowed:.2g}."
            )
        self.excuse(within, note, precision=True)

    def _within(self, exact: Array, outcomes: Sequence[Array], bound: Array) -> Array:
        known = [exact, *outcomes]
        if not self.tolerance:  # an integer that depends on a float, such as an argmax
            ends = np.min(known, axis=0), np.max(known, axis=0)
            # Two outcomes are a tie, and what lies between two indices is no answer.
            is_tie = np.all([(one == ends[0]) | (one == ends[1]) for one in known], axis=0)
            at_an_end = (self.actual == ends[0]) | (self.actual == ends[1])
            return np.asarray(at_an_end | (_between(self.actual, known) & ~is_tie))
        near = np.abs(self.actual - exact) <= bound + self._floor + self.tolerance * np.abs(exact)
        seen = np.any([self.close(self.actual, outcome) for outcome in known], axis=0)
        return np.asarray(seen | (near & np.isfinite(exact)))

    def _could_be_rearranged(self, outcomes: Sequence[Array], moved: Array) -> Array:
        """Whether each element has a value that another order could give, as in `outcomes`."""
        pools = [np.sort(outcome[moved]) for outcome in outcomes]
        if all(self.close(pool, pools[0]).all() for pool in pools):
            everything = np.sort(self.actual, axis=None), np.sort(outcomes[0], axis=None)
            return np.full(moved.shape, self.close(*everything).all())
        return np.asarray((self.actual >= np.min(pools)) & (self.actual <= np.max(pools)))

    def excuse(self, elements: Array, note: str, precision: bool = False) -> None:
        if (self.open & elements).any():
            self.open = self.open & ~elements
            self._notes.append(note)
            self._by_precision |= precision

    def close(self, a: Array, b: Array) -> Array:
        if not self.tolerance:
            return np.asarray(a == b)
        return np.asarray(np.isclose(a, b, self.tolerance, self._floor, equal_nan=True))


def wide(array: Any) -> Array:
    kinds = {"b": np.int64, "i": np.int64, "u": np.uint64, "c": np.complex128}
    return np.atleast_1d(array).astype(kinds.get(array.dtype.kind, np.float64))


def _spread(outcomes: Sequence[Array], exact: Array) -> Array:
    """How far each element strays from its exact value."""
    errors = np.nan_to_num([np.abs(o - exact) for o in outcomes], posinf=0).max(axis=0)
    # A few samples may all be small by chance, so an element borrows from its typical neighbour.
    return np.asarray(np.clip(np.median(errors), errors, 8 * errors))


def _stalled(outcomes: Sequence[Array], exact: Array) -> Array:
    if exact.dtype.kind != "f":
        return np.zeros(exact.shape, bool)
    shares = np.array([outcome / exact for outcome in outcomes])
    return np.asarray(np.all((shares > 0) & (shares < 1 - _STALLED), axis=0))


def _between(actual: Array, known: Sequence[Array]) -> Array:
    return np.asarray((actual >= np.min(known, axis=0)) & (actual <= np.max(known, axis=0)))
