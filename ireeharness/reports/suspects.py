"""Picks out the workgroups on a timeline that had a part in a fault."""

from ireeharness.results import LaneResult, Span


def is_suspect(span: Span, lane: LaneResult) -> bool:
    """Whether a finding names this workgroup, or it was still running when a failing lane ended."""
    if span.end_ns is None:
        return lane.status == "fail"
    return any(
        finding.dispatch == span.dispatch
        and (not finding.workgroups or span.workgroup in finding.workgroups)
        for finding in lane.findings
    )


def last_moment(spans: list[Span]) -> int:
    return max(span.start_ns if span.end_ns is None else span.end_ns for span in spans)


def workers(spans: list[Span]) -> list[str]:
    """In the order of their numbers: `iree-worker-2` comes before `iree-worker-10`."""
    return sorted({span.worker for span in spans}, key=lambda name: (len(name), name))
