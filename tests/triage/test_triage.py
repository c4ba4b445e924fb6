import json
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from ireeharness.commands.triage.discovery import longer_timeout
from ireeharness.engines.base import Trial
from ireeharness.engines.chaos.perturbation import Perturbation
from ireeharness.results import Lane
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.statistics import rate_below
from ireeharness.trials.summary import blank_result
from tests.races.known import ONE_WORKER, options_to_avoid

TESTS = Path(__file__).parent.parent
CASES = tomllib.loads((TESTS / "cases" / "cases.toml").read_text())
COUNTER = TESTS / "run" / "counter.toml"

# Those that need their own download, 4 GiB for each trial or a long search stay out of .ci/run.
SLOW = {"fill-past-4gib", "vmvx-sub-fold", "slice-then-reverse"}
IN_THE_GATE = {"float-to-int-overflow"}


def marked(name, slow):
    return pytest.param(
        name, marks=[pytest.mark.network, pytest.mark.slow if slow else pytest.mark.gate]
    )


@pytest.mark.parametrize("name", [marked(n, n in SLOW) for n, c in CASES.items() if "bad" in c])
def test_a_fault_gets_its_layer_and_kind(cli, case, name):
    arguments = case(name, expected=name != "suffix-scan")
    ran = cli("triage", *arguments)
    verdict = ran.report["verdict"]
    assert verdict["layer"] in CASES[name]["layers"], ran.stdout
    assert (ran.status, verdict["kind"]) == (1, CASES[name]["kind"]), ran.stdout
    blamed = (verdict.get("culprit") or {}).get("flags", ())
    assert [flag for flag in blamed if flag not in " ".join(map(str, arguments))] == []


@pytest.mark.parametrize(
    "name", [marked(n, n not in IN_THE_GATE) for n, c in CASES.items() if "good" in c]
)
def test_a_good_release_gets_none(cli, case, name):
    options = ["--budget=60" if name in IN_THE_GATE else "--budget=600"]
    options += options_to_avoid(CASES[name]["good"])
    ran = cli("triage", *case(name, "good"), *options)
    assert (ran.status, ran.report["verdict"]["layer"]) == (0, "none"), ran.stdout
    if "bad" not in CASES[name]:
        assert "which is no fault" in " ".join(ran.report["notes"])


INJECTED = {
    "drop": "scheduler",
    "repeat": "scheduler",
    "worker-crash": "scheduler",
    "kernel-crash": "kernel",
}


@pytest.mark.parametrize(
    ("workload", "fault"),
    [
        *(pytest.param("gpt2-tiny", fault, marks=pytest.mark.slow) for fault in INJECTED),
        # Each of its submissions has one workgroup, so a repeat would pass for another submission.
        pytest.param("counter", "drop", marks=pytest.mark.slow),
        pytest.param("counter", "worker-crash", marks=pytest.mark.slow),
        pytest.param("counter", "kernel-crash", marks=pytest.mark.slow),
    ],
)
def test_an_injected_fault(cli, inject, tmp_path, workload, fault):
    if workload == "counter":  # less its last call, whose shared buffer is an experiment of its own
        text = COUNTER.read_text().rpartition("[[calls]]")[0]
        workload = tmp_path / "w.toml"
        workload.write_text(text.replace("counter.mlir", str(COUNTER.with_suffix(".mlir"))))
    ran = cli("triage", workload, env=inject(fault, 100))
    assert (ran.status, ran.report["verdict"]["layer"]) == (1, INJECTED[fault]), ran.stdout


@pytest.mark.gate
def test_a_correct_program_gets_none_with_a_bound(cli):
    ran = cli("triage", COUNTER, ONE_WORKER, "--budget=45")
    verdict = ran.report["verdict"]
    assert (ran.status, verdict["layer"], verdict["kind"]) == (0, "none", None)
    (unaided,) = (e for e in verdict["evidence"] if e["experiment"] == "stress, unaided")
    assert verdict["failure_rate_below"] == rate_below(unaided["trials"]) < 0.05
    assert 0 < verdict["sites"]["held"] <= verdict["sites"]["executed"]
    assert any("--runtime" in line for line in verdict["not_checked"])


@pytest.mark.gate
def test_a_call_that_only_outlasts_the_timeout_is_slow_not_hung(cli):
    spin = [TESTS / "run" / "hazards.mlir", "--function=spin", "--input=40000001"]
    ran = cli("triage", *spin, ONE_WORKER, "--timeout=0.02", "--budget=20")
    assert ran.report["verdict"]["layer"] == "none", ran.stdout
    assert "outlasts --timeout" in " ".join(ran.report["notes"])


@pytest.mark.parametrize(
    ("calls", "limit", "longer"),
    [([1, 5], 6, 60), ([0.1], 0.1, 20), ([2, 2, 2], 6, None), ([], 6, None), ([5], None, None)],
)
def test_a_timeout_that_one_call_only_just_keeps_is_lengthened(calls, limit, longer):
    trial = Trial(Perturbation(0), seconds=dict(enumerate(calls)))
    assert longer_timeout(LaneRun(blank_result(Lane()), trial=trial), limit) == longer


def test_a_wrong_expectation_is_not_iree_s_fault(cli):
    call = ["--function=double", "--input=2xf32=1,2", "--expected-output=2xf32=2,5"]
    ran = cli("triage", COUNTER.with_suffix(".mlir"), *call)
    assert (ran.status, ran.report["verdict"]["layer"]) == (1, "input")


def test_a_stack_overflow_comes_with_its_dispatch_and_a_workaround(cli, case):
    ran = cli("triage", *case("argsort-raised-stack-limit", None), "--html=page.html")
    verdict = ran.report["verdict"]
    assert (verdict["layer"], verdict["kind"]) == ("kernel", "stack-overflow")
    assert "sort" in verdict["dispatch"]
    assert "--task_worker_stack_size" in verdict["workaround"]


@pytest.mark.parametrize(
    ("sleeps_from", "status"), [(0, 125), pytest.param(1, 0, marks=pytest.mark.gate)]
)
def test_the_budget_bounds_a_jax_file(cli, tmp_path, sleeps_from, status):
    """It is imported once to be traced, and again as the reference."""
    (tmp_path / "slow.py").write_text(
        "import glob, tempfile, time\n"
        f"time.sleep(300 if len(glob.glob('import*')) >= {sleeps_from} else 0)\n"
        "tempfile.mkstemp(prefix='import', dir='.')\n"
        "def double(x): return x + x\n"
    )
    began = time.monotonic()
    budget = f"--budget={30 if sleeps_from else 2}"
    ran = cli("triage", "slow.py:double", "--input=2xf32=1", ONE_WORKER, budget)
    assert time.monotonic() - began < 200
    assert ran.status == status, ran.text
    assert "did not finish in the time" in " ".join(ran.text.split())


def test_a_lane_that_cannot_run_gets_no_verdict(cli):
    ran = cli("triage", COUNTER, "--target=linux-arm64")
    assert (ran.status, "verdict" in ran.report) == (125, False)


def test_ctrl_c_still_writes_the_reports(tmp_path, until):
    def has_a_worker(process):
        with suppress(psutil.Error):  # the compiler comes and goes
            return any("engines.worker" in " ".join(c.cmdline()) for c in process.children())

    spin = [TESTS / "run" / "hazards.mlir", "--function=spin", "--input=4"]
    reports = ["--json", tmp_path / "r.json", "--html", tmp_path / "r.html"]
    with subprocess.Popen([sys.executable, "-m", "ireeharness", "triage", *spin, *reports]) as run:
        until(lambda: has_a_worker(psutil.Process(run.pid)) or run.poll() is not None)
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
    assert json.loads((tmp_path / "r.json").read_text())["interrupted"]
    assert (tmp_path / "r.html").exists()
