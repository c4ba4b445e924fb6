"""Lets an observer see the calls of one of IREE's functions, without changing them.

An observer is a generator that takes the function's arguments. It runs up to its one `yield` before
the call. That `yield` then gives the call's result, or raises its exception.
"""

from __future__ import annotations

import atexit
import contextlib
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any

from .journal import Journal

Observation = Generator[None, Any, None]


class Patches:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._thread = journal, threading.local()
        self._originals: list[tuple[Any, str, Any]] = []
        self._held: list[list[Any]] = []
        # It is the first to be registered, and so runs after the application's own.
        atexit.register(self._undo)

    def observe(self, owner: Any, name: str, observer: Callable[..., Observation]) -> None:
        """A function that this release lacks is passed over."""
        if (entry := vars(owner).get(name)) is None:
            return
        held = [getattr(owner, name)]

        def observed(*args: Any, **kwargs: Any) -> Any:
            original = held[0] if held else getattr(owner, name)
            if getattr(self._thread, "is_observing", False):
                return original(*args, **kwargs)
            observation = None
            with self.guarded():
                next(started := observer(*args, **kwargs))
                observation = started
            if observation is None:
                return original(*args, **kwargs)
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                with self.guarded(), contextlib.suppress(Failed):
                    observation.throw(Failed(str(error) or type(error).__name__))
                raise
            with self.guarded():
                observation.send(result)
            return result

        observed.__name__, observed.__doc__ = name, held[0].__doc__
        is_static = isinstance(entry, staticmethod) or type(entry).__name__ == "nb_func"
        wrapper = staticmethod(observed) if is_static and isinstance(owner, type) else observed
        setattr(owner, name, wrapper)
        self._originals.append((owner, name, entry))
        self._held.append(held)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """For the recorder's own work: it is not observed, and its errors become notes."""
        self._thread.is_observing = True
        try:
            yield
        except StopIteration:
            pass
        except Exception as error:
            self._journal.note(f"The recorder missed something: {type(error).__name__}: {error}")
        finally:
            self._thread.is_observing = False

    def _undo(self) -> None:
        """Or IREE's bindings would report their own functions as leaks when Python ends."""
        while self._originals:
            setattr(*self._originals.pop())
            self._held.pop().clear()


class Failed(Exception):
    """Stands for the call's own exception, whose traceback must not pass through an observer."""
