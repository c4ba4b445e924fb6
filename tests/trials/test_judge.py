import os
import subprocess
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ireeharness.engines.base import Trial
from ireeharness.engines.chaos.perturbation import Perturbation
from ireeharness.engines.select import prepare
from ireeharness.frontends.load import load
from ireeharness.host import releases, stopping
from ireeharness.results import Lane, Limits
from ireeharness.results.lane import EVERY_SITE
from ireeharness.trials import judge
from ireeharness.trials.baseline import held_to
from ireeharness.trials.lane import run_lane
from ireeharness.workload import Call
from ireeharness.workload.options import WorkloadOptions
from ireeharness.workload.spec import Excuse
from ireeharness.workload.values import parse_all
from tests.conftest import CASES

LEGAL = [CASES / "float-to-int-overflow.mlir", "--input=4xf32=1,3e9,-3e9,nan", "--against=xla"]
# The first result is legal, though it is not XLA's. The second is wrong for an index of 4.
LEGAL_AND_WRONG = """\
func.func @main(%x: tensor<f32>, %i: tensor<1x1xi32>) -> (tensor<i32>, tensor<1xf32>) {
  %cut = stablehlo.convert %x : (tensor<f32>) -> tensor<i32>
  %table = stablehlo.constant dense<[1.5, 2.5, 3.5, 4.5]> : tensor<4xf32>
  %row = "stablehlo.gather"(%table, %i) {dimension_numbers = #stablehlo.gather<
      collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
      slice_sizes = array<i64: 1>} : (tensor<4xf32>, tensor<1x1xi32>) -> tensor<1xf32>
  return %cut, %row : tensor<i32>, tensor<1xf32>
}
"""


@pytest.fixture(scope="module")
def setting():
    options = WorkloadOptions(inputs=["f32=1e9", "f32=1.5"], steps=2)
    return prepare(load(CASES / "f64-demoted.mlir", options), Lane(), Limits())


def first_fault(setting, actual, due):
    """The result that is at fault, where no reference is asked."""
    ours, theirs = (Trial(Perturbation(), {0: parse_all(texts)}) for texts in (actual, due))
    fault = judge.against_lane(setting, ours, theirs, "another", ask=False).fault
    return fault and fault.details["output"]


@pytest.mark.parametrize(
    ("actual", "due", "fault"),
    [
        (["3xf32=1000,0.01,2000"], ["3xf32=1000,0,2000"], None),
        (["3xf32=-1e9,500,7"], ["3xf32=-1e9,1,2"], 0),
        (["3xf32=1000,nan,2000"], ["3xf32=1000,0,2000"], 0),
        (["i32=1000001"], ["i32=1000000"], 0),
        (["f32=1000.5"] * 6 + ["f32=7"], ["f32=1000"] * 7, 6),  # many benign ones hide nothing
        (["bf16=1.05", "f32=1.05"], ["bf16=1", "f32=1"], 1),  # each type has its own tolerance
    ],
)
def test_only_an_error_of_rounding_size_is_excused(setting, actual, due, fault):
    assert first_fault(setting, actual, due) == fault


def test_the_users_own_expectation_stays_and_has_no_excuse(setting):
    call = Call("main", expected=tuple(parse_all(["f32=1000", "(ignored)"])))
    held = judge.expecting(
        replace(setting.workload, calls=(call,)), {0: parse_all(["f32=0"] * 2)}, "X"
    )
    assert held.calls[0].expected_from == ("", "X")
    setting, trial = (
        replace(setting, workload=held),
        Trial(Perturbation(), {0: parse_all(["f32=1000.5"] * 2)}),
    )
    assert [f.details["output"] for f in judge.against_user(setting, trial)] == [0]
    assert judge.against_computed(setting, trial, ask=False).fault.details["output"] == 1


def judged(setting, excuse, actual, shown_wrong=None):
    """The fault of a result that should be 100, with a reference that has this `excuse`."""
    workload = replace(setting.workload, reference=SimpleNamespace(excuse=excuse))
    held = judge.expecting(workload, {0: parse_all(["f32=100"])}, "X")

    def fault(workload, text):
        trial = Trial(Perturbation(), {0: parse_all([text])})
        ask = text is actual
        return trial, judge.against_computed(replace(setting, workload=workload), trial, ask).fault

    if shown_wrong:
        held = judge.showing_wrong(held, *fault(held, shown_wrong))
    return fault(held, actual)[1]


