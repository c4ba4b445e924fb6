"""Finds the op that makes the NaN or the infinity which reaches a result.

It walks back from the result through values that are not finite, so one that is masked on the way
is never met. An op that is given NaNs may add its own, which shows once its operands are made
finite. Where there are several such ops, each is tried without the NaNs that the others make.
"""

from dataclasses import dataclass, replace

import numpy as np

from ireeharness.culprits.ops.narrowing import Blame, Goal, Question
from ireeharness.culprits.ops.summaries import count_non_finite
from ireeharness.culprits.ops.watching import Runner, Seen
from ireeharness.results.report import Place
from ireeharness.units import count
from ireeharness.workload import Array, ResultOf, Results, Value, Workload

_MOST_TRIED = 16


@dataclass
class NonFinite(Question):
    runner: Runner
    turned_at: Place | None = None
    """The op that makes a NaN of the infinity, if another is blamed for that infinity."""

    def run(self, workload: Workload) -> Results | None:
        return self.runner(workload)

    def run_soundly(self, workload: Workload) -> Results | None:
        return self.runner(workload)

    def first_faulty(self, workload: Workload, sound: Results) -> tuple[int, int] | None:
        """An infinity that a loop is given may be meant, as the start of a running maximum is."""
        for call, results in sound.items():
            given = [value for value in workload.calls[call].inputs if isinstance(value, Value)]
            for kind in (0, 1):
                before = sum(count_non_finite(value)[kind] for value in given)
                made = [count_non_finite(value)[kind] for value in results]
                if sum(made) > before:
                    return call, made.index(max(made))
        return None

    def is_gone(self, seen: Seen, goal: Goal) -> bool:
        return not any(count_non_finite(seen.values[seen.subject.calls[-1]][goal.values[0]]))

    def blame(self, seen: Seen, goal: Goal) -> Blame | None:
        call, value = seen.subject.calls[-1], goal.values[0]
        while True:
            value = self._origin(seen, call, value)
            if not (earlier := _handed_over_by(seen, call, value)):
                break
            call, value = earlier
        nans, infinities = count_non_finite(result := seen.values[call][value])
        kinds = ((nans, "NaN"), (infinities, "infinite value"))
        made = [count(number, word) for number, word in kinds if number]
        error = f"It has {' and '.join(made)} among {count(result.array.size, 'element')}"
        return Blame(seen, call, value, error)

    def _origin(self, seen: Seen, call: int, goal: int) -> int:
        own = self._own_nans(seen, call, goal)
        origins = _origins(seen, call, goal, own)
        tried = sorted(origins)[:_MOST_TRIED]
        origin = (len(tried) > 1 and self._reaching(seen, call, goal, tried, own)) or [tried[0]]
        if (turning := origins[origin[0]]) is not None:
            step = seen.subject.function(call).maker(turning)
            self.turned_at = step and step.place
        return origin[0]

    def _own_nans(self, seen: Seen, call: int, goal: int) -> dict[int, Array]:
        """Of the ops with operands that are not finite: where they give NaN for finite ones too."""
        function, values, known = seen.subject.function(call), seen.values[call], seen.known(call)
        spoilt = {n for n in known if any(count_non_finite(values[n]))}

        def may_have_own(value: int) -> bool:
            """Made-up operands could lead a group of ops or a loop to any NaN."""
            cone = function.cone([value], known)
            steps = [function.steps[at] for at in function.ops_among(cone.steps)]
            some = [np.isfinite(values[n].array).any() for n in spoilt.intersection(cone.edge)]
            return len(steps) == 1 and not steps[0].regions and bool(some) and all(some)

        made = (value for at in function.cone([goal]).steps for value in function.steps[at].results)
        targets = [n for n in made if n in spoilt and count_non_finite(values[n])[0]]
        if not (targets := list(filter(may_have_own, targets))):
            return {}
        workload, edge = seen.cut(call, targets)
        inputs = tuple(_finite(values[n]) if n in spoilt else values[n] for n in edge)
        again = self.runner(replace(workload, calls=(replace(workload.calls[0], inputs=inputs),)))
        return {
            n: own
            for n, result in zip(targets, (again or {}).get(0, ()), strict=False)
            if result.array.shape == values[n].array.shape
            and (own := np.isnan(result.array) & np.isnan(values[n].array)).any()
        }

    def _reaching(
        self, seen: Seen, call: int, goal: int, origins: list[int], own: dict[int, Array]
    ) -> list[int]:
        """Those of which each is enough to spoil the goal."""
        function, values = seen.subject.function(call), seen.values[call]
        loads = {v for step in function.steps if step.role == "load" for v in step.results}
        known = {*origins, *(loads & seen.known(call))} - {goal}
        workload, edge = seen.cut(call, [goal], known)

        def given(value: int, kept: int) -> Value:
            if value == kept:
                return _finite(values[value], ~own[value]) if value in own else values[value]
            if value in own and function.makers.get(kept) in function.cone([value]).steps:
                return _finite(values[value], own[value])  # it still passes the others on
            return _finite(values[value]) if value in origins else values[value]

        calls = [
            replace(workload.calls[0], inputs=tuple(given(n, kept) for n in edge))
            for kept in origins
        ]
        results = self.runner(replace(workload, calls=tuple(calls))) or {}
        kind = 0 if count_non_finite(values[goal])[0] else 1
        return [
            origins[i]
            for i, (one,) in results.items()
            if origins[i] == goal or count_non_finite(_finite(one, own.get(goal, False)))[kind]
        ]


