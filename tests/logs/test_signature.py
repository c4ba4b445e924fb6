from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.results import Finding, Kind
from ireeharness.results.signature import merge, signature


@pytest.mark.parametrize(
    "template",
    [
        "at {0:#x}",
        "thread T{0} and iree-worker-{0}",
        "/tmp/run{0}/model.mlir:4",
        "iree_dylib_x{0}_mem_.so+0x10",
        "grew by {0} MiB to {0} bytes in {0}.5 s",
        "offset={0}, length={0}",
    ],
)
@given(st.integers(0, 2**48), st.integers(0, 2**48))
def test_what_varies_between_runs_is_left_out(template, one, other):
    assert signature("crash", template.format(one)) == signature("crash", template.format(other))


@pytest.mark.parametrize(
    "template", ["main_dispatch_{}", "model.py:{}", "lib.so+{:#x}", "binding {}"]
)
def test_what_tells_faults_apart_is_kept(template):
    assert signature("race", template.format(1)) != signature("race", template.format(2))


def test_a_signature_reads_well():
    parts = "main_dispatch_0", None, "", "/home/me/model.py:41"
    assert signature("race", *parts) == "race: main_dispatch_0 | model.py:41"
    assert signature("hang") == "hang"


findings = st.builds(
    lambda kind, place, count: Finding(
        kind=kind, message="", signature=signature(kind, place), count=count
    ),
    st.sampled_from(get_args(Kind)),
    st.sampled_from("ab"),
    st.integers(1, 9),
)


@given(st.lists(findings))
def test_merging_loses_no_sighting_and_puts_causes_first(seen):
    merged = merge(seen)
    assert sorted(f.signature for f in merged) == sorted({f.signature for f in seen})
    assert sum(f.count for f in merged) == sum(f.count for f in seen)
    assert [f.kind for f in merged] == sorted((f.kind for f in merged), key=get_args(Kind).index)
    assert merge(merged) == merged


def test_a_later_sighting_fills_gaps_and_changes_nothing_else():
    first = Finding(kind="crash", message="first", signature="crash", seed=1)
    later = Finding(
        kind="crash", message="", signature="crash", seed=2, site="kernel", source="a:1"
    )
    (merged,) = merge([first, later])
    assert (merged.message, merged.seed, merged.site, merged.source) == (
        "first",
        1,
        "kernel",
        "a:1",
    )
