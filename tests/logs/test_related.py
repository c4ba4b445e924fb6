"""One bug in the runtime is one finding, however many reports TSan makes of it."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.diagnostics.accesses import sides
from ireeharness.diagnostics.logs.faults import parse
from ireeharness.engines.probe import reports
from tests.logs.samples import EXPECTED, RETIRED_JOB, faults, log

NAME = "gcc-tsan-races.log"
REPORTS = re.findall(r"(?s)WARNING: .*?SUMMARY: .*?\n", log(NAME))
POLLS, VISITS, POINTER, SIZE, DONE, LEFT = REPORTS[:6]


def counts(*texts):
    return [finding.count for finding in parse("".join(texts))]


def without_earlier_stack(report):
    return re.sub(r"(Previous .*\n)(?: +#.*\n)+", r"\1    [failed to restore the stack]\n", report)


def test_one_bug_is_one_finding_and_the_other_races_stay_apart():
    found = reports.read(log(NAME), (), own_program=True)
    assert [finding.count for finding in found] == [1, 1, 4, 1, 1, 1, 1]
    assert [finding.signature for finding in found if "related" in finding.message] == [RETIRED_JOB]
    assert "one of 4 related reports" in found[2].message


@given(st.permutations(REPORTS))
def test_the_order_of_the_reports_changes_nothing(shuffled):
    assert set(faults(parse("".join(shuffled)))) == set(EXPECTED[NAME])


@given(st.sets(st.sampled_from([SIZE, LEFT])))
def test_the_signature_does_not_depend_on_which_deeper_races_showed(deeper):
    (finding,) = parse("".join([*deeper, POINTER]))
    assert (finding.signature, finding.count) == (RETIRED_JOB, len(deeper) + 1)


def test_reports_with_an_access_in_common_are_joined():
    assert counts(SIZE, DONE) == [2]


def test_reports_on_one_address_are_joined():
    other = VISITS.replace("slot_visit", "slot_count")
    assert counts(VISITS, other) == [2]
    assert counts(VISITS, re.sub(r" at 0x\w+ by", " at 0x7000 by", other)) == [1, 1]


def test_races_two_calls_apart_are_not_joined():
    assert counts(POINTER, DONE) == [1, 1]


def test_races_on_two_globals_are_not_joined_by_an_access():
    other = POLLS.replace("#0 iree_task_poll", "#0 iree_task_reset", 1)
    assert counts(POLLS, other) == [2]
    assert counts(POLLS, other.replace("'polls'", "'wakes'")) == [1, 1]


def test_reports_of_two_processes_are_not_joined():
    assert counts(SIZE, re.sub(r"pid=\d+", "pid=1", DONE)) == [1, 1]


def test_a_race_between_the_runtime_and_other_code_is_not_joined():
    assert counts(POINTER, SIZE, LEFT.replace("iree_task_job_left", "my_callback")) == [2, 1]
    assert counts(POINTER, SIZE, LEFT.replace("iree_task_job_left", "main_dispatch_3")) == [2, 1]


def test_a_report_that_lost_a_stack_is_joined_and_does_not_stand_for_the_rest():
    (finding,) = parse(without_earlier_stack(DONE) + SIZE + POINTER)
    assert (finding.signature, finding.count) == (RETIRED_JOB, 3)


def test_a_use_after_free_joins_the_races_with_that_free():
    later, earlier = re.findall(r"(?:Write|Previous read) of .*\n((?: +#.*\n)+)", DONE)
    swapped = DONE.replace(later, "@").replace(earlier, later).replace("@", earlier)
    swapped = swapped.replace("Write", "Read").replace("Previous read", "Previous write")
    after_free = swapped.replace("data race", "heap-use-after-free")
    assert [finding.kind for finding in parse(after_free)] == ["use-after-free"]
    (finding,) = parse(after_free + SIZE)
    assert (finding.kind, finding.count) == ("race", 2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            POINTER + SIZE,
            (
                "a write in iree_task_slot_retire (races.c:37)",
                "an earlier read in iree_task_slot_inspect (races.c:30)",
            ),
        ),
        (
            SIZE,
            (
                "a free in iree_task_job_destroy (races.c:34)",
                "an earlier read in iree_task_job_size (races.c:26)",
            ),
        ),
        (
            without_earlier_stack(POINTER),
            (
                "a write in iree_task_slot_retire (races.c:37)",
                "an earlier access whose stack is missing",
            ),
        ),
        (
            log("gcc-asan-after-free.log"),
            ("a read in after_free (faults.c:19)", "an earlier free in after_free (faults.c:18)"),
        ),
        (
            log("gcc-tsan-after-free.log"),
            ("a read in after_free (faults.c:19)", "an earlier free in after_free (faults.c:18)"),
        ),
        (log("gcc-asan-overflow.log"), ()),
        (log("gcc-tsan-null.log"), ()),
    ],
    ids=["race", "free", "lost", "asan", "tsan", "overflow", "crash"],
)
def test_both_sides_are_named(text, expected):
    (finding,) = parse(text)
    assert sides(finding) == expected
