"""`--compiler`: stand-ins that pass the work on to the installed compiler, or that crash."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from ireeharness import api
from ireeharness.cli.pasted import Command, translate
from ireeharness.commands import rerun
from ireeharness.commands.stress import campaign
from ireeharness.commands.triage import variations
from ireeharness.commands.triage.evidence import Experiment
from ireeharness.compiler import abilities, own_files
from ireeharness.compiler.compile import compile_program
from ireeharness.compiler.tools import Ability, ReleasedCompiler, own_compiler
from ireeharness.errors import MachineTrouble
from ireeharness.host import releases
from tests.conftest import LINKER

REAL = releases.get().tool("iree-compile")
_SETTINGS = [f"{name}={value}" for name, value in LINKER.items()]
PASS_ON = f'exec env {shlex.join([*_SETTINGS, str(REAL)])} "$@"'
CRASH = "kill -SEGV $$"
PROGRAM = """\
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
VMVX = ["--iree-hal-target-backends=vmvx"]
RUN = ("p.mlir", "--input=4xf32=1", "--expected-output=4xf32=2")

LIBRARY = """
#include <signal.h>
#include <unistd.h>
volatile int broken = BROKEN;
int run(int argc, char **argv) {
  return broken == 2 && argc > 2 ? raise(SIGSEGV) : execv(REAL, argv);
}
"""
MAIN = "int run(int, char **); int main(int argc, char **argv) { return run(argc, argv); }"


@pytest.fixture(autouse=True)
def program(tmp_path):
    (tmp_path / "p.mlir").write_text(PROGRAM)
    return tmp_path / "p.mlir"


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def cc(source, output, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-xc", "-", "-xnone", "-o", output, *flags]
    subprocess.run(command, input=source, text=True, check=True)


def library(folder, broken):
    """Written in place, and with the size and the modification time that it had."""
    target, built = folder / "libIREECompiler.so", folder / "new"
    cc(LIBRARY, built, "-shared", "-fPIC", f"-DBROKEN={1 + broken}", f'-DREAL="{REAL}"')
    before = target.stat() if target.exists() else built.stat()
    target.write_bytes(built.read_bytes())
    os.utime(target, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert target.stat().st_size == before.st_size


@pytest.fixture
def tree(tmp_path):
    """As CMake lays it out, with the library in ../lib."""
    if sys.platform != "linux":
        pytest.skip("the stand-in build is linked as on Linux")
    root = tmp_path / "my build"
    library(root / "lib", broken=False)
    linking = [f"-L{root}/lib", "-lIREECompiler", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib"]
    cc(MAIN, root / "tools" / "iree-compile", *linking)
    return root


def status(program, compiler):
    workload = api.load(program, api.WorkloadOptions(inputs=["4xf32=1"]))
    return api.run(workload, api.Lane(compiler=str(compiler))).status


def test_a_compiler_that_is_replaced_by_a_crashing_one_goes_from_0_to_1(cli, tmp_path):
    script(tmp_path / "iree-compile", PASS_ON)
    passed = cli("run", *RUN, "--compiler", "iree-compile")
    assert (passed.status, passed.lane["lane"]["compiler"]) == (0, f"{tmp_path}/iree-compile")
    script(tmp_path / "iree-compile", CRASH)
    failed = cli("run", *RUN, "--compiler", "iree-compile")
    assert (failed.status, failed.finding["kind"], failed.finding["site"]) == (
        (1, "crash", "compiler")
    )


def test_a_library_that_is_rebuilt_in_place_is_not_answered_from_the_cache(program, tree):
    assert status(program, tree) == "pass"
    library(tree / "lib", broken=True)
    assert status(program, tree) == "fail"


@pytest.mark.gate
def test_an_unchanged_build_is_answered_from_the_cache(cli, tree, tmp_path):
    env = {"IREEHARNESS_CACHE": str(tmp_path / "cache")}
    assert [cli("run", *RUN, f"--compiler={tree}", env=env).status for _ in "12"] == [0, 0]
    assert len(list(tmp_path.glob("cache/*/module/*/module.vmfb"))) == 1


def test_the_fingerprint_follows_what_is_really_loaded(tree, tmp_path, monkeypatch):
    seen = [own_compiler(tree).fingerprint]
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "first"))
    (tmp_path / "first").mkdir()
    assert own_compiler(tree).fingerprint == seen[0]
    library(tmp_path / "other", broken=True)
    (tmp_path / "first/libIREECompiler.so").symlink_to(tmp_path / "other/libIREECompiler.so")
    seen.append(own_compiler(tree).fingerprint)
    shutil.copy(shutil.which("true"), tree / "tools/iree-lld")
    seen.append(own_compiler(tree).fingerprint)
    shutil.copy(shutil.which("false"), tree / "tools/iree-lld")
    seen.append(own_compiler(tree).fingerprint)
    assert len(set(seen)) == 4


def test_a_wrapper_follows_its_target_and_passes_on_its_crash(program, tmp_path):
    wrapper = script(tmp_path / "iree-compile", '"$(dirname "$0")/target" "$@"\nexit $?')
    script(tmp_path / "target", PASS_ON)
    assert status(program, wrapper) == "pass"
    script(tmp_path / "target", CRASH)
    assert status(program, wrapper) == "fail"


@pytest.mark.gate
def test_a_wrapper_that_depends_on_anything_is_run_again_by_each_command(cli, tmp_path):
    script(tmp_path / "cc", f'[ "$1" = - ] && [ -n "$BREAK" ] && {CRASH}\n{PASS_ON}')
    ran = [cli("run", *RUN, "--compiler=cc", env={"BREAK": value}) for value in ("", "yes")]
    assert [one.status for one in ran] == [0, 1]


def test_a_compiler_that_changes_while_it_runs_gives_no_answer(program, tmp_path):
    wrapper = script(tmp_path / "iree-compile", f'[ "$1" = - ] && touch "$0"\n{PASS_ON}')
    with pytest.raises(MachineTrouble, match="was changed during the run"):
        compile_program(own_compiler(wrapper), program, VMVX, api.Limits())


def test_a_build_without_its_library_cannot_be_tested(program, tree):
    (tree / "lib/libIREECompiler.so").unlink()
    assert status(program, tree) == "skip"


def test_a_virtual_environment_stands_for_the_program_in_its_wheel():
    compiler = own_compiler(Path(sysconfig.get_path("scripts")).parent)
    assert (compiler.tool("iree-compile"), compiler.is_wrapper) == (REAL.resolve(), False)
    assert {"libIREECompiler", "iree-lld"} <= {file.stem for file in compiler.files}
    assert all(map(compiler.can, Ability))


def test_abilities_come_from_its_answers(tmp_path):
    old = script(tmp_path / "old", 'echo "  --iree-llvm-target-cpu=<string>"')
    assert not own_compiler(old).can(Ability.LLVMCPU_FLAGS)
    assert own_compiler(script(tmp_path / "broken", CRASH)).can(Ability.LLVMCPU_FLAGS)


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.parametrize("version", [*releases.KNOWN[:17], "3.3.0"])
def test_an_old_release_answers_as_its_version_says(version):
    released = ReleasedCompiler(releases.get(version))
    asked = abilities.ask(released.tool("iree-compile"), released.flags_help())
    expected = set(filter(released.can, Ability)) - {Ability.EDITABLE_FROM_PYTHON}
    # Some imply the features without saying so, and it does no harm to name them.
    assert asked in (expected, expected - {Ability.CPU_IMPLIES_FEATURES})


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("nothing", "does not exist"),
        (".", "There is no iree-compile"),
        ("p.mlir", "not executable"),
    ],
)
def test_a_wrong_path_is_bad_usage(tmp_path, given, cause):
    with pytest.raises(api.UsageError, match=cause):
        own_files.locate(tmp_path / given)


