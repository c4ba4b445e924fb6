"""Whether two lanes computed the same."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ireeharness.engines.base import Trial
from ireeharness.engines.setting import Setting
from ireeharness.errors import CannotTest, HarnessError
from ireeharness.reference import benign, xla
from ireeharness.results.lane import Lane
from ireeharness.workload import dtypes
from ireeharness.workload.compare import Mismatch, compare, tolerance_of
from ireeharness.workload.spec import Results, Workload
from ireeharness.workload.values import Value

# Two sound compilations each stray from the exact result, and a sequence of steps compounds that.
_BETWEEN_MODULES = 10

# Each explanation takes seconds, and one benign difference in a step spreads to all the state.
_MOST_EXPLAINED = 4


@dataclass(frozen=True)
class Difference:
    call: int
    result: int
    mismatch: Mismatch
    theirs: bool = False
    """Whether XLA says that the fault is in what was expected."""


def differences(
    workload: Workload, actual: Results, expected: Results, exact: bool
) -> Iterator[Difference]:
    """In the order of the calls, over those that both have made."""
    for call in sorted(actual.keys() | expected.keys()):
        if call not in actual or call not in expected:
            if workload.calls[call].role == "step":  # one stopped sooner, so the states differ
                return
            continue
        for number, (got, due) in enumerate(zip(actual[call], expected[call], strict=False)):
            if mismatch := compare(got, due, exact, _tolerance(workload, got)):
                yield Difference(call, number, mismatch)


def _tolerance(workload: Workload, value: Value) -> float:
    if workload.tolerance is not None:
        return workload.tolerance
    return tolerance_of(value.dtype) * (_BETWEEN_MODULES if len(workload.calls) > 1 else 1)


def same_module(first: Setting, second: Setting) -> bool:
    """Whether the two must agree bit for bit. Modules are named after their contents."""
    return first.modules == second.modules and first.lane.hal_driver.startswith("local-")


def first_real(
    setting: Setting,
    trial: Trial,
    expected: Results,
    notes: list[str],
    *,
    expected_by: Lane | None = None,
    seconds: float = xla.TIME_LIMIT,
) -> Difference | None:
    """The first difference that is a fault. The reasons why earlier ones are not go to `notes`.

    If `expected` is only what another lane gave, name it: the fault may be its. `seconds` is the
    time for asking XLA.
    """
    workload, until = setting.workload, time.monotonic() + seconds
    first_call = None

    def ask(difference: Difference, value: Value, lane: Lane) -> str | None:
        if (left := until - time.monotonic()) <= 0:
            raise CannotTest("There is no time to ask XLA")
        return benign.explain(workload, difference.call, difference.result, value, lane, left)

    for number, difference in enumerate(differences(workload, trial.results, expected, False)):
        call, result = difference.call, difference.result
        first_call = call if first_call is None else first_call
        actual, due = trial.results[call][result], expected[call][result]
        small = _of_rounding_size(actual, due, difference.mismatch)
        if number >= _MOST_EXPLAINED and small:
            continue
        if number >= _MOST_EXPLAINED and call != first_call:
            notes.append("Later calls differ more, as they may after that, and were not judged.")
            break
        try:
            note = ask(difference, actual, setting.lane)
            if note and expected_by:
                if (theirs := ask(difference, due, expected_by)) is None:
                    mismatch = compare(due, actual, True) or difference.mismatch
                    return Difference(call, result, mismatch, theirs=True)
                note = theirs if note == benign.AGREES else note
        except HarnessError:
            note = small
        if note is None:
            return difference
        notes.append(note)
    return None


def _of_rounding_size(actual: Value, due: Value, mismatch: Mismatch) -> str | None:
    """Without XLA, rounding is judged by its size. A sum that cancels keeps its terms' error."""
    if not (mismatch.count and dtypes.is_float(due.dtype)):
        return None
    wide = np.complex128 if due.array.dtype.kind == "c" else np.float64
    got, want = actual.array.astype(wide), due.array.astype(wide)
    finite = np.abs(want[np.isfinite(want)])
    typical = float(np.median(finite)) if finite.size else 0.0
    allowed = tolerance_of(due.dtype) * _BETWEEN_MODULES
    if not np.isclose(got, want, allowed, allowed * typical, equal_nan=True).all():
        return None
    return (
        f"the largest error, {mismatch.largest_error:.3g} among values of about {typical:.3g}, "
        "is of the size that summation order gives."
    )
