import pytest

from ireeharness.results import Report, Verdict, wording
from ireeharness.results.report import Bisection, StressSummary
from tests.reports import samples
from tests.reports.samples import lane


@pytest.mark.parametrize(
    ("fields", "headline"),
    [
        ({"lanes": [lane()]}, ("pass", "No finding in 1 lane")),
        ({"lanes": [lane(), lane(status="skip")]}, ("pass", "No finding in 1 lane; 1 skipped")),
        ({"lanes": [lane(status="skip")]}, ("skip", "Nothing could be tested")),
        ({"lanes": [lane()], "interrupted": True}, ("skip", "Interrupted, with no finding so far")),
        ({"lanes": [lane(status="fail")] * 2 + [lane()]}, ("fail", "1 finding in 2 of 3 lanes")),
        (
            {"verdict": Verdict(layer="none"), "interrupted": True},
            ("skip", "Interrupted, with no finding so far"),
        ),
        ({"findings": [samples.RACE]}, ("fail", "1 finding")),
        ({"bisect": Bisection(transitions=[])}, ("skip", "Nothing could be tested")),
        (
            {"bisect": Bisection(transitions=[], samples=samples.samples("1", "2", "3")[1:])},
            ("fail", "It fails, and no point was found where that changes"),
        ),
    ],
)
def test_the_headline_claims_no_more_than_ran(fields, headline):
    report = Report(command="run", workload="w", **fields)
    assert (report.status, wording.headline(report)) == headline


def test_a_clean_stress_run_gives_its_bound():
    summary = StressSummary(trials=1000, failures=0, rate_low=0, rate_high=0.002991, seconds=1)
    assert "1,000 trials: the rate is below 0.299% at 95%" in wording.stress_text(summary)


def test_figures_keep_three_digits_without_an_exponent():
    assert [wording.percent(r) for r in (0, 3e-7, 0.1, 1)] == ["0%", "0.00003%", "10%", "100%"]
    assert [wording.duration(s) for s in (0.99999, 0.0123, 1500)] == ["1 s", "12.3 ms", "1,500 s"]


def test_zero_is_a_fact_too():
    facts = dict(wording.facts(samples.RACE))
    assert (facts["Binding"], facts["Seed"]) == ("2, byte 0", "0")
