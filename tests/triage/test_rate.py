"""A count that is too high, or out of date, must not clear a lane that has the fault too."""

import itertools
import random

import pytest

from ireeharness.commands.triage.rate import Rate
from ireeharness.results.report import Count
from ireeharness.trials.statistics import trials_to_tell


def rate_of(outcomes, has_passed):
    def run(trials, seconds):
        for made, failed in enumerate(itertools.islice(outcomes, trials), 1):
            if failed:
                return Count(made, 1)
        return Count(trials, 0)

    return Rate(run, lambda: 100.0, has_passed)


def failing(chance, seed):
    dice = random.Random(seed)
    return (dice.random() < chance for _ in itertools.count())


@pytest.mark.parametrize(("first", "has_passed"), [(Count(4, 3), False), (Count(3, 3), True)])
def test_a_burst_of_failures_is_not_taken_for_the_rate(first, has_passed):
    lucky = []
    for seed in range(200):
        rate = rate_of(failing(0.1, seed), has_passed)
        seen = rate.watch(first)
        assert seen.failures < seen.trials / 2
        aim = trials_to_tell(seen.failures, seen.trials, 0.01)
        lucky.append(0.9 ** max(aim, rate.trials_to_clear_now(0.01)))
    assert sum(lucky) / len(lucky) < 0.01


def test_a_fault_that_always_comes_takes_three_trials():
    rate = rate_of(itertools.repeat(True), has_passed=False)
    assert rate.watch(Count(1, 1)) == Count(3, 3)
    assert rate.trials_to_clear_now(0.01) == 1


def test_a_quiet_spell_asks_for_more_trials():
    lucky = 0
    for seed in range(300):
        busy, quiet = failing(0.4, seed), failing(0.02, seed)
        rate = rate_of(itertools.chain(itertools.islice(busy, 20), quiet), has_passed=True)
        rate.watch(Count(1, 1))
        lucky += not any(itertools.islice(quiet, rate.trials_to_clear_now(0.01)))
    assert lucky <= 9
