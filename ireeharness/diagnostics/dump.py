"""Reads what the sentinel wrote. native/sentinel/sentinel.h gives the format."""

import re
import signal
from dataclasses import dataclass, field
from pathlib import Path

from ireeharness.diagnostics.symbols import returns_into, symbolize
from ireeharness.host import sentinel
from ireeharness.results import Frame, Stack

_NUMBER = "([0-9a-f]+)"
_SIGNAL = re.compile(rf"signal {_NUMBER} {_NUMBER} {_NUMBER}")
_THREAD = re.compile(rf"thread {_NUMBER} ([01]) {_NUMBER} ?(.*)")
_FRAME = re.compile(rf"frame {_NUMBER}")
_LINK = re.compile(rf"link {_NUMBER}")
_IMAGES = re.compile(r"images (\w+)")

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
    link: int = 0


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
    header, machine = None, ""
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
        elif threads and (match := _LINK.fullmatch(line)):
            threads[-1].link = int(match[1], 16)
        elif match := _IMAGES.fullmatch(line):
            machine = match[1]
        elif match := sentinel.MAPPING.fullmatch(line):
            mappings.append(_Mapping(int(match[1], 16), int(match[2], 16), match[3], match[4]))
    if header is None:
        return None
    number, code, address = header
    mappings.sort(key=lambda mapping: mapping.start)
    # A code of 0 or below (here unsigned) means that a process sent the signal: no address.
    bad_access = number in (signal.SIGSEGV, signal.SIGBUS) and 0 < code < 1 << 31
    faulting = next((thread for thread in threads if thread.faulting), None)
    return Dump(
        number,
        address if bad_access else None,
        tuple(_stack(thread, mappings, machine) for thread in threads),
        _overflow(faulting.stack_pointer, address, mappings) if faulting and bad_access else None,
        tuple(thread.name for thread in threads if _in_loaded_code(thread, mappings)),
        sentinel.mapped(text),
    )


def _containing(address: int, mappings: list[_Mapping]) -> _Mapping | None:
    """On Darwin, a library's code that was written to is listed again, without a name."""
    around = (m for m in mappings if m.start <= address < m.end)
    return min(around, key=lambda mapping: not mapping.name, default=None)


def _in_loaded_code(thread: _Thread, mappings: list[_Mapping]) -> bool:
    mapping = _containing(thread.addresses[0], mappings) if thread.addresses else None
    return mapping is not None and "x" in mapping.access and not mapping.name


def _stack(thread: _Thread, mappings: list[_Mapping], machine: str) -> Stack:
    frames = [_frame(address, mappings) for address in thread.addresses]
    if frames and _is_link_the_caller(thread, mappings, machine):
        frames.insert(1, _frame(thread.link, mappings))
    return Stack(title=thread.name, frames=symbolize(frames, machine), faulting=thread.faulting)


def _frame(address: int, mappings: list[_Mapping]) -> Frame:
    mapping = _containing(address, mappings)
    if mapping is None or not mapping.name:
        return Frame(offset=address)
    base = min(other.start for other in mappings if other.name == mapping.name)
    return Frame(module=mapping.name.removesuffix(" (deleted)"), offset=address - base)


def _is_link_the_caller(thread: _Thread, mappings: list[_Mapping], machine: str) -> bool:
    """Whether the walk missed the first caller, as the function has no frame of its own.

    In one that has, the register repeats the frame, or points behind its last call, or is data.
    """
    top, code = thread.addresses[0], _containing(thread.link, mappings)
    if code is None or "x" not in code.access or thread.link in thread.addresses[1:2]:
        return False
    if not code.name:
        return code != _containing(top, mappings)
    return not returns_into(_frame(thread.link, mappings), _frame(top, mappings), machine)


def _overflow(stack_pointer: int, address: int, mappings: list[_Mapping]) -> tuple[int, int] | None:
    """An overflow faults in the gap just below a stack, with the stack pointer at or in it."""
    stack = next((m for m in mappings if "w" in m.access and m.end > stack_pointer), None)
    if stack is None or not stack_pointer - _BELOW_STACK_POINTER <= address < stack.start:
        return None
    return stack.end - min(stack_pointer, address), stack.end - stack.start
