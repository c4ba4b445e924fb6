"""Joins the reports that ThreadSanitizer makes of one bug in IREE's runtime.

TSan reports each pair of instructions that conflict, so one missing synchronization gives a report
for every field that it should have protected. Two reports of one process are related if

- they are about the same address;
- they have an access in common, such as one `free` that conflicts with many reads; or
- one is between two different functions, and each side of the other is in one of those two or in a
  function that it calls directly. This ties a race on a pointer to the races on what it points to.

Reports that a chain of these connects are taken for one bug. A report about a global variable is
related only to others about that variable, and one with a side outside the runtime to none.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from ireeharness.diagnostics.accesses import Access, accesses
from ireeharness.diagnostics.frames import identity, site_of
from ireeharness.diagnostics.logs.draft import Draft
from ireeharness.results import Finding


@dataclass(frozen=True)
class _Report:
    finding: Finding
    accesses: tuple[Access, ...]
    scope: tuple[int, str | None]
    """The process, and the global variable if there is one."""


def findings(drafts: Sequence[Draft]) -> list[Finding]:
    """A finding for each draft. Those of one bug are equal, so that merging counts them."""
    found = [draft.finding() for draft in drafts]
    reports = {
        index: report
        for index, draft in enumerate(drafts)
        if (report := _in_runtime(draft, found[index]))
    }
    for group in _groups(reports):
        if len(group) > 1:
            chosen = min((reports[index] for index in group), key=_rank).finding
            remark = f" (one of {len(group):,} related reports, which are all in the log)"
            for index in group:
                found[index] = chosen.replace(message=chosen.message + remark)
    return found


def _in_runtime(draft: Draft, finding: Finding) -> _Report | None:
    if draft.tool != "ThreadSanitizer" or draft.process is None or draft.interleaved:
        return None
    made = accesses(finding)
    if not made or any(site_of(access.frames) not in ("scheduler", "runtime") for access in made):
        return None
    return _Report(finding, made, (draft.process, draft.variable))


def _groups(reports: dict[int, _Report]) -> Iterator[list[int]]:
    """The indices of the reports that are connected through the marks that they share."""
    pairs = {
        (report.scope, frozenset(identity(access.frames) for access in report.accesses))
        for report in reports.values()
        if len({identity(access.frames[:1]) for access in report.accesses}) == 2
    }
    marks = {index: set(_marks(report, pairs)) for index, report in reports.items()}
    holders: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index, own in marks.items():
        for mark in own:
            holders[mark].append(index)
    seen: set[int] = set()
    for first in reports:
        group, waiting = [], [first]
        while waiting:
            if (index := waiting.pop()) not in seen:
                seen.add(index)
                group.append(index)
                waiting += [other for mark in marks[index] for other in holders.pop(mark, ())]
        if group:
            yield sorted(group)


def _marks(report: _Report, reported_pairs: Container[Hashable]) -> Iterator[Hashable]:
    if report.finding.address is not None:
        yield report.scope, report.finding.address
    for access in report.accesses:
        # Without names, the top frames may be those of a helper that all the runtime uses.
        top = access.frames[0]
        yield report.scope, (identity(access.frames), top) if top.function else access.frames
    nearby = [(identity(access.frames), identity(access.frames[1:])) for access in report.accesses]
    for pair in map(frozenset, product(*nearby)):
        if (report.scope, pair) in reported_pairs:
            yield report.scope, pair


def _rank(report: _Report) -> tuple[int, bool, bool, int, str]:
    """The least stands for its group, whatever the order that they were printed in.

    That is the outermost whole race: the deeper ones vary more between runs.
    """
    finding = report.finding
    depth = sum(len(access.frames) for access in report.accesses)
    is_other_kind, is_elsewhere = finding.kind != "race", finding.site != "scheduler"
    return -len(report.accesses), is_other_kind, is_elsewhere, depth, finding.signature
