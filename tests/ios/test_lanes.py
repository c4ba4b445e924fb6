"""What the lanes find in the stand-in simulator."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.ios.conftest import MINE

HERE = Path(__file__).parent
DOUBLE = [HERE / "double.mlir", "--input=4xf32=1,2,3,4"]
ENDLESS = [HERE / "collatz.mlir", "--input=0"]
OVERFLOW = [
    HERE.parent / "cases" / "argsort-raised-stack-limit.mlir",
    "--input=40000xi32=-1",
    "--compile-flag=--iree-llvmcpu-stack-allocation-limit=262144",
    "--driver=local-task",
    "--workers=1",
]


def report(*functions, **more):
    """The stacks of an `.ips` file. `None` is code in no image, as an embedded kernel is."""
    frames = [
        {"symbol": name, "imageIndex": 0} if name else {"imageOffset": 1 << 32, "imageIndex": 1}
        for name in functions
    ]
    main = {"queue": "com.apple.main-thread", "frames": [{"symbol": "main", "imageIndex": 0}]}
    worker = {"name": "iree-worker-0", "triggered": True, "frames": frames}
    images = [{"name": "iree-run-module"}, {"source": "A", "base": 0}]
    return {"faultingThread": 1, "threads": [main, worker], "usedImages": images, **more}


IN_STACK_GUARD = report(
    None,
    "iree_elf_call_i_ppp",
    "iree_task_worker_main",
    exception={"subtype": "KERN_PROTECTION_FAILURE at 0x000000016b5e7000"},
    vmRegionInfo="0x16b5e7000 is in 0x16b5e4000-0x16b5e8000;\n"
    "      Stack                       16b55c000-16b5e4000    [  544K] rw-/rwx SM=PRV  thread 2\n"
    "--->  STACK GUARD                 16b5e4000-16b5e8000    [   16K] ---/rwx SM=NUL  thread 1\n"
    "      Stack                       16b5e8000-16b608000    [  128K] rw-/rwx SM=PRV  thread 1",
)


@pytest.mark.gate
def test_a_pass_executes_the_arm64_module(mac, arm64):
    mac.run(*DOUBLE, *arm64, "--expected-output=4xf32=2,4,6,8", "--collect=out", status=0)
    lanes = mac.report["lanes"]
    assert [(lane["driver"], lane["status"]) for lane in lanes] == [
        (driver, "pass") for driver in ("local-sync", "local-task", "vmvx")
    ]
    assert lanes[0]["lane"]["target"] == "ios-simulator-arm64"
    assert (mac.folder / "out/2-local-task/outputs.txt").read_text() == "4xf32=2 4 6 8\n"
    assert mac.verbs == ["list", "create", "bootstatus", *["spawn"] * 3, "shutdown", "delete"]
    assert mac.devices == {"My iPhone": "Shutdown"}


@pytest.mark.gate
def test_a_crash_is_explained_by_its_own_report(mac, arm64):
    mac.set(report=IN_STACK_GUARD)
    reports = mac.folder / "Library/Logs/DiagnosticReports"
    reports.mkdir(parents=True)
    stranger = reports / "iree-run-module-2001-01-01-000000.ips"
    stranger.write_text(
        '{}\n{"captureTime": "2099-01-01 00:00:00.0 +0000", "procName": "iree-run-module", '
        '"pid": 1, "exception": {"type": "EXC_CRASH"}}'
    )
    future = stranger.stat().st_mtime + 3600
    os.utime(stranger, (future, future))

    mac.run(*OVERFLOW, *arm64, "--collect=out", status=1)
    (finding,) = mac.report["lanes"][0]["findings"]
    assert (finding["kind"], finding["site"]) == ("stack-overflow", "kernel")
    assert (finding["signal"], finding["thread"]) == ("SIGSEGV", "iree-worker-0")
    assert finding["details"]["stack_size"] == 128 << 10
    (collected,) = mac.folder.glob("out/*/*.ips")
    assert collected.name != stranger.name
    assert collected.read_bytes() == (reports / collected.name).read_bytes()
    assert "EXC_BAD_ACCESS" in (mac.folder / finding["log"]).read_text()
    assert mac.devices == {"My iPhone": "Shutdown"}

    mac.run(*OVERFLOW, "--engine=tool", command="run", status=1)
    on_linux = mac.report["lanes"][0]["findings"][0]
    assert (on_linux["kind"], on_linux["site"]) == (finding["kind"], finding["site"])


@pytest.mark.parametrize("runtime", ["portable", pytest.param("arm64", marks=pytest.mark.gate)])
def test_a_hang_has_stacks_and_leaves_nothing_running(runtime, mac, request):
    options = request.getfixturevalue(runtime)
    options += ["--driver=local-task"] * (runtime == "arm64")
    mac.boot_mine()  # so that no shutdown does the harness's work
    mac.set(report=report("iree_vm_bytecode_dispatch"))
    mac.run(*ENDLESS, *options, "--timeout=1", status=1)
    (finding,) = mac.report["lanes"][0]["findings"]
    assert finding["kind"] == "hang"
    assert "iree_vm_bytecode_dispatch" in str(finding["stacks"])
    assert not any(stack["faulting"] for stack in finding["stacks"])
    assert len(mac.state["pids"]) == 1
    assert not mac.running


@pytest.mark.gate
def test_busy_work_and_a_slow_start_are_not_hangs(mac, portable):
    """simctl itself sleeps throughout, for longer than a program may be idle."""
    mac.set(spawn_seconds=5, report=report("iree_vm_bytecode_dispatch"))
    mac.run(*ENDLESS, *portable, "--timeout=5", status=1)
    assert mac.report["lanes"][0]["findings"][0]["details"]["stopped"] == "timeout"


def test_trials(mac, portable):
    mac.run(*DOUBLE, *portable, "--trials=3", status=0)
    assert (mac.report["lanes"][0]["trials"], mac.verbs.count("spawn")) == (3, 4)


def test_a_fault_of_the_first_trial_alone_is_kept(mac):
    source = f"""int main() {{
      if (fopen("{mac.folder}/seen", "r")) return 0;
      return fopen("{mac.folder}/seen", "w") ? 3 : 4;
    }}"""
    mac.run("--trials=3", "--", build(mac.folder, source), status=1)
    (lane,) = mac.report["lanes"]
    assert (lane["failures"], lane["trials"]) == (1, 4)


@pytest.mark.gate
def test_triage_gives_the_verdict_that_it_gives_on_linux(mac, arm64):
    mac.set(report=IN_STACK_GUARD)
    mac.run(*OVERFLOW, *arm64, "--triage", status=1)
    verdict = mac.report["verdict"]
    assert mac.devices == {"My iPhone": "Shutdown"}
    mac.run(*OVERFLOW, command="triage", status=1)
    on_linux = mac.report["verdict"]
    assert (verdict["layer"], verdict["kind"]) == (on_linux["layer"], "stack-overflow")


def test_a_wrong_result_is_a_finding(mac, portable):
    mac.run(*DOUBLE, *portable, "--expected-output=4xf32=2,4,6,9", status=1)
    assert mac.report["lanes"][0]["findings"][0]["kind"] == "wrong-result"


def build(folder, source, *flags):
    (folder / "app.c").write_text(f"#include <stdio.h>\n#include <stdlib.h>\n{source}\n")
    subprocess.run(["cc", "-g", *flags, "app.c", "-o", "app"], cwd=folder, check=True)
    return folder / "app"


@pytest.mark.gate
def test_a_sanitizers_log_is_read_and_collected(mac):
    source = "int main(int n, char** v) { volatile char* p = malloc(2); return p[n] * 0; }"
    app = build(mac.folder, source, "-fsanitize=address")
    mac.environment["ASAN_OPTIONS"] = "detect_leaks=0"
    mac.run("--", app, status=0)
    mac.run("--collect=out", "--", app, "one too far", status=1)
    (finding,) = mac.report["lanes"][0]["findings"]
    assert finding["kind"] == "out-of-bounds"
    assert "heap-buffer-overflow" in (mac.folder / finding["log"]).read_text()


def test_the_programs_memory_counts_though_it_is_not_our_child(mac):
    source = "int main() { for (int i = 0; i < 1 << 17; i++) *(volatile char*)malloc(4096) = 1;"
    app = build(mac.folder, f"#include <unistd.h>\n{source} sleep(20); }}")
    mac.run("--memory-limit=100MB", "--", app, status=1)
    assert mac.report["lanes"][0]["findings"][0]["kind"] == "memory-limit"


def test_the_loaders_abort_is_not_a_crash_of_iree(mac):
    source = """int main() {
      fputs("dyld[7]: Library not loaded: @rpath/libclang_rt.tsan_iossim_dynamic.dylib\\n", stderr);
      return fputs("", stdout) < 0 ? puts("expected_output") : (abort(), 0);
    }"""
    output = mac.run(*DOUBLE, "--driver=vmvx", "--runtime", build(mac.folder, source), status=125)
    assert "Library not loaded" in output


def test_simctl_as_the_launcher_of_run(mac, portable):
    launcher = f"--launcher=xcrun simctl spawn {MINE}"
    assert "not booted" in mac.run(*DOUBLE, *portable, launcher, command="run", status=125)
    mac.boot_mine()
    mac.run(*DOUBLE, *portable, launcher, command="run", status=0)


@pytest.mark.gate
def test_qemu_as_the_launcher_of_run(mac, emulator, arm64_tool):
    lane = ["--launcher", shlex.join(emulator), "--runtime", arm64_tool, "--target=linux-arm64"]
    mac.run(*DOUBLE, *lane, command="run", status=0)
    assert mac.report["lanes"][0]["outputs"] == ["4xf32=2 4 6 8"]
    mac.run(*OVERFLOW, *lane, command="run", status=1)
    assert mac.report["lanes"][0]["findings"][0]["signal"] == "SIGSEGV"
