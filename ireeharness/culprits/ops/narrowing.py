"""Narrows a fault down to the fewest ops.

The program returns its ops' values, and a `Question` blames one of those. The suspects are then the
ops between that value and the nearest others that were seen. There can be several, because not all
values fit in memory, or because a value that is returned is not fused away and the fault goes with
the fusion. So the values among the suspects are watched in turn, by halves, in the suspects alone
where they still fail by themselves.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ireeharness.culprits.ops import errors, regions
from ireeharness.culprits.ops.outline import Function
from ireeharness.culprits.ops.watching import MOST_VALUES, Seen, Subject
from ireeharness.errors import CannotTest, MachineTrouble
from ireeharness.host import stopping
from ireeharness.results.report import Place
from ireeharness.workload import Results, Value, Workload


@dataclass(frozen=True)
class Goal:
    """The values of a subject's last call that show the fault."""

    values: tuple[int, ...]
    right: Value | None = None
    """What the first should be, if that is known."""
    wrong: Value | None = None
    """What it was before the program was edited, if that is known."""
    cleared: tuple[int, ...] = ()
    """The values that an earlier run has shown not to be at fault."""

    def shown_in(self, seen: Seen) -> Value | None:
        """What the first was in that run."""
        return seen.values[seen.subject.calls[-1]].get(self.values[0])

    def is_unchanged_in(self, seen: Seen) -> bool | None:
        """Whether the first is as wrong as before the edit, if that can be told."""
        shown = self.shown_in(seen)
        return (
            errors.alike(shown, self.wrong, self.right)
            if shown and self.wrong and self.right
            else None
        )


@dataclass(frozen=True)
class Blame:
    seen: Seen
    call: int
    value: int
    error: str
    """What is wrong with the value."""
    right: Value | None = None
    errors: dict[int, float] = field(default_factory=dict)
    """For each value of the call that was judged, as `Reading.error`."""

    @property
    def function(self) -> Function:
        return self.seen.subject.function(self.call)

    @property
    def actual(self) -> Value:
        return self.seen.values[self.call][self.value]

    @property
    def steps(self) -> list[int]:
        """The suspects."""
        steps = self.seen.cone(self.call, [self.value]).steps
        return self.function.ops_among(steps) or list(steps[-1:])

    @property
    def places(self) -> list[Place]:
        return [self.function.steps[at].place for at in self.steps]


class Question(ABC):
    """Says what counts as the fault."""

    @abstractmethod
    def run(self, workload: Workload) -> Results | None:
        """On whatever has the fault."""

    @abstractmethod
    def run_soundly(self, workload: Workload) -> Results | None:
        """On whatever is to give each iteration of a loop its inputs."""

    @abstractmethod
    def is_gone(self, seen: Seen, goal: Goal) -> bool:
        """Whether the goal is seen to be right."""

    @abstractmethod
    def blame(self, seen: Seen, goal: Goal) -> Blame | None:
        """The value at which the fault arises."""

    @abstractmethod
    def first_faulty(self, workload: Workload, sound: Results) -> tuple[int, int] | None:
        """The call and the result at which a loop's iterations first show the fault."""