def _origins(seen: Seen, call: int, goal: int, own: dict[int, Array]) -> dict[int, int | None]:
    """The values that are not finite by their own op's doing, and from which a chain of such
    values leads to the goal. For an infinity, also the value in which it first is a NaN.
    """
    function, known = seen.subject.function(call), seen.known(call)
    counts = {n: count_non_finite(value) for n, value in seen.values[call].items()}
    meant = set[int]()
    for value in sorted(n for n in counts if counts[n][1]):
        edge = function.cone([value], known).edge if value in function.makers else ()
        sources = {n for n in edge if counts[n][1]}
        if sources <= meant if sources else _is_given(seen, call, value):
            meant.add(value)
    found, visited = dict[int, int | None](), set[int]()
    pending: list[tuple[int, int | None]] = [(goal, None)]
    while pending:
        value, turning = pending.pop()
        if value in visited:
            continue
        visited.add(value)
        if value in own:
            found[value] = None
            if own[value].sum() == counts[value][0]:
                continue
        operands = function.cone([value], known).edge if value in function.makers else ()
        if counts[value][0] and (spoilt := [n for n in operands if counts[n][0]]):
            pending += ((n, None) for n in spoilt)
            continue
        infinite = [n for n in operands if counts[n][1]]
        infinite = [n for n in infinite if n not in meant] or ([] if counts[value][0] else infinite)
        pending += ((n, value if counts[value][0] else turning) for n in infinite)
        if not infinite:
            found[value] = turning
    return found


def _is_given(seen: Seen, call: int, value: int) -> bool:
    """Whether it is an input or a constant, whose infinities are meant."""
    function = seen.subject.function(call)
    if value < function.arguments:
        return not isinstance(seen.subject.workload.calls[call].inputs[value], ResultOf)
    cone = function.cone([value])
    return not cone.edge and all(function.steps[at].role != "load" for at in cone.steps)


def _handed_over_by(seen: Seen, call: int, value: int) -> tuple[int, int] | None:
    """The earlier call and its value, for an argument or a variable that it left."""
    subject = seen.subject
    if (step := subject.function(call).maker(value)) is None:
        given = subject.workload.calls[call].inputs[value]
        if isinstance(given, ResultOf) and given.call in subject.calls:
            return given.call, subject.function(given.call).returned[given.index]
        return None
    for earlier in reversed(range(call if step.role == "load" else 0)):
        function = subject.program.called(subject.workload.calls[earlier])
        if function and (stored := function.stores.get(step.variable)) is not None:
            return (earlier, stored) if stored in seen.values.get(earlier, ()) else None
    return None


def _finite(value: Value, among: Array | bool = True) -> Value:
    """With 1 for each of those elements that is not."""
    mended = np.where(~np.isfinite(value.array) & among, 1, value.array)
    return Value(mended.astype(value.array.dtype), value.dtype, value.scalar)
