import io
import platform
from pathlib import Path

import pytest

from ireeharness.compiler import cpu
from ireeharness.compiler.compile import compile_program
from ireeharness.compiler.tools import compiler_of
from ireeharness.reports import github, html, json, junit, sarif, terminal
from ireeharness.results import Lane, Limits
from ireeharness.results.report import Cpu
from ireeharness.workload import Call, Workload
from tests.reports import samples

SQUARE = """\
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = arith.mulf %x, %x : tensor<64xf32>
  return %y : tensor<64xf32>
}
"""
HOST = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=host"]


@pytest.fixture
def workload(tmp_path):
    (tmp_path / "square.mlir").write_text(SQUARE)
    return Workload("square", tmp_path / "square.mlir", (Call("main"),))


@pytest.mark.parametrize("shape", [samples.matrix, samples.triage, samples.stress])
def test_every_format_names_the_cpu(shape):
    report = shape()
    report.lanes[0].cpu = Cpu(name="znver3", features="+avx2", host=True)
    texts = [module.render(report) for module in (github, html, json, junit, sarif)]
    assert all("znver3" in text for text in [*texts, terminal.render(report, io.StringIO())])


def test_host_spelled_out_gives_the_same_kernels(workload, tmp_path):
    host = cpu.compiled_for(workload, Lane(), HOST)
    spelled = cpu.spelled_out(HOST, host)
    assert "host" not in " ".join(spelled)
    kernels = []
    for number, flags in enumerate((HOST, spelled, HOST[:1])):
        dump = f"--iree-hal-dump-executable-binaries-to={tmp_path / str(number)}"
        compile_program(compiler_of(Lane()), workload.program, [*flags, dump], Limits())
        kernels += [file.read_bytes() for file in (tmp_path / str(number)).iterdir()]
    assert kernels[0] == kernels[1]
    assert kernels[0] != kernels[2] or platform.machine() != "x86_64"


def test_a_programs_own_target_beats_the_flags(workload):
    target = '#hal.executable.target<"llvm-cpu", "embedded-elf-x86_64", {cpu = "znver1"}>'
    workload.program.write_text(f'#device = #hal.device.target<"local", [{target}]>\n{SQUARE}')
    assert cpu.compiled_for(workload, Lane(), HOST) == Cpu(name="znver1")


def test_only_what_is_compiled_for_a_cpu_has_one(workload):
    assert cpu.compiled_for(workload, Lane(driver="vmvx"), []) is None
    assert cpu.compiled_for(Workload("m", Path("m.vmfb"), ()), Lane(), []) is None


def test_a_run_and_a_crash_of_the_compiler_say_their_cpu(cli, case, workload):
    generic = "--compile-flag=--iree-llvmcpu-target-cpu=generic"
    ran = cli("run", workload.program, "--input=64xf32=2", generic)
    assert (ran.lane["cpu"]["name"], "Compiled for generic." in ran.stdout) == ("generic", True)
    crashed = cli("run", *case("forall-compiler-crash", None)).lane
    assert (crashed["status"], crashed["cpu"]["host"]) == ("fail", True)
    assert "+" in crashed["cpu"]["features"]
