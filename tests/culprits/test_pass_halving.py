from hypothesis import given
from hypothesis import strategies as st

from ireeharness.culprits.halving import Outcome, leave_out, narrow


@given(st.integers(1, 40), st.data())
def test_narrowing_encloses_the_change_with_only_untestable_points_between(end, data):
    change = data.draw(st.integers(1, end))
    refused, asked = data.draw(st.sets(st.integers(0, end))), []

    def test(point):
        asked.append(point)
        if point in refused:
            return Outcome.UNKNOWN
        return Outcome.RIGHT if point < change else Outcome.SAME

    right, same = narrow(0, end, test)
    assert right < change <= same
    assert set(range(right + 1, same)) <= refused
    assert len(asked) == len(set(asked))
    assert refused or len(asked) <= end.bit_length()


def compiler(needed, mending, asked=None):
    """It is right once all of any one set in `mending` is left out."""

    def test(left_out):
        if asked is not None:
            asked.append(left_out)
        if needed & set(left_out):
            return Outcome.UNKNOWN
        return Outcome.RIGHT if any(group <= set(left_out) for group in mending) else Outcome.SAME

    return test


@given(st.integers(1, 60), st.data())
def test_the_last_pass_that_can_be_left_out_is_found(count, data):
    some = st.sets(st.integers(0, count - 1))
    needed, mending = data.draw(some), data.draw(some)
    found = leave_out(range(count), compiler(needed, [{one} for one in mending]))
    assert found == sorted(mending - needed)[-1:]


@given(st.integers(1, 200), st.data())
def test_where_no_pass_is_needed_it_goes_by_halves(count, data):
    guilty, asked = data.draw(st.integers(0, count - 1)), []
    assert leave_out(range(count), compiler(set(), [{guilty}], asked)) == [guilty]
    assert len(asked) <= 2 * count.bit_length() + 1


@given(st.sets(st.integers(0, 29), min_size=2, max_size=4))
def test_passes_that_each_make_the_fault_are_found_together(guilty):
    assert leave_out(range(30), compiler(set(), [guilty])) == sorted(guilty)
