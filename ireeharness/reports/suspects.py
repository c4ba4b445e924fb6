"""Picks out the workgroups on a timeline that had a part in a fault."""

from collections.abc import Iterable

from ireeharness.results import LaneResult, Span
from ireeharness.results.report import HoldSpan


def is_suspect(span: Span, lane: LaneResult) -> bool:
    """Whether a finding names this workgroup, or it was still running when a failing lane ended."""
    if span.end_ns is None:
        return lane.status == "fail"
    return any(
        finding.dispatch == span.dispatch
        and (not finding.workgroups or span.workgroup in finding.workgroups)
        for finding in lane.findings
    )


def last_moment(spans: Iterable[Span | HoldSpan]) -> int:
    return max(span.start_ns if span.end_ns is None else span.end_ns for span in spans)


def threads(spans: Iterable[Span], holds: Iterable[HoldSpan] = ()) -> list[str]:
    """In the order of their numbers: `iree-worker-2` comes before `iree-worker-10`."""
    names = {span.worker for span in spans} | {hold.thread for hold in holds}
    return sorted(names, key=lambda name: (len(name), name))
