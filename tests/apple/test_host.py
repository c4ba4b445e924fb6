"""What the product compiles when the host is a Mac, and how its probed kernels are linked."""

import shlex
import sys
from pathlib import Path

import lief
import pytest

from ireeharness import api
from ireeharness.apple import command, inspection, link, macho, targets, xcode
from ireeharness.apple.platforms import MACOS, Destination
from ireeharness.compiler import compile as compiling
from ireeharness.compiler import flags
from ireeharness.compiler.probe_plan import ProbePlan
from ireeharness.frontends import builtins
from ireeharness.host import machine
from ireeharness.workload import Call, Workload
from ireeharness.workload.spec import BuiltinOptions
from tests.apple import support

# What `host` stands for on the newest Macs. It has SME and no SVE.
ON_M4 = ("--iree-llvmcpu-target-cpu=apple-m4",)


@pytest.fixture
def mac(monkeypatch):
    """The plan is a Mac's too, which names no linker of its own."""

    def plan(workload, lane):
        kernels = "plain" if lane.sanitizer == "plain" else "probed"
        return ProbePlan(lane.sanitizer, kernels, workload.program, dumps=True)

    monkeypatch.setattr(targets, "host_target", lambda: "macos-arm64")
    monkeypatch.setattr(compiling, "plan", plan)


@pytest.fixture(scope="module")
def workload(program):
    return Workload("remainder", program, (Call("main"),))


@pytest.fixture(scope="module")
def probed(tmp_path_factory, program):
    instrument = ProbePlan("asan", "probed", program).compile_flags(Path())
    folder = tmp_path_factory.mktemp("probed")
    return support.capture(folder, program, "macos-arm64", "plain", *instrument)[0]


def compile_lane(workload, sanitizer, compile_flags=ON_M4):
    lane = api.Lane(sanitizer=sanitizer, compile_flags=compile_flags)
    return compiling.compile_workload(workload, lane, api.Limits())


def dylib_in(module, path):
    content = module.read_bytes()
    path.write_bytes(content[content.index(b"\xcf\xfa\xed\xfe\x0c\0\0\x01") :])
    return path


def check_imports(path, system):
    """Read without the code under test. `system` is what libSystem exports."""
    file = lief.MachO.parse(str(path))
    dylib = file.at(0)
    loaded = [d.name for d in dylib.libraries if d.command.name == "LOAD_DYLIB"]
    assert loaded == [support.LIBSYSTEM]
    bound = {b.symbol.name: b.library.name if b.library else None for b in dylib.bindings}
    assert bound.keys() >= support.undefined(path) - {"dyld_stub_binder"}
    assert "_ireeharness_load8" in bound
    for name, library in bound.items():
        assert name in (system if library else inspection.PROBE_CALLBACKS), name
    return bound


def test_the_hosts_cpu_is_this_machines_and_a_named_targets_is_fixed(mac, workload):
    def chosen(sanitizer, **lane):
        lane = api.Lane(sanitizer=sanitizer, **lane)
        target = compiling._target(workload, lane, stock=False)
        return flags.choose(workload, lane, workload.program, target.flags)

    # Reports, bundles and triage choose their flags without a target.
    assert chosen("plain") == flags.choose(workload, api.Lane(), workload.program)
    for sanitizer in ("plain", "asan", "tsan"):
        assert "--iree-llvmcpu-target-cpu=host" in chosen(sanitizer)
        named = chosen(sanitizer, target="macos-arm64")
        assert flags.value_of(named, "iree-llvmcpu-target-cpu") == "apple-m1"


def test_both_lanes_share_a_module_that_links_with_an_sdk(
    mac, workload, sdk, monkeypatch, tmp_path
):
    monkeypatch.setenv("IREEHARNESS_LD_SDK", str(sdk))
    asan, tsan = (compile_lane(workload, sanitizer) for sanitizer in ("asan", "tsan"))
    assert (asan.modules, asan.notes, tsan.notes) == (tsan.modules, (), ())
    bound = check_imports(dylib_in(tsan.modules[0], tmp_path / "k"), {"_fmodf", "dyld_stub_binder"})
    assert bound["_fmodf"] == support.LIBSYSTEM


