"""The sentinel as Darwin builds it, following frame pointers, in real programs that crash."""

import os
import platform
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from ireeharness import locations
from ireeharness.diagnostics import dump
from ireeharness.host import sentinel
from ireeharness.toolchain import build
from tests.apple.support import on_path

pytestmark = pytest.mark.gate

CALLERS = ["middle", "outer", "main"]
# As Apple's compiler does: a leaf has no frame on arm64, where system code also signs its returns.
LIKE_DARWIN = {
    "arm64": ["-momit-leaf-frame-pointer", "-mbranch-protection=pac-ret"],
    "x86_64": ["-mno-omit-leaf-frame-pointer", "-O0"],
}


@pytest.fixture(scope="module", params=["native", "qemu"])
def crash(request, tmp_path_factory):
    folder, compiler, launcher, toolchain = tmp_path_factory.mktemp("stacks"), "cc", [], None
    machine = "x86_64" if platform.machine() == "x86_64" else "arm64"
    if request.param == "qemu":
        compiler, machine = on_path("aarch64-linux-gnu-gcc"), "arm64"
        launcher = [on_path("qemu-aarch64-static"), "-L", "/usr/aarch64-linux-gnu"]
        toolchain = locations.sources() / "toolchains" / "linux-arm64.cmake"
    library = build.product(
        *("sentinel", "ireeharness_sentinel", locations.library("sentinel").name, "plain", None),
        platform=toolchain,
        definitions={"IREEHARNESS_WALK_FRAMES": "ON"},
    )
    source, program = Path(__file__).with_name("stacks.c"), folder / "stacks"
    flags = ["-O1", "-pthread", "-fno-omit-frame-pointer", *LIKE_DARWIN[machine]]
    subprocess.run([compiler, *flags, source, "-o", program], check=True)

    def run(how):
        (file := folder / "dump").unlink(missing_ok=True)
        done = subprocess.run(
            [*launcher, program, how],
            env=os.environ | sentinel.environment(program, file, sentinel=library),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
            capture_output=True,
        )
        found = dump.read(file)
        assert done.returncode == (-found.signal if found else 0)
        return found

    run.has_link_register = machine == "arm64"
    return run


def names(stack):
    return [frame.function for frame in stack.frames]


def test_a_correct_program_leaves_no_dump(crash):
    assert crash("nothing") is None


@pytest.mark.parametrize(("how", "top"), [("leaf", "leaf"), ("after a call", "after_a_call")])
def test_each_caller_is_there_once(crash, how, top):
    found = crash(how)
    assert (found.signal, found.address) == (signal.SIGSEGV, 0)
    assert names(found.stacks[0])[:4] == [top, *CALLERS]


def test_the_other_threads_are_walked_too(crash):
    faulting, *_qemus, other = (names(stack) for stack in crash("threads").stacks)
    assert faulting[:4] == ["after_a_call", *CALLERS]
    assert "other_thread" in other[:3]


@pytest.mark.parametrize(
    ("how", "top"), [("unmapped", "with_callers_frame"), ("loop", "in_a_loop")]
)
def test_a_wrecked_chain_keeps_the_frames_above_it(crash, how, top):
    found = crash(how)
    assert (names(found.stacks[0]), found.address) == ([top, "middle"], 0)


def test_a_stack_that_has_overflowed_is_walked(crash):
    found = crash("overflow")
    assert found.overflow
    assert names(found.stacks[0])[1:].count("recurse") > 90


def test_a_call_through_null_shows_who_made_it(crash):
    callers = CALLERS if crash.has_link_register else CALLERS[1:]
    assert names(crash("null").stacks[0])[: len(callers) + 1] == [None, *callers]


def test_anonymous_code_is_listed_and_walked_through(crash):
    found = crash("anonymous")
    callers = ["call_anonymous_code"] * crash.has_link_register + CALLERS
    assert found.in_loaded_code == (found.stacks[0].title,)
    assert names(found.stacks[0])[: len(callers) + 1] == [None, *callers]
