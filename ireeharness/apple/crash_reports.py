"""Finds and reads the `.ips` file that macOS writes, a little later, for a process that crashed."""

import glob
import json
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from ireeharness.diagnostics.dump import Dump
from ireeharness.diagnostics.frames import is_null
from ireeharness.results import Stack

_TIME = "%Y-%m-%d %H:%M:%S.%f %z"
_STACK_ABOVE_GUARD = re.compile(
    r"--->\s*stack guard.*?\bstack\s+([0-9a-f]+)-([0-9a-f]+)", re.IGNORECASE
)
_MENTION = "The system's crash report is "


def since(program: str, start: float) -> Iterator[tuple[Path, int]]:
    """The whole reports on programs of this name that died after `start`, each with its pid."""
    folder = Path.home() / "Library" / "Logs" / "DiagnosticReports"
    for path in sorted(folder.glob(f"{glob.escape(program)}-*.ips")):
        with suppress(OSError, ValueError, KeyError, TypeError):  # still being written
            if path.stat().st_mtime >= start:
                body = json.loads(path.read_bytes().partition(b"\n")[2])
                died = datetime.strptime(body["captureTime"], _TIME).timestamp()
                if body["procName"] == program and died >= start:
                    yield path, int(body["pid"])


def for_log(report: Path) -> str:
    """The report, to append to the log of the program."""
    return f"\n{_MENTION}{report}\n{report.read_text(errors='replace')}"


def named_in(log: str) -> list[Path]:
    return [Path(path) for path in re.findall(rf"^{_MENTION}(.*)$", log, re.MULTILINE)]


def as_dump(text: str, *, hung: bool) -> Dump | None:
    """What the sentinel would have said. In a `hung` program no thread is at fault."""
    from ireeharness.diagnostics.logs.faults import parse

    if not (findings := parse(text)):
        return None
    found = findings[0]
    stacks = found.stacks
    if hung:
        stacks = tuple(stack.replace(faulting=False) for stack in stacks)
    overflow = None
    if found.address and (region := _STACK_ABOVE_GUARD.search(text.replace("\\n", " "))):
        start, end = int(region[1], 16), int(region[2], 16)
        overflow = end - found.address, end - start
    return Dump(
        getattr(signal, found.signal or "", 0),
        found.address,
        stacks,
        overflow,
        tuple(stack.title for stack in stacks if _in_loaded_code(stack, found.address)),
    )


def _in_loaded_code(stack: Stack, bad_address: int | None) -> bool:
    """Code that is in no image is an embedded kernel, unless the fault was the jump to it."""
    top = stack.frames[0]
    return not (top.module or top.function or is_null(top) or top.offset == bad_address)
