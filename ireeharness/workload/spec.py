"""The description of a workload, whatever it was loaded from."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from ireeharness.errors import CannotTest, UsageError
from ireeharness.host.stamps import Stamps
from ireeharness.workload.values import Value


@dataclass(frozen=True)
class ResultOf:
    """An input that is a result of an earlier call, passed on as the same buffer."""

    call: int
    index: int = 0


@dataclass(frozen=True)
class SameAs:
    """An input that is the very buffer of an earlier argument of the same call."""

    argument: int


Input = Value | ResultOf | SameAs

Role = Literal["call", "step", "state"]
"""`step`: a training step, whose first result is the loss. `state`: reads the state out."""


@dataclass(frozen=True)
class Call:
    function: str
    """`name` in the main program, or `module.name`."""
    inputs: tuple[Input, ...] = ()
    expected: tuple[Value | None, ...] = ()
    """The correct results, where known. `None` leaves one unchecked."""
    role: Role = "call"
    result_names: tuple[str, ...] = ()
    expected_from: tuple[str, ...] = ()
    """Who computed each expected result, such as `XLA`. Such a value is one sound answer, and
    another may be legal too. With no name, the value is the user's own and must be met."""
    shown_wrong: tuple[int, Value] | None = None
    """A result's index, and what it was in a run in which an op was shown to be wrong."""

    def computed_by(self, result: int) -> str:
        return self.expected_from[result] if result < len(self.expected_from) else ""

    def result_name(self, result: int) -> str:
        return self.result_names[result] if result < len(self.result_names) else f"output {result}"

    def unchecked(self) -> "Call":
        return replace(self, expected=(), expected_from=(), shown_wrong=None)

    def renumbered(self, places: Mapping[int, int]) -> "Call":
        """For a workload whose calls have moved: `places` maps their old indices to their new."""
        inputs = (
            ResultOf(places[given.call], given.index) if isinstance(given, ResultOf) else given
            for given in self.inputs
        )
        return replace(self, inputs=tuple(inputs))


Results = Mapping[int, Sequence[Value]]
"""The results of the calls that have finished, by the call's index."""


class Excuse(NamedTuple):
    """Why a result that differs from another is legal all the same."""

    reason: str
    agrees: bool = False
    """Whether it is the reference's own result, so that the other one needs the excuse."""
    precision: bool = False
    """Whether rounding or a narrowed type has a part in it."""


class Intermediate(NamedTuple):
    """What one operation of the program computed."""

    op: str
    source: str | None
    """`file:line`"""
    value: Value


class Reference(Protocol):
    """Something outside IREE that can run a workload.

    Each method raises `CannotTest` if it cannot, and `OutOfTime` once its seconds are over.
    """

    name: str
    refuses_inputs: bool
    """Whether there are inputs that fit the signature, and that it refuses all the same."""

    def results(self, workload: "Workload", seconds: float = math.inf) -> Results:
        """It may leave calls out. A result with no one right value, as of a random op, is `NULL`.

        Raises `InputRefused` where the framework that the program came from refuses the inputs.
        """

    def exact_results(self, workload: "Workload", seconds: float = math.inf) -> Results:
        """With every float computed in f64. A result of over a million elements may be `NULL`."""

    def intermediates(
        self, workload: "Workload", call: int, seconds: float = math.inf
    ) -> Sequence[Intermediate]:
        """The tensors that the call computes outside any loop, in the program's order. After
        them come two for each `check.expect_*` op: what it compares.
        """

    def excuse(
        self,
        workload: "Workload",
        call: int,
        result: int,
        actual: Value,
        demoted: Sequence[str],
        seconds: float = math.inf,
        relative: bool = False,
    ) -> Excuse | None:
        """`None` if `actual` is wrong. `demoted` has the types that its compiler narrows.

        With `relative`, the tolerance shrinks with a result whose elements are all small.
        """


class Argument(NamedTuple):
    """One argument of a function, as its source declares it."""

    name: str
    dims: tuple[int | str, ...]
    """A dynamic one has a name, or is `?`."""
    dtype: str
    scalar: bool = False


