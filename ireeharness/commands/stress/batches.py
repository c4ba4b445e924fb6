"""Deals a campaign's seeds out in batches, so that each is counted exactly once."""

import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from ireeharness.commands.stress.journal import Journal
from ireeharness.commands.stress.pool import Batch, Pool
from ireeharness.errors import MachineTrouble
from ireeharness.host import interrupts, trouble
from ireeharness.trials import seeds as seed_sets
from ireeharness.trials.tally import Tally

# A kill loses about this much work, and a cluster's scheduler costs a hundredth of it.
_BATCH_SECONDS = 1.0

# The first batches are small, to learn the speed and to show something early.
_FIRST_BATCH = 8
_GROWTH = 4


class BatchScheduler:
    """`tally` and `seconds` are good at any moment, also after an exception."""

    def __init__(
        self, journal: Journal, wanted: range, duration: float | None, fail_fast: bool
    ) -> None:
        self.tally, self.seconds = journal.earlier.tally, journal.earlier.seconds
        self._journal, self._wanted = journal, wanted
        self._duration, self._fail_fast = duration or math.inf, fail_fast
        self._running: dict[Future[Tally], range] = {}
        self._size = _FIRST_BATCH

    @property
    def is_over(self) -> bool:
        """The trials under way when the time is up are waited for: one of them may be hanging."""
        return bool(self.tally.skipped) or self.is_finished

    @property
    def is_finished(self) -> bool:
        """Whether all that was asked for is done."""
        if self._fail_fast and self.tally.has_failed:
            return True
        time_is_up = self.seconds >= self._duration and not self._running
        return time_is_up or self.tally.trials >= len(self._wanted)

    def run(self, pool: Pool, show: Callable[[Tally], None]) -> None:
        began = time.monotonic() - self.seconds
        try:
            while not self.is_over:
                self._deal(pool)
                done = wait(self._running, _BATCH_SECONDS, FIRST_COMPLETED).done
                if not self._running:  # a cluster that has no workers
                    time.sleep(_BATCH_SECONDS)
                self.seconds = time.monotonic() - began
                for future in done:
                    with interrupts.deferred():
                        seeds, part = self._running.pop(future), pool.result(future)
                        self._count(part)
                    if part.trials == len(seeds):
                        self._size = max(self._size, part.trials * _GROWTH)
                    elif part.trials:
                        self._size = part.trials * 2
                if self.tally.trials:
                    show(self.tally)
        finally:
            with interrupts.deferred():
                parts = pool.stop(list(self._running))
                self.seconds = time.monotonic() - began
                for part in parts:
                    self._count(part)

    def _count(self, part: Tally) -> None:
        news, self.tally = part.beyond(self.tally), self.tally + part
        try:
            with trouble.recognized():
                self._journal.add(news, self.seconds, not self.is_finished)
        except MachineTrouble as error:
            self.tally += Tally.given_up(error)

    def _deal(self, pool: Pool) -> None:
        room = pool.room()
        while len(self._running) < room and self.seconds < self._duration:
            dealt = [(seeds.start, seeds.stop) for seeds in self._running.values()]
            if not (
                free := seed_sets.missing(self._wanted, seed_sets.join(self.tally.seeds, dealt))
            ):
                return
            left = sum(map(len, free))
            seeds = free[0][: min(self._size, math.ceil(left / (room - len(self._running))))]
            seconds = min(_BATCH_SECONDS, self._duration - self.seconds)
            by_count = self._duration == math.inf
            batch = Batch(seeds, seconds, self._fail_fast, len(seeds) == left, by_count)
            with interrupts.deferred():
                self._running[pool.submit(batch)] = seeds
