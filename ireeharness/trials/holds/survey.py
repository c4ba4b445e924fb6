"""Learns which sites a workload executes in the scheduler, and which of them share memory."""

import re
from collections import defaultdict

from ireeharness.diagnostics.code.binary import Function
from ireeharness.diagnostics.code.instructions import Instruction, decode
from ireeharness.engines.holds.hold import Site
from ireeharness.engines.holds.sites import Sites
from ireeharness.engines.holds.table import MAX_SITES, Visits
from ireeharness.errors import CannotTest

# What the calling thread runs of the scheduler: submitting, waiting, start-up and teardown.
_SCHEDULER = re.compile(
    r"iree_(?:task_(?!topology|flags)|hal_task_|async_|thread_|notification_|slim_mutex_|atomic_"
    r"|wait_|event_|arena_|hal_(?:semaphore|fence|timepoint)_)"
)
# What workers run that is no part of it: vmvx's interpreter, and the kernels' own helpers.
_WORK = re.compile(r"iree_(?:vm|vmvx|uk|hal_vmvx|elf|math|fpu)_")
_ATOMIC_HELPER = re.compile(r"__(?:aarch64|atomic|tsan_atomic)")
# A byte counts with its word, since neighbouring fields are often updated together.
_WORD = 8
# In words. A flag and the state that it guards are mostly no further apart.
_NEAR = 2


class Survey:
    """`entries`, `choose_functions` and `learn` take it from nothing to the executed sites."""

    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self.candidates: dict[Site, Instruction] = {}
        """Every site of the scheduler's functions that ran."""
        self.executed: set[Site] = set()
        self.held: set[Site] = set()
        self._sharing: set[frozenset[Site]] = set()
        self._adjoining: set[frozenset[Site]] = set()

    def entries(self, nameless_too: bool) -> dict[Site, Function]:
        """The first instruction of each function that may be IREE's."""
        binary = self._sites.binary
        functions = [
            function
            for function in binary.functions
            if (function.name or "").startswith("iree_") or (nameless_too and not function.name)
        ]
        if not 0 < len(functions) <= MAX_SITES:
            raise CannotTest(f"Holds cannot tell IREE's functions from the others in {binary.path}")
        return {self._sites.entry(function): function for function in functions}

    def choose_functions(self, entries: dict[Site, Function], visits: Visits) -> None:
        """From a survey of the entries."""
        for site, accesses in visits.executed.items():
            if self._is_scheduler(entries[site], any(access.by_worker for access in accesses)):
                self.candidates |= self._sites.within(entries[site])

    def _is_scheduler(self, function: Function, by_worker: bool) -> bool:
        if function.name is None:
            return by_worker or any(i.atomic for i in decode(self._sites.binary, function))
        return bool(
            _SCHEDULER.match(function.name) or (by_worker and not _WORK.match(function.name))
        )

    def learn(self, visits: Visits) -> None:
        """From any trial of the candidates. Only a survey tells which memory they share."""
        self.executed |= visits.executed.keys()
        self.held.update(visits.held)
        users: dict[int, set[Site]] = defaultdict(set)
        threads: dict[int, set[int]] = defaultdict(set)
        for site, accesses in visits.executed.items():
            # What runs only once mostly fills an object in, before another thread knows of it.
            repeats = len(accesses) > 1 or self.candidates[site].atomic
            for access in accesses if self.candidates[site].shared and repeats else ():
                users[access.address // _WORD].add(site)
                threads[access.address // _WORD].add(access.thread)
        shared = {
            word: frozenset(sites)
            for word, sites in users.items()
            if len(threads[word]) > 1 and any(self.candidates[site].writes for site in sites)
        }
        self._sharing.update(shared.values())
        atomic = {word: frozenset(filter(self.is_atomic, sites)) for word, sites in shared.items()}
        self._adjoining |= {
            sites | others
            for word, sites in atomic.items()
            for distance in range(1, _NEAR + 1)
            if sites and (others := atomic.get(word + distance))
        }

    def is_atomic(self, site: Site) -> bool:
        """Also where the compiler has left the operation to a helper."""
        instruction = self.candidates[site]
        callee = self._sites.callee(instruction)
        return instruction.atomic or bool(callee and _ATOMIC_HELPER.match(callee))

    @property
    def sharing(self) -> list[list[Site]]:
        """Sites that touch one word, which several threads use and one writes."""
        return _largest(self._sharing)

    @property
    def adjoining(self) -> list[list[Site]]:
        """The atomic operations on two such words that lie close together."""
        return _largest(self._adjoining)

    @property
    def likely(self) -> set[Site]:
        """Where a window most often ends: at an atomic operation, or at another shared access."""
        return set(filter(self.is_atomic, self.executed)).union(*self._sharing)


def _largest(sets: set[frozenset[Site]]) -> list[list[Site]]:
    return sorted(sorted(one) for one in sets if not any(one < other for other in sets))
