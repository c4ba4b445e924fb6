"""Reads what the sentinel wrote. native/sentinel/sentinel.h gives the format."""

import re
import signal
from dataclasses import dataclass, field
from pathlib import Path

from ireeharness.diagnostics.symbols import symbolize
from ireeharness.results import Frame, Stack

_NUMBER = "([0-9a-f]+)"
_SIGNAL = re.compile(rf"signal {_NUMBER} {_NUMBER} {_NUMBER}")
_THREAD = re.compile(rf"thread {_NUMBER} ([01]) {_NUMBER} ?(.*)")
_FRAME = re.compile(rf"frame {_NUMBER}")
_MAPPING = re.compile(rf"{_NUMBER}-{_NUMBER} ([-r][-w][-x])\S \S+ \S+ \S+ *(.*)")

# How far below the stack pointer a function may write: a call, the red zone, or a stack probe.
_BELOW_STACK_POINTER = 64 << 10


@dataclass(frozen=True)
class _Mapping:
    start: int
    end: int
    access: str
    name: str


@dataclass
class _Thread:
    name: str
    faulting: bool
    stack_pointer: int
    addresses: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Dump:
    signal: int
    address: int | None
    """The address that could not be accessed."""
    stacks: tuple[Stack, ...]
    """The faulting thread's comes first."""
    overflow: tuple[int, int] | None
    """If the faulting thread ran out of stack: the bytes that it needed, and those that it had."""
    in_loaded_code: tuple[str, ...]
    """The threads that were in code that belongs to no file, as IREE's embedded kernels do."""
    mapped: tuple[int, int] = (0, 0)
    """The bytes of its address space, and those of them that were writable."""


def read(path: Path) -> Dump | None:
    return parse(path.read_text(errors="replace")) if path.exists() else None


def largest_request(path: Path) -> int:
    """The size of the largest allocation, if one was very large; else 0."""
    text = path.read_text(errors="replace") if path.exists() else ""
    return max((int(size, 16) for size in re.findall(rf"(?m)^request {_NUMBER}$", text)), default=0)


def parse(text: str) -> Dump | None:
    """The last dump in the text, which may be cut short."""
    header = None
    threads: list[_Thread] = []
    mappings: list[_Mapping] = []
    for line in text.splitlines():
        if match := _SIGNAL.fullmatch(line):
            header, threads, mappings = [int(group, 16) for group in match.groups()], [], []
        elif match := _THREAD.fullmatch(line):
            name = match[4] or f"thread {int(match[1], 16)}"
            threads.append(_Thread(name, match[2] == "1", int(match[3], 16)))
        elif threads and (match := _FRAME.fullmatch(line)):
            threads[-1].addresses.append(int(match[1], 16))
        elif match := _MAPPING.fullmatch(line):
            mappings.append(_Mapping(int(match[1], 16), int(match[2], 16), match[3], match[4]))
    if header is None:
        return None
    number, code, address = header
    # A code of 0 or below (here unsigned) means that a process sent the signal: no address.
    bad_access = number in (signal.SIGSEGV, signal.SIGBUS) and 0 < code < 1 << 31
    faulting = next((thread for thread in threads if thread.faulting), None)
    return Dump(
        number,
        address if bad_access else None,
        tuple(_stack(thread, mappings) for thread in threads),
        _overflow(faulting.stack_pointer, address, mappings) if faulting and bad_access else None,
        tuple(thread.name for thread in threads if _in_loaded_code(thread, mappings)),
        (
            sum(m.end - m.start for m in mappings),
            sum(m.end - m.start for m in mappings if "w" in m.access),
        ),
    )


def _containing(address: int, mappings: list[_Mapping]) -> _Mapping | None:
    return next((m for m in mappings if m.start <= address < m.end), None)


def _in_loaded_code(thread: _Thread, mappings: list[_Mapping]) -> bool:
    mapping = _containing(thread.addresses[0], mappings) if thread.addresses else None
    return mapping is not None and "x" in mapping.access and not mapping.name


def _stack(thread: _Thread, mappings: list[_Mapping]) -> Stack:
    frames = []
    for address in thread.addresses:
        mapping = _containing(address, mappings)
        if mapping is None or not mapping.name:
            frames.append(Frame(offset=address))
            continue
        base = min(other.start for other in mappings if other.name == mapping.name)
        frames.append(Frame(module=mapping.name.removesuffix(" (deleted)"), offset=address - base))
    return Stack(title=thread.name, frames=symbolize(frames), faulting=thread.faulting)


def _overflow(stack_pointer: int, address: int, mappings: list[_Mapping]) -> tuple[int, int] | None:
    """An overflow faults in the gap just below a stack, with the stack pointer at or in it."""
    stack = next((m for m in mappings if "w" in m.access and m.end > stack_pointer), None)
    if stack is None or not stack_pointer - _BELOW_STACK_POINTER <= address < stack.start:
        return None
    return stack.end - min(stack_pointer, address), stack.end - stack.start
