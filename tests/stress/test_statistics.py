import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from ireeharness.trials.statistics import interval, rate_below, trials_to_clear


def test_a_thousand_clean_trials_put_the_rate_below_three_in_a_thousand():
    assert interval(0, 1000) == (0, pytest.approx(0.00299, abs=1e-5))
    assert interval(0, 0) == (0, 1)
    assert interval(1000, 1000) == (pytest.approx(0.99701, abs=1e-5), 1)


@given(st.integers(1, 10**4), st.integers(1, 10**6))
def test_each_end_leaves_its_tail_probability(failures, passes):
    trials = failures + passes
    low, high = interval(failures, trials)
    assert binom.sf(failures - 1, trials, low) == pytest.approx(0.025, rel=1e-4)
    assert binom.cdf(failures, trials, high) == pytest.approx(0.025, rel=1e-4)


@given(st.floats(1e-7, 0.999), st.floats(0.5, 0.9999))
def test_the_trials_to_clear_a_rate_are_the_fewest_that_do(rate, confidence):
    trials = trials_to_clear(rate, confidence)
    assert rate_below(trials, confidence) <= rate * (1 + 1e-9)
    assert rate_below(trials - 1, confidence) > rate * (1 - 1e-9)