@dataclass(frozen=True)
class Workload:
    name: str
    program: Path
    """A `.mlir`, `.mlirbc` or `.vmfb` file."""
    calls: tuple[Call, ...]
    companions: tuple[Path, ...] = ()
    """More programs, loaded into the same context before `program`."""
    parameters: tuple[tuple[str, Path], ...] = ()
    """Pairs of a scope and an `.irpa`, `.gguf` or `.safetensors` file."""
    compile_flags: tuple[str, ...] = ()
    cpu_flags: tuple[str, ...] = ()
    """Tuning flags for llvm-cpu alone. A lane's flag of the same name replaces one."""
    later_cpu_flags: tuple[str, ...] = field(default=(), kw_only=True)
    """Those of them that a built-in gained after a release. They must change only its speed, as a
    stress campaign's id leaves them out."""
    run_flags: tuple[str, ...] = ()
    arguments: tuple[str, ...] | None = None
    """If not `None`, `program` is the user's own executable, run with these instead of `calls`."""
    least_memory: int = 0
    """Bytes that it is certain to need at once, where its maker knows better than the compiler."""
    keep_heap: bool = False
    """Whether malloc should hold on to freed memory, which spares large steps their page faults."""
    tolerance: float | None = None
    """For floating-point results, in place of the element type's."""
    thresholds: tuple[str, ...] = ()
    """iree-run-module's flags, such as `--expected_rtol=0.1`. With any, what the user expects is
    compared as that tool does it."""
    check_finite: bool = False
    """Whether a NaN or an infinity in a result is a finding."""
    stop_below: float | None = None
    """Once a step's loss is below this, the remaining steps are left out."""
    separate: bool = False
    """Whether each call starts from a new context, as the functions of a test file do."""
    recorded: frozenset[Value] = frozenset()
    """Those of the calls' values that were taken from inside a model, and may be its weights."""
    signature: tuple[Argument, ...] | None = field(default=None, compare=False)
    """Of the function that it calls, where the front end knows names that the MLIR lacks."""
    inputs_are_made: bool = field(default=False, compare=False)
    """Whether any came from the signature and a seed, and not from the user."""
    doubt: str | None = field(default=None, compare=False)
    """Why those may be invalid, if nothing could confirm them."""
    input_error: UsageError | CannotTest | None = field(default=None, compare=False)
    """Why its calls cannot be made. It can still be compiled."""
    notes: tuple[str, ...] = field(default=(), compare=False)
    """What the user should know of how it was read."""
    narrate: Callable[[int, Results], str | None] | None = field(default=None, compare=False)
    """Given the call that has just finished, a line to show the user."""
    reference: Reference | None = field(default=None, compare=False)
    save: Callable[[Results, Path], None] | None = field(default=None, compare=False)
    """Writes the results of the `state` calls as a checkpoint."""
    stamps: Stamps = field(default_factory=Stamps, compare=False)
    """Of files that must stay as they are from one lane to the next."""

    @property
    def is_executable(self) -> bool:
        return self.arguments is not None

    @property
    def is_prebuilt(self) -> bool:
        """Whether the main program is a compiled module, which no flag or backend can change."""
        return is_module(self.program)

    @property
    def programs(self) -> tuple[Path, ...]:
        """In the order of loading."""
        return *self.companions, self.program

    @property
    def values(self) -> tuple[Value, ...]:
        """The inputs and the expected results, each once."""
        given = (item for call in self.calls for item in (*call.inputs, *call.expected))
        return tuple(dict.fromkeys(item for item in given if isinstance(item, Value)))

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that its trials read: programs, parameters, inputs and expected results."""
        sources = (value.source for value in self.values if value.source)
        return tuple(dict.fromkeys([*self.programs, *(p for _, p in self.parameters), *sources]))

    @property
    def has_expected(self) -> bool:
        return any(call.expected for call in self.calls)

    def unchecked(self) -> "Workload":
        return replace(self, calls=tuple(call.unchecked() for call in self.calls))

    def with_calls(self, kept: Sequence[int]) -> "Workload | None":
        """Only the calls of those indices. `None` if there is none, or one would lack an input."""
        places = {old: new for new, old in enumerate(kept)}
        inputs = [given for index in kept for given in self.calls[index].inputs]
        if not kept or any(isinstance(g, ResultOf) and g.call not in places for g in inputs):
            return None
        return replace(self, calls=tuple(self.calls[index].renumbered(places) for index in kept))


def is_module(path: Path) -> bool:
    return path.suffix.lower() in (".vmfb", ".fb")


@dataclass(frozen=True, kw_only=True)
class BuiltinOptions:
    """The user's choices for a built-in workload. `None` takes the workload's default."""

    steps: int | None = None
    seed: int = 0
    model: str | None = None
    text: str | None = None
    batch: int | None = None
    sequence_length: int | None = None
    learning_rate: float | None = None
    params: Mapping[str, str] = field(default_factory=dict)
    """From `--param name=value`."""
    brief: bool = False
    """For commands that run many lanes or trials: by default, take only a few steps."""
    read_state: bool = False
    """End with the calls that read the state out."""
