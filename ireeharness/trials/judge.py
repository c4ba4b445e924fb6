"""Says whether a trial's results are right. How strict that is depends on what they are held to.

- What the user expects must be met, within the tolerance of its type or, where they gave any of
  iree-run-module's thresholds, as that tool would have it.
- What a reference or another module computed is only one sound answer. A result that differs from
  it is wrong unless the workload's reference can show that it is legal too.
- What the same module gave in another trial or lane must be matched bit for bit.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np

from ireeharness.compiler import flags
from ireeharness.compiler.tools import compiler_of
from ireeharness.engines.base import Trial
from ireeharness.engines.setting import Setting
from ireeharness.engines.worker.protocol import digest
from ireeharness.errors import CannotTest, HarnessError, MachineTrouble
from ireeharness.host import stopping
from ireeharness.results import Against, Details, Finding, Lane
from ireeharness.results.signature import signature
from ireeharness.workload import NULL, Call, Results, Value, Workload, dtypes
from ireeharness.workload.compare import GROSS_ERROR, Mismatch, compare, scaled, tolerance_of
from ireeharness.workload.spec import Excuse, Reference, ResultOf
from ireeharness.workload.thresholds import Thresholds, flag_to_allow

# Two sound compilations each stray from the exact result, and a sequence of steps compounds that.
_BETWEEN_MODULES = 10
# Each excuse takes seconds, and one benign difference in a step spreads to all the state. After so
# many, those of the size of rounding are let through; after the second, later steps go unjudged.
_EXCUSED_IN_FULL, _MOST_EXCUSED = 4, 12


@dataclass
class Judgement:
    fault: Finding | None = None
    excuses: list[Excuse] = field(default_factory=list)
    """For the differences before it."""
    against: str = ""

    def notes(self, label: str) -> list[str]:
        start = f"{label} differs from {self.against}, which is no fault"
        return list(dict.fromkeys(f"{start}: {excuse.reason}" for excuse in self.excuses))


def expecting(workload: Workload, results: Results, name: str, strict: bool = False) -> Workload:
    """The workload, held to what `name` computed wherever the user expects nothing.

    With `strict`, a tolerance that the user has tightened is a promise, which has no excuse.
    """
    limit = math.inf if workload.tolerance is None else workload.tolerance
    thresholds = Thresholds(workload.thresholds)

    def is_promised(dtype: str) -> bool:
        return strict and (limit < tolerance_of(dtype) or thresholds.tightens(dtype))

    def held(index: int, call: Call) -> Call:
        expected, names = [], []
        for number, (due, theirs) in enumerate(zip_longest(call.expected, results.get(index, ()))):
            users = due not in (None, NULL) and not call.computed_by(number)
            expected.append(due if users else theirs)
            names.append("" if users or (theirs and is_promised(theirs.dtype)) else name)
        return replace(call, expected=tuple(expected), expected_from=tuple(names))

    return replace(workload, calls=tuple(held(*pair) for pair in enumerate(workload.calls)))


def tolerance(workload: Workload, dtype: str, computed: bool) -> float:
    if workload.tolerance is not None:
        return workload.tolerance
    return tolerance_of(dtype) * (_BETWEEN_MODULES if computed and len(workload.calls) > 1 else 1)


def against_user(setting: Setting, trial: Trial) -> list[Finding]:
    """One finding for each result that is not what the user expects."""
    return [_wrong(setting, *found) for found in _mismatches(setting.workload, trial, False)]


def rejected_by_stock(workload: Workload, trial: Trial) -> dict[tuple[int, int], str]:
    """For a trial that passes by our defaults: a note for each call and result that would fail by
    iree-run-module's. There is none where the user chose how to compare.
    """
    if workload.thresholds or workload.tolerance is not None:
        return {}
    notes = {}
    for call, result, actual, due in _pairs(workload, trial, computed=False):
        if mismatch := Thresholds().compare(actual, due):
            flag = flag_to_allow(actual.dtype, mismatch)
            notes[call, result] = (
                f"iree-run-module would reject output {result}, which our tolerance accepts: it "
                f"{mismatch.description}. {f'With {flag} both accept it. ' if flag else ''}"
                "With --equality_mode=approximate both reject it."
            )
    return notes


def against_computed(setting: Setting, trial: Trial, ask: bool = True) -> Judgement:
    """Of the expected results that are not the user's own. Without `ask`, or where the reference
    cannot tell, only a difference of the size of rounding is excused.
    """
    workload, judgement, seen = setting.workload, Judgement(), set[object]()
    ask = ask and not _is_shown_wrong(workload, trial)
    until, asked_about = time.monotonic() + stopping.seconds_left() / 2, list[int]()
    for call, result, mismatch in _mismatches(workload, trial, computed=True):
        made, actual = workload.calls[call], trial.results[call][result]
        judgement.against, due = made.computed_by(result), made.expected[result]
        assert due is not None
        excuse = _of_rounding_size(actual, due, mismatch)
        again = (made.function, made.inputs, result, digest([actual], 0))
        if again in seen or (excuse and len(asked_about) >= _EXCUSED_IN_FULL):
            continue
        if len(asked_about) >= _MOST_EXCUSED and call != asked_about[0] and _carries_over(setting):
            unjudged = "Later calls differ more, as they may after that, and were not judged."
            judgement.excuses.append(Excuse(unjudged))
            break
        seen.add(again)
        asked_about.append(call)
        lacked_time = False
        if ask:
            try:
                excuse = find_excuse(setting, call, result, actual, until - time.monotonic())
            except MachineTrouble:
                raise  # the difference may well be benign
            except HarnessError as error:
                lacked_time = isinstance(error, stopping.OutOfTime)
        if excuse is None:
            name = judgement.against
            fault = _wrong(setting, call, result, mismatch, name, "reference")
            is_open = lacked_time and not _is_gross(mismatch, due)
            judgement.fault = _as_maybe_benign(fault) if is_open else fault
            break
        judgement.excuses.append(excuse)
    return judgement


def _is_gross(mismatch: Mismatch, due: Value) -> bool:
    sizes = np.abs(due.array.astype(np.complex128))
    largest = float(sizes[np.isfinite(sizes)].max(initial=0))
    return not mismatch.count or mismatch.largest_error >= GROSS_ERROR * largest


def _as_maybe_benign(fault: Finding) -> Finding:
    return fault.replace(
        message=f"{fault.message}. The time ran out before rounding was ruled out as the cause",
        details={**fault.details, "may_be_benign": 1},
    )


def showing_wrong(workload: Workload, trial: Trial, finding: Finding) -> Workload:
    """The workload, for which no reference is asked to excuse a trial with that result."""
    assert finding.call is not None
    calls, result = list(workload.calls), finding.details["output"]
    wrong = result, trial.results[finding.call][result]
    calls[finding.call] = replace(calls[finding.call], shown_wrong=wrong)
    return replace(workload, calls=tuple(calls))


def _is_shown_wrong(workload: Workload, trial: Trial) -> bool:
    for index, call in enumerate(workload.calls):
        if call.shown_wrong and index in trial.results:
            result, wrong = call.shown_wrong
            allowed = scaled(tolerance(workload, wrong.dtype, True), wrong.dtype, wrong.array)
            return compare(trial.results[index][result], wrong, tolerance=allowed) is None
    return False


def _carries_over(setting: Setting) -> bool:
    """Whether what one call computes can reach another."""
    passed_on = any(isinstance(given, ResultOf) for call in setting.calls for given in call.inputs)
    return passed_on or not setting.is_stateless


def find_excuse(
    setting: Setting, call: int, result: int, actual: Value, seconds: float
) -> Excuse | None:
    """Asks the workload's reference. Raises `CannotTest` where that cannot tell."""
    workload, lane = setting.workload, setting.lane
    demoted = compiler_of(lane).demoted_types(flags.of_user(workload, lane))
    return reference_of(workload).excuse(workload, call, result, actual, demoted, seconds)


