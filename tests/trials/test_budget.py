from types import SimpleNamespace

import pytest

from ireeharness.results import Lane, Limits, Span
from ireeharness.trials.budget import Budget
from ireeharness.trials.summary import blank_result

NATIVE, VMVX = Lane(driver="local-sync"), Lane(driver="vmvx")


def after(seconds, lane=NATIVE, status="pass", budget=None):
    result = blank_result(lane).replace(status=status, seconds=seconds)
    budget = budget or Budget()
    budget.learn(lane, SimpleNamespace(result=result, trial=SimpleNamespace(seconds={0: seconds})))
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


@pytest.mark.parametrize("seconds", [0.001, 0.8, 50])
def test_the_budget_never_makes_a_skip_of_what_another_driver_has_finished(seconds):
    budget, threads = after(seconds, budget=Budget(60)), Lane(driver="local-task")
    limits, allowance = budget.bounds(threads, Limits())
    assert (budget.refusal(threads), allowance) == (None, None)
    assert limits.timeout == (60 if seconds < 1 else None)  # or else the watchdog decides


def test_short_work_that_spends_the_budget_hangs_and_long_work_is_stopped():
    assert after(0.001).bounds(VMVX, Limits()) == (Limits(timeout=60, times_compiler=False), None)
    assert after(0.001).bounds(VMVX, Limits(timeout=500)) == (Limits(timeout=500), None)
    assert after(0.1).bounds(VMVX, Limits()) == (Limits(), 60)


def test_the_compilation_and_the_start_of_a_process_are_no_part_of_the_estimate():
    span = Span(worker="w", dispatch="d", workgroup=(0, 0, 0), start_ns=10**9, end_ns=10**9 + 10**6)
    result = blank_result(NATIVE).replace(status="pass", seconds=30, timeline=[span])
    budget = Budget()
    budget.learn(
        NATIVE, SimpleNamespace(result=result, trial=SimpleNamespace(seconds={}, own_seconds=1))
    )
    assert (budget.seconds, budget.refusal(VMVX)) == (60, None)
