"""Lets library code say what it is busy with, without printing anything itself."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Update = Callable[[str], None]
Display = Callable[[str], AbstractContextManager[Update]]


@contextmanager
def _silent(_text: str) -> Iterator[Update]:
    yield lambda _text: None


_display: Display = _silent
current = ContextVar("activity", default="The work")
"""This thread's innermost activity."""


@contextmanager
def activity(text: str) -> Iterator[Update]:
    """Marks a piece of long work. The function that it yields replaces the text on display."""
    outer = current.set(text)
    try:
        with _display(text) as update:
            yield update
    finally:
        current.reset(outer)


@contextmanager
def shown_on(display: Display) -> Iterator[None]:
    """Sends the activities of every thread to `display`."""
    global _display
    previous, _display = _display, display
    try:
        yield
    finally:
        _display = previous
