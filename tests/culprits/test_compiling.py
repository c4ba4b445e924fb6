"""Failures of iree-compile itself: whose they are, their culprit, and what follows them."""

import os
import shlex
import subprocess
import zipfile

import pytest

from ireeharness import api
from ireeharness.compiler.tools import compiler_of
from ireeharness.culprits.compiling import search
from ireeharness.culprits.search import Failure
from ireeharness.errors import UsageError
from ireeharness.host import stopping
from ireeharness.trials import refusals
from ireeharness.trials.lane import run_lane
from tests.conftest import CASES, CULPRITS, LINKER

LOG10 = CULPRITS / "log10-link-error.mlir"
PAD = CULPRITS / "onnx-negative-pad.mlir"
COMPILER = compiler_of(api.Lane()).tool("iree-compile")

UNSUPPORTED = """\
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = stablehlo.negate %x : tensor<4xf32>
  %z = stablehlo.custom_call @mine(%y) {other.rule = #other.rule<1>}
      : (tensor<4xf32>) -> tensor<4xf32>
  return %z : tensor<4xf32>
}
"""

BEHIND_A_CAST = """\
func.func @main(%power: tensor<3xf32>, %scale: tensor<?xf32>) -> tensor<?xf32> {
  %bel = math.log10 %power : tensor<3xf32>
  %cast = tensor.cast %bel : tensor<3xf32> to tensor<?xf32>
  %scaled = arith.mulf %cast, %scale : tensor<?xf32>
  return %scaled : tensor<?xf32>
}
"""


def written(folder, text, name="program.mlir"):
    (folder / name).write_text(text)
    return folder / name


def wrapper(folder, body):
    """A compiler that has the program in "$in", and goes on to the real one after `body`."""
    start = '#!/bin/sh\nin=$(mktemp); trap \'rm "$in"\' EXIT; cat >"$in"\n'
    path = written(folder, f'{start}{body}\n{shlex.quote(str(COMPILER))} "$@" <"$in"\n', "compiler")
    path.chmod(0o700)
    return str(path)


def followed(program, limits=None, **lane):
    workload, lane = api.load(program, make_inputs=False), api.Lane(**lane)
    limits = limits or api.Limits()
    run = run_lane(workload, lane, limits)
    refusals.follow(run, workload, lane, limits)
    return run, workload, lane


def lead_for(program, limits=None, **lane):
    run, workload, lane = followed(program, limits, **lane)
    (finding,) = run.result.findings
    with stopping.within(300):
        return search.find(Failure(workload, lane, limits or api.Limits(), finding))


def test_a_pass_that_makes_bad_ir_is_named_and_its_command_fails_alike():
    lead = lead_for(PAD)
    found = lead.culprit
    assert (found.op, lead.source) == ("onnx.Pad", f"{PAD}:3")
    assert (found.pass_name, found.pass_role) == ("convert-torch-to-linalg", "invalid-ir")
    assert (found.phase, found.codegen) == ("input", None)
    ended = subprocess.run(shlex.split(found.command), capture_output=True, text=True)
    assert ended.returncode
    assert "padding must be non-negative" in ended.stderr


def test_an_op_that_is_not_supported_is_told_from_that(tmp_path):
    lead = lead_for(program := written(tmp_path, UNSUPPORTED))
    assert (lead.culprit.op, lead.source) == ("stablehlo.custom_call", f"{program}:3")
    assert lead.culprit.pass_role == "unsupported-op"
    assert lead.culprit.command


@pytest.mark.gate
def test_a_link_error_gets_its_op_and_not_the_last_of_the_dispatch(tmp_path):
    lead = lead_for(program := written(tmp_path, BEHIND_A_CAST))
    assert (lead.culprit.op, lead.source) == ("math.log10", f"{program}:2")
    assert (lead.culprit.phase, lead.culprit.codegen) == ("hal", "linker")
    assert lead.culprit.command


@pytest.mark.gate
def test_a_crash_gets_its_pass_and_its_op():
    found = lead_for(CASES / "forall-compiler-crash.mlir").culprit
    assert (found.pass_name, found.pass_role) == ("iree-stream-clone-to-consumers", "crashes")
    assert found.op == "scf.forall"


@pytest.mark.network
def test_a_hang_gets_its_innermost_pass():
    limits = api.Limits(compile_patience=3)
    found = lead_for(CULPRITS / "hash-lookup-compile-hang.mlir", limits, iree="3.11.0").culprit
    assert (found.pass_name, found.pass_role) == ("iree-codegen-generic-vectorization", "hangs")
    assert (found.codegen, found.op) == ("mlir", "linalg.generic")
    assert found.command


