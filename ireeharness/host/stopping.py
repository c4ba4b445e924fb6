"""Ends a thread's waiting early: at its deadline, or when the pool that it works for is cancelled.

Both belong to one thread, so that one API call never stops another.
"""

import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

from ireeharness import progress
from ireeharness.errors import CannotTest

_cancelled = ContextVar[threading.Event | None]("cancelled", default=None)
_deadline = ContextVar("deadline", default=math.inf)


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


class CancellableThreads(ThreadPoolExecutor):
    def __init__(self, threads: int) -> None:
        self._cancelled = threading.Event()
        super().__init__(threads, initializer=_cancelled.set, initargs=(self._cancelled,))

    def cancel(self) -> None:
        """Passes Ctrl-C on to each of these threads that waits, and waits for them to end."""
        self._cancelled.set()
        self.shutdown()
