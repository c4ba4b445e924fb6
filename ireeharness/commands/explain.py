"""`explain`: the faults in logs that were made elsewhere."""

import json
from pathlib import Path

from ireeharness.diagnostics.logs.faults import parse
from ireeharness.errors import UsageError
from ireeharness.results import Report
from ireeharness.results.signature import merge


def explain(*logs: Path | str | bytes) -> Report:
    """The report of the faults in these logs: paths, or the contents themselves as bytes."""
    names, findings, notes = [], [], []
    for log in logs:
        name = "standard input" if isinstance(log, bytes) else str(log)
        data = log if isinstance(log, bytes) else _read(Path(log))
        found = parse(_decode(name, data))
        if not found:
            notes.append(_nothing_in(name, data))
        names.append(name)
        findings += [finding.replace(log=name) for finding in found]
    return Report(
        command="explain", workload=", ".join(names), findings=merge(findings), notes=notes
    )


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(
            f"Cannot read the log {path}: {error.strerror}",
            "Give a file, or `-` for standard input.",
        ) from error


def _decode(name: str, data: bytes) -> str:
    if data.startswith((b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):
        raise UsageError(f"The log in {name} is compressed", "Unpack it first.")
    if data.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe")):
        raise UsageError(
            f"Found a program or a core file in {name}, not a log",
            "Open it in gdb or lldb, and pass the backtraces of all its threads.",
        )
    data = data.lstrip(b"\0")  # a log that was rotated in place starts with a hole
    return data.decode(json.detect_encoding(data), errors="replace")


def _nothing_in(name: str, data: bytes) -> str:
    if not data.strip():
        return f"No report in {name}: it is empty. Sanitizers print to stderr, so capture `2>&1`."
    return f"No report in {name}: nothing in it is from a sanitizer, a debugger, a crash or IREE."
