import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.commands.sweep import axes
from ireeharness.commands.sweep.numbers import Threshold, find_threshold, split
from ireeharness.errors import UsageError
from ireeharness.results.report import CANNOT_TEST, PASS
from ireeharness.trials.search.answers import Confidence
from ireeharness.trials.search.edges import Search
from tests.search.oracles import Simulated


def swept(truth, low, high, **how):
    oracle = Simulated(truth, **how)
    return find_threshold(Search(oracle, low, high, Confidence(), split)), oracle


def from_(first, failure="crash"):
    return lambda n: failure if n >= first else PASS


@given(st.integers(-(2**40), 2**62), st.integers(2, 2**40))
def test_a_split_lies_strictly_between(low, width):
    assert low < split(low, low + width) < low + width


@given(st.integers(-100, 2**40), st.integers(1, 2**40), st.integers(0, 2**40))
def test_any_threshold_is_found_exactly(low, below, above):
    first = low + below
    found, oracle = swept(from_(first), low, first + above)
    assert found == Threshold(first - 1, first, True)
    assert len(oracle.points) <= 70


def test_a_power_of_two_takes_few_trials():
    found, oracle = swept(from_(2**30 + 1), 1, 2_000_000_000)
    assert found == Threshold(2**30, 2**30 + 1, True)
    assert len(oracle.points) <= 13
    assert oracle.trials <= 30


def test_a_flaky_threshold_is_right_99_times_in_100():
    draw = random.Random(2)
    firsts = [draw.randrange(2, 10**6) for _ in range(400)]
    wrong = sum(
        swept(from_(first), 1, 10**6, rate=0.1, seed=first)[0].first_bad != first
        for first in firsts
    )
    assert wrong <= len(firsts) / 100


def test_the_lowest_onset_is_followed_when_larger_sizes_fail_in_another_way():
    def truth(n):
        return "error" if n < 4 else "memory-limit" if n > 9000 else from_(777)(n)

    assert swept(truth, 1, 10**6)[0] == Threshold(776, 777, False)


def test_an_upper_end_that_cannot_be_tested_is_no_failure():
    found, _ = swept(lambda n: CANNOT_TEST if n > 5000 else PASS, 1, 10**9)
    assert found == Threshold(5000, None, None)
    found, _ = swept(lambda n: CANNOT_TEST if n > 5000 else from_(4321)(n), 1, 10**9)
    assert found == Threshold(4320, 4321, True)


def test_sizes_that_only_work_in_multiples_still_give_an_edge():
    found, _ = swept(lambda n: CANNOT_TEST if n % 8 else from_(1000)(n), 8, 2**20)
    assert (found.last_good, found.first_bad) == (992, 1000)


@pytest.mark.parametrize(
    "fails",
    [
        lambda n: 100 <= n < 600,
        lambda n: n >= 100 and n % 2 == 0,
        lambda n: n > 512 or (n % 2 and n > 9),
    ],
)
def test_a_failure_that_comes_and_goes_is_not_called_monotonic(fails):
    found, _ = swept(lambda n: "crash" if fails(n) else PASS, 1, 1000)
    assert found.monotonic is False
    assert fails(found.first_bad)
    assert not fails(found.last_good)


def test_a_range_that_passes_or_fails_throughout():
    assert swept(from_(10**9), 1, 1000)[0] == Threshold(1000, None, None)
    assert swept(from_(0), 1, 1000)[0] == Threshold(None, 1, True)
    assert swept(from_(0), 5, 5)[0] == Threshold(None, 5, True)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1..8", range(1, 9)),
        (" -2 .. 2 ", range(-2, 3)),
        ("8..64:8", range(8, 65, 8)),
        ("2^30-1..2**31", range(2**30 - 1, 2**31 + 1)),
        ("1_000..1.5e9", range(1000, 1_500_000_001)),
        ("0.1, 0.01,", ("0.1", "0.01")),
    ],
)
def test_ranges_and_lists_are_read(text, values):
    assert axes.parse({"n": text, "file": "../x.npy"}) == [axes.Axis("n", values)]


@pytest.mark.parametrize("text", ["7", "9..1", "1..", "..9", "0.1..0.5", "1..9:0", "1..9^99", ","])
def test_bad_ranges_are_refused(text):
    with pytest.raises(UsageError):
        axes.parse({"n": text})


@given(st.text("0123456789.,:^*e+-_ x", max_size=20))
def test_any_text_is_a_range_or_a_clear_error(text):
    try:
        (axis,) = axes.parse({"n": text})
    except UsageError:
        return
    assert len(axis.values) > 0
