"""Finds NaNs and infinities in a trial's results.

With `Workload.check_finite`, either is a finding. Without it, only a NaN from finite inputs is
suspect: an infinity is often meant, as in a mask, and a NaN among the inputs is expected to spread.
One that the user's own expected output has is never reported.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ireeharness.engines.base import Trial
from ireeharness.engines.setting import Setting
from ireeharness.results import Details, Finding
from ireeharness.results.signature import signature
from ireeharness.workload import Call, Value, Workload, dtypes
from ireeharness.workload.values import Array

_NAN, _INFINITE = "NaN", "infinite"


class _Sighting(NamedTuple):
    call: int
    output: int
    what: str
    where: Array
    """A mask of the result's shape."""


def find(setting: Setting, trial: Trial) -> Finding | None:
    """The first result with a NaN; under `check_finite`, failing that, one with an infinity."""
    workload = setting.workload
    seen = _first(workload, trial)
    if seen and (workload.check_finite or _is_suspect(workload, seen)):
        return _finding(setting, seen)
    return None


def notes(setting: Setting, trial: Trial) -> list[str]:
    """What to say of a trial whose NaNs or infinities were not made a finding."""
    if not (seen := _first(setting.workload, trial)):
        return []
    advice = "With --check-finite, that is a finding."
    if _is_suspect(setting.workload, seen):
        advice += " `ireeharness triage` looks for the op that makes it."
    return [f"Not finite: {_finding(setting, seen).message}. {advice}"]


def _first(workload: Workload, trial: Trial) -> _Sighting | None:
    infinity = None
    for seen in _sightings(workload, trial):
        if seen.what == _NAN:
            return seen
        infinity = infinity or seen
    return infinity


def _sightings(workload: Workload, trial: Trial) -> Iterator[_Sighting]:
    for call, results in sorted(trial.results.items()):
        for output, value in enumerate(results):
            if _is_finite(value):
                continue
            due = _expected_by_user(workload.calls[call], output, value)
            for what, test in ((_NAN, np.isnan), (_INFINITE, np.isinf)):
                where = test(value.array) if due is None else test(value.array) & ~test(due)
                if where.any():
                    yield _Sighting(call, output, what, where)


def _expected_by_user(call: Call, output: int, actual: Value) -> Array | None:
    due = call.expected[output] if output < len(call.expected) else None
    if due is None or call.computed_by(output) or due.array.shape != actual.array.shape:
        return None
    return due.array


def _is_finite(value: Value) -> bool:
    if not dtypes.is_float(value.dtype):
        return True
    return bool(np.isfinite(value.array.flat[:1] if value.is_splat else value.array).all())


def _is_suspect(workload: Workload, seen: _Sighting) -> bool:
    return seen.what == _NAN and _has_finite_inputs(workload, seen.call)


def _has_finite_inputs(workload: Workload, call: int) -> bool:
    """Those of earlier calls count, as they may have gone into the module's state."""
    calls = workload.calls[call if workload.separate else 0 : call + 1]
    given = {value for made in calls for value in made.inputs if isinstance(value, Value)}
    return all(map(_is_finite, given))


def _finding(setting: Setting, seen: _Sighting) -> Finding:
    workload, call = setting.workload, setting.calls[seen.call]
    output, count = workload.calls[seen.call].result_name(seen.output), int(seen.where.sum())
    first = [int(i) for i in np.unravel_index(seen.where.argmax(), seen.where.shape)]
    message = f"{output} of {call.function.name} is {seen.what}"
    if first:
        message += f" in {count:,} of {seen.where.size:,} elements, first at {first}"
    if not _has_finite_inputs(workload, seen.call):
        message += "; an input is not finite either"
    return Finding(
        kind="non-finite",
        message=message,
        signature=signature("non-finite", call.function.name, output),
        call=seen.call,
        step=call.label,
        details=Details(output=seen.output, first_index=str(first), count=count),
    )
