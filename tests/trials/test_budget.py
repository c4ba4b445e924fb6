from types import SimpleNamespace

from ireeharness.results import Lane, Limits
from ireeharness.trials.budget import Budget
from ireeharness.trials.summary import blank_result

NATIVE, VMVX = Lane(driver="local-sync"), Lane(driver="vmvx")


def after(seconds, lane=NATIVE, status="pass", budget=None):
    result = blank_result(lane).replace(status=status, seconds=seconds)
    budget = budget or Budget()
    budget.learn(lane, SimpleNamespace(result=result, trial=True, call_seconds=seconds))
    return budget


def test_a_lane_that_would_outlast_its_budget_is_skipped_with_the_estimate():
    budget = after(0.3)
    assert "about 90 s, and its budget is 60 s" in budget.refusal(VMVX)
    assert budget.refusal(NATIVE.replace(sanitizer="asan")) is None
    assert after(0.01).refusal(VMVX) is None


def test_the_default_grows_with_the_first_lane():
    assert after(30).refusal(NATIVE.replace(sanitizer="tsan")) is None
    assert after(30, budget=Budget(60)).refusal(NATIVE.replace(sanitizer="tsan"))


def test_a_lane_that_was_stopped_spares_its_slower_siblings():
    budget = after(61, VMVX, "skip", after(0.01))
    assert "as vmvx did" in budget.refusal(VMVX.replace(sanitizer="asan"))
    assert budget.refusal(NATIVE.replace(sanitizer="asan")) is None


def test_the_budget_does_not_hide_a_hang_in_short_work():
    assert 0 < after(0.001).limits(VMVX, Limits()).timeout < 60
    assert after(0.1).limits(VMVX, Limits()).timeout is None
    assert after(0.001).limits(VMVX, Limits(timeout=500)).timeout == 500
