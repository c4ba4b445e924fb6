"""Finds the faults that a log reports."""

from collections.abc import Iterable

from ireeharness.diagnostics.logs import apple, debuggers, messages, related, sanitizers
from ireeharness.diagnostics.logs.draft import Draft
from ireeharness.diagnostics.logs.lines import clipped, streams
from ireeharness.results import Finding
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
    findings = related.findings(drafts)
    stacks = [draft.identities() if draft.kind == "race" else [] for draft in drafts]
    reports = list(zip(stacks, findings, strict=True))
    whole = {side: finding for sides, finding in reports if len(sides) == 2 for side in sides}
    complete = {finding.signature for sides, finding in reports if len(sides) == 2}
    for sides, finding in reports:
        lost = len(sides) == 1 and finding.signature not in complete
        yield whole.get(sides[0], finding) if lost else finding