def reference_of(workload: Workload) -> Reference:
    if workload.reference is None:
        raise CannotTest(f"Nothing outside IREE can run {workload.name}")
    return workload.reference


def against_lane(
    setting: Setting, trial: Trial, other: Trial, name: str, ask: bool = True
) -> Judgement:
    """`other` is a trial of another module."""
    held = expecting(setting.workload.unchecked(), other.results, name)
    return against_computed(replace(setting, workload=held), trial, ask)


def is_repeatable(lane: Lane) -> bool:
    """Whether one module always gives the same bits. A GPU's atomics may add in any order."""
    return lane.on_cpu


def against_same_module(
    setting: Setting, trial: Trial, other: Trial, name: str, against: Against
) -> Finding | None:
    if trial.digest == other.digest:
        return None
    for call, made in enumerate(setting.calls):
        if call not in trial.results or call not in other.results:
            if made.role == "step" and (call in trial.results or call in other.results):
                break  # one stopped sooner, so their states differ from here on
            continue
        for result, pair in enumerate(zip(trial.results[call], other.results[call], strict=True)):
            if mismatch := compare(*pair, exact=True):
                return _wrong(setting, call, result, mismatch, name, against)
    if trial.findings or against != "trials":  # it was cut short, or another engine showed it
        return None
    return _wrong(setting, max(trial.results), 0, Mismatch("differs"), name, against)


