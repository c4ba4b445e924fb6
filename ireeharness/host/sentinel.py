"""Puts the sentinel (native/sentinel) into a child, and asks it for stacks."""

import os
import re
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ireeharness import locations
from ireeharness.host.child import POLL_SECONDS, Child

# The sentinel gives each thread little more than a second, so a dump that stops for this has ended.
_SILENT_SECONDS = 5.0


def environment(
    dump: Path, preload: Sequence[Path] = (), sentinel: Path | None = None
) -> dict[str, str]:
    """The variables that load `preload`, in that order, and then the sentinel."""
    libraries = [*preload, sentinel or locations.library("sentinel")]
    return preloading(libraries) | {"IREEHARNESS_SENTINEL": str(dump)}


def preloading(libraries: Sequence[Path]) -> dict[str, str]:
    if sys.platform == "darwin":
        return _prepend("DYLD_INSERT_LIBRARIES", [str(path) for path in libraries])
    # LD_PRELOAD is split at spaces and has no quoting. The search path is not.
    spaced = [path for path in libraries if re.search(r"\s", str(path))]
    names = [path.name if path in spaced else str(path) for path in libraries]
    search = _prepend("LD_LIBRARY_PATH", [str(path.parent) for path in spaced]) if spaced else {}
    return _prepend("LD_PRELOAD", names) | search


def _prepend(variable: str, entries: list[str]) -> dict[str, str]:
    return {variable: ":".join(filter(None, [*entries, os.environ.get(variable)]))}


def request_dump(child: Child, dump: Path) -> None:
    """Has a running child write every thread's stack, and waits for that."""
    if not dump.exists():  # it has no sentinel
        return
    start = size = dump.stat().st_size
    child.send_signal(signal.SIGURG)
    grew = time.monotonic()
    while child.wait(POLL_SECONDS) is None and time.monotonic() - grew < _SILENT_SECONDS:
        if (data := dump.read_bytes())[start:].endswith(b"\nend\n"):
            return
        if len(data) > size:
            size, grew = len(data), time.monotonic()
