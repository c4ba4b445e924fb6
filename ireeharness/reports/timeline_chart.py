"""The geometry of the page's timeline: the workgroups on each worker, around the fault."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ireeharness.reports import suspects
from ireeharness.reports.axes import COLOURS, RIGHT, Tick, round_numbers
from ireeharness.results import LaneResult, Span, wording

_LEFT = 128
_ROW = 22
# More bars than this are too thin to see or to point at.
_MOST_SPANS = 200
# A pause of all the workers is drawn no longer than this share of their busy time. Between two
# calls it can be a thousand times the work.
_LONGEST_PAUSE = 0.04


class Bar(NamedTuple):
    x: float
    y: int
    width: float
    style: str
    tooltip: str


class Pause(NamedTuple):
    x: float
    width: float
    tooltip: str


class Timeline(NamedTuple):
    lane: LaneResult
    rows: list[Tick]
    bars: list[Bar]
    pauses: list[Pause]
    ticks: list[Tick]
    legend: list[tuple[str, str]]
    bottom: int
    left: int = _LEFT


class _Clock:
    """Places each moment on the page, with the long pauses cut short."""

    def __init__(self, spans: list[Span]) -> None:
        self._origin = spans[0].start_ns
        self.end = suspects.last_moment(spans)
        if any(span.end_ns is None for span in spans):
            # An unfinished workgroup runs on to the edge, and needs room to be seen doing so.
            self.end += sum(s.end_ns - s.start_ns for s in spans if s.end_ns) // len(spans)
        self.end = max(self.end, self._origin + 1)
        idle, reached = [], self._origin
        for span in spans:
            if span.start_ns > reached:
                idle.append((reached - self._origin, span.start_ns - self._origin))
            reached = max(reached, self.end if span.end_ns is None else span.end_ns)
        length = self.end - self._origin
        longest = _LONGEST_PAUSE * max(length - sum(end - start for start, end in idle), 1)
        self._cuts = [(start, end) for start, end in idle if end - start > 2 * longest]
        self._times = [0, *(moment for cut in self._cuts for moment in cut), length]
        drawn = np.diff(self._times, prepend=0).astype(float)
        drawn[2::2] = longest
        self._places = _LEFT + (RIGHT - _LEFT) * drawn.cumsum() / drawn.sum()

    def x(self, nanoseconds: int) -> float:
        return self._after(nanoseconds - self._origin)

    def _after(self, elapsed: float) -> float:
        return round(float(np.interp(elapsed, self._times, self._places)), 1)

    def pauses(self) -> list[Pause]:
        return [
            Pause(
                self._after(start),
                round(self._after(end) - self._after(start), 1),
                f"no kernel ran for {wording.duration((end - start) / 1e9)}",
            )
            for start, end in self._cuts
        ]

    def ticks(self) -> list[Tick]:
        """Round times, or evenly spaced ones where round times would fall into the pauses."""
        times = round_numbers(0, self._times[-1], 6)
        if self._cuts:
            times = list(np.interp(np.linspace(_LEFT, RIGHT, 6), self._places, self._times))
        return [Tick(self._after(time), wording.duration(time / 1e9)) for time in times]


def lay_out(lane: LaneResult) -> Timeline:
    spans = _around_the_fault(lane)
    clock = _Clock(spans)
    rows = {name: index * _ROW for index, name in enumerate(suspects.workers(spans))}
    busy: Counter[str] = Counter()
    for span in spans:
        if not suspects.is_suspect(span, lane):
            busy[span.dispatch] += (span.end_ns or clock.end) - span.start_ns
    styles = {name: f"s{index}" for index, (name, _) in enumerate(busy.most_common(COLOURS))}
    legend = {(style, name): None for name, style in styles.items()}
    bars = []
    for span in sorted(spans, key=lambda span: suspects.is_suspect(span, lane)):  # suspects on top
        start, end = clock.x(span.start_ns), RIGHT if span.end_ns is None else clock.x(span.end_ns)
        style = styles.get(span.dispatch, "other")
        if suspects.is_suspect(span, lane):
            style = "suspect"
            role = "never finished" if span.end_ns is None else "named by a finding"
            legend[style, f"{span.dispatch} ({role})"] = None
        elif style == "other":
            legend[style, "other dispatches"] = None
        width = max(round(end - start, 1), 3 if style == "suspect" else 1)
        bars.append(Bar(start, rows[span.worker] + 3, width, style, _tooltip(span)))
    labels = [Tick(top + 15, name) for name, top in rows.items()]
    return Timeline(
        lane, labels, bars, clock.pauses(), clock.ticks(), list(legend), len(rows) * _ROW
    )


def _around_the_fault(lane: LaneResult) -> list[Span]:
    """What led up to the last suspect, a little of what came after, and all that never finished."""
    spans = sorted(lane.timeline, key=lambda span: span.start_ns)
    marked = [index for index, span in enumerate(spans) if suspects.is_suspect(span, lane)]
    end = min(max(marked[-1] + _MOST_SPANS // 4, _MOST_SPANS), len(spans)) if marked else len(spans)
    start = max(end - _MOST_SPANS, 0)
    return [span for index, span in enumerate(spans) if start <= index < end or span.end_ns is None]


def _tooltip(span: Span) -> str:
    took = "never finished"
    if span.end_ns is not None:
        took = wording.duration((span.end_ns - span.start_ns) / 1e9)
    return f"{span.dispatch}, workgroup {span.workgroup}: {took}"
