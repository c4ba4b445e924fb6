"""The geometry of the page's timeline: each thread's workgroups and holds, around the fault."""

from bisect import bisect_left
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ireeharness.reports import overtaking, suspects
from ireeharness.reports.axes import COLOURS, RIGHT, Tick, round_numbers
from ireeharness.results import LaneResult, Span, wording
from ireeharness.results.report import HoldSpan
from ireeharness.units import count

_LEFT = 128
_ROW = 22
# More bars than this are too thin to see or to point at.
_MOST_SPANS = 200
# A pause of all the workers is drawn no longer than this share of their busy time. Between two
# calls it can be a thousand times the work.
_LONGEST_PAUSE = 0.04
_PAUSES = {"pause": "a pause, cut short", "omitted": "workgroups that are not drawn"}

_Stretch = tuple[int, int | None]
"""A start and an end in nanoseconds. Without an end, it runs on to the edge."""


class Bar(NamedTuple):
    x: float
    y: int
    width: float
    style: str
    tooltip: str


class Pause(NamedTuple):
    x: float
    width: float
    style: str
    tooltip: str


class Timeline(NamedTuple):
    lane: LaneResult
    rows: list[Tick]
    bars: list[Bar]
    holds: list[Bar]
    overtaking: list[str]
    pauses: list[Pause]
    ticks: list[Tick]
    legend: list[tuple[str, str]]
    bottom: int
    left: int = _LEFT


class _Clock:
    """Places each moment on the page, with the long pauses cut short."""

    def __init__(self, busy: list[_Stretch]) -> None:
        busy = sorted(busy, key=lambda stretch: stretch[0])
        self._origin = busy[0][0]
        self.end = max(start if end is None else end for start, end in busy)
        if any(end is None for _, end in busy):
            # An unfinished workgroup runs on to the edge, and needs room to be seen doing so.
            self.end += sum(end - start for start, end in busy if end) // len(busy)
        self.end = max(self.end, self._origin + 1)
        idle, reached = [], self._origin
        for start, end in busy:
            if start > reached:
                idle.append((reached - self._origin, start - self._origin))
            reached = max(reached, self.end if end is None else end)
        length = self.end - self._origin
        longest = _LONGEST_PAUSE * max(length - sum(end - start for start, end in idle), 1)
        self._cuts = [(start, end) for start, end in idle if end - start > 2 * longest]
        self._times = [0, *(moment for cut in self._cuts for moment in cut), length]
        drawn = np.diff(self._times, prepend=0).astype(float)
        drawn[2::2] = longest
        self._places = _LEFT + (RIGHT - _LEFT) * drawn.cumsum() / drawn.sum()

    def extent(self, start_ns: int, end_ns: int | None) -> tuple[float, float]:
        """The left edge and the width."""
        left = self._after(start_ns - self._origin)
        right = RIGHT if end_ns is None else self._after(end_ns - self._origin)
        return left, round(right - left, 1)

    def _after(self, elapsed: float) -> float:
        return round(float(np.interp(elapsed, self._times, self._places)), 1)

    def cuts(self) -> list[tuple[int, int]]:
        return [(self._origin + start, self._origin + end) for start, end in self._cuts]

    def ticks(self) -> list[Tick]:
        """Round times, or evenly spaced ones where round times would fall into the pauses."""
        times = round_numbers(0, self._times[-1], min(6, self._times[-1]))
        if self._cuts:
            times = list(np.interp(np.linspace(_LEFT, RIGHT, 6), self._places, self._times))
        return [Tick(self._after(time), wording.duration(time / 1e9)) for time in times]


