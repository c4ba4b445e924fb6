"""Faults that a stand-in compiler has only with certain flags, and the flags that triage names."""

from dataclasses import replace

import pytest

from ireeharness import api
from ireeharness.commands.triage import culprit, flag_changes, workarounds
from ireeharness.commands.triage.evidence import Experiment as X
from tests.compiler.test_own import CRASH, PASS_ON, PROGRAM, script

FIRST, SECOND = "--iree-opt-const-eval=false", "--iree-opt-strip-assertions"
INNOCENT = "--iree-opt-const-expr-hoisting=false"
BACKEND = "--iree-hal-target-backends=llvm-cpu"
HOST, GENERIC = (f"--iree-llvmcpu-target-cpu={name}" for name in ("host", "generic"))
SUBTRACT = f"sed s/addf/subf/ | ({PASS_ON}); exit"


@pytest.fixture
def program(tmp_path):
    (tmp_path / "p.mlir").write_text(PROGRAM)
    return tmp_path / "p.mlir"


@pytest.fixture
def triage(tmp_path, program, monkeypatch):
    """`faults` has a pattern of the arguments, and what the compiler does for that."""
    monkeypatch.setattr(culprit, "seek", lambda *_: None)

    def run(faults, flags, in_workload=(), **limits):
        cases = "".join(f"*{pattern}*) {fault};;\n" for pattern, fault in faults.items())
        compiler = script(tmp_path / "iree-compile", f'case "$*" in\n{cases}esac\n{PASS_ON}')
        lane = api.Lane(driver="local-sync", compiler=str(compiler), compile_flags=tuple(flags))
        options = api.WorkloadOptions(inputs=["4xf32=1"], expected=["4xf32=2"])
        workload = replace(api.load(program, options), compile_flags=tuple(in_workload))
        verdict = api.triage(workload, lane, api.Limits(**limits)).verdict
        return verdict, verdict.culprit.flags if verdict.culprit else []

    return run


def test_either_of_two_flags_crashes_the_compiler(triage):
    verdict, flags = triage({FIRST: CRASH, SECOND: CRASH}, [BACKEND, INNOCENT, SECOND], [FIRST])
    assert (verdict.layer, verdict.kind, flags) == ("compiler", "crash", [FIRST, SECOND])
    assert verdict.workaround == f"leave out {FIRST} and {SECOND}"


@pytest.mark.gate
def test_no_flag_is_named_if_the_result_is_wrong_without_it(triage):
    verdict, flags = triage({FIRST: CRASH, "statistics": SUBTRACT}, [FIRST])
    assert (verdict.kind, flags) == ("crash", [])
    assert verdict.workaround.startswith("use the compiler of IREE")


@pytest.mark.gate
def test_no_flag_is_named_for_a_crash_that_comes_and_goes(triage, tmp_path):
    once = f"mkdir '{tmp_path}/crashed' 2>/dev/null && {CRASH}"
    verdict, flags = triage({FIRST: once}, [FIRST])
    assert (verdict.kind, flags, verdict.workaround) == ("crash", [], None)


@pytest.mark.slow
def test_a_wrong_result_needs_two_flags_together(triage):
    verdict, flags = triage({f"{FIRST}*{SECOND}": SUBTRACT}, [FIRST, INNOCENT, SECOND])
    assert (verdict.layer, verdict.kind, flags) == ("compiler", "wrong-result", [FIRST, SECOND])
    assert verdict.workaround in (f"leave out {FIRST}", f"leave out {SECOND}")


@pytest.mark.slow
def test_a_hang_of_the_compiler_gets_its_flag(triage):
    verdict, flags = triage({FIRST: "while :; do :; done"}, [FIRST, INNOCENT], timeout=10)
    assert (verdict.kind, flags) == ("hang", [FIRST])


@pytest.mark.slow
def test_another_level_is_a_workaround_and_no_culprit(triage, monkeypatch):
    monkeypatch.setattr(workarounds, "_SECONDS", 300.0)
    verdict, flags = triage({"level=O2": ":", "statistics": CRASH}, [INNOCENT])
    assert (flags, verdict.workaround) == ([], "compile with --iree-opt-level=O2")


def test_without_its_cpu_a_lane_gets_iree_s_default(program):
    workload, lane = api.load(program), api.Lane(compile_flags=(BACKEND, HOST, FIRST))
    assert flag_changes.of_compiler(workload, lane) == [HOST, FIRST]
    assert flag_changes.lane_without([HOST], workload, lane).compile_flags[-1] == GENERIC
    assert flag_changes.of_compiler(workload, api.Lane(compile_flags=(GENERIC,))) == []


def test_a_cpu_is_tried_only_if_it_is_another(program):
    def tried(*flags):
        workload, lane = api.load(program), api.Lane(compile_flags=flags)
        return [x for x in (X.GENERIC_CPU, X.HOST_CPU) if flag_changes.adding(x, workload, lane)]

    assert (tried(), tried(GENERIC)) == ([X.GENERIC_CPU], [X.HOST_CPU])


def test_a_flag_that_was_overridden_does_not_come_back(program):
    workload = replace(api.load(program), compile_flags=("--iree-opt-level=O1", FIRST))
    assert flag_changes.workload_without(["--iree-opt-level=O3"], workload).compile_flags == (
        FIRST,
    )
