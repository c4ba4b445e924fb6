"""Runs a workload so that it also returns chosen values from inside its functions."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ireeharness.culprits.ops import spacing
from ireeharness.culprits.ops.outline import Cone, Edit, Function
from ireeharness.culprits.ops.program import Program, with_program
from ireeharness.errors import CannotTest
from ireeharness.host.machine import usable_memory
from ireeharness.reference.tensors import as_type
from ireeharness.results import Lane
from ireeharness.units import format_size
from ireeharness.workload import NULL, Call, ResultOf, Results, SameAs, Value, Workload, dtypes

Runner = Callable[[Workload], Results | None]
"""A lane or a reference. It gives `None` if it cannot run the workload to its end."""

Watched = Mapping[str, Collection[int]]
"""Values, by their function's name."""

# What one run may return beyond the results and the state. It is held several times over.
_MOST_BYTES, _SHARE_OF_MEMORY = 256 << 20, 1 / 32
_COPIES = 3
# Each is a dispatch more to compile. Two thousand take three times as long as a program without.
MOST_VALUES = 700
# A function with more calls than this gets a twin, which makes only the last two.
_MOST_CALLS = 4
_TWIN = "ireeharness_watched_"


@dataclass(frozen=True)
class Subject:
    """A workload whose last call shows a fault, with the calls that may have a part in that."""

    workload: Workload
    lane: Lane
    program: Program
    calls: tuple[int, ...]

    @classmethod
    def of(cls, workload: Workload, lane: Lane, call: int) -> "Subject":
        """Raises `CannotTest` if the function of that call cannot be edited."""
        program, calls = Program.of(workload, lane), workload.calls[: call + 1]
        if not program.called(calls[-1]):
            raise CannotTest("Its function has branches, or is another module's")
        passed_on = {given.call for c in calls for given in c.inputs if isinstance(given, ResultOf)}
        keeps_state = any(function.stores for function in program.functions.values())
        if workload.separate or not (passed_on or keeps_state or workload.companions):
            calls, passed_on = calls[-1:], set()
        by_function: dict[str, list[int]] = {}
        for index, made in enumerate(calls):
            function = program.called(made)
            if function and (function.stores or index in passed_on or index == len(calls) - 1):
                by_function.setdefault(function.name, []).append(index)
        few = (made if len(made) <= _MOST_CALLS else made[-2:] for made in by_function.values())
        watched = tuple(sorted(index for made in few for index in made))
        return cls(replace(workload, calls=calls).unchecked(), lane, program, watched)

    def function(self, call: int) -> Function:
        function = self.program.called(self.workload.calls[call])
        assert function is not None
        return function

    @property
    def functions(self) -> list[Function]:
        return list({self.function(call).name: self.function(call) for call in self.calls}.values())

    def only(self, call: int) -> "Subject":
        workload = replace(self.workload, calls=self.workload.calls[: call + 1])
        return replace(self, workload=workload, calls=(call,))

    def affordable(self, function: Function, values: Sequence[int]) -> list[int]:
        """As many of them as one run can return, besides those that it always does."""
        room = min(_MOST_BYTES, usable_memory() * _SHARE_OF_MEMORY) / len(self.calls)
        always = {*function.returned, *self._always_watched(function)}
        sizes = {
            value: function.types[value].bytes(self._largest_dimension)
            for value in values
            if value not in always
        }
        chosen = {*always, *spacing.choose(function, sizes, always, MOST_VALUES, room)}
        return [value for value in values if value in chosen]

    @cached_property
    def _largest_dimension(self) -> int:
        return max((n for value in self.workload.values for n in value.array.shape), default=1)

    def watch(self, watched: Watched, run: Runner) -> "Seen | None":
        """What a function returns, stores and checks, and the state that it reads, is always
        watched. Its checks are left out, since the first to fail would end the run.
        """
        edits, given, renamed = list[Edit](), dict[str, tuple[int, ...]](), dict[int, str]()
        for function in self.functions:
            extra = {*watched.get(function.name, ()), *self._always_watched(function)}
            extra -= {*function.returned, *range(function.arguments)}
            given[function.name] = (*function.returned, *sorted(extra))
            made = [i for i, c in enumerate(self.workload.calls) if self._is_of(c, function)]
            twin = None if set(made) <= set(self.calls) else _TWIN + function.name
            renamed |= {
                i: twin or function.name if i in self.calls else function.name for i in made
            }
            steps = tuple(at for at, step in enumerate(function.steps) if step.role != "check")
            arguments, kept = tuple(range(function.arguments)), len(steps) < len(function.steps)
            edits.append(
                Edit(function.name, arguments, given[function.name], steps if kept else None, twin)
            )
        self._require_memory(given)
        calls = [
            replace(call, function=renamed.get(index, call.function), role="call", result_names=())
            for index, call in enumerate(self.workload.calls)
        ]
        if not (results := run(with_program(self.workload, self.program.edited(edits), calls))):
            return None
        values = {}
        for call in self.calls:
            function = self.function(call)
            found = dict(zip(given[function.name], results[call], strict=True))
            found |= enumerate(_arguments(calls[call], results))
            values[call] = {n: _as_declared(v, function.types[n].dtype) for n, v in found.items()}
        return Seen(self, values)

    def _require_memory(self, given: Watched) -> None:
        functions = map(self.function, self.calls)
        types = (f.types[value] for f in functions for value in given[f.name])
        needed = _COPIES * sum(kind.bytes(self._largest_dimension) for kind in types)
        if needed > usable_memory():
            raise CannotTest(
                f"Looking at its results and its state takes about {format_size(needed)} of memory"
            )

    def _is_of(self, call: Call, function: Function) -> bool:
        return self.program.called(call) is function

    def _always_watched(self, function: Function) -> Iterable[int]:
        variables = {name for other in self.program.functions.values() for name in other.stores}
        loads = (step for step in function.steps if step.role == "load")
        state = (value for step in loads if step.variable in variables for value in step.results)
        return (value for value in (*state, *function.effects) if function.types[value].dtype)


