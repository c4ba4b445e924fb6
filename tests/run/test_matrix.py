from pathlib import Path

import pytest

from ireeharness import api
from tests.conftest import unsaturated

HERE = Path(__file__).parent


def cells(ran):
    return {(lane["driver"], lane["sanitizer"]): lane for lane in ran.report["lanes"]}


def test_a_correct_program_passes_everywhere_and_each_cell_says_what_it_checked(cli, tmp_path):
    summary = tmp_path / "summary.md"
    ran = cli("matrix", HERE / "counter.toml", env={"GITHUB_STEP_SUMMARY": str(summary)})
    grid = cells(ran)
    assert (ran.status, len(grid)) == (0, 9)
    assert {lane["status"] for lane in grid.values()} == {"pass"}
    assert grid["local-task", "plain"]["agrees"] == "bitwise with local-sync"
    assert grid["vmvx", "plain"]["agrees"] == "within tolerance with local-sync"
    assert grid["local-sync", "asan"]["checked"] == ["kernels", "allocator"]
    assert grid["vmvx", "tsan"]["checked"] == grid["local-task", "plain"]["checked"] == []
    assert "local-task" in summary.read_text()
    assert ran.stdout.count(": no finding of its own, in ") == 9


def test_each_result_comes_at_once_and_a_slow_lane_is_skipped(tmp_path):
    (program := tmp_path / "product.mlir").write_text(
        "!m = tensor<1024x1024xf32>\nfunc.func @main(%a: !m) -> !m {\n"
        "  %p = stablehlo.dot %a, %a : (!m, !m) -> !m\n  return %p : !m\n}\n"
    )
    seen = []
    report = api.matrix(
        api.load(program),
        drivers=["local-sync", "vmvx"],
        sanitizers=["plain", "tsan"],
        budget=3,
        on_lane=seen.append,
    )
    assert (seen[0].label, seen[0].status, len(seen)) == ("local-sync", "pass", 4)
    for lane in report.lanes[2:]:
        assert (lane.driver, lane.status) == ("vmvx", "skip")
        assert "budget" in lane.reason


@pytest.mark.network
def test_the_wrong_backend_is_blamed_without_expected_outputs(cli, case):
    ran = cli("matrix", *case("slice-then-reverse", expected=False), "--sanitizer=plain")
    assert ran.status == 1
    assert [lane["status"] for lane in ran.report["lanes"]] == ["fail", "fail", "pass"]
    assert "output 0 of main differs in 8 of 12" in ran.stdout


@unsaturated
def test_what_stablehlo_leaves_open_is_a_note(cli, case):
    ran = cli("matrix", *case("float-to-int-overflow", None), "--sanitizer=plain")
    assert (ran.status, "which is no fault" in ran.stdout) == (0, True)


def test_one_module_must_agree_with_itself_bit_for_bit(cli, inject):
    arguments = [HERE / "counter.mlir", "--function=double", "--input=2xf32=1,2"]
    ran = cli("matrix", *arguments, "--sanitizer=plain", env=inject("drop", 1))
    (found,) = cells(ran)["local-task", "plain"]["findings"]
    assert (ran.status, found["step"]) == (1, "call 1 (double)")
    assert "the same module" in found["message"]


def test_lanes_that_a_prebuilt_module_cannot_take_are_skips(cli):
    call = ["--function=double", "--input=2xf32=1,2"]
    cli("export", HERE / "counter.mlir", *call, "-o", ".")
    ran = cli("matrix", "counter.vmfb", *call)
    passed = [cell for cell, lane in cells(ran).items() if lane["status"] == "pass"]
    assert (ran.status, passed) == (0, [("local-sync", "plain"), ("local-task", "plain")])


@pytest.mark.slow
def test_gpt2_tiny(cli):
    ran = cli("matrix")
    assert ran.status == 0
    assert all(lane["status"] == "pass" and lane["losses"] for lane in ran.report["lanes"])
