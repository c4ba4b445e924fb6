"""Finds the faults that a log reports."""

import json
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ireeharness.diagnostics.logs import apple, debuggers, messages, sanitizers
from ireeharness.diagnostics.logs.draft import Draft
from ireeharness.diagnostics.logs.lines import clipped, streams
from ireeharness.errors import UsageError
from ireeharness.results.finding import Finding
from ireeharness.results.report import Report
from ireeharness.results.signature import merge

# How many lines a program's last words may come before the signal that follows from them. An
# ASan report, with its shadow map, is under a hundred; a stack overflow's is about 260.
_SAME_DEATH = 300


def parse(text: str) -> list[Finding]:
    """One finding for each fault in a log of a sanitizer, a debugger, an Apple crash or IREE.

    Any text is accepted: what is not part of a report is passed over.
    """
    drafts: list[Draft] = []
    for whole_lines in streams(text):
        lines = clipped(whole_lines)
        found = sanitizers.read(lines) + debuggers.read(lines) + messages.read(lines)
        drafts += _one_for_each_death(found + apple.read(whole_lines))
    return merge(_complete_races(drafts))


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
        findings += [msgspec.structs.replace(finding, log=name) for finding in found]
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


def _one_for_each_death(drafts: list[Draft]) -> list[Draft]:
    """Joins a program's last words, the debugger's stop and the shell's notice that follow them."""
    kept: list[Draft] = []
    for draft in sorted(drafts, key=lambda draft: draft.line):
        last = kept[-1] if kept else None
        if last is None or draft.line - last.line > _SAME_DEATH or not _follows(last, draft):
            kept.append(draft)
            continue
        if not last.faulting():
            last.traces += draft.traces
            last.thread = last.thread or draft.thread
        last.signal = last.signal or draft.signal
    return kept


def _follows(earlier: Draft, later: Draft) -> bool:
    if later.tool in ("assert", "abort"):
        return False  # these are last words themselves
    aborted = later.signal == "SIGABRT"
    if later.tool == messages.SHELL:
        return aborted or earlier.signal == later.signal or earlier.tool == "LLVM"
    if earlier.tool in ("assert", "abort", "IREE"):
        announced = earlier.tool != "IREE" and later.tool == "LLVM"
        return not earlier.traces and (aborted or announced)
    # A sanitizer that has reported aborts, and a debugger then stops there.
    return aborted and earlier.tool.endswith("Sanitizer") and earlier.tool != later.tool


def _complete_races(drafts: list[Draft]) -> Iterable[Finding]:
    """TSan often loses the earlier stack. Such a report joins a whole one with the other."""
    findings = [draft.finding() for draft in drafts]
    races = [(d.identities(), f) for d, f in zip(drafts, findings, strict=True) if d.kind == "race"]
    whole = {side: finding for sides, finding in races if len(sides) == 2 for side in sides}
    joined = {f.signature: whole.get(sides[0], f) for sides, f in races if len(sides) == 1}
    return (joined.get(finding.signature, finding) for finding in findings)
