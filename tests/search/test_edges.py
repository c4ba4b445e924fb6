import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.errors import UsageError
from ireeharness.results.report import CANNOT_TEST, PASS
from ireeharness.trials.search.answers import Answer, Confidence
from ireeharness.trials.search.edges import Edge, Search, spread
from ireeharness.trials.statistics import chance_of_missing, trials_to_tell
from tests.search.oracles import Simulated


def searched(line, **how):
    oracle = Simulated(line.__getitem__, **how)
    search = Search(oracle, 0, len(line) - 1, Confidence())
    search.run(spread(0, len(line) - 1))
    return search, oracle


def true_edges(line):
    answered = [(i, outcome) for i, outcome in enumerate(line) if outcome != CANNOT_TEST]
    return [Edge(i, j, a, b) for (i, a), (j, b) in pairwise(answered) if a != b]


@st.composite
def histories(draw):
    """Each outcome holds for one stretch, or a failure comes and goes. Some points are holes."""
    outcomes = draw(
        st.permutations([PASS, "hang", "crash", "compile error"]).flatmap(
            lambda order: st.integers(1, 4).map(lambda size: order[:size])
        )
        | st.sampled_from([[PASS, "hang", PASS], ["hang", PASS, "hang"]])
    )
    line = [outcome for outcome in outcomes for _ in range(draw(st.integers(1, 10)))]
    holes = draw(st.sets(st.integers(0, len(line) - 1), max_size=6))
    return [CANNOT_TEST if index in holes else outcome for index, outcome in enumerate(line)]


@given(histories())
def test_every_change_is_found_and_untestable_points_count_for_nothing(line):
    assert searched(line)[0].edges() == true_edges(line)


@given(histories(), st.floats(0.02, 1), st.integers())
def test_a_point_is_never_blamed_for_a_failure_that_it_does_not_have(line, rate, seed):
    search, _ = searched(line, rate=rate, seed=seed)
    for point, record in search.records.items():
        assert record.outcome in (PASS, line[point])


def flaky_history(draw):
    first, second = sorted(draw.sample(range(1, 32), 2))
    shapes = [
        (PASS, "hang", "hang"),
        ("hang", "hang", PASS),
        (PASS, "hang", PASS),
        ("hang", PASS, "hang"),
        (PASS, "hang", "compile error"),
    ]
    a, b, c = draw.choice(shapes)
    line = [a] * first + [b] * (second - first) + [c] * (32 - second)
    return [CANNOT_TEST if draw.random() < 0.05 else outcome for outcome in line]


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_a_flaky_failure_is_placed_rightly_99_times_in_100(rate):
    draw = random.Random(1)
    lines = [flaky_history(draw) for _ in range(1000)]
    wrong = sum(
        searched(line, rate=rate, seed=seed)[0].edges() != true_edges(line)
        for seed, line in enumerate(lines)
    )
    assert wrong <= len(lines) / 100


def test_one_change_among_32_releases_installs_seven():
    for first in range(1, 32):
        _, oracle = searched([PASS] * first + ["hang"] * (32 - first))
        assert len(oracle.points) <= 7


def test_a_fault_that_shows_in_two_ways_is_one_failure():
    line = [PASS] * 10 + ["crash|wrong-result"] * 22
    edges = [searched(line, seed=seed)[0].edges() for seed in range(200)]
    assert all((found[0].last, found[0].first) == (9, 10) for found in edges)
    assert sum(len(found) > 1 for found in edges) <= 4


def test_a_line_with_no_answer_has_no_edge():
    search, oracle = searched([CANNOT_TEST] * 9)
    assert search.edges() == []
    assert len(oracle.points) == 9


def test_trials_that_are_cut_short_raise_the_stated_error_rate():
    line = [PASS] * 4 + ["hang"] * 4
    assert searched(line)[0].error_rate() == 0.01
    assert searched(line, most=1)[0].error_rate() > 0.05


@given(st.integers(1, 8), st.integers(0, 500), st.floats(1e-3, 0.5))
def test_the_trials_asked_for_are_the_fewest_that_suffice(failures, passes, risk):
    clean = trials_to_tell(failures, failures + passes, risk)
    assert chance_of_missing(failures, failures + passes, clean) <= risk
    assert chance_of_missing(failures, failures + passes, clean - 1) > risk


@pytest.mark.parametrize("bad", [{"error_rate": 1}, {"min_rate": 0}, {"min_rate": float("nan")}])
def test_impossible_rates_are_refused(bad):
    with pytest.raises(UsageError):
        Confidence(**bad)


def test_a_failure_that_comes_once_from_nowhere_makes_no_edge():
    line = [PASS] * 4 + ["hang"] * 4
    steady, flukes = Simulated(line.__getitem__), {3: Answer("crash")}
    search = Search(lambda p, trials: flukes.pop(p, None) or steady(p, trials), 0, 7, Confidence())
    search.run(())
    assert search.edges() == [Edge(3, 4, PASS, "hang")]
    assert search.records[3].stray == "crash"
