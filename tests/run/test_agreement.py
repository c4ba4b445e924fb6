from types import SimpleNamespace

import pytest

from ireeharness.engines.base import Trial
from ireeharness.results.lane import Lane
from ireeharness.trials.judge import first_real
from ireeharness.workload.spec import Call, Workload
from ireeharness.workload.values import parse_all


def first_fault(actual, due):
    """The result that is at fault, where XLA cannot be asked."""
    setting = SimpleNamespace(workload=Workload("w", None, (Call("f"),)), lane=Lane())
    trial = Trial(0, {0: parse_all(actual)})
    found = first_real(setting, trial, {0: parse_all(due)}, [], seconds=0)
    return found and found.result


@pytest.mark.parametrize(
    ("actual", "due", "fault"),
    [
        ("3xf32=1000,0.01,2000", "3xf32=1000,0,2000", None),
        ("3xf32=-1e9,500,7", "3xf32=-1e9,1,2", 0),
        ("3xf32=1000,nan,2000", "3xf32=1000,0,2000", 0),
        ("i32=1000001", "i32=1000000", 0),
    ],
)
def test_only_an_error_of_rounding_size_is_excused(actual, due, fault):
    assert first_fault([actual], [due]) == fault


def test_many_benign_outputs_do_not_hide_a_wrong_one():
    assert first_fault(["f32=1000.5"] * 6 + ["f32=7"], ["f32=1000"] * 7) == 6