def _pairs(
    workload: Workload, trial: Trial, computed: bool
) -> Iterator[tuple[int, int, Value, Value]]:
    """In order, each call and result that has an expected value, with the actual one and that."""
    for index, call in enumerate(workload.calls):
        stops = computed and workload.stop_below is not None and call.role == "step"
        if stops and (index in trial.results) != bool(call.expected):
            return  # one of the two stopped sooner, so their states differ from here on
        pairs = zip(trial.results.get(index, ()), call.expected, strict=False)
        for number, (actual, due) in enumerate(pairs):
            if due and bool(call.computed_by(number)) == computed:
                is_halved = computed and (actual.dtype, due.dtype) == ("f16", "f32")
                yield index, number, actual, _halved(due) if is_halved else due


def _halved(value: Value) -> Value:
    """As a flag can have IREE do with each f32 of a program."""
    with np.errstate(over="ignore"):
        return Value(value.array.astype(np.float16), "f16")


def _mismatches(
    workload: Workload, trial: Trial, computed: bool
) -> Iterator[tuple[int, int, Mismatch]]:
    stock = Thresholds(workload.thresholds)
    for call, result, actual, due in _pairs(workload, trial, computed):
        allowed = max(tolerance(workload, value.dtype, computed) for value in (actual, due))
        if workload.thresholds and not computed:
            mismatch = stock.compare(actual, due)
        elif computed and workload.tolerance is None:
            mismatch = compare(actual, due, tolerance=scaled(allowed, due.dtype, due.array))
        else:
            mismatch = compare(actual, due, tolerance=allowed)
        if mismatch and computed and stock.loosens(actual.dtype):
            mismatch = compare(actual, due, tolerance=stock.bound(actual.dtype))
        if mismatch:
            yield call, result, mismatch


def _wrong(
    setting: Setting,
    call: int,
    result: int,
    mismatch: Mismatch,
    name: str = "",
    against: Against | None = None,
) -> Finding:
    """`name` and `against` say what it was compared with, if not what the user expects."""
    output = setting.workload.calls[call].result_name(result)
    function = setting.calls[call].function.name
    message = f"{output} of {function} {mismatch.description}"
    details = Details(
        output=result,
        first_index=str(list(mismatch.first)),
        count=mismatch.count,
        largest_error=min(mismatch.largest_error, 1e308),  # JSON has no infinity
    )
    return Finding(
        kind="wrong-result",
        message=f"Against {name}, {message}" if against else message,
        signature=signature("wrong-result", function, output),
        call=call,
        step=setting.calls[call].label,
        details={**details, "against": against} if against else details,
    )


def _of_rounding_size(actual: Value, due: Value, mismatch: Mismatch) -> Excuse | None:
    """A sum that cancels keeps its terms' error, so the typical element's size counts too."""
    if not (mismatch.count and dtypes.is_float(due.dtype)):
        return None
    wide = np.complex128 if due.array.dtype.kind == "c" else np.float64
    got, want = actual.array.astype(wide), due.array.astype(wide)
    finite = np.abs(want[np.isfinite(want)])
    typical = float(np.median(finite)) if finite.size else 0.0
    allowed = tolerance_of(due.dtype) * _BETWEEN_MODULES
    if not np.isclose(got, want, allowed, allowed * typical, equal_nan=True).all():
        return None
    return Excuse(
        f"the largest error, {mismatch.largest_error:.3g} among values of about {typical:.3g}, "
        "is of the size that summation order gives."
    )
