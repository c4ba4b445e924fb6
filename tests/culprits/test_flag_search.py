"""The search for the flags that a fault needs, against imagined faults."""

import math

from hypothesis import given
from hypothesis import strategies as st

from ireeharness.culprits.flags import Cure, Outcome, cures

FLAGS = [f"--f{number}" for number in range(24)]
SOME = st.lists(st.sampled_from(FLAGS), unique=True, min_size=1, max_size=3)


def search(fails, needed=(), flags=FLAGS):
    """`fails` is given the flags that are left. Without one of `needed`, nothing compiles."""
    asked = []

    def test(removed):
        asked.append(removed)
        if removed & set(needed):
            return Outcome.UNKNOWN
        return Outcome.STAYS if fails(set(flags) - removed) else Outcome.GONE

    found = cures(flags, test)
    assert len(asked) == len(set(asked))
    return found, len(asked)


def guilty(found):
    return {flag for cure in found for flag in cure.guilty}


@given(st.sampled_from(FLAGS))
def test_one_flag_is_found_by_halves(flag):
    found, tests = search(lambda left: flag in left)
    assert found == [Cure((flag,), (flag,))]
    assert tests <= 2 * math.ceil(math.log2(len(FLAGS))) + 2


def test_a_fault_that_needs_no_flag_costs_one_test():
    assert search(lambda _: True) == ([], 1)
    assert search(lambda _: True, flags=[]) == ([], 0)


@given(SOME)
def test_flags_that_are_needed_together_are_each_a_cure(flags):
    found, _ = search(lambda left: left >= set(flags))
    assert sorted(cure.without for cure in found) == sorted((flag,) for flag in flags)


@given(SOME)
def test_flags_of_which_any_is_enough_are_one_cure(flags):
    (cure,), _ = search(lambda left: left & set(flags))
    assert set(cure.without) == set(cure.guilty) == set(flags)


@given(SOME, SOME)
def test_a_flag_that_the_lane_needs_is_never_named_and_hides_no_other(flags, needed):
    found, _ = search(lambda left: left >= set(flags), needed)
    assert guilty(found) == set(flags) - set(needed)


@given(st.lists(SOME, min_size=1, max_size=3), SOME)
def test_every_cure_cures_and_has_no_flag_to_spare(causes, needed):
    def fails(left):
        return any(left >= set(cause) for cause in causes)

    for cure in search(fails, needed)[0]:
        left = set(FLAGS) - set(cure.without)
        assert not fails(left)
        assert all(fails(left | {flag}) for flag in cure.without)


@given(st.sampled_from(FLAGS), st.integers(0, 12))
def test_running_out_of_time_names_no_innocent_flag(flag, allowed):
    answers = iter(range(allowed))

    def test(removed):
        if next(answers, None) is None:
            return Outcome.UNKNOWN
        return Outcome.GONE if flag in removed else Outcome.STAYS

    found = cures(FLAGS, test)
    assert guilty(found) <= {flag}
    assert all(flag in cure.without for cure in found)
