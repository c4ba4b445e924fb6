"""A fault seen in a trial."""

from typing import Any, Final, Literal, TypedDict, cast

import msgspec

from ireeharness.results.copyable import Copyable

Kind = Literal[
    "race",
    "out-of-bounds",
    "use-after-free",
    "stack-overflow",
    "memory-growth",
    "memory-limit",
    "crash",
    "hang",
    "error",
    "compile-error",
    "wrong-result",
    "non-finite",
]
"""Ordered from the most specific: a cause comes before the symptoms that it can have."""

Site = Literal["compiler", "kernel", "scheduler", "runtime", "program", "unknown"]
"""Where a fault was observed. It is evidence for a verdict, and not one itself.

`kernel`: in generated code. `scheduler`: in the task system's frames, on a worker that ran no
kernel, or as a breach of the scheduler's contract. `runtime`: elsewhere in IREE's runtime.
`program`: in the user's own native code.
"""


# The steps that are not a call of the workload, as `Finding.step` spells them.
COMPILE: Final = "compile"
BEFORE_RUNNING: Final = "before running"
START_UP: Final = "start-up"
OPENING: Final = "opening the device"
LOAD: Final = "load"
BETWEEN_CALLS: Final = "between calls"
TEARDOWN: Final = "teardown"

Against = Literal["reference", "trials", "same-module"]
"""What a wrong result differs from: the results of a reference or another module, those of most
other trials, or those of the same module in another lane."""


class Details(TypedDict, total=False):
    """What only some findings have. Sizes are in bytes."""

    tool: str  # who reported it: `probe`, a sanitizer, a debugger, `IREE`
    report: str  # that tool's own name for it
    status: str  # IREE's status code
    chaos: str  # the trial's perturbation
    holds: str  # the sites that the trial held, with commas between, the latest first
    stacks_from: str  # the program that the stacks were taken under, if not the lane's own
    kernel_running: int  # 1 or 0, where the flight recorder can tell
    # A wrong or non-finite result. A wrong one without `against` is not what the user expects.
    against: Against
    output: int
    first_index: str
    count: int
    largest_error: float
    may_be_benign: int  # 1 if the reference had too little time to test that
    # One that a `check.expect_*` op found. `first_index` then counts elements from the start.
    check: str  # the op, such as `expect_eq`; empty if unknown
    actual: str  # the two operands at that element
    expected: str
    atol: float
    rtol: float
    # A hang.
    stopped: str  # why: `timeout`, `idle` or `stuck`
    progressing: int  # 1 if workgroups were still finishing
    # Memory that ran out or leaked.
    needed: int
    limit: int
    stack_needed: int
    stack_size: int
    leak: str
    objects: int
    # A stray access or a race.
    access: str
    bytes: int
    binding_length: int
    binding_exceeds_allocation: int
    fell_in_binding: int
    between: Literal["workgroups", "dispatches"]
    barrier: Literal["absent", "unknown"]
    other_dispatch: str
    other_binding: int
    same_kernel_at: str  # the other source lines that launch this kernel
    contract: str  # the clause of the scheduler's contract that was broken


class Frame(Copyable, msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    function: str | None = None
    module: str | None = None
    offset: int | None = None
    """From the start of `module`, or the bare address if that is unknown."""
    source: str | None = None
    """`file:line`"""


class Stack(Copyable, msgspec.Struct, frozen=True, kw_only=True):
    title: str
    """Whose stack this is: a thread's name, or an access such as `previous write of 4 bytes`."""
    frames: tuple[Frame, ...] = ()
    faulting: bool = False


class Finding(Copyable, msgspec.Struct, frozen=True, kw_only=True):
    kind: Kind
    message: str
    signature: str
    """Equal for the same fault in any run: it holds no address, thread number or time."""
    site: Site = "unknown"
    dispatch: str | None = None
    source: str | None = None
    """`file:line` in the user's JAX or MLIR source."""
    workgroups: tuple[tuple[int, int, int], ...] = ()
    binding: int | None = None
    offset: int | None = None
    """In bytes, from the start of `binding`."""
    call: int | None = None
    """The index of the workload's call that was running."""
    step: str | None = None
    """What was running: a call, as `step 3` or `call 1 (main)`, or one of the steps above."""
    signal: str | None = None
    address: int | None = None
    thread: str | None = None
    stacks: tuple[Stack, ...] = ()
    count: int = 1
    """How many reports or trials showed this fault."""
    seed: int | None = None
    log: str | None = None
    """The path of the raw log."""
    details: Details = {}

    def with_source_paths(self, old: str, new: str) -> "Finding":
        """For a program that ran under another path than the user knows it by."""

        def moved(place: Any) -> Any:
            return place.replace(source=place.source and place.source.replace(old, new))

        stacks = [stack.replace(frames=tuple(map(moved, stack.frames))) for stack in self.stacks]
        return cast(Finding, moved(self).replace(stacks=tuple(stacks)))

    @property
    def in_compiler(self) -> bool:
        return self.step == COMPILE or self.site == "compiler"

    @property
    def needs_fresh_process(self) -> bool:
        """Whether it came in a step that a long-lived worker may take only once."""
        return self.step in (START_UP, OPENING, LOAD, TEARDOWN)

    @property
    def from_sanitizer(self) -> bool:
        return self.details.get("tool", "").endswith("Sanitizer")


class Fault(Exception):
    """A finding made before any trial could start, such as a crash of the compiler."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding
