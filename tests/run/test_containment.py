import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

HAZARDS = Path(__file__).parent / "hazards.mlir"
SPIN = [HAZARDS, "--function=spin", "--input=4"]


def after_two_steps(tmp_path, call):
    steps = '[[calls]]\nfunction = "fine"\nrole = "step"\ninputs = ["f32=2"]\nrepeat = 2'
    (tmp_path / "w.toml").write_text(f"program = '{HAZARDS}'\n{steps}\n[[calls]]\n{call}")
    return tmp_path / "w.toml"


def test_a_crash_keeps_the_finished_steps_and_every_stack(cli, tmp_path):
    call = 'function = "pick"\ninputs = ["4xf32=1", "i64=1000000000000"]'
    ran = cli("run", after_two_steps(tmp_path, call), "--workers=2")
    found = ran.finding
    assert (ran.status, ran.lane["losses"], found["step"]) == (1, [2, 2], "call 3 (pick)")
    assert (found["kind"], found["signal"], found["site"]) == ("crash", "SIGSEGV", "kernel")
    assert found["thread"].startswith("iree-worker")
    assert found["address"] > 0
    assert found["source"].endswith("hazards.mlir:11")
    assert sum(bool(stack["frames"]) for stack in found["stacks"]) >= 3


@pytest.mark.parametrize(
    "lane",
    ["--engine=wheel", "--engine=tool", "--no-probe", "--sanitizer=asan", "--sanitizer=tsan"],
)
def test_a_worker_that_overflows_its_stack(cli, case, lane):
    ran = cli("run", *case("argsort-raised-stack-limit", None), lane)
    found = ran.finding
    assert (ran.status, found["kind"], found["site"]) == (1, "stack-overflow", "kernel")
    assert found["details"]["stack_needed"] > 160_000 > found["details"]["stack_size"]


def test_a_compiler_crash(cli, case):
    ran = cli("run", *case("forall-compiler-crash", None))
    assert (ran.status, ran.finding["kind"], ran.finding["step"]) == (1, "crash", "compile")
    assert "mlir::" in ran.finding["signature"]


@pytest.mark.network
@pytest.mark.parametrize(
    ("name", "kind"), [("empty-concat-hang", "hang"), ("slice-then-reverse", "wrong-result")]
)
def test_faults_of_other_releases(cli, case, name, kind):
    ran = cli("run", *case(name))
    assert (ran.status, ran.finding["kind"]) == (1, kind)
    if kind == "hang":
        functions = [f.get("function", "") for s in ran.finding["stacks"] for f in s["frames"]]
        assert any(function.startswith("iree_task_worker") for function in functions)
    assert cli("run", *case(name, None)).status == 0


def test_a_busy_call_hangs_at_the_timeout_and_a_short_one_does_not(cli):
    ran = cli("run", *SPIN, "--timeout=1")
    assert (ran.status, ran.finding["kind"], ran.finding["step"]) == (1, "hang", "call 1 (spin)")
    assert ran.finding["stacks"]
    assert cli("run", HAZARDS, "--function=spin", "--input=5", "--timeout=5").status == 0


@pytest.mark.parametrize(("count", "limit"), [(500_000_000, "300MiB"), (10**12, "8GiB")])
def test_too_much_memory_is_a_finding_with_both_figures(cli, count, limit):
    ran = cli("run", HAZARDS, "--function=fill", f"--input={count}", f"--memory-limit={limit}")
    assert (ran.status, ran.finding["kind"]) == (1, "memory-limit")
    assert ran.finding["details"]["needed"] >= count * 4 > ran.finding["details"]["limit"]
    assert (
        cli("run", HAZARDS, "--function=fill", "--input=9", f"--memory-limit={limit}").status == 0
    )


def test_a_static_need_is_refused_before_running(cli, tmp_path):
    (tmp_path / "p.mlir").write_text("func.func @main(%x: tensor<?xf32>) { return }")
    ran = cli("run", "p.mlir", "--input=200000000000xf32=1")
    assert (ran.finding["step"], "800.0 GB" in ran.stdout) == ("before running", True)


def test_the_user_s_own_program(cli):
    assert "hello; $HOME" in cli("run", "--", "echo", "hello; $HOME").stdout
    ran = cli("run", "--", "sh", "-c", "exit 3")
    assert (ran.status, ran.finding["kind"], ran.lane["engine"]) == (1, "error", "program")
    assert cli("run", "--", "sh", "-c", "kill -SEGV $$").finding["signal"] == "SIGSEGV"


def start(*arguments):
    argv = [sys.executable, "-m", "ireeharness", *map(str, arguments)]
    env = {**os.environ, "PYTHONUNBUFFERED": "1"}
    return subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env=env)


def test_ctrl_c_keeps_the_finished_steps(tmp_path):
    workload = after_two_steps(tmp_path, 'function = "spin"\ninputs = [4]')
    with start("run", workload, "--json", tmp_path / "r.json") as harness:
        assert [harness.stdout.readline().split()[1] for _ in range(2)] == ["1", "2"]
        harness.send_signal(signal.SIGINT)
        assert harness.wait() == 130
    assert '"interrupted": true' in (report := (tmp_path / "r.json").read_text())
    assert '"status": "skip"' in report
    assert '"losses":[2.0,2.0]' in "".join(report.split())


def test_no_descendant_outlives_a_killed_harness():
    with start("run", "--", "sh", "-c", "sleep 600 & sleep 600") as harness:
        family = []
        while sum(process.name() == "sleep" for process in family) < 2:
            assert harness.poll() is None
            time.sleep(0.1)
            family = psutil.Process(harness.pid).children(recursive=True)
        harness.kill()
    _, alive = psutil.wait_procs(family, timeout=5)
    assert [p for p in alive if p.status() != psutil.STATUS_ZOMBIE] == []
