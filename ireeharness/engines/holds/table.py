"""Our side of the table that native/holds/table.h lays out."""

import enum
import mmap
import os
import struct
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ireeharness.engines.holds.hold import Hold, Site
from ireeharness.host import trouble

MAX_SITES = 65536

_MAX_EVENTS, _SAMPLES = 64, 8
_REQUEST = struct.Struct("<2Q3q3Q4096s")
_OUTCOME = struct.Struct("<2Qq4096s")
_EVENT = struct.Struct("<3Q16s")
_SITE = struct.Struct("<QI3bxq104x")
_VISITS = np.dtype(
    [
        ("", "V24"),
        ("hits", "<u4"),
        ("holds", "<u4"),
        ("accessed", "<u8", _SAMPLES),
        ("threads", "<i4", _SAMPLES),
    ]
)
_OUTCOME_AT = _REQUEST.size
_EVENTS_AT = _OUTCOME_AT + _OUTCOME.size
_SITES_AT = _EVENTS_AT + _MAX_EVENTS * _EVENT.size


class Seen(enum.IntFlag):
    LOADED = enum.auto()
    PLANTED = enum.auto()
    UNWRITABLE = enum.auto()
    FOREIGN_TRAP = enum.auto()


class Access(NamedTuple):
    """One pass of a site, in a survey."""

    address: int
    thread: int
    by_worker: bool


class Event(NamedTuple):
    site: Site
    thread: str
    start: int
    end: int | None
    """In the flight recorder's ticks. `None` if the process ended during the hold."""


@dataclass(frozen=True)
class Visits:
    """What native/holds saw in one trial."""

    seen: Seen = field(default=Seen(0))
    images: tuple[str, ...] = ()
    """The files on the stack of the first worker, as it began."""
    executed: dict[Site, list[Access]] = field(default_factory=dict)
    held: tuple[Site, ...] = ()
    """The one that was held last comes first."""
    events: tuple[Event, ...] = ()
    """The latest holds, in order."""

    @property
    def suspects(self) -> tuple[str, ...]:
        """Those that were held, and then those that only trapped, which is a short delay too."""
        return tuple(site.name for site in dict.fromkeys([*self.held, *self.executed]))


class Table:
    """One for each child process. Creates the file."""

    def __init__(self, path: Path) -> None:
        with path.open("w+b") as file:
            trouble.reserve(file, _SITES_AT + MAX_SITES * _SITE.size)
            self._data = mmap.mmap(file.fileno(), 0)
        self._data.madvise(mmap.MADV_RANDOM)
        self.environment = {"IREEHARNESS_HOLDS": str(path)}
        self._sites: list[Site] = []
        self._earlier_events = 0

    def close(self) -> None:
        """The disk gets its room back only now, even if the file has been deleted."""
        self._data.close()

    def ask(self, hold: Hold | None, seed: int) -> None:
        """Only between trials."""
        hold = hold or Hold("", ())
        self._sites = sorted(set(hold.sites), key=lambda site: site.address)
        self._earlier_events = _OUTCOME.unpack_from(self._data, _OUTCOME_AT)[1]
        entries = b"".join(_SITE.pack(s.address, s.step, *s.operand) for s in self._sites)
        self._data[_SITES_AT : _SITES_AT + len(entries)] = entries
        times = (round(seconds * 1e9) for seconds in (hold.shortest, hold.longest, hold.budget))
        rest, image = round(hold.rest * 1024), os.fsencode(hold.image)
        _REQUEST.pack_into(
            self._data, 0, seed, len(self._sites), *times, rest, hold.together, hold.skips, image
        )

    def held_seconds(self) -> float:
        """Since the process began, with the hold that is under way."""
        nanoseconds: int = _OUTCOME.unpack_from(self._data, _OUTCOME_AT)[2]
        return (nanoseconds + (time.monotonic_ns() if nanoseconds < 0 else 0)) / 1e9

    def read(self) -> Visits:
        seen, written, _, images = _OUTCOME.unpack_from(self._data, _OUTCOME_AT)
        events = []
        for number in range(max(self._earlier_events, written - _MAX_EVENTS), written):
            at = _EVENTS_AT + number % _MAX_EVENTS * _EVENT.size
            site, start, end, thread = _EVENT.unpack_from(self._data, at)
            name = thread.partition(b"\0")[0].decode(errors="replace")
            events += [Event(own, name, start, end or None) for own in self._sites[site : site + 1]]
        end = _SITES_AT + len(self._sites) * _SITE.size
        visits = np.frombuffer(self._data[_SITES_AT:end], _VISITS)
        hit = np.flatnonzero(visits["hits"]).tolist()
        samples = zip(
            visits["accessed"][hit].tolist(), visits["threads"][hit].tolist(), strict=True
        )
        executed = {
            self._sites[index]: [
                Access(address, abs(thread), thread > 0)
                for address, thread in zip(*sample, strict=True)
                if thread
            ]
            for index, sample in zip(hit, samples, strict=True)
        }
        held = [self._sites[index] for index in np.flatnonzero(visits["holds"]).tolist()]
        return Visits(
            Seen(seen),
            tuple(os.fsdecode(images.partition(b"\0")[0]).splitlines()),
            executed,
            tuple(dict.fromkeys([*(event.site for event in reversed(events)), *held])),
            tuple(events),
        )
