"""The window and the holds, in each format."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.reports import axes, github, html, junit, overtaking, sarif, timeline_chart, trace
from ireeharness.results import Span
from tests.reports import samples
from tests.reports.samples import SITE, hold

PINNED = [samples.pinned_triage, samples.pinned_stress]


def span(start, end, worker="w1", dispatch="d"):
    return Span(worker=worker, dispatch=dispatch, workgroup=(0, 0, 0), start_ns=start, end_ns=end)


def lane_of(spans, *holds):
    return samples.held_lane(timeline=spans, holds=list(holds))


@pytest.mark.parametrize("format", [html, github, junit, sarif, trace])
def test_each_format_names_the_site_and_only_where_there_is_one(format):
    for shape in PINNED:
        assert SITE in format.render(shape())
    for shape in (samples.triage, samples.stress, samples.matrix):
        text = format.render(shape()).rpartition("</style>")[2]
        assert not re.search(r"(?i)\b(window|holds?|held)\b", text)


@pytest.mark.parametrize("format", [html, github, junit])
def test_stress_gives_its_modes_and_its_sites(format):
    text = format.render(samples.pinned_stress())
    for words in ("0 of 1,400 trials failed", "500 of 600 trials failed", "310 of the 1,200"):
        assert words in text


@pytest.mark.parametrize("shape", PINNED)
def test_the_instructions_are_listed_and_the_command_comes_once(shape):
    page = html.render(shape())
    assert '<span class="marked">=&gt;   +0x42  mov dword ptr [rbx], 0</span>' in page
    assert page.count(samples.WINDOW.command) == 1
    assert "\n".join(samples.WINDOW.instructions) in github.render(shape())


def test_triage_draws_the_lane_that_confirmed_the_window():
    page = html.render(samples.pinned_triage())
    assert re.findall(r"<figcaption>\s*<span.*?<b>(.*?)</b>", page) == ["confirming"]
    assert page.count('<rect class="hold') == 2


def test_only_a_failing_trials_last_hold_is_suspected():
    report = samples.pinned_stress()
    assert "likeliest" in html.render(report)
    report.lanes[0].status = "pass"
    assert "likeliest" not in html.render(report)


def test_a_hold_is_on_its_threads_row_and_a_thread_without_work_gets_one():
    spans = [span(0, 10, "w0"), span(20, 30)]
    chart = timeline_chart.lay_out(lane_of(spans, hold(12, 15, "w0"), hold(18, None)))
    assert [row.label for row in chart.rows] == ["w0", "w1", "python"]
    earlier, last = chart.holds
    assert (earlier.y, earlier.style, last.style) == (chart.bars[0].y, "hold", "hold last")
    assert last.y > chart.bars[1].y
    assert last.x < chart.bars[1].x
    assert last.x + last.width == pytest.approx(axes.RIGHT)


@pytest.mark.parametrize("end", [900, None])
def test_a_hold_needs_no_workgroup(end):
    report = samples.pinned_stress()
    report.lanes = [lane_of([], hold(100, end))]
    (bar,) = timeline_chart.lay_out(report.lanes[0]).holds
    assert bar.width > 700
    assert "No workgroup was recorded in this trial." in html.render(report)
    assert f"held at {SITE}" in trace.render(report)


def test_a_long_hold_shares_the_page_with_the_work():
    chart = timeline_chart.lay_out(lane_of([span(0, 100)], hold(200, 10**9)))
    assert min(chart.bars[0].width, chart.holds[0].width) > 300


def test_an_early_hold_is_shown_and_what_is_left_out_is_no_pause():
    spans = [span(10 * n, 10 * n + 10) for n in range(900)]
    chart = timeline_chart.lay_out(lane_of(spans, hold(5, 8), hold(1001, 1099)))
    (bar,) = chart.holds
    assert sum(bar.x <= other.x <= bar.x + bar.width for other in chart.bars) == 9
    assert [pause.tooltip for pause in chart.pauses] == ["565 workgroups, not drawn"]


stretches = st.tuples(st.integers(-(10**9), 10**12), st.none() | st.integers(0, 10**10)).map(
    lambda pair: (pair[0], None if pair[1] is None else sum(pair))
)


@given(st.lists(stretches), st.lists(stretches, min_size=1))
def test_any_holds_stay_inside_the_chart(spans, holds):
    chart = timeline_chart.lay_out(lane_of([span(*s) for s in spans], *(hold(*h) for h in holds)))
    assert len(chart.holds) == len(holds)
    assert all(chart.left <= bar.x and bar.x + bar.width <= axes.WIDTH for bar in chart.holds)


@pytest.mark.parametrize(
    ("spans", "meanwhile"),
    [
        ([span(0, 99), span(301, 400)], "No other thread ran a workgroup meanwhile."),
        (
            [span(90, 110), span(120, 130), span(140, 150, dispatch="e"), span(290, None, "w2")],
            "Meanwhile w1 ran 2 workgroups of d and 1 workgroup of e; w2 ran 1 workgroup of d.",
        ),
        (
            [span(110 + n, 111 + n, dispatch=name) for n, name in enumerate("abcde")],
            "Meanwhile w1 ran 1 workgroup of a, 1 workgroup of b, 1 workgroup of c"
            " and 2 workgroups of other dispatches.",
        ),
        (
            [span(n, n + 1) for n in range(400, 1423)],
            "The record does not reach back to the start of the hold.",
        ),
    ],
)
def test_the_sentence_says_who_ran_during_the_last_hold(spans, meanwhile):
    lane = lane_of(spans, hold(10, 20), hold(100, 300))
    assert overtaking.sentences(lane) == [f"python was held at {SITE} for 200 ns. {meanwhile}"]


def test_threads_held_together_each_have_a_sentence():
    last, other = overtaking.sentences(lane_of([span(5, 9)], hold(0, None), hold(20, 30, "w0")))
    assert last.startswith("w0 was held")
    assert other.endswith("until the trial ended. Meanwhile w1 ran 1 workgroup of d.")


def test_the_trace_has_each_hold_on_its_thread():
    report = samples.pinned_stress()
    report.lanes = [lane_of([span(3000, 9000)], hold(1000, 2000, "w1"), hold(4000, None))]
    events = json.loads(trace.render(report))["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    holds = [(names[e["tid"]], e["ts"], e["dur"]) for e in events if e.get("cat") == "hold"]
    assert holds == [("w1", 0, 1), ("python", 3, 5)]
    assert [names[e["tid"]] for e in events if e["name"] == "still held"] == ["python"]
