import io
import json
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.reports import github, html, junit, profile_chart, sarif, terminal
from ireeharness.results import Verdict, culprit_wording
from ireeharness.results.report import Culprit, Reading
from tests.reports import samples

FORMATS = {
    "terminal": lambda report: terminal.render(report, io.StringIO()),
    "html": html.render,
    "markdown": lambda report: github.render(report).replace("\\", ""),
    "junit": junit.render,
    "sarif": sarif.render,
}


@pytest.mark.parametrize("render", FORMATS.values(), ids=FORMATS)
def test_every_format_has_the_whole_culprit_and_none_where_there_is_none(render):
    text, culprit = render(samples.named_triage()), samples.CULPRIT
    assert f"Culprit: 2 ops that end with stablehlo.scatter at {samples.CASE.name}:" in text
    parts = [*culprit.operands, culprit.error, culprit.command, samples.SOURCE, *culprit.flags]
    parts += ["0, counted from 0", "stablehlo.add at", "MLIR", "Reproducer", "Phase"]
    parts += [f"{culprit.pass_name}: the result is right without it"]
    assert [part for part in parts if part not in text] == []
    assert "Culprit" not in render(samples.triage())


def test_the_alert_starts_with_the_culprit_and_lies_on_its_line():
    report = samples.named_triage()
    report.verdict.source = f"{samples.CASE}:1"
    (run,) = json.loads(sarif.render(report))["runs"]
    (result,) = run["results"]
    assert result["message"]["text"].startswith("Culprit: ")
    assert result["locations"][0]["physicalLocation"]["region"] == {"startLine": 1}
    assert run["properties"]["culprit"]["pass"] == samples.CULPRIT.pass_name


@pytest.mark.parametrize(
    ("culprit", "line"),
    [
        (Culprit(op="onnx.Sqrt", node="layer3/Sqrt"), "Culprit: onnx.Sqrt (node layer3/Sqrt)"),
        (
            Culprit(op="math.log10", codegen="linker"),
            "Culprit: math.log10 at a.mlir:3; in code generation (the linker)",
        ),
        (Culprit(pass_name="cse", pass_role="crashes"), "Culprit: in the pass cse"),
        (Culprit(phase="input", flags=["-O3"]), "Culprit: in the phase input; gone without -O3"),
        (Culprit(), ""),
    ],
)
def test_the_line_says_only_what_is_known(culprit, line):
    verdict = Verdict(layer="compiler", source="a.mlir:3", culprit=culprit)
    assert culprit_wording.line(verdict) == line


def points(path):
    return [(float(x), float(y)) for x, y in re.findall(r"M(\S+) (\S+?)h0", path)]


def test_the_scale_is_logarithmic_and_zeros_nans_and_infinities_have_rows_of_their_own():
    sizes = [Reading(op="a", largest=size) for size in (1, 10, 100, 0)]
    others = [Reading(op="b", infinities=1, is_culprit=True), Reading(op="c", nans=2, source="m:1")]
    chart = profile_chart.lay_out(sizes + others)
    (panel,) = chart.panels
    rows = {tick.label: tick.position for tick in panel.ticks}
    assert [y for _, y in points(panel.dots)] == [rows[label] for label in ("1", "10", "100", "0")]
    assert rows["1"] - rows["10"] == rows["10"] - rows["100"] > 0
    assert points(panel.infinities) == [(chart.culprit.x, rows["NaN, ∞"])]
    assert len(points(panel.nans)) == 1
    assert chart.columns[-1].tooltip == "c\nm:1\nlargest 0, 2 NaNs"
    assert 'id="profile"' in html.render(samples.named_triage())
    assert 'id="profile"' not in html.render(samples.triage())


sizes = st.floats(min_value=0) | st.just(math.nan)


@given(
    st.lists(
        st.builds(Reading, op=st.just("a"), largest=sizes, error=st.none() | sizes), min_size=1
    )
)
def test_any_numbers_stay_inside_the_chart(readings):
    chart = profile_chart.lay_out(readings)
    for panel in chart.panels:
        for x, y in points(panel.dots + panel.nans + panel.infinities):
            assert chart.left <= x <= chart.right
            assert panel.top < y < chart.bottom
