import shlex
from pathlib import Path

import pytest

from ireeharness.compiler.compile import compile_program, compile_workload
from ireeharness.compiler.probe_plan import plan
from ireeharness.compiler.tools import compiler_of
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import releases
from ireeharness.results import Lane, Limits
from ireeharness.workload import Workload

CASES = Path(__file__).parent.parent / "cases"
GATHER = CASES / "gather-not-clamped.mlir"
SCATTER = CASES / "latent-scatter-race.mlir"


def plan_for(lane, program):
    return plan(Workload("w", program, ()), lane)


def stock(program, sanitize):
    flags = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic"]
    flags += ["--iree-llvmcpu-link-embedded=false", f"--iree-llvmcpu-sanitize={sanitize}"]
    linker = shlex.join([str(releases.get().tool("iree-lld")), "-flavor", "gnu"])
    environment = {"IREE_LLVM_SYSTEM_LINKER_PATH": linker}
    return compile_program(compiler_of(Lane()), program, flags, Limits(), environment)


def test_stock_asan_misses_an_overrun_into_padding(run_lane):
    module = stock(GATHER, "address")
    near = run_lane("main", "4x2xf32=1", "3x1xi32=1,2,4", program=module, sanitizer="asan")
    assert (near.findings, near.checked) == ([], ["kernels", "allocator"])
    assert any("padding" in note for note in near.notes)
    (far,) = run_lane(
        "main", "4x2xf32=1", "3x1xi32=1,2,-30", program=module, sanitizer="asan"
    ).findings
    assert (far.kind, far.details["tool"]) == ("out-of-bounds", "AddressSanitizer")
    assert far.dispatch.startswith("main_dispatch_0")


def test_a_stock_tsan_module_is_checked_with_a_warning(run_lane):
    inputs = ("4xi32=0", "256x1xi32=2", "256xi32=1")
    result = run_lane("main", *inputs, program=stock(SCATTER, "thread"), sanitizer="tsan")
    assert [finding.kind for finding in result.findings] == ["race"]
    assert any("16 bytes" in note for note in result.notes)


@pytest.mark.parametrize("lane", ["plain", "asan"])
def test_a_module_of_another_flavour_is_refused(lane):
    with pytest.raises(UsageError, match="--sanitizer tsan"):
        plan_for(Lane(sanitizer=lane), stock(SCATTER, "thread"))


def test_a_module_for_the_probe_is_refused_in_a_plain_lane():
    workload = Workload("scatter", SCATTER, ())
    (module,) = compile_workload(workload, Lane(sanitizer="tsan"), Limits()).modules
    assert plan_for(Lane(sanitizer="tsan"), module).kernels == "probed"
    with pytest.raises(UsageError, match="asan and tsan lanes"):
        plan_for(Lane(), module)


def test_an_older_abi_is_a_skip_and_leaves_a_plain_lane_alone():
    old = "20240724.964"
    assert plan_for(Lane(iree=old), SCATTER) is None
    with pytest.raises(CannotTest, match="ABI"):
        plan_for(Lane(sanitizer="tsan", iree=old), SCATTER)


def test_a_missing_compiler_is_a_skip(cli):
    missing = {"CC": "/nonexistent/cc", "CXX": "/nonexistent/c++"}
    inputs = ["--input=4x2xf32=1", "--input=3x1xi32=1"]
    ran = cli("run", GATHER, *inputs, "--sanitizer=asan", env=missing)
    assert ran.status == 125
    assert "install" in ran.lane["reason"].lower()


@pytest.mark.parametrize(("sanitizer", "checked"), [("asan", ["allocator"]), ("tsan", [])])
def test_vmvx_claims_no_kernels(run_lane, sanitizer, checked):
    inputs = ("4x2xf32=1", "3x1xi32=1")
    result = run_lane("main", *inputs, program=GATHER, driver="vmvx", sanitizer=sanitizer)
    assert (result.status, result.checked) == ("pass", checked)
