"""A hold brings out a real race, and never breaks the runtime that the race was planted in."""

import shlex
import shutil
import subprocess

import pytest

from ireeharness import api
from ireeharness.engines.base import Runner
from ireeharness.workload import values
from tests.races import known, planting
from tests.races.planting import RACES, WORKLOAD, site

SITE = site(RACES["worker-hang"])
gate = pytest.mark.gate


def stress(cli, *arguments, trials=20, **how):
    ran = cli("stress", f"--trials={trials}", *arguments, **how)
    assert (ran.status, ran.lane["trials"]) == (int(ran.lane["failures"] > 0), trials), ran.text
    return ran


def assert_fails_often(cli, *arguments, **how):
    """On a loaded machine, most of 20 trials can go to finding the style of hold that works."""
    if stress(cli, *arguments, **how).lane["failures"] < 3:
        ran = stress(cli, *arguments, trials=60, **how)
        assert ran.lane["failures"] >= 9, ran.text


def assert_passes(cli, *arguments):
    known.assert_passes(lambda: stress(cli, *arguments))


@pytest.fixture(scope="module")
def guarded(stock, tmp_path_factory):
    def build(*flags):
        program = tmp_path_factory.mktemp("guarded") / "guarded"
        compiler = shutil.which("cc") or pytest.skip("no C compiler")
        command = [compiler, "-O1", "-g", "-pthread", *flags, planting.HERE / "guarded.c"]
        if subprocess.run([*command, "-o", program]).returncode:
            pytest.skip(f"the C compiler cannot build with {flags}")
        return program

    return build


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "worker-crash" else gate) for name in RACES]
)
def test_a_hold_shows_the_race_and_leaves_the_stock_binary_alone(cli, stock, racy, name):
    """The rates that the project aims at are for an idle machine: see benchmarks/races.py."""
    held = [*WORKLOAD, f"--hold={site(RACES[name])}"]
    assert_fails_often(cli, *held, f"--runtime={racy(name)}")
    assert_passes(cli, *held, f"--runtime={stock}")


@gate
def test_the_released_runtime_s_own_race_takes_both_of_its_holds(cli, stock):
    held = [*WORKLOAD, f"--runtime={stock}"]
    assert_fails_often(cli, *held, *(f"--hold={one}" for one in known.LOST_WAKE_UP))
    for one in known.LOST_WAKE_UP:
        assert_passes(cli, *held, f"--hold={one}")


@gate
def test_the_released_runtime_hangs_at_teardown_under_two_holds(cli, stock):
    held = [*WORKLOAD, f"--runtime={stock}", *(f"--hold={one}" for one in known.UNRELEASED_SLOT)]
    ran = cli("stress", *held, "--duration=200", "--fail-fast")
    assert (ran.finding["kind"], "iree_hal_task_device_destroy" in ran.stdout) == ("hang", True)


@gate
def test_a_hold_works_in_the_stripped_module(cli, racy_module):
    held = [*WORKLOAD, f"--hold={site(planting.IN_MODULE)}"]
    assert_fails_often(cli, *held, env=racy_module)
    assert_passes(cli, *held)


@gate
def test_a_hold_works_on_arm64(cli, arm64, tmp_path):
    tool, options = arm64
    copy = planting.plant(tool, tmp_path / "racy", **planting.IN_ARM64)
    held = [*WORKLOAD, *options, f"--hold={site(planting.IN_ARM64)}"]
    assert_fails_often(cli, *held, f"--runtime={copy}")
    assert_passes(cli, *held, f"--runtime={tool}")


