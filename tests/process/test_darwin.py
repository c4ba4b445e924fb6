"""What Darwin does otherwise, put in the place of this machine's ways."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from ireeharness import api, locations
from ireeharness.host import sentinel, threads, watchdog
from ireeharness.host.child import Child, run
from tests.apple.support import from_environment, on_path

FENCE = locations.PACKAGE / "commands" / "doctor" / "programs" / "fence.mlir"
SLEEPER, SPINNER = ["sleep", "60"], ["sh", "-c", "while :; do :; done"]


@pytest.mark.usefixtures("darwins_psutil")
def test_a_sleeper_is_told_from_a_spinner_and_from_a_stopped_child(until):
    with Child(SLEEPER) as sleeper, Child(SPINNER) as spinner:
        until(sleeper.is_asleep)
        assert sleeper.wanted_cores() == 0
        until(lambda: not spinner.is_asleep())
        os.kill(sleeper.pid, signal.SIGSTOP)
        until(sleeper.wanted_cores)
        assert not sleeper.is_asleep()


@pytest.mark.usefixtures("darwins_psutil")
def test_a_thread_that_waits_for_a_core_is_awake(monkeypatch):
    """It uses no CPU, so only the system's count shows it."""
    number = ctypes.c_int

    @ctypes.CFUNCTYPE(number, number, number, ctypes.c_uint64, ctypes.c_void_p, number)
    def proc_pidinfo(pid, flavor, _argument, buffer, size):
        if (pid, flavor, size) == (child.pid, 4, 96):
            ctypes.memmove(buffer + 48, (number * 12)(*[0] * 9, 7, 1, 31), 48)
        return size

    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(proc_pidinfo=proc_pidinfo))
    with Child(SLEEPER) as child:
        assert threads.awake([psutil.Process(child.pid)]) == 1
        assert not child.is_asleep()


@pytest.mark.parametrize("machine", ["this", pytest.param("arm64", marks=pytest.mark.gate)])
@pytest.mark.usefixtures("darwins_psutil")
def test_a_deadlock_in_iree_is_found_without_a_timeout(monkeypatch, machine):
    monkeypatch.setattr(watchdog, "IDLE_SECONDS", 1.5)
    monkeypatch.setattr(watchdog, "_SCAN_SECONDS", 120.0 if machine == "this" else 3.0)
    lane = api.Lane()
    if machine == "arm64":
        tool, qemu = from_environment("IREEHARNESS_TEST_ARM64_TOOL"), on_path("qemu-aarch64-static")
        lane = api.Lane(runtime=str(tool), target="linux-arm64", launcher=(qemu,))

    def findings(signalled):
        workload = api.load(FENCE, api.WorkloadOptions(inputs=(str(signalled),)))
        return api.run(workload, lane).lanes[0].findings

    assert findings(signalled=1) == []
    assert [(f.kind, f.details["stopped"]) for f in findings(signalled=0)] == [("hang", "idle")]


@pytest.mark.skipif(sys.platform != "linux", reason="it stands in for a Mac")
def test_where_our_libraries_abort_system_programs_none_gets_them(monkeypatch, tmp_path):
    (script := tmp_path / "script").write_text("#!/bin/sh\n")
    own = shutil.copy("/usr/bin/env", tmp_path)

    def passed_on(program):
        (stacks := tmp_path / "stacks").unlink(missing_ok=True)
        listing = run([own], env=sentinel.environment(program, stacks)).output
        return stacks.exists(), "libireeharness_sentinel" in listing

    assert passed_on(own) == passed_on(script) == (True, True)
    monkeypatch.setattr(sentinel, "_abort_system_programs", lambda: True)
    assert passed_on(own) == (True, False)
    assert passed_on(script) == passed_on("/usr/bin/env") == (False, False)
    assert passed_on(sys.executable) == passed_on(os.path.realpath(sys.executable)) == (True, True)


def test_a_lane_says_so_if_our_libraries_were_kept_out(cli, tmp_path):
    def notes(*flags):
        argv = ["cc", *flags, "-xc", "-", "-o", tmp_path / "app"]
        if subprocess.run(argv, input=b"int main() {}", capture_output=True).returncode:
            pytest.skip("this system links nothing statically")
        return str(cli("run", "--", tmp_path / "app").lane["notes"])

    assert "did not load our libraries" not in notes()
    assert "did not load our libraries" in notes("-static")