@dataclass
class Narrowing:
    """`blame` is always the narrowest so far, so an end of the time loses nothing."""

    question: Question
    first: Blame | None = None
    """In the whole program."""
    blame: Blame | None = None
    iteration: int | None = None
    hidden: bool = False
    """Whether the fault was seen to go when more values were returned."""
    finished: bool = False

    @property
    def blames(self) -> list[Blame]:
        """The narrowest, and then the one in the whole program, which has more around it."""
        return list(filter(None, [self.blame, None if self.first is self.blame else self.first]))

    def start(self, subject: Subject, goal: Goal) -> None:
        """Raises `CannotTest` if it cannot even begin."""
        try:
            self._search(subject, goal)
            self.finished = bool(stopping.seconds_left())
        except MachineTrouble:
            raise
        except CannotTest:
            if self.blame is None:
                raise

    def _search(self, subject: Subject, goal: Goal) -> bool:
        relevant = {f.name: _relevant(subject, f, goal) for f in subject.functions}
        watched = {f.name: subject.affordable(f, relevant[f.name]) for f in subject.functions}
        seen = subject.watch(watched, self.question.run)
        if blame := self._blame(seen, goal):
            self._refine(blame, try_all=True)
            return True
        # Watching may have hidden it. Where it has not, a large program is spared the second look.
        is_large = any(len(values) > MOST_VALUES for values in relevant.values())
        if not any(watched.values()) or (is_large and seen and goal.is_unchanged_in(seen)):
            return False
        del seen  # it can hold gigabytes
        if blame := self._blame(subject.watch({}, self.question.run), goal):
            self._refine(blame, try_all=False)
        return blame is not None

    def _blame(self, seen: Seen | None, goal: Goal) -> Blame | None:
        if seen and self.question.is_gone(seen, goal):
            self.hidden = True
            return None
        blame = self.question.blame(seen, goal) if seen else None
        if blame is None:
            stopping.check_deadline()  # a run that was cut short says nothing
        return blame

    def _refine(self, blame: Blame, try_all: bool) -> None:
        self.first, self.blame = self.first or blame, blame
        function, steps = blame.function, blame.steps
        if len(steps) == 1:
            self._enter(blame, steps[0])
        if len(steps) <= 1:
            return
        is_smaller = len(steps) < len(function.ops_among(range(len(function.steps))))
        if is_smaller and self._search_alone(blame):
            return
        subject, cone = (
            blame.seen.subject.only(blame.call),
            blame.seen.cone(blame.call, [blame.value]),
        )
        among = {value for at in steps for value in function.steps[at].results} - {blame.value}
        inner = [value for value in function.watchable if value in among]
        parts = deque([inner] if try_all and inner else _halves(inner))
        while parts:
            part = subject.affordable(function, whole := parts.popleft())
            watched = {function.name: {*cone.edge, *part, blame.value}}
            goal = Goal((blame.value,), blame.right, blame.actual, cone.edge)
            found = self._blame(subject.watch(watched, self.question.run), goal)
            if found and len(found.steps) < len(steps):
                self._refine(found, try_all=part != whole)
                return
            parts += _halves(whole)

    def _search_alone(self, blame: Blame) -> bool:
        """A small program compiles sooner, and leaves memory for all of its values."""
        workload, _ = blame.seen.cut(blame.call, [blame.value])
        subject = Subject.of(workload, blame.seen.subject.lane, 0)
        return self._search(subject, Goal(subject.function(0).returned, blame.right, blame.actual))

    def _enter(self, blame: Blame, at: int) -> None:
        """Goes on inside a loop or a branch, if its body has the fault by itself."""
        entered = regions.enter(blame.seen, blame.call, at, self.question.run_soundly)
        if not (entered and (found := self.question.first_faulty(entered.body, entered.results))):
            return
        call, result = found
        alone = replace(entered.body, calls=(entered.body.calls[call],))
        subject, outer = Subject.of(alone, blame.seen.subject.lane, 0), self.iteration
        self.iteration = call if entered.is_loop else outer
        goal = Goal((subject.function(0).returned[result],), entered.results[call][result])
        try:
            self._search(subject, goal)
        finally:
            self.iteration = outer if self.blame is blame else self.iteration


def _relevant(subject: Subject, function: Function, goal: Goal) -> list[int]:
    """The values that can reach the goal."""
    calls = [call for call in subject.calls if subject.function(call) is function]
    targets = [value for call in calls for value in ends(subject, call, goal)]
    steps = set(function.cone(targets).steps)
    return [value for value in function.watchable if function.makers[value] in steps]


def ends(subject: Subject, call: int, goal: Goal) -> Sequence[int]:
    """The values through which a watched call can bear on the goal."""
    function = subject.function(call)
    return goal.values if call == subject.calls[-1] else (*function.returned, *function.effects)


def _halves(values: list[int]) -> list[list[int]]:
    return [values[: len(values) // 2], values[len(values) // 2 :]] if len(values) > 1 else []
