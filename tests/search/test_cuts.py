import random

from hypothesis import given
from hypothesis import strategies as st

from ireeharness.commands.shrink.cuts import reductions
from ireeharness.results import Finding
from ireeharness.trials.sameness import Names, across_cuts, across_releases, across_sizes


def smallest(items, fails):
    return [list(items), *reductions(items, fails)][-1]


@given(st.integers(0, 60), st.sets(st.integers(0, 59), max_size=5))
def test_exactly_the_needed_items_are_left(size, needed):
    needed = {item for item in needed if item < size}
    assert smallest(range(size), lambda kept: needed <= set(kept)) == sorted(needed)


@given(st.integers(1, 12), st.integers())
def test_nothing_more_can_be_cut_whatever_the_oracle(size, seed):
    def fails(kept):
        return len(kept) == size or random.Random(f"{seed}{kept}").random() < 0.3

    kept = smallest(range(size), fails)
    assert fails(kept)
    assert not any(fails(kept[:i] + kept[i + 1 :]) for i in range(len(kept)))


@given(st.sets(st.integers(0, 39), min_size=1, max_size=4), st.floats(0, 1), st.randoms())
def test_a_flaky_oracle_never_costs_a_needed_item(needed, rate, draw):
    kept = smallest(range(40), lambda kept: needed <= set(kept) and draw.random() < rate)
    assert needed <= set(kept)


def test_one_item_of_a_thousand_takes_few_questions():
    asked = []
    assert smallest(range(1000), lambda kept: asked.append(kept) or 617 in kept) == [617]
    assert len(asked) <= 25


def finding(kind="crash", signature="", **more):
    return Finding(kind=kind, message="", signature=signature or kind, **more)


def race(dispatch):
    return finding("race", f"race: {dispatch}", dispatch=dispatch, site="kernel")


def test_offsets_into_the_runtime_matter_only_within_one_release():
    old, new = (finding(signature=f"crash: SIGSEGV | _runtime.so+{at}") for at in ("0x10", "0x99"))
    assert across_releases(old) == across_releases(new)
    assert across_cuts(old) != across_cuts(new)


def test_other_failures_of_one_kind_are_told_apart_in_every_search():
    failures = [
        finding(signal="SIGSEGV"),
        finding(signal="SIGABRT"),
        finding(signal="SIGSEGV", site="compiler"),
        finding("error", details={"status": "OUT_OF_RANGE"}),
        finding("error", details={"status": "INTERNAL"}),
    ]
    for marker in (across_releases, across_sizes, across_cuts):
        names = Names(marker)
        assert [names.of([one])[0] for one in failures] == [
            *("crash", "another crash", "another crash (2)", "error", "another error")
        ]


def test_a_dispatch_is_the_same_at_another_size_or_number_but_another_operation_is_not():
    scatter = race("main_dispatch_3_scatter_256x8xf32_dispatch_tensor_store")
    moved = race("step_dispatch_0_scatter_256x8xf32_dispatch_tensor_store")
    larger = race("main_dispatch_4_scatter_Dx512xf32_dispatch_tensor_store")
    matmul = race("main_dispatch_3_matmul_256x8x8_f32")
    assert across_cuts(scatter) == across_cuts(moved) != across_cuts(larger)
    assert across_sizes(scatter) == across_sizes(larger) != across_sizes(matmul)


def test_a_known_failure_is_preferred_to_a_more_specific_new_one():
    names = Names(across_releases)
    names.of([finding("wrong-result")])
    assert names.of([race("main_dispatch_0"), finding("wrong-result")])[0] == "wrong-result"
