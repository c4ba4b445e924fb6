"""The workers' timeline in the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator

from ireeharness.reports import suspects
from ireeharness.results import LaneResult, Report

Event = dict[str, object]


def render(report: Report) -> str:
    events = [
        event
        for process, lane in enumerate(report.lanes, start=1)
        if lane.timeline
        for event in _events(process, lane)
    ]
    about = {"schema": report.schema, "command": report.command, "workload": report.workload}
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns", "otherData": about}) + "\n"


def _events(process: int, lane: LaneResult) -> Iterator[Event]:
    """A lane is a process and a worker is a thread. Each lane's clock starts at zero."""
    origin, end = min(span.start_ns for span in lane.timeline), suspects.last_moment(lane.timeline)
    threads = {name: index for index, name in enumerate(suspects.workers(lane.timeline), start=1)}
    # Perfetto takes a thread's id to be unique across processes, as it is on Linux.
    threads = {name: process * 10_000 + index for name, index in threads.items()}
    yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": lane.label}}
    for name, tid in threads.items():
        yield {"ph": "M", "name": "thread_name", "pid": process, "tid": tid, "args": {"name": name}}
    for span in sorted(lane.timeline, key=lambda span: span.start_ns):
        suspect = suspects.is_suspect(span, lane)
        common = {"pid": process, "tid": threads[span.worker], "ts": (span.start_ns - origin) / 1e3}
        yield common | {
            "ph": "X",
            "name": span.dispatch,
            "cat": "suspect" if suspect else "workgroup",
            "dur": ((end if span.end_ns is None else span.end_ns) - span.start_ns) / 1e3,
            "args": {"workgroup": str(span.workgroup), "finished": span.end_ns is not None},
        }
        if span.end_ns is None:
            mark = {"ph": "i", "s": "t", "name": "never finished", "ts": (end - origin) / 1e3}
            yield common | mark
