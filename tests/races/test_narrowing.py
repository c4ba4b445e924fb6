"""From a failing group to its site, against imagined races."""

import random

from hypothesis import given
from hypothesis import strategies as st

from ireeharness.results.report import Count
from ireeharness.trials.holds.styles import STYLES, TRIALS_FOR_EVERY_STYLE, Preference, nearest
from ireeharness.trials.pinning.narrowing import Narrowing
from ireeharness.trials.pinning.steering import Steering

SITES = [f"f+{offset:#x}" for offset in range(12)]
leads = st.permutations(SITES)


def narrowing(seed, guilty, held=1.0, unaided=0.0):
    """A trial fails at the rate `held` if all the `guilty` sites are held."""
    dice = random.Random(seed)

    def fails(choice):
        return dice.random() < (held if guilty <= set(choice) else unaided)

    return Narrowing(fails, lambda: Count(48, round(48 * unaided)))


@given(leads, st.sets(st.sampled_from(SITES), min_size=1, max_size=3))
def test_exactly_the_sites_that_it_takes_are_kept(lead, guilty):
    assert set(narrowing(0, guilty).follow(lead)) == guilty


@given(leads)
def test_a_failure_that_never_comes_again_names_no_site(lead):
    assert narrowing(0, {"elsewhere"}).follow(lead) is None


def test_a_site_stands_out_against_a_fault_that_also_comes_unaided():
    found = [
        narrowing(seed, {SITES[0]}, 0.8, 0.05).follow(random.Random(seed).sample(SITES, 12))
        for seed in range(200)
    ]
    assert found.count((SITES[0],)) >= 160


def test_a_common_fault_s_innocent_groups_cost_few_trials_and_name_no_site():
    dice, trials = random.Random(0), []

    def fails(choice):
        trials.append(choice)
        return dice.random() < (1 if "guilty" in choice else 0.4)

    search = Narrowing(fails, lambda: Count(30, 12))
    assert [search.follow(SITES) for _ in range(200)].count(None) >= 195
    assert len(trials) < 200 * 8
    assert search.follow([*SITES, "guilty"]) == ("guilty",)


def steering_for(seed, rate, first):
    """With a lead from a trial in the style `first`. `rate` takes the sites and the workers."""
    dice = random.Random(seed)

    def attempt(choice, style):
        return dice.random() < rate(choice, style.workers)

    def measure(styles):
        return sum((Count(1, attempt((), style)) for style in styles * 10), Count())

    steering = Steering(attempt, measure)
    steering.promising = first
    steering.take_up_lead()
    return steering


def steered(seed, rate, first):
    steering = steering_for(seed, rate, first)
    return Narrowing(steering.fails, steering.unaided).follow(random.Random(seed).sample(SITES, 12))


@given(st.sampled_from(STYLES), st.sampled_from(STYLES))
def test_a_sweep_leaves_a_style_only_if_its_workers_fail_anyway(first, style):
    assert nearest(style, steering_for(0, lambda *_: 0, first).quiet) == style
    instead = nearest(style, steering_for(0, lambda _, workers: workers >= 8, first).quiet)
    assert instead == style if style.workers < 8 else instead.workers == 4


def test_a_lead_is_not_drowned_by_a_number_of_workers_that_fails_anyway():
    def rate(choice, workers):
        return 0.9 if SITES[0] in choice and workers > 2 else 0.7 if workers >= 8 else 0.03

    few = next(style for style in STYLES if style.workers == 4)
    assert [steered(seed, rate, few) for seed in range(200)].count((SITES[0],)) >= 160


def test_a_race_that_takes_many_workers_is_followed_there_though_they_fail_unaided_too():
    def rate(choice, workers):
        return 0 if workers < 8 else 1 if SITES[0] in choice else 0.2

    assert [steered(seed, rate, STYLES[0]) for seed in range(200)].count((SITES[0],)) >= 160


def test_the_best_of_several_sites_in_one_window_is_chosen():
    def best(seed):
        dice, rates = random.Random(seed), {("a",): 0.2, ("b",): 0.9, ("c",): 0.0}
        return Narrowing(lambda choice: dice.random() < rates[choice], Count).best_of(list(rates))

    assert [best(seed) for seed in range(100)].count(("b",)) >= 90


@given(st.sampled_from(STYLES))
def test_the_one_style_that_shows_a_fault_is_found_and_kept(right):
    preference, used = Preference(), []
    for _ in range(2 * TRIALS_FOR_EVERY_STYLE):
        used.append(preference.choose())
        preference.note(used[-1], used[-1] == right)
    assert set(used[TRIALS_FOR_EVERY_STYLE:]) == {right}