@dataclass(frozen=True)
class Seen:
    """What the watched calls of one run were given, and what they computed."""

    subject: Subject
    values: dict[int, dict[int, Value]]
    """By call, and by the number in its function."""

    def cone(self, call: int, targets: Iterable[int]) -> Cone:
        return self.subject.function(call).cone(targets, self.known(call))

    def known(self, call: int) -> set[int]:
        """The values that can stand in for the ops that made them."""
        function = self.subject.function(call)
        return {
            number
            for number, value in self.values[call].items()
            if number < function.arguments or (value is not NULL and function.types[number].dtype)
        }

    def cut(
        self,
        call: int,
        targets: Sequence[int],
        known: Collection[int] | None = None,
        locations: bool = True,
    ) -> tuple[Workload, tuple[int, ...]]:
        """A workload that computes only `targets`, from the nearest values that were seen.

        Also returns which values its one call takes.
        """
        function = self.subject.function(call)
        cone = function.cone(targets, self.known(call) if known is None else known)
        edit = Edit(function.name, cone.edge, tuple(targets), cone.steps)
        inputs = tuple(self.values[call][number] for number in cone.edge)
        return self.workload_of(edit, [inputs], locations), cone.edge

    def workload_of(
        self, edit: Edit, inputs: Iterable[Sequence[Value | ResultOf]], locations: bool = True
    ) -> Workload:
        """The edited function alone, with a call for each list of inputs."""
        program = self.subject.program.edited([edit], alone=True, locations=locations)
        calls = [Call(edit.function, tuple(given)) for given in inputs]
        return replace(with_program(self.subject.workload, program, calls), separate=False)


def _arguments(call: Call, results: Results) -> list[Value]:
    found: list[Value] = []
    for given in call.inputs:
        if isinstance(given, ResultOf):
            given = results[given.call][given.index]
        found.append(found[given.argument] if isinstance(given, SameAs) else given)
    return found


def _as_declared(value: Value, dtype: str | None) -> Value:
    """The runtime knows no signs, and may give a boolean as a byte. A demoted type stays so."""
    if value is NULL or value.scalar or not dtype or dtypes.is_float(dtype):
        return value
    wanted = dtypes.to_numpy(dtype)
    if wanted.itemsize != value.array.itemsize:
        return value
    return Value(as_type(value.array, wanted), dtype)
