import numpy as np
import pytest

from ireeharness import api
from ireeharness.commands.stress.campaign import identify
from ireeharness.trials import finite
from ireeharness.trials.lane import run_lane
from ireeharness.workload import Value, dtypes

DIVIDE = """
func.func @main(%a: tensor<3xf32>, %b: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %q = arith.divf %a, %b : tensor<3xf32>
  return %b, %q : tensor<3xf32>, tensor<3xf32>
}
"""
NAN = ["3xf32=1,0,0", "3xf32=0,0,0"]
INFINITY = ["3xf32=1,2,3", "3xf32=1,1,0"]
NAN_GIVEN = ["3xf32=nan,2,3", "3xf32=1"]


@pytest.fixture
def program(tmp_path):
    (path := tmp_path / "divide.mlir").write_text(DIVIDE)
    return path


def load(program, inputs, **options):
    return api.load(program, api.WorkloadOptions(inputs=inputs, **options))


@pytest.mark.parametrize(
    ("inputs", "words", "first", "count", "is_suspect"),
    [
        (NAN, "is NaN in 2 of 3", "[1]", 2, True),
        (INFINITY, "is infinite in 1 of 3", "[2]", 1, False),
        (NAN_GIVEN, "an input is not finite either", "[0]", 1, False),
    ],
)
def test_it_is_a_finding_with_the_flag_and_a_note_without(
    program, inputs, words, first, count, is_suspect
):
    (finding,) = api.run(load(program, inputs, check_finite=True)).lanes[0].findings
    assert (finding.kind, finding.call) == ("non-finite", 0)
    assert finding.details == {"output": 1, "first_index": first, "count": count}
    assert words in finding.message

    run = run_lane(load(program, inputs), api.Lane(), api.Limits())
    assert run.result.status == "pass"
    assert [note for note in run.result.notes if words in note and "--check-finite" in note]
    assert bool(finite.find(run.setting, run.trial)) == is_suspect


@pytest.mark.parametrize(
    ("inputs", "expected"), [(["3xf32=1", "3xf32=2"], []), (NAN, ["3xf32=0", "3xf32=inf,nan,nan"])]
)
def test_finite_results_pass_and_so_do_those_that_the_user_expects(program, inputs, expected):
    for check in (True, False):
        (lane,) = api.run(load(program, inputs, expected=expected, check_finite=check)).lanes
        assert (lane.status, lane.notes) == ("pass", [])


def test_every_float_type_is_looked_at(program):
    run = run_lane(load(program, ["3xf32=1", "3xf32=2"]), api.Lane(), api.Limits())
    for dtype in filter(dtypes.is_float, dtypes.NAMES):
        run.trial.results[0][0] = Value(np.array(np.nan).astype(dtypes.to_numpy(dtype)), dtype)
        assert finite.find(run.setting, run.trial).message == "output 0 of main is NaN"


def test_the_flag_makes_another_campaign(program):
    plain, checked = (load(program, NAN, check_finite=check) for check in (False, True))
    assert identify(plain, api.Lane(), 0) != identify(checked, api.Lane(), 0)


@pytest.mark.parametrize(
    "command",
    [("matrix", "--driver=local-sync,local-task", "--sanitizer=plain"), ("stress", "--trials=3")],
)
def test_matrix_and_stress_take_the_flag(cli, program, command):
    ran = cli(*command, program, *(f"--input={value}" for value in NAN), "--check-finite")
    assert ran.status == 1
    assert {f["kind"] for lane in ran.report["lanes"] for f in lane["findings"]} == {"non-finite"}


def test_a_bundle_carries_the_check_and_stock_tools_show_it(program, tmp_path):
    case = api.Case(load(program, NAN, check_finite=True))
    assert api.bundle(case, tmp_path / "nan.zip").bundle.stock_tools
    replayed = api.replay(tmp_path / "nan.zip", consent=lambda *_: True)
    assert [finding.kind for finding in replayed.all_findings()] == ["non-finite"]


def test_an_executable_has_no_results_to_check(cli):
    ran = cli("run", "--check-finite", "--", "true")
    assert ran.status == 2
    assert "--check-finite does not apply to an executable" in ran.stderr
