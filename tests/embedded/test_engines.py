"""The extension and the standalone runner, on a real runtime."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from ireeharness.engines.chaos.perturbation import Perturbation
from ireeharness.engines.select import open_lane
from ireeharness.errors import CannotTest, UsageError
from ireeharness.results import Lane, Limits
from ireeharness.workload import Call, ResultOf, SameAs, Value, Workload
from ireeharness.workload.values import parse

HERE = Path(__file__).parent
ONES = parse("4xf32=1")


def call(function, *inputs, **more):
    return Call(function, tuple(parse(i) if isinstance(i, str) else i for i in inputs), **more)


def spelled(trial):
    return {index: [v.spell() for v in values] for index, values in trial.results.items()}


@pytest.fixture(params=["embedded", "runner"])
def lane(request, runtime):
    return {"engine": request.param, "runtime": runtime("plain")}


@pytest.fixture
def forms(tmp_path):
    weights = tmp_path / 'we "ights\\.safetensors'
    save_file({"w": np.array([1, 2, 3, 4], np.float32)}, weights)

    def forms(*calls, **more):
        files = {"companions": (HERE / "helper.mlir",), "parameters": (("model", weights),)}
        return Workload("forms", HERE / "forms.mlir", calls, **files | more)

    return forms


@pytest.mark.parametrize("sanitizer", ["plain", "asan", "tsan"])
def test_every_form_of_input_and_result(lane, runtime, forms, play, sanitizer):
    workload = forms(
        call("accumulate", ONES),
        call("accumulate", ResultOf(0)),
        call("weigh", ResultOf(1)),
        call("helper.twice", ResultOf(0)),
        call("add", Value.of(np.arange(6, dtype=np.float32)[::2]), SameAs(0)),
        call("add", "0xf32=", "0xf32="),
        call("numbers", "-7", "-1099511627776", "0.5"),
        call("numbers", ResultOf(6, 2), ResultOf(6, 1), ResultOf(6, 0)),
        call("negate_into", "4xf32=1,2,3,4", "&4xf32"),
        call("negate_later", "4xf32=1,2,3,4"),
    )
    lane |= {"runtime": runtime(sanitizer), "sanitizer": sanitizer}
    runner, trial = play(workload, workers=2, **lane)
    assert trial.findings == []
    assert list(spelled(trial).values()) == [
        ["4xf32=1 1 1 1"],
        ["4xf32=2 2 2 2"],
        ["4xf32=4 8 12 16"],
        ["4xf32=2 2 2 2"],
        ["3xf32=0 4 8"],
        ["0xf32="],
        ["0.5", "-1099511627776", "-7"],
        ["0.5", "-1099511627776", "-7"],
        ["4xf32=-1 -2 -3 -4"],
        ["4xf32=-1 -2 -3 -4"],
    ]
    assert runner.setting.lane.engine == lane["engine"]
    assert ("runtime" in runner.checked) == (sanitizer != "plain")


def test_each_trial_starts_from_the_first_state(lane, forms):
    with open_lane(forms(call("accumulate", ONES)), Lane(**lane), Limits()) as runner:
        assert [spelled(runner.trial(Perturbation(seed))) for seed in (0, 1)] == [
            {0: ["4xf32=1 1 1 1"]}
        ] * 2


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_steps_stop_once_the_loss_is_low(lane, forms, play, dtype):
    steps = [call(f"same_{dtype}", f"{dtype}={x}", role="step") for x in (3, "nan", 0.5, 0.25, 9)]
    _, trial = play(forms(*steps, call("accumulate", ONES), stop_below=0.5), **lane)
    assert list(trial.results) == [0, 1, 2, 3, 5]


def test_results_before_a_crash_are_kept(lane, forms, play):
    wild = call("peek", ONES, f"1xi64={1 << 29}")
    _, trial = play(forms(call("accumulate", ONES), wild, call("accumulate", ONES)), **lane)
    assert spelled(trial) == {0: ["4xf32=1 1 1 1"]}
    (finding,) = trial.findings
    assert (finding.kind, finding.signal, finding.site) == ("crash", "SIGSEGV", "kernel")
    assert finding.step == "call 2 (peek)"


def test_a_status_is_a_finding(lane, forms, play):
    _, trial = play(forms(call("fail", "0"), call("fail", "10")), **lane)
    (finding,) = trial.findings
    assert (finding.kind, finding.call) == ("error", 1)
    assert "ABORTED" in finding.message


def test_a_hang_is_a_finding(lane, play):
    spin = Workload("spin", HERE / "spin.mlir", (call("spin", "0"), call("spin", "1")))
    _, trial = play(spin, Limits(timeout=1.5), **lane)
    assert [(f.kind, f.call) for f in trial.findings] == [("hang", 1)]
    assert list(trial.results) == [0]


def test_bad_settings_are_not_findings(lane, forms, play, tmp_path):
    workload = forms(call("weigh", ONES))
    with pytest.raises(UsageError, match="no_such_flag"):
        play(workload, run_flags=("--no_such_flag=1",), **lane)
    with pytest.raises(CannotTest, match="driver cannot start"):
        play(workload, driver="local-none", **lane)
    save_file({"other": np.zeros(4, np.float32)}, tmp_path / "other.safetensors")
    with pytest.raises(UsageError, match="parameters do not fit"):
        play(replace(workload, parameters=(("model", tmp_path / "other.safetensors"),)), **lane)
    with pytest.raises(UsageError, match="without a sanitizer, but the lane is tsan"):
        play(workload, sanitizer="tsan", **lane)


def test_run_flags_reach_the_runtime(lane, forms, play):
    flags = ("--task_worker_stack_size=1048576", "--device_allocator=caching")
    _, trial = play(
        forms(call("peek", ONES, f"1xi64={1 << 29}")), workers=3, run_flags=flags, **lane
    )
    assert sum(stack.title.startswith("iree-worker") for stack in trial.findings[0].stacks) == 3


def test_a_module_may_have_any_path(lane, play, tmp_path):
    workload = Workload("twice", HERE / "helper.mlir", (call("twice", ONES),))
    module = shutil.copy(play(workload, **lane)[0].setting.modules[0], tmp_path / 'me@"a b?.vmfb')
    assert spelled(play(replace(workload, program=module), **lane)[1]) == {0: ["4xf32=2 2 2 2"]}


def test_a_launcher_takes_the_runner(runtime, forms, play):
    workload = forms(call("weigh", ONES))
    runner, trial = play(workload, runtime=runtime("plain"), launcher=("env",))
    assert (runner.setting.lane.engine, spelled(trial)) == ("runner", {0: ["4xf32=2 4 6 8"]})
    with pytest.raises(CannotTest, match="Check --launcher"):
        play(workload, runtime=runtime("plain"), launcher=("false",))


@pytest.mark.skipif(not shutil.which("qemu-aarch64-static"), reason="qemu is not installed")
def test_the_runner_is_cross_compiled_and_emulated(runtime, forms, play):
    workload = forms(call("accumulate", ONES), call("weigh", ResultOf(0)), call("fail", "10"))
    launcher = ("qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu")
    runner, trial = play(
        workload, runtime=runtime("arm64"), target="linux-arm64", launcher=launcher
    )
    assert runner.setting.lane.engine == "runner"
    assert spelled(trial) == {0: ["4xf32=1 1 1 1"], 1: ["4xf32=2 4 6 8"]}
    assert [(f.kind, f.call) for f in trial.findings] == [("error", 2)]
