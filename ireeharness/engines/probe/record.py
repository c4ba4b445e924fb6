"""Reads the flight record, laid out in native/probe/record.h, while or after it is written."""

import enum
import mmap
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ireeharness.host import trouble
from ireeharness.results import Span

_HEADER = struct.Struct("<4I6Q")
_WORKER = struct.Struct("<2Q32s80x")
_FAULT = struct.Struct("<2QqQ2I" + "4IiIqQ" * 2 + "Q")
_KERNEL = struct.Struct("<3QI228s256s")
_SPAN = struct.Struct("<2Q4I")

_MAX_WORKERS, _MAX_FAULTS, _MAX_KERNELS, _SPANS_PER_WORKER = 256, 1024, 8192, 1024
_WORKERS_AT = 128
_FAULTS_AT = _WORKERS_AT + _MAX_WORKERS * _WORKER.size
_KERNELS_AT = _FAULTS_AT + _MAX_FAULTS * _FAULT.size
_SPANS_AT = _KERNELS_AT + _MAX_KERNELS * _KERNEL.size
_SIZE = _SPANS_AT + _MAX_WORKERS * _SPANS_PER_WORKER * _SPAN.size


class Seen(enum.IntFlag):
    ATTACHED = enum.auto()
    UNKNOWN_ABI = enum.auto()
    OUT_OF_ROOM = enum.auto()
    ACCESSES = enum.auto()
    ORDER_UNCHECKED = enum.auto()
    NEIGHBOURS_UNCHECKED = enum.auto()
    IMPORTS = enum.auto()
    SANITIZED = enum.auto()


class FaultKind(enum.Enum):
    OUT_OF_BOUNDS = 1
    USE_AFTER_FREE = 2
    WORKGROUP_RACE = 3
    DISPATCH_RACE = 4
    REPEATED = 5
    DROPPED = 6
    OUT_OF_ORDER = 7
    LATE = 8


@dataclass(frozen=True)
class Kernel:
    name: str
    source: str | None = None
    address: int = 0
    image: range = range(0)


@dataclass(frozen=True)
class Party:
    kernel: Kernel | None
    workgroup: tuple[int, int, int]
    binding: int | None
    writes: bool
    offset: int
    length: int


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    remark: bool
    first: Party
    second: Party
    size: int
    seed: int
    call: int | None
    worker: str | None


class FlightRecord:
    """Creates the file, and reserves room for all of it on the disk."""

    def __init__(self, path: Path) -> None:
        path.unlink(missing_ok=True)  # an earlier child's reader keeps its own
        with path.open("w+b") as file:
            trouble.reserve(file, _SIZE)
            self._data = mmap.mmap(file.fileno(), _SIZE, access=mmap.ACCESS_READ)
        self._data.madvise(mmap.MADV_RANDOM)
        self._faults_read = 0

    def release(self) -> None:
        """Once the child has ended: gives the room back, and keeps what was written in memory."""
        _, _, _, kernels, faults, *_ = _HEADER.unpack_from(self._data)
        ends = {
            0: _FAULTS_AT + min(faults, _MAX_FAULTS) * _FAULT.size,
            _KERNELS_AT: _KERNELS_AT + min(kernels + 1, _MAX_KERNELS) * _KERNEL.size,
        }
        for index, (started, _, _) in enumerate(self._workers()[:_MAX_WORKERS]):
            start = _SPANS_AT + index * _SPANS_PER_WORKER * _SPAN.size
            ends[start] = start + min(started, _SPANS_PER_WORKER) * _SPAN.size
        kept = mmap.mmap(-1, _SIZE, mmap.MAP_PRIVATE)
        for start, end in ends.items():
            kept[start:end] = self._data[start:end]
        self._data.close()
        self._data = kept

    @property
    def seen(self) -> Seen:
        return Seen(_HEADER.unpack_from(self._data)[1])

    def progress(self) -> int:
        replayed: int = _HEADER.unpack_from(self._data)[5]
        return replayed + sum(started for started, _, _ in self._workers())

    def kernels(self) -> list[Kernel]:
        count = min(_HEADER.unpack_from(self._data)[3], _MAX_KERNELS - 1)
        return [kernel for number in range(count) if (kernel := self._kernel(number + 1))]

    def clock(self) -> Callable[[int], int]:
        """From the probe's ticks to nanoseconds since it began."""
        *_, first_ticks, first_ns, last_ticks, last_ns = _HEADER.unpack_from(self._data)
        rate: float = (
            (last_ns - first_ns) / (last_ticks - first_ticks) if last_ticks > first_ticks else 1
        )
        return lambda ticks: round((ticks - first_ticks) * rate)

    def spans(self, most: int = _SPANS_PER_WORKER) -> list[Span]:
        """Each worker's latest workgroups."""
        clock = self.clock()
        names: dict[int, str] = {}
        spans = []
        for index, (started, _, worker) in enumerate(self._workers()):
            # The oldest entry is the one that a live worker may be writing.
            for count in range(max(0, started - min(most, _SPANS_PER_WORKER - 1)), started):
                place = index * _SPANS_PER_WORKER + count % _SPANS_PER_WORKER
                start, end, number, x, y, z = _SPAN.unpack_from(
                    self._data, _SPANS_AT + place * _SPAN.size
                )
                if number not in names:
                    names[number] = (self._kernel(number) or Kernel("unrecorded")).name
                span = Span(
                    worker=worker,
                    dispatch=names[number],
                    workgroup=(x, y, z),
                    start_ns=clock(start),
                    end_ns=clock(end) if end else None,
                )
                spans.append(span)
        return spans

    def new_faults(self) -> list[Fault]:
        written = _HEADER.unpack_from(self._data)[4]
        faults = []
        for index in range(max(self._faults_read, written - _MAX_FAULTS), written):
            at = _FAULTS_AT + index % _MAX_FAULTS * _FAULT.size
            number, seed, call, worker, kind, remark, *rest = _FAULT.unpack_from(self._data, at)
            if number != index + 1:  # still being written
                break
            self._faults_read = number
            names = [name for _, _, name in self._workers()[worker : worker + 1]]
            first, second = self._party(*rest[:8]), self._party(*rest[8:16])
            where = (seed, None if call < 0 else call, names[0] if names else None)
            faults.append(Fault(FaultKind(kind), bool(remark), first, second, rest[16], *where))
        return faults

    def _party(self, *fields: int) -> Party:
        number, x, y, z, binding, writes, offset, length = fields
        known = None if binding < 0 else binding
        return Party(self._kernel(number), (x, y, z), known, bool(writes), offset, length)

    def _workers(self) -> list[tuple[int, int, str]]:
        count = _HEADER.unpack_from(self._data)[2]
        entries = _WORKER.iter_unpack(self._data[_WORKERS_AT : _WORKERS_AT + count * _WORKER.size])
        return [(started, thread, _text(name) or "main") for started, thread, name in entries]

    def _kernel(self, number: int) -> Kernel | None:
        at = _KERNELS_AT + number * _KERNEL.size
        address, begin, end, line, name, path = _KERNEL.unpack_from(self._data, at)
        source = f"{_text(path)}:{line}" if line and _text(path) else None
        return Kernel(_text(name), source, address, range(begin, end)) if address else None


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
