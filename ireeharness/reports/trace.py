"""The workers' timeline in the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator

from ireeharness.reports import suspects
from ireeharness.results import LaneResult, Report, Span, wording
from ireeharness.results.report import HoldSpan

Event = dict[str, object]


def render(report: Report) -> str:
    events = [
        event
        for process, lane in enumerate(report.lanes, start=1)
        if lane.timeline or lane.holds
        for event in _events(process, lane)
    ]
    about = {"schema": report.schema, "command": report.command, "workload": report.workload}
    text = json.dumps({"traceEvents": events, "displayTimeUnit": "ns", "otherData": about})
    return wording.without_ci_commands(text, "json") + "\n"


def _events(process: int, lane: LaneResult) -> Iterator[Event]:
    """A lane is a process and a worker is a thread. Each lane's clock starts at zero."""
    everything: list[Span | HoldSpan] = [*lane.timeline, *lane.holds]
    origin, end = min(span.start_ns for span in everything), suspects.last_moment(everything)
    names = suspects.threads(lane.timeline, lane.holds)
    # Perfetto takes a thread's id to be unique across processes, as it is on Linux.
    threads = {name: process * 10_000 + index for index, name in enumerate(names, start=1)}
    yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": lane.label}}
    for name, tid in threads.items():
        yield {"ph": "M", "name": "thread_name", "pid": process, "tid": tid, "args": {"name": name}}

    def slice_of(span: Span | HoldSpan, thread: str) -> Event:
        start, stop = span.start_ns, end if span.end_ns is None else span.end_ns
        times = {"ts": (start - origin) / 1e3, "dur": (stop - start) / 1e3}
        return {"ph": "X", "pid": process, "tid": threads[thread], **times}

    def mark_at_end(name: str, thread: str) -> Event:
        where = {"pid": process, "tid": threads[thread], "ts": (end - origin) / 1e3}
        return {"ph": "i", "s": "t", "name": name, **where}

    for span in sorted(lane.timeline, key=lambda span: span.start_ns):
        yield slice_of(span, span.worker) | {
            "name": span.dispatch,
            "cat": "suspect" if suspects.is_suspect(span, lane) else "workgroup",
            "args": {"workgroup": str(span.workgroup), "finished": span.end_ns is not None},
        }
        if span.end_ns is None:
            yield mark_at_end("never finished", span.worker)
    for hold in lane.holds:
        yield slice_of(hold, hold.thread) | {
            "name": f"held at {hold.site}",
            "cat": "hold",
            "args": {"site": hold.site, "finished": hold.end_ns is not None},
        }
        if hold.end_ns is None:
            yield mark_at_end("still held", hold.thread)
