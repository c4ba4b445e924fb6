"""Reads the recorder's journals, and sorts their events into contexts and compilations."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ireeharness.commands.capture.recorder import journal


class Argument(msgspec.Struct, frozen=True):
    """A tensor, a number, or another value's buffer. With none of these, a null reference."""

    shape: tuple[int, ...] | None = None
    element: int | None = None
    hex: str | None = None
    file: str | None = None
    number: str | None = None
    same_as: int | None = None
    result_of: tuple[int, int] | None = None
    """A call's number, and the index of its result."""


class Module(msgspec.Struct):
    name: str
    is_program: bool = False
    """Whether it is a compiled module, and not a part of the runtime or the application's code."""
    file: str | None = None
    path: str | None = None
    """Where the application loaded it from."""
    drivers: list[str] = []
    allocators: list[str] = []
    parameters: list[tuple[str, str]] = []


class _Event(msgspec.Struct, tag_field="event", tag=lambda name: name.strip("_").lower()):
    pass


class Step(_Event, kw_only=True):
    """Something that the application may not have come back from."""

    number: int
    at: float
    has_ended: bool = False
    error: str | None = None

    @property
    def is_broken(self) -> bool:
        return not self.has_ended or self.error is not None


class Compile(Step, kw_only=True):
    source: str
    flags: list[str]
    folder: str
    compiler: str
    """Its program, or its library."""
    release: str | None
    module: str | None = None
    """The digest of what it made."""


class Call(Step, kw_only=True):
    context: int
    module: str
    name: str
    inputs: list[Argument]
    thread: int
    is_async: bool
    """Whether it had two fences too."""


class _Context(Step, kw_only=True):
    flags: list[str]
    release: str | None


class _Modules(Step, kw_only=True):
    context: int
    modules: list[Module]


class _End(_Event):
    number: int
    error: str | None = None
    module: str | None = None


class _Cut(_Event):
    context: int
    why: str


class _Note(_Event):
    text: str


class _Fork(_Event):
    parent: str
    lines: int


_Any = Compile | Call | _Context | _Modules | _End | _Cut | _Note | _Fork


@dataclass
class Context:
    flags: list[str]
    release: str | None
    latest: Step
    """The last thing that was done on it."""
    modules: list[Module] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    cut: str | None = None
    """Why later calls are left out."""
    late_call: Call | None = None
    """The last of those."""


@dataclass
class Recording:
    folder: Path
    contexts: list[Context] = field(default_factory=list)
    compiles: list[Compile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read(folder: Path) -> Recording:
    recording = Recording(folder)
    for file in sorted(folder.glob(f"*{journal.SUFFIX}")):
        _read_process(file, recording)
    recording.notes = list(dict.fromkeys(recording.notes))
    return recording


def _read_process(file: Path, recording: Recording) -> None:
    contexts, steps, used = dict[int, Context](), dict[int, Step](), set[int]()
    for event, is_own in _events(file):
        if isinstance(event, Step):
            steps[event.number] = event
        if isinstance(event, _Context):
            contexts[event.number] = Context(event.flags, event.release, event)
        elif isinstance(event, _Modules | Call):
            context = contexts[event.context]
            context.latest = event
            context.modules += event.modules if isinstance(event, _Modules) else []
            context.calls += [event] if isinstance(event, Call) else []
            used |= {event.context} if is_own else set()
        elif isinstance(event, _End):
            step = steps[event.number]
            step.has_ended, step.error = True, event.error
            if isinstance(step, Compile):
                step.module = event.module
        elif isinstance(event, _Cut):
            contexts[event.context].cut = event.why
        elif isinstance(event, _Note):
            recording.notes.append(event.text)
        elif isinstance(event, Compile) and is_own:
            recording.compiles.append(event)
    late = file.with_suffix("") / journal.LATE_CALL
    if late.exists() and isinstance(call := _decode(late.read_bytes()), Call):
        contexts[call.context].late_call = call
    recording.contexts += [contexts[number] for number in sorted(used)]


def _events(file: Path, lines: int | None = None) -> Iterator[tuple[_Any, bool]]:
    """With whether each is the process's own, and not one of its parent's before a fork."""
    for line in file.read_bytes().splitlines()[:lines]:
        if (event := _decode(line)) is None:
            return
        if isinstance(event, _Fork):
            parents = _events(file.with_stem(event.parent), event.lines)
            yield from ((inherited, False) for inherited, _ in parents)
        else:
            yield event, True


def _decode(line: bytes) -> _Any | None:
    """`None` for the line that was being written when the process died or the disk filled."""
    try:
        # Only the standard library reads names that are not UTF-8.
        event: _Any = msgspec.convert(json.loads(line), _Any)
    except ValueError:
        return None
    return event
