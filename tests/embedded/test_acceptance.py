"""GPT-2 on real runtimes of each flavour, and a race that only such a runtime can show."""

from dataclasses import replace
from pathlib import Path

import pytest

from ireeharness.frontends.load import load
from ireeharness.results import CPU_DRIVERS, SANITIZERS
from ireeharness.workload.options import WorkloadOptions

SMALL = [Path(__file__).with_name("helper.mlir"), "--input=4xf32=1", "--steps=20", "--workers=4"]


def bits(trial):
    return {
        call: [(v.type, v.to_bytes()) for v in values] for call, values in trial.results.items()
    }


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("sanitizer", SANITIZERS)
@pytest.mark.parametrize("driver", CPU_DRIVERS)
def test_gpt2_is_bitwise_equal_to_the_wheel(runtime, play, driver, sanitizer):
    path = runtime(sanitizer)
    # On vmvx a step takes seconds, and a minute under TSan.
    steps = 2 if driver == "vmvx" else None
    workload = load("gpt2-tiny", WorkloadOptions(steps=steps, read_state=True))
    if driver == "vmvx":
        workload = replace(workload, calls=tuple(c for c in workload.calls if c.role != "call"))
    lane = {"driver": driver, "sanitizer": sanitizer, "workers": 2}
    wheel, reference = play(workload, engine="wheel", **lane)
    assert reference.findings == []
    assert {workload.calls[call].role for call in reference.results} >= {"step", "state"}
    for engine in ("embedded", "runner"):
        runner, trial = play(workload, engine=engine, runtime=path, **lane)
        assert runner.setting.modules == wheel.setting.modules
        assert (trial.findings, trial.skipped) == ([], None)
        assert bits(trial) == bits(reference)
        assert ("runtime" in runner.checked) == (sanitizer != "plain")


@pytest.mark.parametrize("engine", ["embedded", "runner", "tool"])
def test_a_race_in_the_scheduler_is_found_and_named(cli, runtime, engine):
    arguments = [*SMALL, "--sanitizer=tsan", f"--engine={engine}"]
    ran = cli("run", *arguments, f"--runtime={runtime('planted')}")
    assert ran.status == 1, ran.text
    assert "runtime" in ran.lane["checked"]
    for finding in ran.lane["findings"]:
        assert (finding["kind"], finding["site"]) == ("race", "scheduler")
        assert finding["stacks"][0]["frames"][0]["function"].startswith("iree_task_")
    assert cli("run", *arguments, f"--runtime={runtime('tsan')}").status == 0


def test_triage_blames_the_scheduler(cli, runtime):
    verdict = cli("triage", *SMALL, f"--runtime={runtime('planted')}").report["verdict"]
    assert (verdict["layer"], verdict["kind"]) == ("scheduler", "race")
    assert "iree_task_" in verdict["summary"]
    assert cli("triage", *SMALL, f"--runtime={runtime('tsan')}").status == 0
