"""Writes one process's events, each of which is in its file before the application goes on.

A journal has a JSON object a line, which `records.py` reads. Modules, sources and values are files
named after their contents, so that equal ones are stored once, whichever process had them.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SETTINGS = "settings.json"
STARTED = "started"
SUFFIX = ".jsonl"
LATE_CALL = "call.json"

# The processes share one limit. Each appends a byte to this file for each block that it stores.
_LEDGER, _BLOCK = "ledger", 4096
_MOST_NOTES = 20


class NoRoom(Exception):
    """The limit on the recording's size has been reached."""


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        settings = json.loads((folder / SETTINGS).read_text())
        self.most_calls: int = settings["most_calls"]
        self.most_bytes: int = settings["most_bytes"]
        self._numbers = itertools.count()
        self._notes: set[str] = set()
        self._pending: list[dict[str, Any]] = []
        self._begin()
        os.register_at_fork(after_in_child=self._after_fork)

    def _begin(self) -> None:
        self.name = f"{os.getpid()}-{os.urandom(4).hex()}"
        self.lock = threading.RLock()
        self._lines = 0

    def _after_fork(self) -> None:
        """The child has the parent's contexts, in the state that its calls so far have left."""
        if self._lines:
            self._pending = [{"event": "fork", "parent": self.name, "lines": self._lines}]
        self._begin()

    def write(self, event: str, **fields: Any) -> None:
        """The file is not kept open, as applications close descriptors that they do not know."""
        with self.lock:
            events = [*self._pending, {"event": event, **fields}]
            with (self.folder / f"{self.name}{SUFFIX}").open("a") as file:
                file.write("".join(f"{json.dumps(one)}\n" for one in events))
            self._pending, self._lines = [], self._lines + len(events)

    def begin(self, event: str, **fields: Any) -> int:
        """For something that may never end. Returns its number, for `end`."""
        number = next(self._numbers)
        self.write(event, number=number, at=time.time(), **fields)
        return number

    def end(self, number: int, **fields: Any) -> None:
        self.write("end", number=number, **fields)

    def note(self, text: str) -> None:
        if text not in self._notes and len(self._notes) < _MOST_NOTES:
            self._notes.add(text)
            with contextlib.suppress(OSError):
                self.write("note", text=text)

    def room(self) -> int:
        ledger = self.folder / _LEDGER
        return self.most_bytes - (ledger.stat().st_size * _BLOCK if ledger.exists() else 0)

    def store(self, data: Any, suffix: str, digest: str | None = None) -> str:
        """Returns the name of a file with those bytes. Raises `NoRoom`."""
        name = f"{digest or digest_of(data)}{suffix}"
        return self.make(name, memoryview(data).nbytes, lambda path: path.write_bytes(data))

    def make(self, name: str, size: int, write: Callable[[Path], object]) -> str:
        """Has `write` make the file of that name, unless it is there."""
        if not (self.folder / name).exists():
            if size > self.room():
                raise NoRoom
            with (self.folder / _LEDGER).open("ab") as ledger:
                ledger.write(bytes(-(-size // _BLOCK)))
            write(partial := self.folder / f"{self.name}-{threading.get_ident()}.partial")
            partial.replace(self.folder / name)
        return name


def digest_of(data: Any) -> str:
    import hashlib  # it takes longer to import than the rest, and most Pythons never need it

    return hashlib.sha256(data).hexdigest()[:32]


def mapped(path: str | os.PathLike[str]) -> Any:
    """A file's bytes, without reading them into memory."""
    import mmap

    with Path(os.fsdecode(path)).open("rb") as file:
        is_empty = not os.fstat(file.fileno()).st_size
        return b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def release_of(file: str, part: str) -> str | None:
    """The version of the `compiler` or `runtime` wheel that a file is from, if it is from one."""
    for folder in Path(file).resolve().parents:
        if folder.name == "iree":
            found = list(folder.parent.glob(f"iree_*{part}-*.dist-info"))
            return found[0].stem.partition("-")[2] if len(found) == 1 else None
    return None
