import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.reports import axes, html, loss_chart, timeline_chart
from ireeharness.reports.excerpts import excerpt
from ireeharness.results import Span
from tests.reports import samples


@pytest.mark.parametrize(
    ("shape", "sections"),
    [
        (samples.matrix, "grid findings timeline losses lanes notes"),
        (samples.triage, "experiments not-checked findings timeline lanes"),
        (samples.stress, "stress findings lanes notes"),
        (samples.pinned_triage, "window experiments not-checked findings timeline lanes"),
        (samples.pinned_stress, "window stress findings timeline lanes"),
        (samples.bisect, "bisect"),
        (samples.sweep, "sweep"),
        (samples.empty, ""),
    ],
)
def test_a_page_has_the_sections_that_its_report_fills(shape, sections):
    page = html.render(shape())
    assert re.findall('<section id="(.*?)"', page) == sections.split()
    assert set(re.findall('href="#?(.*?)"', page)) <= set(re.findall('id="(.*?)"', page))
    assert "None" not in page


@pytest.mark.parametrize("shape", samples.SHAPES)
def test_hostile_text_adds_no_markup(shape):
    hostile, plain = (html.render(samples.with_text(shape(), t)) for t in (samples.HOSTILE, "x"))
    assert re.findall(r"</?\w+", hostile) == re.findall(r"</?\w+", plain)
    assert r"\x00\x1b[31m\u202e\ud800" in hostile.encode().decode()


def test_the_users_line_is_copied_into_the_page():
    report = samples.stress()
    assert re.search(
        rf'class="marked"><i>{samples.LINE}</i>.*stablehlo.scatter', html.render(report)
    )
    report.command = "explain"  # the log's paths are another machine's
    assert "stablehlo.scatter" not in html.render(report)


def test_only_lines_of_source_code_are_copied(tmp_path):
    for name in ("model.py", "notes.txt"):
        (tmp_path / name).write_text("one\ntwo\n")
    assert excerpt(f"{tmp_path}/model.py:2:7") == [(1, "one", False), (2, "two", True)]
    for source in ("notes.txt:1", "model.py:3", "model.py", "gone.py:1"):
        assert excerpt(f"{tmp_path}/{source}") == []


def test_equal_losses_share_a_curve_and_a_nan_breaks_it():
    chart = loss_chart.lay_out([samples.lane(losses=v) for v in ([2, 1], [2, 1], [2, None, 1, 0])])
    whole, broken = chart.curves
    assert (whole.path.count("M"), broken.path.count("M"), len(broken.gaps)) == (1, 2, 1)
    assert whole.dots[0][1] < whole.dots[1][1]  # a falling loss goes down the page


@given(st.lists(st.none() | st.floats(), min_size=1, max_size=30))
def test_any_losses_stay_inside_the_chart(losses):
    chart = loss_chart.lay_out([samples.lane(losses=losses)])
    assert all(0 <= x <= axes.WIDTH and 0 <= y <= chart.bottom for x, y in chart.curves[0].dots)
    assert chart.y_ticks


def test_a_long_timeline_is_cut_around_the_fault():
    spans = samples.timeline(2000)[:-1]
    race = msgspec.structs.replace(samples.RACE, workgroups=((700, 0, 0), (701, 0, 0)))
    chart = timeline_chart.lay_out(samples.lane(status="fail", findings=[race], timeline=spans))
    assert len(chart.bars) == 200
    assert [bar.style for bar in chart.bars].count("suspect") == 2
    assert all(chart.left <= bar.x <= axes.RIGHT for bar in chart.bars)


def spans_of(*times):
    return [
        Span(worker="w", dispatch="d", workgroup=(0, 0, 0), start_ns=start, end_ns=end)
        for start, end in times
    ]


def test_a_long_pause_leaves_the_page_to_the_work():
    chart = timeline_chart.lay_out(samples.lane(timeline=spans_of((0, 99), (10**9, 10**9 + 99))))
    assert [bar.width > 300 for bar in chart.bars] == [True, True]
    assert [pause.tooltip for pause in chart.pauses] == ["no workgroup was recorded for 1 s"]


@given(st.lists(st.tuples(st.integers(0, 2**62), st.none() | st.integers(0, 10**10)), min_size=1))
def test_any_spans_stay_inside_the_chart_and_in_order(times):
    spans = spans_of(*((s, None if took is None else s + took) for s, took in times))
    chart = timeline_chart.lay_out(samples.lane(timeline=spans))
    places = [bar.x for bar in chart.bars]
    assert places == sorted(places)
    assert all(chart.left <= bar.x and bar.x + bar.width <= axes.WIDTH for bar in chart.bars)


def test_backticks_become_code_and_what_is_between_stays_text():
    report = samples.triage()
    report.verdict.next_step = "Use `ireeharness shrink`."
    report.notes = ["Try `<b>`."]
    page = html.render(report)
    assert "Use <code>ireeharness shrink</code>." in page
    assert "Try <code>&lt;b&gt;</code>." in page
    assert "`" not in page
