"""Ends a thread's waiting early: at its deadline, or when the pool that it works for is cancelled.

Both belong to one thread, so that one API call never stops another.
"""

import math
import threading
import time
from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from ireeharness import progress
from ireeharness.errors import CannotTest

_cancelled = ContextVar[threading.Event | None]("cancelled", default=None)
_deadline = ContextVar("deadline", default=math.inf)

_Result = TypeVar("_Result")
_WAKE_SECONDS = 0.2


class OutOfTime(CannotTest):
    """The work could have been done, given longer."""


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Bounds the helpers that this thread waits for, such as pip or XLA, with `OutOfTime`.

    An outer bound still holds. A lane's own children go by `Limits.deadline`, which makes a skip.
    """
    outer = _deadline.set(min(_deadline.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _deadline.reset(outer)


def seconds_left() -> float:
    return max(0.0, _deadline.get() - time.monotonic())


def check_deadline() -> None:
    if not seconds_left():
        raise OutOfTime(f"{progress.current.get()} did not finish in the time that was left")


def check_cancelled() -> None:
    if (event := _cancelled.get()) and event.is_set():
        raise KeyboardInterrupt


def wait_for_any(futures: Collection[Future[_Result]]) -> set[Future[_Result]]:
    """Those that are done, once any is.

    It wakes now and then, since Python sleeps through a signal that comes just as a wait begins.
    """
    while not (done := wait(futures, _WAKE_SECONDS, FIRST_COMPLETED).done):
        pass
    return done


class CancellableThreads(ThreadPoolExecutor):
    def __init__(self, threads: int) -> None:
        self._cancelled = threading.Event()
        super().__init__(threads, initializer=_cancelled.set, initargs=(self._cancelled,))

    def cancel(self) -> None:
        """Passes Ctrl-C on to each of these threads that waits, and waits for them to end."""
        self._cancelled.set()
        self.shutdown()
