"""Each kind of chaos is really there, and none breaks a correct program."""

import os
import shutil
import subprocess
import sys
import tomllib
from collections import namedtuple
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from ireeharness import locations
from ireeharness.engines import kinds
from ireeharness.engines.chaos import recipe
from ireeharness.engines.select import open_lane
from ireeharness.frontends.load import load
from ireeharness.host import sentinel
from ireeharness.host.machine import cores
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload.options import WorkloadOptions

HERE = Path(__file__).parent
PROGRAMS = tomllib.loads((HERE.parent / "programs/programs.toml").read_text())

linux = pytest.mark.skipif(sys.platform != "linux", reason="this kind of chaos needs Linux")
two_cores = pytest.mark.skipif(cores() < 2, reason="needs two cores")

Seen = namedtuple("Seen", "sleeps interruptions cpus byte wrong")


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    program = tmp_path_factory.mktemp("subject") / "subject"
    compiler = shutil.which("cc") or pytest.skip("no C compiler")
    subprocess.run(
        [compiler, HERE / "subject.c", "-pthread", "-rdynamic", "-o", program], check=True
    )

    def run(name="iree-worker-0", **kinds):
        env = os.environ | sentinel.preloading([locations.library("chaos")])
        env["IREEHARNESS_CHAOS"] = recipe.Recipe(1, **kinds).spell()
        seen = Seen(*map(int, subprocess.check_output([program, name], env=env).split()))
        assert not seen.wrong
        return seen

    return run


@linux
def test_an_empty_recipe_does_nothing(subject):
    assert subject() == Seen(0, 0, cores(), 0, 0)


@linux
def test_threads_are_starved_and_preempted(subject):
    assert subject(starve=1)[:2] == (1, 0)
    assert subject(starve=2).sleeps == 0
    preempted = subject(preempt=2)
    assert preempted.sleeps == preempted.interruptions > 0


@linux
@two_cores
def test_workers_are_moved(subject):
    assert subject(affinity=recipe.ONE_CPU).cpus == 1


@linux
def test_the_heap_is_poisoned(subject):
    assert subject(poison=0xA5).byte == 0xA5


@linux
def test_the_other_threads_of_a_users_program_are_left_alone(subject):
    seen = subject("audio", affinity=recipe.ONE_CPU, starve=1, preempt=2)
    assert seen[:3] == (0, 0, cores())


def test_the_seed_chooses_every_kind_both_ways():
    recipes = [recipe.recipe(seed, "threaded") for seed in range(100)]
    for kind in recipe.Recipe._fields[1:-1]:
        assert {bool(getattr(one, kind)) for one in recipes} == {False, True}, kind