@pytest.mark.gate
def test_a_user_s_executable_gets_its_line_whatever_it_does_with_signals(cli, guarded):
    program = guarded()
    ran = cli("stress", "--hold=all", "--trials=60", "--", program, "racy")
    window = ran.report["stress"]["window"]
    lines = (planting.HERE / "guarded.c").read_text().splitlines()
    assert lines[int(window["source"].rpartition(":")[2]) - 1].endswith("// the window"), ran.text
    assert cli(*shlex.split(ran.report["stress"]["retry_command"])[1:]).status == 1
    correct = cli("stress", "--hold=all", "--trials=30", "--", program)
    assert (correct.status, correct.report["stress"]["sites"]["held"] > 0) == (0, True)


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
@pytest.mark.gate
def test_a_sweep_leaves_a_sanitizer_s_own_code_alone(cli, guarded, sanitizer):
    ran = cli("stress", "--hold=all", "--trials=12", "--", guarded(f"-fsanitize={sanitizer}"))
    assert (ran.status, ran.report["stress"]["sites"]["held"] > 0) == (0, True), ran.text


def test_a_program_that_holds_cannot_reach_is_told_so(cli, guarded):
    program = guarded("-static")
    assert cli("stress", "--hold=all", "--trials=3", "--", program).status == 125
    ran = cli("stress", "--trials=100", "--", program)
    assert (ran.status, "No trial had holds" in ran.stdout) == (0, True)


@pytest.mark.parametrize(
    ("function", "reached"),
    [("iree_task_executor_create", True), ("iree_hal_task_device_trim", False)],
)
def test_a_pass_says_if_no_thread_came_to_the_site(cli, stock, function, reached):
    ran = cli("run", *WORKLOAD, f"--runtime={stock}", f"--hold={function}")
    assert (ran.status, "No thread was held" in ran.stdout) == (0, not reached)


def test_a_held_run_keeps_its_timeline(cli, stock):
    ran = cli("run", *WORKLOAD, f"--runtime={stock}", "--hold=iree_task_executor_create")
    assert ran.lane["timeline"]
    assert [hold["site"] for hold in ran.lane["holds"]] == ["iree_task_executor_create+0x0"]


def test_a_wrong_result_before_the_first_hold_is_not_dropped(stock, monkeypatch):
    def first_is_odd(self, *arguments, trial=Runner.trial, **how):
        made.append(trial(self, *arguments, **how))
        if len(made) == 1:
            made[0].results[0] = [values.parse("i32=1")]
        return made[-1]

    made = []
    monkeypatch.setattr(Runner, "trial", first_is_odd)
    workload = api.load(WORKLOAD[0], api.WorkloadOptions(inputs=["30"]))
    report = api.run(workload, api.Lane(runtime=str(stock), holds=(SITE,)))
    assert [finding.kind for finding in report.all_findings()] == ["wrong-result"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--hold=iree_task_worker_thread_entry+0x1313"], "No instruction"),
        (["--hold=iree_task_gone+0x10"], "has no function iree_task_gone"),
        (["--hold=two words"], "is not a site"),
        ([f"--hold={SITE}", "--driver=local-sync"], "local-sync does not use"),
    ],
)
@pytest.mark.parametrize("command", ["run", "stress"])
def test_a_site_that_does_not_fit_is_bad_input(cli, stock, command, options, message):
    ran = cli(command, *WORKLOAD, f"--runtime={stock}", *options)
    assert (ran.status, message in ran.stderr) == (2, True), ran.text


@pytest.mark.parametrize(
    ("options", "trials"),
    [
        ([], 40),
        pytest.param(["--engine=tool"], 200, marks=gate),
        pytest.param(["--iree=3.11.0"], 400, marks=pytest.mark.network),
    ],
    ids=["wheel", "tool", "the older task system"],
)
def test_a_sweep_of_a_stock_runtime_finds_nothing_false(cli, options, trials):
    ran = cli("stress", *WORKLOAD, "--hold=all", f"--trials={trials}", *options)
    sites = ran.report["stress"]["sites"]
    assert (known.other_findings(ran.report), ran.lane["trials"]) == ([], trials), ran.text
    assert 100 < sites["held"] <= sites["executed"]
