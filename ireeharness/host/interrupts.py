"""Makes Ctrl-C, SIGTERM and SIGHUP one orderly interruption, which keeps what was finished.

Only the command line installs this. A program that uses the API keeps its own handlers.
"""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# People press Ctrl-C twice, and `timeout` sends its signal twice. Another one interrupts the
# winding up only if that has taken this long.
_GRACE_SECONDS = 10.0


@dataclass
class _State:
    first_at: float | None = None
    deferring: bool = False
    pending: bool = False


_state = _State()


def install() -> None:
    """A signal that is ignored, as under `nohup`, stays so."""
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _handle)
    sys.unraisablehook = _retry_if_swallowed


def ignore() -> None:
    """For when only exiting is left."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def received() -> bool:
    return _state.first_at is not None


@contextmanager
def deferred() -> Iterator[None]:
    """An interruption comes after this block, not within it. Signals reach only the main thread."""
    if _state.deferring or threading.current_thread() is not threading.main_thread():
        yield
        return
    _state.deferring = True
    try:
        yield
    finally:
        _state.deferring = False
    if _state.pending:
        _state.pending = False
        raise KeyboardInterrupt


@contextmanager
def too_late() -> Iterator[None]:
    """For summing up work that is done. A deferred interruption shows only in `received`."""
    with deferred():
        yield
        _state.pending = False


def _handle(_number: int, _frame: object) -> None:
    if _state.first_at is None:
        _state.first_at, _state.pending = time.monotonic(), _state.deferring
        if not _state.deferring:
            raise KeyboardInterrupt
    elif time.monotonic() - _state.first_at > _GRACE_SECONDS:
        raise KeyboardInterrupt


def _retry_if_swallowed(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python prints and drops an exception in a finalizer, such as those that run on importing."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
        return
    _state.first_at = None
    signal.signal(signal.SIGALRM, _handle)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
