"""Says who overtook a held thread: the workgroups that other threads ran during its hold."""

import math
from collections import Counter

from ireeharness.reports import suspects
from ireeharness.results import LaneResult, Span, wording
from ireeharness.results.report import HoldSpan
from ireeharness.units import count

# The flight recorder keeps a little more than this for each worker, and forgets the older ones.
_KEPT_WORKGROUPS = 1000
_MOST_DISPATCHES = 3


def last_holds(lane: LaneResult) -> list[HoldSpan]:
    """The hold that began last, and then those that had not yet ended at that moment."""
    holds = sorted(lane.holds, key=lambda hold: -hold.start_ns)
    return holds[:1] + [hold for hold in holds[1:] if _overlap(hold, holds[0])]


def sentences(lane: LaneResult) -> list[str]:
    """A few for each of the last holds."""
    return [f"{held_text(hold)}. {_meanwhile(hold, lane)}" for hold in last_holds(lane)]


def held_text(hold: HoldSpan) -> str:
    length = "until the trial ended"
    if hold.end_ns is not None:
        length = f"for {wording.duration((hold.end_ns - hold.start_ns) / 1e9)}"
    return f"{hold.thread} was held at {hold.site} {length}"


def _meanwhile(hold: HoldSpan, lane: LaneResult) -> str:
    if not lane.timeline:
        return "No workgroup was recorded in this trial."
    others = [span for span in lane.timeline if span.worker != hold.thread]
    clauses, forgotten = [], False
    for worker in suspects.threads(others):
        own = [span for span in others if span.worker == worker]
        if ran := Counter(span.dispatch for span in own if _overlap(span, hold)):
            clauses.append(f"{worker} ran {_workgroups_text(ran)}")
        if len(own) >= _KEPT_WORKGROUPS and min(span.start_ns for span in own) > hold.start_ns:
            forgotten = True
    text = f"Meanwhile {'; '.join(clauses)}." if clauses else ""
    if forgotten:
        return f"{text} The record does not reach back to the start of the hold.".lstrip()
    return text or "No other thread ran a workgroup meanwhile."


def _workgroups_text(ran: Counter[str]) -> str:
    named = ran.most_common(_MOST_DISPATCHES)
    parts = [f"{count(number, 'workgroup')} of {dispatch}" for dispatch, number in named]
    if rest := ran.total() - sum(number for _, number in named):
        parts.append(f"{count(rest, 'workgroup')} of other dispatches")
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _overlap(one: Span | HoldSpan, other: HoldSpan) -> bool:
    end = min(math.inf if span.end_ns is None else span.end_ns for span in (one, other))
    return max(one.start_ns, other.start_ns) <= end
