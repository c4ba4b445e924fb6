from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings

from ireeharness.reports import junit
from ireeharness.results.wording import printable
from tests.reports import samples


def suite(report):
    (only,) = ElementTree.fromstring(junit.render(report).encode())
    return only


def test_each_lane_is_a_case_and_a_skip_is_no_pass():
    matrix = suite(samples.matrix())
    assert [matrix.get(name) for name in ("tests", "failures", "skipped")] == ["9", "2", "1"]
    assert matrix.find("*[@name='vmvx, tsan']/skipped").get("message") == "libtsan is not installed"
    assert matrix.findtext("*[@name='vmvx, asan']/system-out") == "checked allocator"
    failure = matrix.find("*[@name='local-sync, tsan']/failure")
    assert failure.get("type") == "race"
    assert f"#1 {samples.DISPATCH} {samples.SOURCE}" in failure.text


def test_the_verdict_comes_first_and_names_are_unique():
    cases = suite(samples.triage()).findall("testcase")
    assert [c.get("name") for c in cases] == [
        "verdict",
        "local-task",
        "local-task (2)",
        "local-sync, tsan",
    ]
    assert cases[0].find("failure").get("type") == "kernel"


@pytest.mark.parametrize(
    ("shape", "failures", "skipped"),
    [(samples.bisect, 1, 0), (samples.sweep, 1, 0), (samples.stress, 1, 1), (samples.empty, 0, 1)],
)
def test_other_commands_have_their_outcome(shape, failures, skipped):
    found = suite(shape())
    assert (int(found.get("failures")), int(found.get("skipped"))) == (failures, skipped)


@settings(max_examples=30)
@given(samples.texts.filter(bool))
@example(samples.HOSTILE)
def test_any_text_stays_text(text):
    found = suite(samples.with_text(samples.pinned_stress(), text))
    assert found.find("testcase/failure").get("message") == printable(text)
    assert len(found.findall("testcase")) == 2