def test_only_a_result_like_one_that_was_shown_wrong_is_not_asked_about(setting):
    def legal(*_):
        return Excuse("legal")

    assert judged(setting, legal, "f32=105.001", shown_wrong="f32=105")
    assert not judged(setting, legal, "f32=103", shown_wrong="f32=105")


@pytest.mark.parametrize(("actual", "in_doubt"), [("101", True), ("150", False), ("nan", False)])
def test_a_slight_difference_stays_in_doubt_if_the_reference_runs_out_of_time(
    setting, actual, in_doubt
):
    def too_slow(*_):
        raise stopping.OutOfTime("It did not finish")

    assert ("may_be_benign" in judged(setting, too_slow, f"f32={actual}").details) == in_doubt
    assert "may_be_benign" not in judged(setting, lambda *_: None, f"f32={actual}").details


def test_legal_differences_do_not_hide_a_wrong_call_after_them(setting):
    calls = [Call("main", tuple(parse_all([f"f32={n}", "f32=1"]))) for n in range(20)]
    lenient = SimpleNamespace(excuse=lambda _, call, *__: Excuse("legal") if call < 19 else None)
    workload = replace(setting.workload, calls=tuple(calls), reference=lenient)
    held = judge.expecting(workload, {n: parse_all(["f32=-5"]) for n in range(20)}, "X")
    assert [f.call for f in run_lane(held, Lane(), Limits()).result.findings] == [19]


@pytest.mark.parametrize(("tolerance", "origin"), [(1e-9, ""), (0.1, "local-sync")])
def test_a_tightened_tolerance_is_the_users_own_promise(setting, tolerance, origin):
    held = held_to(replace(setting.workload, tolerance=tolerance), "local-sync", Lane(), Limits())
    assert held.calls[0].expected_from == (origin,)


@pytest.mark.parametrize("flags", [(), ("--iree-input-demote-f64-to-f32=false",)])
def test_demotion_is_no_excuse_where_the_workload_turns_it_off(setting, flags):
    demoted = run_lane(setting.workload, Lane(), Limits())
    workload = replace(setting.workload, compile_flags=flags)
    demoted.hold_to(held_to(workload, "xla", Lane(), Limits()))
    assert demoted.result.status == ("fail" if flags else "pass")


@pytest.mark.parametrize("how", ["chaos", "holds", "known result"])
def test_a_legal_result_is_excused_however_the_trials_are_run(setting, how):
    held = held_to(setting.workload, "xla", Lane(), Limits())
    lane = Lane(chaos=how == "chaos", holds=EVERY_SITE if how == "holds" else ())
    right = run_lane(held, Lane(), Limits()).trial if how == "known result" else None
    result = run_lane(held, lane, Limits(), trials=3, right=right).result
    assert (result.status, result.findings) == ("pass", [])


@pytest.mark.gate
@pytest.mark.parametrize(
    "command",
    [["bisect", "--from=3.14.0", "--to=3.14.0"], ["sweep", "--param=steps=1,2"], ["shrink"]],
    ids=lambda command: command[0],
)
def test_a_legal_result_is_a_note_in_every_search(cli, command):
    ran = cli(*command, *LEGAL)
    assert (ran.status, "which is no fault" in ran.stdout) == (0, True), ran.text


@pytest.mark.gate
@pytest.mark.parametrize("index", [3, 4])
def test_a_bundle_carries_the_difference_between_legal_and_wrong(cli, tmp_path, index):
    (tmp_path / "p.mlir").write_text(LEGAL_AND_WRONG)
    inputs = ["--input=f32=3e9", f"--input=1x1xi32={index}"]
    made = cli("bundle", "p.mlir", *inputs, "--against=xla", "-o", "b.zip")
    again = cli("replay", "b.zip", "--yes", "--trials=3")
    zipfile.ZipFile(tmp_path / "b.zip").extractall(tmp_path)
    tools = [str(releases.get().tool(name).parent) for name in ("iree-compile", "iree-run-module")]
    env = {"PATH": ":".join([*tools, os.defpath]), "TRIALS": "1", "STOCK_ONLY": "1"}
    script = subprocess.run(["sh", tmp_path / "b/repro.sh"], env=env, capture_output=True)
    assert [made.status, again.status, script.returncode] == [int(index == 4)] * 3, made.text
    assert [f["details"]["output"] for f in again.lane["findings"]] == ([1] if index == 4 else [])
