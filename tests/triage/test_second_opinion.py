"""What triage says of a program that no outside reference can run."""

import pytest

from ireeharness import api
from ireeharness.host import extras
from ireeharness.results.wording import headline
from tests.conftest import ROOT

SWAPPED = ROOT / "tests" / "culprits" / "torch-cat-swapped.mlir"


@pytest.fixture
def triage(monkeypatch):
    monkeypatch.setattr(extras, "is_installed", lambda _: False)

    def run(release, budget):
        lane = api.Lane(iree=release, workers=1)
        return api.triage(api.load(SWAPPED, lane=lane), lane, budget=budget)

    return run


@pytest.mark.gate
def test_none_says_that_the_results_were_not_checked(triage):
    api.run(api.load(SWAPPED))  # so that no compiling counts against the budget
    report = triage(None, 10)
    assert (report.verdict.layer, report.verdict.results_checked) == ("none", False)
    assert "not every result was checked" in headline(report)
    assert any("needs the `torch` extra" in gap for gap in report.verdict.not_checked)


@pytest.mark.network
@pytest.mark.gate
def test_the_newest_release_finds_an_older_ones_wrong_result(triage):
    verdict = triage("3.3.0", 300).verdict
    assert (verdict.layer, verdict.kind) == ("compiler", "wrong-result")
    assert "being right" in verdict.summary


@pytest.mark.network
@pytest.mark.slow
def test_the_newest_release_agrees_with_a_good_one(triage):
    verdict = triage("3.6.0", 120).verdict
    assert (verdict.layer, verdict.results_checked) == ("none", False)
    assert "gives the same" in verdict.summary
