"""Finds the earliest op whose result is wrong for the operands that it had.

A judge, which is the reference or a good lane, computes each op again from IREE's own operands.
So an error shows only where it arises, whether it grows or fades later, and rounding never adds up.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ireeharness.compiler import flags
from ireeharness.compiler.tools import compiler_of
from ireeharness.culprits.ops import errors
from ireeharness.culprits.ops.narrowing import Blame, Goal, Question, ends
from ireeharness.culprits.ops.runners import Party
from ireeharness.culprits.ops.watching import Runner, Seen
from ireeharness.errors import CannotTest, MachineTrouble
from ireeharness.host import stopping
from ireeharness.trials.judge import reference_of
from ireeharness.workload import Results, Value, Workload, dtypes
from ireeharness.workload.compare import GROSS_ERROR, compare, scaled, tolerance_of

Move = Callable[[Value, int], Value]
"""Gives slightly other elements for an operand and a seed."""

_JITTERS = 2
# Each takes a compilation, and some seconds of the reference.
_MOST_TRIED = 6


class _Suspect(NamedTuple):
    call: int
    value: int
    right: Value
    nearby: Sequence[Value]
    """What is right for slightly other operands."""
    error: errors.Error
    is_plain: bool
    """Whether it would count as wrong as a result of the program, too."""
    needs_proof: bool
    """Whether the rounding of its operands could explain it. The compiler may compute a value
    twice, in different ways, so the one that is returned need not be the one that was used."""

    @property
    def is_clear(self) -> bool:
        return (self.is_plain or self.error.size >= GROSS_ERROR) and not self.needs_proof


@dataclass
class WrongValue(Question):
    faulty: Runner
    judge: Party
    excuses: bool = True
    """Whether the reference is asked if a difference is benign."""
    tolerance: float | None = None
    on_proof: Callable[[], None] = lambda: None
    """Told when ops are wrong by themselves, and the reference has found no excuse for that."""
    judged: int = 0
    """The most values that the judge has computed of one run."""
    passed_over: bool = False
    """Whether an op differed that may be wrong only in an edited program."""

    def run(self, workload: Workload) -> Results | None:
        return self.faulty(workload)

    def run_soundly(self, workload: Workload) -> Results | None:
        return self.judge.run(workload)

    def first_faulty(self, workload: Workload, sound: Results) -> tuple[int, int] | None:
        differing = [
            (not _is_plain(actual, right), call, result)
            for call, results in (self.faulty(workload) or {}).items()
            for result, (actual, right) in enumerate(zip(results, sound[call], strict=True))
            if self._error(actual, right).wrong
        ]
        return min(differing)[1:] if differing else None

    def is_gone(self, seen: Seen, goal: Goal) -> bool:
        shown = goal.shown_in(seen)
        return bool(goal.right and shown and not self._error(shown, goal.right).wrong)

    def blame(self, seen: Seen, goal: Goal) -> Blame | None:
        """An op that is wrong by itself too comes first.

        Any other needs the ops around it, and so may be wrong only because we edited the program.
        It counts only if the goal is still as wrong as it was.
        """
        sizes, others = dict[int, dict[int, float]](), list[_Suspect]()
        for suspect in self._likeliest(seen, goal, sizes):
            if not self._is_wrong_alone(seen, suspect):
                others += [] if suspect.needs_proof else [suspect]
            elif not self._is_excused(seen, suspect, alone=True):
                return self._blamed(seen, suspect, sizes[suspect.call])
        if goal.is_unchanged_in(seen) is False:
            self.passed_over |= bool(others)
            return None
        guilty = next((s for s in others[:_MOST_TRIED] if not self._is_excused(seen, s)), None)
        return self._blamed(seen, guilty, sizes[guilty.call]) if guilty else None

    def _likeliest(
        self, seen: Seen, goal: Goal, sizes: dict[int, dict[int, float]]
    ) -> Iterator[_Suspect]:
        """A few of each kind. A call is judged only once the clear ones before it are used up."""
        found = list[_Suspect]()
        for call in seen.subject.calls:
            suspects = self._suspects(seen, call, goal, sizes.setdefault(call, {}))
            found += suspects
            yield from _varied(seen, [s for s in suspects if s.is_clear])
        # Among small values rounding leaves more doubt, so the largest error comes first.
        found.sort(key=lambda s: -s.error.size)
        yield from _varied(seen, [s for s in found if not (s.is_clear or s.needs_proof)])
        yield from _varied(seen, [s for s in found if s.needs_proof])

    def _error(self, actual: Value, right: Value, nearby: Sequence[Value] = ()) -> errors.Error:
        return errors.measure(actual, right, nearby, self.tolerance) or errors.Error(0, 0.0)

    def _suspects(
        self, seen: Seen, call: int, goal: Goal, sizes: dict[int, float]
    ) -> list[_Suspect]:
        """In the order of execution. It fills in the size of each value's error."""
        function, values, known = seen.subject.function(call), seen.values[call], seen.known(call)
        reached = function.cone(ends(seen.subject, call, goal)).steps
        targets = [
            value
            for at in reached
            for value in function.steps[at].results
            if value in known and _is_computed(seen, call, value)
        ]
        if not targets:
            return []
        if not (found := self._again(seen, call, targets, known)):
            # A wrong index or size can stop the judge, so now it computes the integers itself.
            known = {n for n in known if n not in targets or dtypes.is_float(values[n].dtype)}
            if not (found := self._again(seen, call, targets, known)):
                raise CannotTest(f"{self.judge.name} cannot run the program's ops")
        right = dict(zip(targets, found[0], strict=True))
        differing = self._differing(values, right, sizes)
        while spoilt := self._spoilt(seen, call, differing, right, known):
            values |= {n: right[n] for n in spoilt}
            users = [n for n in targets if spoilt.intersection(function.cone([n], known).edge)]
            again = (self._again(seen, call, users, known) or {}).get(0, ())
            changed = {n: right[n] for n in spoilt} | dict(zip(users, again, strict=False))
            right |= changed
            kept = (n for n in differing if n not in changed)
            differing = sorted([*kept, *self._differing(values, changed, sizes)])
        self.judged = max(self.judged, len(sizes))
        if not differing:
            return []
        moves = [errors.jitter] * _JITTERS + [errors.blur] * _JITTERS
        moved, suspects = self._again(seen, call, differing, known, moves) or {}, list[_Suspect]()
        for index, n in enumerate(differing):
            wider = [results[index] for results in moved.values()]
            error = self._error(values[n], right[n], nearby := wider[:_JITTERS])
            if error.wrong and n not in goal.cleared:
                is_plain = _is_plain(values[n], right[n])
                needs_proof = not self._error(values[n], right[n], wider).wrong
                suspects.append(_Suspect(call, n, right[n], nearby, error, is_plain, needs_proof))
        return suspects

    def _differing(
        self, values: dict[int, Value], right: dict[int, Value], sizes: dict[int, float]
    ) -> list[int]:
        measured = {n: errors.measure(values[n], right[n], (), self.tolerance) for n in right}
        sizes |= {n: error.size for n, error in measured.items() if error}
        return [n for n, error in measured.items() if error and error.wrong]

    def _spoilt(
        self, seen: Seen, call: int, differing: list[int], right: dict[int, Value], known: set[int]
    ) -> set[int]:
        """The values that were right when they were used, and were overwritten only afterwards.

        An op that works in place can do that to one that is also returned. That op then seems
        wrong too, until it is given the right operand.
        """
        function, values = seen.subject.function(call), seen.values[call]
        used = {n: set(function.cone([n], known).edge).intersection(differing) for n in differing}
        if not (users := [n for n in differing if used[n]]):
            return set()
        mended = replace(seen, values={call: values | {n: right[n] for n in differing}})
        again = (self._again(mended, call, users, known) or {}).get(0, ())
        cleared = (
            n for n, due in zip(users, again, strict=False) if not self._error(values[n], due).wrong
        )
        return {operand for n in cleared for operand in used[n]}

    def _again(
        self,
        seen: Seen,
        call: int,
        targets: Sequence[int],
        known: set[int],
        moves: Sequence[Move] = (),
    ) -> Results | None:
        """What the judge computes for each target from the nearest known values, or else from
        those after each of `moves`.
        """
        workload, edge = seen.cut(call, targets, known)
        values, count = seen.values[call], len(moves)
        inputs = [[move(values[n], n * count + i) for n in edge] for i, move in enumerate(moves)]
        calls = tuple(replace(workload.calls[0], inputs=tuple(given)) for given in inputs)
        return self.judge.run(replace(workload, calls=calls or workload.calls))

    def _is_wrong_alone(self, seen: Seen, suspect: _Suspect) -> bool:
        alone = self.faulty(seen.cut(suspect.call, [suspect.value])[0])
        return bool(alone and self._error(alone[0][0], suspect.right, suspect.nearby).wrong)

    def _is_excused(self, seen: Seen, suspect: _Suspect, alone: bool = False) -> bool:
        if not self.excuses:
            return False
        workload, _ = seen.cut(suspect.call, [suspect.value])
        lane, actual = seen.subject.lane, seen.values[suspect.call][suspect.value]
        demoted = compiler_of(lane).demoted_types(flags.of_user(workload, lane))
        try:
            excuse = reference_of(workload).excuse(
                workload, 0, 0, actual, demoted, relative=not suspect.is_plain
            )
        except (MachineTrouble, stopping.OutOfTime):
            raise
        except CannotTest:
            return False
        if alone and excuse is None:
            self.on_proof()
        # A tensor's small elements agree by the tolerance of its large ones, whatever they are.
        return excuse is not None and (suspect.is_plain or not excuse.agrees)

    def _blamed(self, seen: Seen, suspect: _Suspect, sizes: dict[int, float]) -> Blame:
        actual, right = seen.values[suspect.call][suspect.value], suspect.right
        bound = tolerance_of(actual.dtype)
        relative = scaled(bound, right.dtype, right.array)._replace(absolute=0)
        mismatch = compare(
            _as_wide_as(actual, right), right, tolerance=bound if suspect.is_plain else relative
        )
        error = f"Against {self.judge.name}, it {mismatch.description if mismatch else 'differs'}"
        return Blame(seen, suspect.call, suspect.value, error, right, sizes)