@linux
@pytest.mark.parametrize("workers", [None, 3])
def test_the_seed_sets_the_workers_unless_the_user_has(scatter, workers, until):
    def has(due):
        """A thread of the device before is listed for a moment after it was joined."""
        tasks = Path(f"/proc/{runner._monitor.child.pid}/task")
        with suppress(OSError):
            names = [file.read_text() for file in tasks.glob("*/comm")]
            return sum(n.startswith("iree-worker") for n in names) <= due < len(names) <= due + 8

    with open_lane(scatter(racy=False), Lane(chaos=True, workers=workers), Limits()) as runner:
        counts, kept = set(), 0
        for seed in range(0, 400, 8):
            assert not runner.trial(runner.chaos.at(seed)).findings
            device = recipe.device(seed // 8)
            due = workers or device.workers
            kept = due if device.poisons_buffers else kept  # that device stays open
            if not device.poisons_buffers:
                until(partial(has, due + kept))
                counts.add(due)
            assert (f"{due} workers" in str(runner.chaos.at(seed))) != bool(workers)
    assert counts == {3} if workers else {2, 64} <= counts


@pytest.mark.gate
@pytest.mark.parametrize("engine", ["wheel", "tool"])
def test_a_result_that_depends_on_the_order_of_workgroups_is_found(cli, by_order, engine):
    right = "--expected-output=256xi32=255" + ",0" * 255
    arguments = ["stress", *by_order, right, f"--engine={engine}", "--trials=12"]
    assert cli(*arguments, "--no-chaos").status == 0
    ran = cli(*arguments, "--fail-fast")
    assert "workgroups" in ran.finding["details"]["chaos"]
    assert ran.report["stress"]["retry_failures"] == ran.report["stress"]["retry_trials"] > 0


@pytest.mark.parametrize("driver", ["local-sync", "local-task", "vmvx"])
def test_a_read_of_an_unwritten_tensor_is_found(driver):
    workload = load(HERE / "uninitialised.mlir", WorkloadOptions(inputs=["32xi32=1"]))
    calm = run_lane(workload, Lane(driver=driver), Limits(), trials=32).result
    found = run_lane(workload, Lane(driver=driver, chaos=True), Limits(), trials=32).result
    assert (calm.failures, found.failures) == (0, 8)
    assert "tensors poisoned" in found.findings[0].details["chaos"]


@two_cores
def test_lining_up_exposes_the_latent_race(scatter):
    """How often depends on the machine's load; benchmarks/stress_race.py measures it."""
    lane = Lane(chaos=True)
    result = run_lane(scatter(racy=True), lane, Limits(), trials=20_000, fail_fast=True).result
    assert [finding.kind for finding in result.findings] == ["wrong-result"]


@pytest.mark.parametrize(
    "lane",
    [Lane(chaos=True, **more) for more in ({"driver": "vmvx"}, {"sanitizer": "tsan"}, {})],
    ids=lambda lane: lane.label,
)
def test_a_correct_scatter_survives(scatter, lane):
    result = run_lane(scatter(False, ["256xi32=1"]), lane, Limits(), trials=200).result
    assert (result.status, result.trials, result.findings) == ("pass", 200, [])


@pytest.mark.parametrize("name", PROGRAMS)
def test_correct_programs_survive(name):
    entry = PROGRAMS[name]
    workload = load(HERE.parent / f"programs/{name}.mlir", WorkloadOptions(inputs=entry["inputs"]))
    lane = Lane(chaos=True, compile_flags=tuple(entry.get("flags", ())))
    result = run_lane(workload, lane, Limits(), trials=64, seconds=3).result
    assert (result.status, result.findings) == ("pass", [])


@pytest.mark.parametrize("trials", [100, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.timeout(3600)
def test_training_survives(trials):
    workload = load("gpt2-tiny", WorkloadOptions(steps=2, brief=True))
    result = run_lane(workload, Lane(chaos=True), Limits(), trials=trials).result
    assert (result.trials, result.findings) == (trials, [])


@linux
def test_a_correct_program_under_asan_survives(cli, tmp_path):
    compiler = shutil.which("cc") or pytest.skip("no C compiler")
    build = [compiler, "-fsanitize=address", "-xc", "-", "-o", tmp_path / "program"]
    if subprocess.run(build, input=b"int main(void) { return 0; }").returncode:
        pytest.skip("the C compiler has no ASan")
    ran = cli("stress", "--trials=6", "--", "./program")
    assert (ran.status, ran.lane["sanitizer"]) == (0, "asan")


@pytest.mark.network
def test_closing_a_device_does_not_deadlock_on_the_gil(monkeypatch):
    """Here a worker holds the last reference to the module in about 1 teardown of 100."""
    monkeypatch.setattr(kinds, "WHEEL", replace(kinds.WHEEL, seeds_per_device=1))
    options = WorkloadOptions(inputs=["2xi32=0,7"])
    workload = load(HERE.parent / "cases/threefry-binding-range.mlir", options)
    result = run_lane(workload, Lane(chaos=True, iree="3.13.0"), Limits(), trials=400).result
    assert (result.trials, result.findings) == (400, [])
