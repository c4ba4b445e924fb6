import io
import re
from json import loads
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ireeharness.reports import html, json, junit, sarif, terminal, trace
from tests.reports import samples

PIECES = [
    "\n",
    "\r",
    " ",
    "\xa0",
    "\u2028",
    "::error::",
    "##[error]",
    "\x1b[2J",
    "x" * 45,
    ":",
    "#",
]


def shown(report):
    return terminal.render(report, io.StringIO())


@pytest.mark.parametrize("shape", samples.SHAPES)
@settings(max_examples=15)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
@example("a.mlir\n::error::forged")
@example("word " * 12 + "::error::" + "x" * 40)  # a table wraps it to the start of a line
def test_no_text_commands_a_terminal_or_a_ci_service(shape, text):
    screen = shown(samples.with_text(shape(), text))
    assert not re.search(r"[\x1b\r\u2028]|##\[", screen)
    assert not [line for line in screen.splitlines() if line.lstrip().startswith("::")]


def test_a_newline_starts_no_line_that_could_be_ours():
    report = samples.stress()
    forged = "a.mlir\nNo fault found"
    report.lanes[0].findings = [samples.RACE.replace(source=forged, message=forged)]
    assert "Source      a.mlir\\nNo fault found\n" in shown(report)
    assert "race: a.mlir\n  | No fault found\n" in shown(report)


def test_a_report_on_standard_output_commands_nothing_and_loses_nothing():
    text = "a\n::error::b ##[error]c"
    report = samples.with_text(samples.pinned_stress(), text)
    for module in (html, json, junit, sarif, trace):
        assert not re.search(r"(?m)^\s*::|##\[", module.render(report)), module
    assert loads(json.render(report))["workload"] == text
    assert text in ElementTree.fromstring(junit.render(report).encode()).findtext(".//failure")
