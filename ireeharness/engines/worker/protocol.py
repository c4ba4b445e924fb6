"""What the harness and its worker say to each other. Both run this same code."""

import mmap
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ireeharness.engines.chaos.perturbation import Chaos, Perturbation
from ireeharness.engines.worker.session import Setup
from ireeharness.workload import Value
from ireeharness.workload.binding import BoundCall
from ireeharness.workload.values import from_bytes

# What the worker is doing when it is not in a call, whose index is 0 or more.
STARTING, OPENING, LOADING, BETWEEN, CLOSING = range(-5, 0)

# Up to here, copying an array is quicker than making a view of its bytes.
_COPIED_BYTES = 16 << 10


@dataclass(frozen=True)
class Plan:
    session: str
    """`module:class`"""
    setup: Setup
    calls: tuple[BoundCall, ...]
    stop_below: float | None
    stateless: bool
    """Whether one context can serve every trial."""
    chaos: Chaos
    separate: bool = False
    """Whether each call needs the state to be as at first."""
    yields: bool = False
    """Whether the calling thread, on waking, leaves a running worker its core."""


@dataclass(frozen=True)
class RunTrial:
    """Asks for a `Finished` for each call, and then a `TrialEnded`."""

    perturbation: Perturbation


@dataclass(frozen=True)
class Repeat:
    """Asks for trials until one differs from `digest`. Only that one's calls are reported."""

    seeds: range
    digest: int
    seconds: float


@dataclass(slots=True)
class Finished:
    call: int
    results: list[Value]
    seconds: float
    resident_bytes: int

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling a small array takes far longer than its bytes do, which a quick call notices."""
        results = [
            (value.array.tobytes(), value.array.shape, value.dtype)
            if value.array.nbytes <= _COPIED_BYTES and not (value.scalar or value.storage)
            else value
            for value in self.results
        ]
        return _finished, (self.call, results, self.seconds, self.resident_bytes)


def _finished(call: int, results: list[Any], seconds: float, resident_bytes: int) -> Finished:
    values = [each if isinstance(each, Value) else from_bytes(*each) for each in results]
    return Finished(call, values, seconds, resident_bytes)


@dataclass(frozen=True)
class TrialEnded:
    status: str | None = None
    """IREE's error, if it gave one."""
    routine: bool = False
    """Whether a `Repeat` ended with every trial as expected."""


def digest(results: Sequence[Value], running: int) -> int:
    """Adds one call's results to a trial's checksum."""
    for value in results:
        running = zlib.crc32(repr(value.array.shape).encode(), running)
        if value.array.nbytes <= _COPIED_BYTES:
            running = zlib.crc32(value.array.tobytes(), running)
        else:
            running = zlib.crc32(value.flat_bytes().data, running)
    return running


class Position:
    """Where the worker is, in a shared file. It costs no system call and outlives a crash."""

    _LAYOUT = struct.Struct("qq")

    def __init__(self, path: Path, create: bool = False) -> None:
        if create:
            path.write_bytes(self._LAYOUT.pack(0, STARTING))
        with path.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)

    def set(self, trials: int, place: int) -> None:
        self._LAYOUT.pack_into(self._memory, 0, trials, place)

    def get(self) -> tuple[int, int]:
        """The trials finished since the last request, and the call or other place."""
        return self._LAYOUT.unpack_from(self._memory)
