"""The search for the pass behind a wrong result, on real compilers."""

import os
import subprocess
import tomllib
from dataclasses import replace

import pytest

from ireeharness import api
from ireeharness.compiler.invoke import shell_safe_scratch
from ireeharness.culprits.halving import Outcome
from ireeharness.culprits.passes import search
from ireeharness.culprits.passes.omission import Omissions
from ireeharness.culprits.passes.outcomes import Outcomes
from ireeharness.culprits.passes.split import SplitCompile
from ireeharness.culprits.search import Failure
from ireeharness.host import stopping
from ireeharness.results.report import Culprit
from tests.conftest import CASES, LINKER

# In f32, 1e9 + 1.5 - 1e9 is 0. One pass narrows the f64 to that.
DEMOTED = CASES / "f64-demoted.mlir", ["f32=1e9", "f32=1.5"]

# The promise of no overflow lets LLVM fold the comparison, and the input breaks the promise.
OVERFLOW = """
func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
  %one = arith.constant dense<1> : tensor<4xi32>
  %next = arith.addi %x, %one overflow<nsw> : tensor<4xi32>
  %grew = arith.cmpi sgt, %next, %x : tensor<4xi32>
  %out = arith.extui %grew : tensor<4xi1> to tensor<4xi32>
  return %out : tensor<4xi32>
}
"""


def failure_of(program, inputs, expected, **lane):
    workload = api.load(program, api.WorkloadOptions(inputs=inputs, expected=expected))
    (result,) = api.run(workload, api.Lane(**lane)).lanes
    return Failure(workload, result.lane.replace(engine=None), api.Limits(), result.findings[0])


def failure_in(name, **lane):
    case = tomllib.loads((CASES / "cases.toml").read_text())[name]
    program = CASES / f"{name}.mlir"
    return failure_of(program, case["inputs"], case["expected"], iree=case["bad"], **lane)


def omissions(failure, phase, folder):
    split = SplitCompile(failure, failure.lane, folder)
    return Omissions(split, Outcomes(failure), split.phases.index(phase))


@pytest.mark.gate
def test_the_pass_is_found_and_its_command_makes_the_right_module(tmp_path):
    failure = failure_of(*DEMOTED, ["f32=1.5"])
    with shell_safe_scratch() as folder:
        assert omissions(failure, "flow", folder).find() == []
        of_input = omissions(failure, "input", folder)
        names = of_input.find()
        assert names == ["iree-input-conversion-demote-f64-to-f32"]
        reproducer, command = of_input.keep(names)
    assert "f64" in reproducer.read_text().partition("module")[2].partition("{-#")[0]
    subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=os.environ | LINKER)
    assert api.run(replace(failure.workload, program=tmp_path / "right.vmfb")).status == "pass"


def test_another_wrong_result_is_not_a_right_one():
    failure = failure_of(*DEMOTED, ["f32=7"])
    assert Outcomes(failure).of() is Outcome.SAME
    with shell_safe_scratch() as folder:
        assert omissions(failure, "input", folder).find() == []


def test_with_little_time_it_says_what_was_not_checked_and_how_to_get_it(monkeypatch):
    failure = failure_of(*DEMOTED, ["f32=1.5"])
    monkeypatch.setattr(search, "_TO_FIND_THE_PASS", 10**6)  # as if each compilation were slow
    for seconds in (0, 300):
        with stopping.within(seconds):
            lead = search.find(failure)
        assert (lead.culprit, lead.summary) == (Culprit(), "")
        assert lead.evidence[-1].status == "skip"
        assert "--budget" in lead.evidence[-1].detail
    assert [row.status for row in lead.evidence] == ["fail", "skip"]


def test_a_failure_whose_right_results_are_unknown_is_left_alone():
    failure = failure_of(*DEMOTED, ["f32=1.5"])
    unjudged = replace(failure.workload.unchecked(), reference=None)
    (row,) = search.find(replace(failure, workload=unjudged)).evidence
    assert row.status == "skip"
    assert "--expected-output" in row.detail


@pytest.mark.gate
def test_what_llvm_makes_of_undefined_behaviour_is_put_on_llvm(tmp_path):
    (program := tmp_path / "overflow.mlir").write_text(OVERFLOW)
    lead = search.find(failure_of(program, ["4xi32=2147483647"], ["4xi32=0"]))
    assert (lead.culprit.codegen, lead.culprit.pass_name) == ("llvm", None)
    assert "undefined behaviour" in lead.summary
    assert "starts to fail with LLVM's pass number" in lead.summary


@pytest.mark.network
def test_a_good_release_narrows_the_phase():
    lead = search.find(failure_in("suffix-scan"))
    assert (lead.culprit.pass_name, lead.culprit.phase) == ("iree-stablehlo-to-linalg-ext", "input")
    assert lead.culprit.pass_role == "right-without"
    assert not [row for row in lead.evidence if "stream" in row.experiment]


@pytest.mark.slow
def test_a_pass_inside_codegen_is_found():
    culprit = search.find(failure_in("slice-then-reverse")).culprit
    assert culprit.pass_name == "iree-codegen-generic-vectorization"
    assert (culprit.phase, culprit.codegen) == ("executable-targets", "mlir")


@pytest.mark.slow
def test_where_the_guilty_pass_is_needed_none_is_named():
    lead = search.find(failure_in("vmvx-sub-fold", driver="vmvx"))
    assert lead.culprit.pass_name is None
    assert "after the phase stream" in lead.summary


def test_a_sanitizer_lane_can_be_compiled_in_phases(tmp_path):
    failure = failure_of(*DEMOTED, ["f32=1.5"], sanitizer="tsan")
    split = SplitCompile(failure, failure.lane, tmp_path)
    assert split.needs_probe
    assert "ireeharness_" in " ".join(split.flags)
    assert split.ir(1).stat().st_size