def test_a_compiler_that_would_have_no_part_is_refused(program):
    workload, lane = api.load(program), api.Lane(compiler=str(REAL))
    module = api.load(compile_program(own_compiler(REAL), program, VMVX, api.Limits()))
    for unused in (module, api.load("true", api.WorkloadOptions(arguments=[]))):
        with pytest.raises(api.UsageError, match="would not be tested"):
            api.run(unused, lane)
    with pytest.raises(api.UsageError, match="fixes the compiler"):
        api.bisect(workload, lane, only="compiler")


def test_a_campaign_is_of_the_contents_and_not_of_the_path(program, tree, tmp_path):
    def identify(compiler):
        return campaign.identify(workload, api.Lane(compiler=compiler and str(compiler)), 0)

    workload = api.load(program)
    copy = shutil.copytree(tree, tmp_path / "elsewhere")
    assert identify(None) != identify(tree) == identify(copy)
    library(copy / "lib", broken=True)
    assert identify(tree) != identify(copy)


def test_triage_changes_the_compiler_alone(program):
    lane = api.Lane(compiler="/build/iree-compile", iree="3.12.0")
    (other,) = variations.lanes(Experiment.OTHER_RELEASE, api.load(program), lane, {})
    installed = releases.installed_version()
    assert other == api.Lane(iree=installed, iree_runtime="3.12.0")
    assert variations.release_name(other) == f"the compiler of IREE {installed}"
    assert "--compiler=/build/iree-compile" in rerun.lane_options(lane, api.Limits())


def test_a_pasted_path_is_the_compiler_or_is_said_not_to_be(tmp_path):
    def pasted(*words):
        return translate(words, Command({"--compiler": True, "--iree": True}, 64))

    own = str(script(tmp_path / "iree-compile", 'echo "  --brand-new=<int>"'))
    adopted = pasted(own, "p.mlir", "--brand-new", "4")
    assert {f"--compiler={own}", "--compile-flag=--brand-new=4"} <= set(adopted.arguments)
    assert (adopted.notes, pasted(*adopted.arguments)) == ([], adopted)
    for words in (["/their/build/iree-compile"], ["--iree=3.12.0", own]):
        left = pasted(*words, "p.mlir")
        assert "was not run" in left.notes[0]
        assert not any(word.startswith("--compiler") for word in left.arguments)
    assert pasted(str(REAL), "p.mlir").notes == []


@pytest.mark.gate
def test_a_bundle_says_whose_compiler_it_was_and_holds_no_path(cli, tmp_path_factory):
    root = tmp_path_factory.mktemp("secret place")
    compiler = script(root / "private tree/tools/iree-compile", CRASH)
    verdict = cli("triage", *RUN, f"--compiler={compiler}", "--json=triage.json", json_report=False)
    assert verdict.status == 1
    assert f"use the compiler of IREE {releases.installed_version()}" in verdict.text
    bundle = cli("bundle", "triage.json", f"--output={root}/b.zip").report["bundle"]
    with zipfile.ZipFile(bundle["file"]) as archive:
        texts = {Path(name).name: archive.read(name).decode() for name in archive.namelist()}
    assert [name for name, text in texts.items() if "secret" in text or "private" in text] == []
    assert "the sender's own build of the compiler" in texts["REPORT.md"]
    assert bundle["stock_tools"] is False
    stock = cli("replay", bundle["file"], "--yes")
    assert (stock.status, "a compiler of their own" in stock.text) == (0, True)
    assert cli("replay", bundle["file"], "--yes", f"--compiler={compiler}").status == 1