def test_an_object_for_the_default_triple_on_a_mac_links(kernels, sdk, tmp_path):
    """Plain kernels get no triple there, and triage has them linked as a dylib."""
    line = kernels("arm64-apple-darwin24.6.0", "plain").command_line(tmp_path / "out.so")
    link.link(command.parse([str(word) for word in line]), xcode.Choices(sdk))
    assert macho.read(tmp_path / "out.so").platform is MACOS


@pytest.mark.gate
def test_gpt2s_probed_module_links_against_the_real_libsystem(mac, monkeypatch, tmp_path):
    sdk, ld64 = support.real_sdk("macos"), support.from_environment("IREEHARNESS_TEST_LD64")
    # Compiling takes far longer than linking, so lld links the same object on the side.
    both = support.script(
        tmp_path / "ld",
        f'{shlex.join(support.LLD)} "$@" -o {shlex.quote(str(tmp_path / "lld"))} && '
        f'exec {shlex.quote(str(ld64))} "$@"',
    )
    monkeypatch.setenv("IREEHARNESS_LD_SDK", str(sdk))
    monkeypatch.setenv("IREEHARNESS_LD_LINKER", str(both))
    gpt2 = builtins.load("gpt2-tiny", BuiltinOptions(brief=True))
    asan, tsan = (compile_lane(gpt2, sanitizer) for sanitizer in ("asan", "tsan"))
    assert asan.modules == tsan.modules
    system = support.stub_exports(sdk / "usr" / "lib" / "libSystem.tbd")
    for dylib in (dylib_in(asan.modules[-1], tmp_path / "ld64"), tmp_path / "lld"):
        check_imports(dylib, system)


@pytest.mark.parametrize(
    ("name", "other", "with_sdk", "complaint"),
    [
        ("_fmodf", "_fmodX", True, "_fmodX"),
        ("_ireeharness_load8", "_ireeharness_load9", True, "_ireeharness_load9"),
        ("_ireeharness_load8", "_ireeharness_load9", False, "load9, which the probe lacks"),
        ("_ireeharness_load8", "___asan_load8_more", True, "also needs a sanitizer's runtime"),
    ],
)
def test_only_the_probes_own_names_are_left_to_the_loader(
    name, other, with_sdk, complaint, probed, linker, sdk, tmp_path
):
    renamed = probed.object.read_bytes().replace(name.encode(), other.encode())
    (tmp_path / "k.o").write_bytes(renamed)
    line = command.parse(["-o", str(tmp_path / "out.so"), str(tmp_path / "k.o")])
    with pytest.raises(link.LinkFailed, match=complaint):
        link.link(line, xcode.Choices(sdk if with_sdk else None, linker=Path(linker[0])))


def test_a_callback_that_is_bound_to_another_library_is_found_wrong(probed, tmp_path):
    sdk = support.make_sdk(tmp_path, ["_fmodf", "_ireeharness_load8"])
    assert not support.raw_link(probed, tmp_path / "k", "-syslibroot", sdk, "-lSystem").returncode
    to, objects = Destination("arm64", MACOS, "13.0"), [macho.read(probed.object)]
    (problem,) = inspection.problems(macho.read(tmp_path / "k"), objects, to, None)
    assert f"_ireeharness_load8 from {support.LIBSYSTEM}, not from the inserted probe" in problem


def test_a_macs_cpu_is_named_by_sysctl(monkeypatch, tmp_path):
    answer = '[ "$*" = "-n machdep.cpu.brand_string" ] && echo Apple M4 Pro'
    monkeypatch.setattr(machine, "_SYSCTL", support.script(tmp_path / "sysctl", answer))
    monkeypatch.setattr(sys, "platform", "darwin")
    assert machine.cpu.__wrapped__() == ("Apple M4 Pro", "Apple M4 Pro")


def test_an_arm_linux_cpu_is_named_by_its_numbers(monkeypatch, tmp_path):
    core = "processor\t: 0\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU part\t: 0xd49\n\n"
    (tmp_path / "cpuinfo").write_text(core * 2)
    monkeypatch.setattr(machine, "_CPUINFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(sys, "platform", "linux")
    name, fingerprint = machine.cpu.__wrapped__()
    assert (name, fingerprint) == ("CPU implementer 0x41, CPU part 0xd49", "fp asimd 0x41 0xd49")
