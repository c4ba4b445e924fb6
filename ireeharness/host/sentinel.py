"""Puts the sentinel (native/sentinel) into a child, and asks it for stacks."""

import functools
import os
import re
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ireeharness import locations
from ireeharness.host.child import POLL_SECONDS, Child, run

# The sentinel gives each thread little more than a second, so a dump that stops for this has ended.
_SILENT_SECONDS = 5.0

ALONE = "IREEHARNESS_SENTINEL_ALONE"
"""Where this is set, the program does not pass our libraries on."""

MAPPING = re.compile(r"([0-9a-f]+)-([0-9a-f]+) ([-r][-w][-x])\S \S+ \S+ \S+ *(.*)")
"""A dump's line for a region of memory: its start, end, access and name."""

_SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/libexec/", "/System/")


def environment(
    program: str | os.PathLike[str],
    dump: Path,
    preload: Sequence[Path] = (),
    sentinel: Path | None = None,
) -> dict[str, str]:
    """The variables that load `preload` into the program, in that order, and then the sentinel."""
    libraries = [*preload, sentinel or locations.library("sentinel")]
    variables = preloading(libraries) | arming(dump)
    # A framework build of Python executes itself, and must pass them on.
    if not _abort_system_programs() or Path(program).resolve() == Path(sys.executable).resolve():
        return variables
    return {} if _is_the_systems(Path(program)) else variables | {ALONE: "1"}


def arming(dump: Path) -> dict[str, str]:
    """The sentinel creates this file once it is loaded."""
    return {"IREEHARNESS_SENTINEL": str(dump)}


@functools.cache
def _abort_system_programs() -> bool:
    """Whether our libraries do that, as on a Mac without System Integrity Protection.

    With it, macOS leaves them out of its own programs. Without, as on GitHub's runners, it insists
    on them and finds no arm64e code there. iree-compile starts its linker through such a shell.
    """
    if sys.platform != "darwin":
        return False
    return run(["/usr/bin/true"], env=preloading([locations.library("sentinel")])).returncode != 0


def _is_the_systems(program: Path) -> bool:
    """A script counts, as its interpreter usually is."""
    with suppress(OSError), program.open("rb") as file:
        return file.read(2) == b"#!" or str(program.resolve()).startswith(_SYSTEM_FOLDERS)
    return False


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


def mapped(dumps: str) -> tuple[int, int]:
    """The bytes of address space in the last dump, and those of them that were writable."""
    lines = dumps.rpartition("\nimages ")[2].splitlines()
    regions = [(int(m[2], 16) - int(m[1], 16), m[3]) for m in map(MAPPING.fullmatch, lines) if m]
    return sum(size for size, _ in regions), sum(size for size, access in regions if "w" in access)