def lay_out(lane: LaneResult) -> Timeline:
    recorded = sorted(lane.timeline, key=lambda span: span.start_ns)
    last_holds = overtaking.last_holds(lane)
    shown = sorted(_around_the_fault(recorded, lane) | _around_the_holds(recorded, last_holds))
    spans, holds = [recorded[index] for index in shown], lane.holds
    if shown and shown[0] > 0:
        holds = [h for h in holds if h in last_holds or h.start_ns >= spans[0].start_ns]
    clock = _Clock(_busy(spans, holds, last_holds))
    rows = {name: index * _ROW for index, name in enumerate(suspects.threads(spans, holds))}
    busy: Counter[str] = Counter()
    for span in spans:
        if not suspects.is_suspect(span, lane):
            busy[span.dispatch] += (span.end_ns or clock.end) - span.start_ns
    styles = {name: f"s{index}" for index, (name, _) in enumerate(busy.most_common(COLOURS))}
    legend = {(style, name): None for name, style in styles.items()}
    bars = []
    for span in sorted(spans, key=lambda span: suspects.is_suspect(span, lane)):  # suspects on top
        x, width = clock.extent(span.start_ns, span.end_ns)
        style = styles.get(span.dispatch, "other")
        if suspects.is_suspect(span, lane):
            style = "suspect"
            role = "never finished" if span.end_ns is None else "named by a finding"
            legend[style, f"{span.dispatch} ({role})"] = None
        elif style == "other":
            legend[style, "other dispatches"] = None
        width = max(width, 3 if style == "suspect" else 1)
        bars.append(Bar(x, rows[span.worker] + 3, width, style, _tooltip(span)))
    held = []
    for hold in holds:
        x, width = clock.extent(hold.start_ns, hold.end_ns)
        style, name = ("hold last", "held last") if hold in last_holds else ("hold", "held earlier")
        legend[style, name] = None
        held.append(Bar(x, rows[hold.thread] + 3, max(width, 3), style, overtaking.held_text(hold)))
    pauses = _pauses(clock, recorded, shown)
    legend |= {(pause.style, _PAUSES[pause.style]): None for pause in pauses}
    return Timeline(
        lane=lane,
        rows=[Tick(top + 15, name) for name, top in rows.items()],
        bars=bars,
        holds=held,
        overtaking=overtaking.sentences(lane),
        pauses=pauses,
        ticks=clock.ticks(),
        legend=list(legend),
        bottom=len(rows) * _ROW,
    )


def _around_the_fault(spans: list[Span], lane: LaneResult) -> set[int]:
    """What led up to the last suspect, a little of what came after, and all that never finished."""
    marked = [index for index, span in enumerate(spans) if suspects.is_suspect(span, lane)]
    end = min(max(marked[-1] + _MOST_SPANS // 4, _MOST_SPANS), len(spans)) if marked else len(spans)
    start = max(end - _MOST_SPANS, 0)
    return {i for i, span in enumerate(spans) if start <= i < end or span.end_ns is None}


def _around_the_holds(spans: list[Span], holds: list[HoldSpan]) -> set[int]:
    """A few workgroups either side of the start and the end of each hold."""
    starts, reach = [span.start_ns for span in spans], _MOST_SPANS // 8
    edges = [
        len(spans) if moment is None else bisect_left(starts, moment)
        for hold in holds
        for moment in (hold.start_ns, hold.end_ns)
    ]
    return {i for at in edges for i in range(max(at - reach, 0), min(at + reach, len(spans)))}


def _busy(spans: list[Span], holds: list[HoldSpan], last_holds: list[HoldSpan]) -> list[_Stretch]:
    """The stretches that are drawn to scale.

    A hold can be a thousand times the work, so only its ends are among them. The last holds also
    get as much room as one thread's work, to stand out.
    """
    busy: list[_Stretch] = [(span.start_ns, span.end_ns) for span in spans]
    work = sum(span.end_ns - span.start_ns for span in spans if span.end_ns is not None)
    if not work:
        return busy + [(hold.start_ns, hold.end_ns) for hold in holds]
    for hold in holds:
        until = hold.start_ns + (work // len(suspects.threads(spans)) if hold in last_holds else 0)
        end = until if hold.end_ns is None else hold.end_ns
        busy += [(hold.start_ns, min(until, end)), (end, end)]
    return busy


def _pauses(clock: _Clock, recorded: list[Span], shown: list[int]) -> list[Pause]:
    """The stretches that are cut short, and those whose workgroups are left out."""
    omitted = [
        (recorded[before + 1].start_ns, recorded[after].start_ns, after - before - 1)
        for before, after in pairwise(shown)
        if after > before + 1
    ]
    pauses = [
        Pause(*clock.extent(start, end), "omitted", f"{count(number, 'workgroup')}, not drawn")
        for start, end, number in omitted
    ]
    for start, end in clock.cuts():
        if not any(first < end and start < last for first, last, _ in omitted):
            tooltip = f"no workgroup was recorded for {wording.duration((end - start) / 1e9)}"
            pauses.append(Pause(*clock.extent(start, end), "pause", tooltip))
    return pauses


def _tooltip(span: Span) -> str:
    took = "never finished"
    if span.end_ns is not None:
        took = wording.duration((span.end_ns - span.start_ns) / 1e9)
    return f"{span.dispatch}, workgroup {span.workgroup}: {took}"
