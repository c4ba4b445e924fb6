"""Where batches of trials run. This machine is the default; `cluster` has the other kind."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import NamedTuple, Protocol

from ireeharness.engines.select import start
from ireeharness.engines.setting import Setting
from ireeharness.errors import CannotTest
from ireeharness.host.child import cancelling
from ireeharness.trials.loop import Sampler
from ireeharness.trials.tally import Tally


class Batch(NamedTuple):
    """Its seeds are run in order. Those that the time does not reach are handed out again."""

    seeds: range
    seconds: float
    fail_fast: bool
    closing: bool


class Pool(Protocol):
    def room(self) -> int:
        """How many batches should be under way now."""

    def submit(self, batch: Batch) -> Future[Tally]: ...

    def result(self, future: Future[Tally]) -> Tally:
        """Of one that is done. It is empty if the batch was lost."""

    def stop(self, futures: list[Future[Tally]]) -> list[Tally]:
        """Ends the batches that are under way, and returns what can be had of them."""


class Samplers:
    """Runs batches on any number of threads, with as many long-lived runners as that takes."""

    def __init__(self, setting: Setting, fresh: bool) -> None:
        self._setting, self._fresh = setting, fresh
        self._idle: list[Sampler] = []

    def run(self, batch: Batch) -> Tally:
        try:
            sampler = self._idle.pop()
        except IndexError:
            sampler = Sampler(start(self._setting), fresh=self._fresh)
        tally = Tally()
        try:
            for part in sampler.run(batch.seeds, time.monotonic() + batch.seconds, batch.closing):
                tally += part
                if batch.fail_fast and tally.has_failed:
                    break
        except CannotTest as error:
            tally += Tally(skipped=str(error))
        except KeyboardInterrupt:  # passed on by `child.cancelling`
            pass
        finally:
            self._idle.append(sampler)
        return tally

    def close(self) -> None:
        """Ends the runners that are in no batch."""
        while self._idle:
            self._idle.pop().runner.close()


class _LocalPool:
    def __init__(self, samplers: Samplers, threads: ThreadPoolExecutor, jobs: int) -> None:
        self._samplers, self._threads, self._jobs = samplers, threads, jobs

    def room(self) -> int:
        return self._jobs

    def submit(self, batch: Batch) -> Future[Tally]:
        return self._threads.submit(self._samplers.run, batch)

    def result(self, future: Future[Tally]) -> Tally:
        return future.result()

    def stop(self, futures: list[Future[Tally]]) -> list[Tally]:
        with cancelling():
            self._threads.shutdown()
        return [future.result() for future in futures if not future.exception()]


@contextmanager
def local(setting: Setting, jobs: int, fresh: bool) -> Iterator[Pool]:
    with closing(Samplers(setting, fresh)) as samplers, ThreadPoolExecutor(jobs) as threads:
        yield _LocalPool(samplers, threads, jobs)