@pytest.mark.slow
def test_a_release_without_iree_opt_gets_its_pass_and_says_what_it_could_not_try():
    lead = lead_for(LOG10, iree="20230815.614")
    assert lead.culprit.pass_name == "iree-hal-serialize-target-executables"
    assert lead.culprit.reproducer
    assert not lead.culprit.command
    assert [row.experiment for row in lead.evidence if row.status == "skip"] == [search.ALONE]
    assert "cannot read the program" in followed(PAD, iree="20230815.614")[0].result.reason


def test_an_invalid_program_is_the_users_error_with_any_compiler(tmp_path):
    program = written(tmp_path, LOG10.read_text().replace("log10", "nothing"))
    for lane in ({}, {"compiler": wrapper(tmp_path, "")}):
        with pytest.raises(UsageError, match="not valid MLIR"):
            followed(program, **lane)


def test_what_every_program_gets_is_no_compile_error():
    run, *_ = followed(LOG10, compile_flags=("--iree-llvmcpu-embedded-linker-path=false",))
    assert run.result.status == "skip"
    assert "only adds two tensors" in run.result.reason


def test_what_only_our_own_flags_bring_is_no_compile_error(tmp_path):
    refuses = 'case "$*" in *print-ir-tree-dir*) echo "error: no" >&2; exit 1;; esac'
    program = written(tmp_path, LOG10.read_text().replace("log10", "exp"))
    run, *_ = followed(program, compiler=wrapper(tmp_path, refuses))
    assert run.result.status == "skip"
    assert "--no-probe" in run.result.reason


def test_another_error_is_neither_the_same_failure_nor_a_pass(tmp_path):
    (known,) = followed(PAD)[0].result.findings
    wider = written(tmp_path, PAD.read_text().replace("-1, 0, 1", "-2, 0, 2"), "wider.mlir")
    for program, status in ((wider, "fail"), (written(tmp_path, UNSUPPORTED), "skip")):
        run = run_lane(api.load(program, make_inputs=False), api.Lane(), api.Limits())
        assert run.result.status == "skip"
        refusals.compare(run, known)
        assert run.result.status == status


def test_only_a_hang_of_the_compiler_shortens_the_wait():
    run, workload, _ = followed(PAD)
    (refusal,), limits = run.result.findings, api.Limits()
    hang = refusal.replace(kind="hang")
    assert refusals.limits_after(refusal, workload, limits) == limits
    assert refusals.limits_after(hang, workload, limits).compile_patience < 5
    assert refusals.limits_after(hang, workload, api.Limits(timeout=90)).compile_patience == 90


@pytest.mark.gate
def test_shrink_bundle_and_replay_follow_a_compile_error(cli, tmp_path):
    # Without the Pad, the op after it is refused with another error.
    other = '%out = torch.operator "onnx.Unheard"(%shifted) : ({0}) -> {0}\n  return %out'
    text = PAD.read_text().replace("return %shifted", other.format("!torch.vtensor<[2,4],f32>"))
    (tmp_path / "secret").mkdir()
    program = written(tmp_path / "secret", text)
    assert cli("run", program).status == 125
    shrunk = cli("shrink", program, "-o", "small")
    assert (shrunk.status, shrunk.finding["kind"]) == (1, "compile-error")
    small = (tmp_path / "small/program.mlir").read_text()
    assert "onnx.Unheard" in small
    assert "onnx.Pad" not in small

    packed = cli("bundle", "small/workload.toml", "-o", "bug.zip")
    assert (packed.status, packed.report["bundle"]["stock_tools"]) == (1, True)
    assert cli("replay", "bug.zip", "--yes").report["replay"]["reproduced"]
    with zipfile.ZipFile(tmp_path / "bug.zip") as archive:
        assert not any(str(tmp_path).encode() in archive.read(n) for n in archive.namelist())
        archive.extractall(tmp_path)
    folder = tmp_path / "bug"
    assert "onnx.Unheard" in (folder / "reproducer.mlir").read_text()

    path = {"PATH": f"{COMPILER.parent}{os.pathsep}{os.defpath}", **LINKER}
    for replacement, status in ((PAD.read_text(), 125), (small.replace("Unheard", "Neg"), 0)):
        written(folder, replacement)
        ended = subprocess.run(["sh", folder / "repro.sh"], env=path, capture_output=True)
        assert ended.returncode == status
