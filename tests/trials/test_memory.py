import numpy as np
import pytest
from safetensors.numpy import save_file

from ireeharness import api
from ireeharness.frontends.load import load
from ireeharness.results import Finding, Lane, Limits
from ireeharness.trials.lane import LaneRun, run_lane
from ireeharness.trials.memory import GrowthCheck
from ireeharness.trials.summary import blank_result, fail
from ireeharness.workload.options import WorkloadOptions
from tests.conftest import CASES

# Each call adds 4 KiB to the state, so memory rightly grows on every driver.
LOG = """\
util.global private mutable @log : tensor<?xi32>
util.initializer {
  %one = arith.constant 1 : index
  %empty = tensor.empty(%one) : tensor<?xi32>
  util.global.store %empty, @log : tensor<?xi32>
  util.return
}
func.func @main(%more: index) -> index {
  %zero = arith.constant 0 : index
  %fill = arith.constant 7 : i32
  %old = util.global.load @log : tensor<?xi32>
  %length = tensor.dim %old, %zero : tensor<?xi32>
  %longer = arith.addi %length, %more : index
  %new = flow.tensor.splat %fill : tensor<?xi32>{%longer}
  util.global.store %new, @log : tensor<?xi32>
  return %longer : index
}
"""
ONE_POINT = ["--kind=memory-growth", "--from=3.14.0", "--to=3.14.0"]


@pytest.mark.gate
def test_a_search_does_not_take_growing_state_for_a_leak(cli, tmp_path):
    (tmp_path / "log.mlir").write_text(LOG)
    ran = cli("bisect", "log.mlir", "--input=1024", "--driver=local-sync", *ONE_POINT)
    assert ran.status == 0, ran.text


@pytest.mark.gate
def test_a_search_finds_real_growth(cli, case):
    ran = cli("bisect", *case("loop-memory-growth", None), *ONE_POINT)
    assert (ran.status, ran.finding["kind"]) == (1, "memory-growth"), ran.text


@pytest.mark.parametrize(("least_count", "is_growth"), [(20_000, True), (0, False)])
def test_a_peak_is_growth_unless_few_iterations_reach_it_too(tmp_path, least_count, is_growth):
    def peaking(mebibytes):
        run = LaneRun(blank_result(Lane()))
        run.result.status, run.result.peak_memory = "pass", mebibytes << 20
        return run

    def run(name, lane, workload):
        return peaking(300 if workload.calls[0].inputs[0].array > least_count else 60)

    (tmp_path / "log.mlir").write_text(LOG)
    check = GrowthCheck(load(tmp_path / "log.mlir", WorkloadOptions(inputs=["100000"])), run)
    assert bool(check.within_a_call(Lane(), peaking(330), peaking(45))) == is_growth


@pytest.mark.parametrize(
    ("kind", "is_symptom"), [("crash", True), ("hang", True), ("error", False)]
)
def test_a_fault_that_comes_while_the_calls_are_repeated_is_kept(tmp_path, kind, is_symptom):
    """But a program need not be made for repeating, and may refuse a call."""
    (tmp_path / "log.mlir").write_text(LOG)
    workload, remarks = load(tmp_path / "log.mlir", WorkloadOptions(inputs=["1"])), []
    failed = LaneRun(blank_result(Lane()))
    fail(failed.result, Finding(kind=kind, message="it broke", signature=kind))
    check = GrowthCheck(workload, lambda *_: failed, lambda *remark: remarks.append(remark))
    found = check.over_the_rounds(Lane(), run_lane(workload, Lane(), Limits()), None)
    assert (found and found.run) is (failed if is_symptom else None)
    assert any("it broke" in detail for _, _, detail in remarks) != is_symptom


@pytest.mark.parametrize(("engine", "status"), [(None, "pass"), ("tool", "skip")])
def test_calls_on_the_tool_are_repeated_elsewhere_or_reported_unchecked(tmp_path, engine, status):
    (tmp_path / "p.mlir").write_text(
        'util.global private @w = #flow.parameter.named<"m"::"w"> : tensor<4xf32>\n'
        "func.func @main() -> tensor<4xf32> {\n"
        "  %w = util.global.load @w : tensor<4xf32>\n  return %w : tensor<4xf32>\n}\n"
    )
    save_file({"w": np.ones(4, np.float32)}, tmp_path / "w.safetensors")
    workload = load(
        tmp_path / "p.mlir", WorkloadOptions(parameters=[f"m={tmp_path}/w.safetensors"])
    )
    lane, remarks = Lane(driver="local-sync", engine=engine), []
    first = run_lane(workload, lane, Limits())
    check = GrowthCheck(
        workload,
        lambda _, other, calls: run_lane(calls, other, Limits()),
        lambda _, outcome, detail: remarks.append(outcome),
    )
    assert check.over_the_rounds(lane, first, None) is None
    assert (first.result.engine, remarks) == ("tool", [status])


def check_a_loop(peaks, lane=None, finding=None):
    """`peaks` are in MiB, by the number of workers. Few iterations take little with any."""

    def ran(lane, mebibytes):
        return LaneRun(blank_result(lane).replace(status="pass", peak_memory=mebibytes << 20))

    def run(_name, lane, workload):
        made = ran(lane, peaks[lane.workers] if workload is whole else 45)
        if finding and workload is whole:
            fail(made.result, finding)
        return made

    options = api.WorkloadOptions(inputs=("16xf32=0", "100000"))
    whole, lane, said = api.load(CASES / "loop-memory-growth.mlir", options), lane or Lane(), []
    own, sibling = ran(lane, peaks[lane.workers]), ran(Lane(driver="local-sync"), 38)
    check = GrowthCheck(whole, run, lambda *remark: said.append(remark))
    return check.within_a_call(lane, own, sibling), own.result.status, str(said)


@pytest.mark.parametrize(
    ("peaks", "grows_in", "own_status"),
    [
        ({None: 76, 1: 1200}, Lane(workers=1), "pass"),
        ({None: 89, 1: 1200}, Lane(workers=1), "fail"),
        ({None: 100, 1: 90}, Lane(), "fail"),
        ({None: 300}, Lane(), "fail"),
        ({None: 76, 1: 70}, None, "pass"),
        ({None: 44}, None, "pass"),
    ],
)
def test_a_loop_whose_growth_is_in_doubt_is_run_on_one_worker(peaks, grows_in, own_status):
    growth, status, said = check_a_loop(peaks)
    assert (growth and growth.lane, status) == (grows_in, own_status)
    assert not growth or [f.kind for f in growth.run.result.findings] == ["memory-growth"]
    assert ("one worker" in said) == (1 in peaks)
    assert ("too little to tell" in said) == (peaks == {None: 76, 1: 70})


def test_a_number_of_workers_that_was_chosen_is_left_alone():
    growth, _, said = check_a_loop({4: 76, 1: 1200}, Lane(workers=4))
    assert (growth, "too little to tell" in said) == (None, True)


@pytest.mark.parametrize(
    ("kind", "stopped", "is_kept"),
    [("memory-limit", "memory", True), ("hang", "idle", True), ("hang", "timeout", False)],
)
def test_a_fault_on_that_one_worker_is_kept_unless_it_is_only_slow(kind, stopped, is_kept):
    finding = Finding(kind=kind, message="it broke", signature=kind, details={"stopped": stopped})
    growth, _, said = check_a_loop({None: 76, 1: 70}, finding=finding)
    assert (growth and growth.run.result.findings) == ([finding] if is_kept else None)
    assert ("outlasts --timeout" in said) != is_kept
