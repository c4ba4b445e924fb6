"""Where batches of trials run. This machine is the default; `cluster` has the other kind."""

import time
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from ireeharness.engines.setting import Setting
from ireeharness.errors import CannotTest
from ireeharness.host import cache, trouble
from ireeharness.host.stopping import CancellableThreads
from ireeharness.results.report import Mode
from ireeharness.trials.mix import Mix
from ireeharness.trials.tally import Tally


class Batch(NamedTuple):
    """Its seeds are run in order. Those that the time does not reach are handed out again."""

    seeds: range
    seconds: float
    fail_fast: bool
    closing: bool
    by_count: bool = False
    """Whether the campaign is of so many trials, rather than so long."""


class Pool(Protocol):
    def room(self) -> int:
        """How many batches should be under way now."""

    def submit(self, batch: Batch) -> Future[Tally]: ...

    def result(self, future: Future[Tally]) -> Tally:
        """Of one that is done. It is empty if the batch was lost."""

    def stop(self, futures: list[Future[Tally]]) -> list[Tally]:
        """Ends the batches that are under way, and returns what can be had of them."""


class TrialLoops:
    """Runs batches on any number of threads, with as many long-lived runners as that takes."""

    def __init__(self, setting: Setting, fresh: bool) -> None:
        self._setting, self._fresh = setting, fresh
        self._module = cache.key(setting.modules)
        self._idle: list[Mix] = []
        # With one thread, chaos can hide no race, and a trial's number then settles its outcome.
        alone = setting.lane.chaos and setting.lane.hal_driver == "local-sync"
        self._among: tuple[Mode, ...] = ("chaos",) if alone else ()

    def run(self, batch: Batch) -> Tally:
        try:
            loop = self._idle.pop()
        except IndexError:
            loop = Mix(self._setting, fresh=self._fresh, module=self._module)
        tally = Tally()
        try:
            until = time.monotonic() + batch.seconds
            with trouble.recognized():
                for part in loop.run(
                    batch.seeds, until, batch.closing, by_count=batch.by_count, among=self._among
                ):
                    tally += part
                    if batch.fail_fast and tally.has_failed:
                        break
        except CannotTest as error:
            tally += Tally.given_up(error)
        except KeyboardInterrupt:  # passed on by `CancellableThreads`
            pass
        finally:
            self._idle.append(loop)
        return tally

    def close(self) -> None:
        """Ends the runners that are in no batch."""
        while self._idle:
            self._idle.pop().close()


class LocalPool:
    def __init__(self, setting: Setting, jobs: int, fresh: bool) -> None:
        self._loops, self._jobs = TrialLoops(setting, fresh), jobs
        self._threads = CancellableThreads(jobs)

    def room(self) -> int:
        return self._jobs

    def submit(self, batch: Batch) -> Future[Tally]:
        return self._threads.submit(self._loops.run, batch)

    def result(self, future: Future[Tally]) -> Tally:
        return future.result()

    def stop(self, futures: list[Future[Tally]]) -> list[Tally]:
        self._threads.cancel()
        return [future.result() for future in futures if not future.exception()]

    def close(self) -> None:
        self._threads.cancel()
        self._loops.close()
