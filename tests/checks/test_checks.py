import re
import shlex
import subprocess
from pathlib import Path

import pytest

from ireeharness.compiler.compile import compile_workload
from ireeharness.frontends.load import load
from ireeharness.host import releases
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload.options import WorkloadOptions
from tests.bundle.test_round_trip import stock_run

FAILS = Path(__file__).with_name("check-fails.mlir")
KINDS = Path(__file__).with_name("kinds.mlir")
SYNC = Lane(driver="local-sync")


def run(program, lane=SYNC, **options):
    return run_lane(load(program, WorkloadOptions(**options)), lane, Limits()).result


def line_of(function):
    lines = enumerate(KINDS.read_text().splitlines(), 1)
    return next(f"{KINDS}:{number}" for number, line in lines if line.endswith(f"// {function}"))


@pytest.fixture
def holds(tmp_path):
    (path := tmp_path / "holds.mlir").write_text(FAILS.read_text().replace("99.0", "2.00005"))
    return path


def test_a_failing_check_is_a_finding_with_its_line(cli, holds):
    ran = cli("run", FAILS)
    assert (ran.status, ran.finding["kind"]) == (1, "wrong-result")
    assert ran.finding["source"] == f"{FAILS}:4"
    assert "element 1 is 2.0, expected 99.0" in ran.text
    assert cli("run", holds).status == 0


@pytest.mark.parametrize(
    "lane",
    [
        Lane(engine="tool"),
        Lane(driver="vmvx"),
        pytest.param(Lane(sanitizer="asan"), marks=pytest.mark.gate),
        pytest.param(Lane(sanitizer="tsan", chaos=True), marks=pytest.mark.gate),
    ],
    ids=lambda lane: lane.engine or lane.label,
)
def test_checks_run_in_every_lane(lane, holds):
    assert [finding.source for finding in run(FAILS, lane).findings] == [f"{FAILS}:4"]
    assert run(holds, lane).status == "pass"


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("bad_second_of_three", "expect_eq .* 1 of 4 elements: element 1 is -2, expected 2$"),
        ("bad_all_true", "expect_all_true .* element 2 is 0$"),
        ("bad_in_a_loop", "expect_false"),
        ("bad_shape", "shapes"),
    ],
)
def test_each_kind_of_check_fails_on_its_own_line(function, words):
    (finding,) = run(KINDS, function=function).findings
    assert finding.source == line_of(function)
    assert re.search(words, finding.message)


@pytest.mark.parametrize("engine", ["wheel", "tool"])
def test_without_a_main_each_function_runs_from_a_new_state(engine):
    result = run(KINDS, SYNC.replace(engine=engine))
    (finding,) = result.findings
    assert (finding.call, finding.source) == (3, line_of("bad_second_of_three"))
    assert any(note.startswith("Not called: needs_input.") for note in result.notes)


def test_a_scalar_variable_does_not_last_from_one_trial_to_the_next():
    workload = load(KINDS, WorkloadOptions(function="starts_from_zero"))
    assert run_lane(workload, SYNC, Limits(), trials=3).result.status == "pass"
    (finding,) = run(
        KINDS, SYNC.replace(engine="tool"), function="starts_from_zero", steps=2
    ).findings
    assert finding.details["check"] == "expect_false"


def test_bytecode_and_compiled_modules_are_test_files_too(tmp_path):
    opt, bytecode = releases.get().tool("iree-opt"), tmp_path / "kinds.mlirbc"
    subprocess.run([opt, KINDS, "--emit-bytecode", "-o", bytecode], check=True)
    assert load(bytecode).calls == load(KINDS).calls
    (finding,) = run(compile_workload(load(KINDS), SYNC, Limits()).modules[0]).findings
    assert (finding.call, finding.source) == (3, None)
    assert finding.message.startswith("check.expect_eq in @bad_second_of_three (number ")


def test_an_optional_import_that_nothing_provides_is_named(tmp_path):
    (program := tmp_path / "program.mlir").write_text(
        """vm.module @module {
          vm.import private optional @extra.f(%x: i32) -> i32
          vm.export @main
          vm.func @main(%x: i32) -> i32 {
            %resolved = vm.import.resolved @extra.f : i32
            vm.cond_br %x, ^call, ^done(%resolved : i32)
          ^call:
            %y = vm.call @extra.f(%x) : (i32) -> i32
            vm.br ^done(%y : i32)
          ^done(%z: i32):
            vm.return %z : i32
          }
        }"""
    )
    (extra := tmp_path / "extra.mlir").write_text(
        "module @extra { func.func @f(%x: i32) -> i32 { return %x : i32 } }\n"
    )
    assert any("extra.f" in note for note in run(program, inputs=["0"]).notes)
    assert "extra.f" in run(program, inputs=["1"]).reason
    provided = run(program, inputs=["1"], companions=[str(extra)])
    assert (provided.status, [n for n in provided.notes if "extra.f" in n]) == ("pass", [])


def test_triage_blames_a_check_that_fails_outside_iree_too(cli):
    verdict = cli("triage", FAILS).report["verdict"]
    assert (verdict["layer"], verdict["source"]) == ("input", f"{FAILS}:4")


@pytest.mark.network
def test_triage_blames_nobody_where_nothing_can_judge_the_check(cli):
    ran = cli("triage", KINDS, "--function=bad_shape")
    assert ran.report["verdict"]["layer"] == "undetermined"


@pytest.mark.network
def test_triage_places_a_miscompile_that_a_check_finds(cli, tmp_path):
    (tmp_path / "sub.mlir").write_text(
        "func.func @sub() {\n"
        "  %a = util.unfoldable_constant dense<10.0> : tensor<f32>\n"
        "  %b = util.unfoldable_constant dense<3.0> : tensor<f32>\n"
        "  %sum = arith.addf %a, %b : tensor<f32>\n"
        "  %y = arith.subf %a, %sum : tensor<f32>\n"
        "  check.expect_almost_eq_const(%y, dense<-3.0> : tensor<f32>) : tensor<f32>\n"
        "  return\n}\n"
    )
    verdict = cli("triage", "sub.mlir", "--iree=3.4.0").report["verdict"]
    assert (verdict["layer"], verdict["kind"]) == ("vmvx", "wrong-result")


@pytest.mark.gate
def test_stock_tools_show_a_failing_check_from_a_bundle_and_an_export(cli, tmp_path):
    assert cli("bundle", KINDS, "-o", "b.zip").status in (0, 1)
    assert stock_run(tmp_path / "b.zip").returncode == 1
    printed = cli("export", FAILS, "-o", "out", json_report=False).text
    command = shlex.split(re.search(r"iree-run-module .*", printed.replace("\\\n", ""))[0])
    command[0] = releases.get().tool("iree-run-module")
    assert (
        "a check failed"
        in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    )


@pytest.mark.network
def test_checks_run_on_a_release_with_another_register_allocator(holds):
    lane = SYNC.replace(iree="3.4.0")
    (finding,) = run(FAILS, lane).findings
    assert (finding.source, finding.details["expected"]) == (f"{FAILS}:4", "99.0")
    assert run(holds, lane).status == "pass"
