"""Pasted commands, from the command line to the report."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ireeharness.host import releases

THOUSAND = ["double.mlir", "--input=4xf32=500"]


@pytest.fixture(autouse=True)
def _programs(tmp_path):
    for name in ("double.mlir", "scalars.mlir"):
        shutil.copy(Path(__file__).with_name(name), tmp_path)


def test_two_pasted_lines_run_as_one_program_for_a_generic_cpu(cli, tmp_path):
    (tmp_path / "double.mlir").rename(tmp_path / "M.MLIR")
    (tmp_path / "m.vmfb").write_text("from an earlier compilation")
    lines = (
        "iree-compile M.MLIR -O3 --mlir-print-ir-after-all -iree-input-type auto -o m.vmfb "
        "iree-run-module --module=m.vmfb --device local-sync --input 4xf32=1.0f,2,3,010"
    )
    ran = cli("run", *lines.split())
    assert (ran.status, ran.lane["driver"]) == (0, "local-sync")
    assert ran.lane["outputs"] == ["4xf32=2 4 6 20"]
    assert "Compiled for generic" in ran.stdout
    assert "--mlir-print-ir-after-all was left out" in ran.stdout
    assert (tmp_path / "m.vmfb").read_text() == "from an earlier compilation"


def test_a_flag_that_stops_the_compiler_is_no_pass(cli):
    ran = cli("run", *THOUSAND, "--iree-llvmcpu-list-targets")
    assert (ran.status, "without writing a module" in ran.stderr) == (2, True)


def test_a_bare_number_is_read_for_its_arguments_type(cli):
    ran = cli("run", "scalars.mlir", "--input=010", "--input=010", "--input=3.0")
    assert ran.lane["outputs"] == ["8", "10", "3"]


@pytest.mark.parametrize(
    ("expected", "flag", "status"),
    [
        (1090, "--expected_f32_threshold=0.1", 1),
        (1090, "--expected_rtol=0.1", 0),
        (1001, "--expected_f16_threshold=5", 1),
        (1001, "--run-flag=--expected_f32_threshold=5", 0),
        (1000.0001, "--equality_mode=exact", 1),
        (1000.05, "--equality_mode=approximate", 1),
        (1000, "--equality_mode=close", 2),
    ],
)
def test_thresholds_are_the_stock_tools(cli, expected, flag, status):
    assert cli("run", *THOUSAND, f"--expected_output=4xf32={expected}", flag).status == status


@pytest.mark.parametrize(("expected", "noted"), [(1000.05, True), (1000.005, False)])
def test_a_result_that_only_stock_would_reject_gets_a_note(cli, expected, noted):
    ran = cli("run", *THOUSAND, f"--expected_output=4xf32={expected}")
    assert (ran.status, "iree-run-module would reject" in ran.stdout) == (0, noted)


@pytest.mark.slow
def test_triage_explains_it(cli):
    ran = cli("triage", *THOUSAND, "--expected_output=4xf32=1000.05", "--workers=1", "--budget=60")
    assert ran.report["verdict"]["layer"] == "none"
    assert "It would reject XLA's result too" in ran.report["verdict"]["summary"]
    assert any("--expected_f32_threshold=0.055" in note for note in ran.report["notes"])


def test_a_workload_file_keeps_its_thresholds(cli, tmp_path):
    (tmp_path / "w.toml").write_text(
        'program = "double.mlir"\nthresholds = ["--expected_f32_threshold=0.1"]\n'
        '[[calls]]\nfunction = "main"\ninputs = ["4xf32=500"]\nexpected = ["4xf32=1090"]\n'
    )
    flags = [[], ["--expected_rtol=0.1"], ["--tolerance=0.1"]]
    assert [cli("run", "w.toml", *more).status for more in flags] == [1, 0, 0]


def test_leftover_bytes_reach_the_report(cli, tmp_path):
    np.ones(8, np.float32).tofile(tmp_path / "x.bin")
    ran = cli("run", "double.mlir", "--input=4xf32=@x.bin")
    assert (ran.status, "x.bin has 32 bytes, and only the first 16" in ran.stdout) == (0, True)


def test_the_benchmarks_that_the_compiler_makes_need_no_input(cli, tmp_path):
    dump = "--iree-hal-dump-executable-benchmarks-to=."
    compiler = releases.get().tool("iree-compile")
    argv = [compiler, "double.mlir", "--iree-hal-target-backends=llvm-cpu", dump]
    argv += ["--compile-to=executable-targets"]  # linking fails under a path that has a space
    subprocess.run(argv, cwd=tmp_path, check=True, capture_output=True)
    (dispatch,) = tmp_path.glob("*_benchmark.mlir")
    assert cli("run", "iree-compile", dispatch).status == 0
    assert cli("run", "double.mlir", "--iree-flow-export-benchmark-funcs").status == 0


@pytest.mark.gate
@pytest.mark.parametrize("tool", [[], ["iree-compile"]])
def test_build_writes_the_module(cli, tmp_path, tool):
    assert cli("build", *tool, "double.mlir", "-o", "m.vmfb", json_report=False).status == 0
    assert b"IREE" in (tmp_path / "m.vmfb").read_bytes()


def test_iree_check_module_runs_every_test_even_beside_main(cli, tmp_path):
    (tmp_path / "t.mlir").write_text(
        "func.func @main() { return }\nfunc.func @other() {\n"
        "  %no = util.unfoldable_constant 0 : i32\n  check.expect_true(%no) : i32\n  return\n}\n"
    )
    ran = cli("run", "iree-compile t.mlir --split-input-file | iree-check-module --module=-")
    assert (ran.status, ran.finding["source"]) == (1, "t.mlir:4")


def test_results_without_an_expected_output_get_a_note(cli):
    ran = cli("run", "scalars.mlir", *["--input=1"] * 3, "--expected_output=1")
    assert (ran.status, "main has 3 results, and only 1" in ran.stdout) == (0, True)


@pytest.mark.parametrize("flag", ["--device_allocator=bogus", "--module_mode=fast"])
def test_a_bad_value_of_a_runtime_flag_is_no_finding(cli, flag):
    ran = cli("run", *THOUSAND, flag)
    assert (ran.status, "The runtime refuses a flag" in ran.stderr) == (2, True)