def _varied(seen: Seen, suspects: list[_Suspect]) -> list[_Suspect]:
    """The few to try. What rounds badly in one layer of a model does so in each, so those with the
    same ops as an earlier one wait for all others.
    """
    earlier = Counter[tuple[str, ...]]()

    def repeats(suspect: _Suspect) -> int:
        function = seen.subject.function(suspect.call)
        steps = function.ops_among(seen.cone(suspect.call, [suspect.value]).steps)
        earlier[ops := tuple(function.steps[at].place.op for at in steps)] += 1
        return earlier[ops]

    return sorted(suspects, key=repeats)[:_MOST_TRIED]


def _is_computed(seen: Seen, call: int, value: int) -> bool:
    function = seen.subject.function(call)
    return bool(function.ops_among(function.cone([value], seen.values[call]).steps))


def _is_plain(actual: Value, right: Value) -> bool:
    bound = scaled(tolerance_of(actual.dtype), right.dtype, right.array)
    return compare(_as_wide_as(actual, right), right, tolerance=bound) is not None


def _as_wide_as(actual: Value, right: Value) -> Value:
    """The compiler may have demoted its type, and exact arithmetic is in a wider one."""
    if actual.array.itemsize < right.array.itemsize:
        return Value(actual.array.astype(right.array.dtype), right.dtype)
    return actual
