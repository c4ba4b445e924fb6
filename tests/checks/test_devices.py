"""Flags that choose devices, execution models and the runtime's behaviour."""

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.compiler.devices import backends_asked, driver_for
from ireeharness.engines.select import choose, open_lane
from ireeharness.errors import UsageError
from ireeharness.frontends.load import load
from ireeharness.results import Lane, Limits
from ireeharness.trials.lane import run_lane
from ireeharness.workload.options import WorkloadOptions
from tests.conftest import linux

DEVICE, BACKENDS = "--iree-hal-target-device=", "--iree-hal-target-backends="
LOCAL = "--iree-hal-local-target-device-backends="
DOUBLE = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = arith.addf %x, %x : tensor<2xf32>
  return %y : tensor<2xf32>
}
"""
TWO_DEVICES = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %there = flow.tensor.transfer %x : tensor<2xf32> to #hal.device.promise<@second>
  %y = arith.addf %there, %there : tensor<2xf32>
  %back = flow.tensor.transfer %y : tensor<2xf32> to #hal.device.promise<@first>
  return %back : tensor<2xf32>
}
"""
WITH_PARAMETER = """
util.global private @w = #flow.parameter.named<"m"::"w"> : tensor<2xf32>
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = util.global.load @w : tensor<2xf32>
  %y = arith.addf %x, %w : tensor<2xf32>
  return %y : tensor<2xf32>
}
"""


@pytest.fixture
def doubling(tmp_path):
    def workload(text=DOUBLE, **options):
        (program := tmp_path / "double.mlir").write_text(text)
        return load(
            program, WorkloadOptions(inputs=["2xf32=1,2"], expected=["2xf32=2,4"], **options)
        )

    return workload


def run(workload, **lane):
    return run_lane(workload, Lane(**lane), Limits()).result


@pytest.mark.parametrize(
    ("flags", "backends", "driver"),
    [
        ([], [], None),
        ([f"{BACKENDS}vulkan-spirv"], ["vulkan-spirv"], "vulkan"),
        ([f"{BACKENDS}llvm-cpu", f"{BACKENDS}rocm"], ["llvm-cpu", "rocm"], "hip"),
        ([f"{DEVICE}gpu=hip[0]"], ["rocm"], "hip"),
        ([f"{DEVICE}metal,local", f"{LOCAL}vmvx"], ["metal-spirv", "vmvx"], "metal"),
        ([f"{DEVICE}cuda", f"{LOCAL}llvm-cpu"], ["cuda"], "cuda"),
        ([f"{DEVICE}local", f"{LOCAL}vmvx-inline"], ["vmvx"], None),
        ([f"{DEVICE}local"], ["llvm-cpu"], None),
        ([f"{DEVICE}webgpu"], ["webgpu-spirv"], None),
        (
            [f'{DEVICE}#hal.device.target<"hip", {{}}, [#hal.executable.target<"rocm", "x">]>'],
            ["rocm"],
            "hip",
        ),
    ],
)
def test_what_the_flags_ask_for(flags, backends, driver):
    assert (backends_asked(flags), driver_for(flags)) == (backends, driver)


@given(st.lists(st.sampled_from(["local", "local[1]", "a=local[0]", "vmvx"])), st.data())
def test_a_gpu_is_seen_among_any_other_devices(others, data):
    specs = data.draw(st.permutations([*others, "b=vulkan[1]"]))
    assert driver_for([DEVICE + spec for spec in specs]) == "vulkan"


@pytest.mark.parametrize("flag", [f"{BACKENDS}vulkan-spirv", f"{DEVICE}hip", f"{DEVICE}amdgpu"])
@pytest.mark.parametrize("driver", ["local-task", "vmvx"])
def test_a_cpu_lane_does_not_stand_in_for_another_device(doubling, flag, driver):
    assert run(doubling(), driver=driver, compile_flags=(flag,)).status == "skip"


@pytest.mark.parametrize("command", ["run", "matrix", "triage"])
def test_the_flags_choose_the_driver(cli, doubling, command):
    ran = cli(command, doubling().program, "--input=2xf32=1", f"--compile-flag={DEVICE}cuda")
    assert ran.report["lanes"][0]["driver"] == "cuda"


@pytest.mark.parametrize(
    ("flags", "backend"),
    [
        ((f"{DEVICE}local", f"{LOCAL}vmvx"), "vmvx"),
        (("--iree-execution-model=inline-static", f"{BACKENDS}vmvx-inline"), "vmvx"),
        (("--iree-execution-model=inline-dynamic",), "llvm-cpu"),
    ],
)
def test_backends_and_execution_models(doubling, flags, backend):
    ran = run_lane(doubling(), Lane(compile_flags=flags), Limits())
    assert (ran.result.status, ran.result.backend) == ("pass", backend)
    prebuilt = load(ran.setting.modules[-1], WorkloadOptions(inputs=["2xf32=1"]))
    assert run(prebuilt).status == "pass"


def test_two_devices(doubling):
    flags = (f"{DEVICE}first=local[0]", f"{DEVICE}second=local[1]")
    workload, lane = doubling(TWO_DEVICES), Lane(compile_flags=flags)
    assert run_lane(workload, lane, Limits()).result.status == "skip"
    lane = lane.replace(run_flags=("--device=local-task",))
    assert run_lane(workload, lane, Limits()).result.status == "pass"
    assert lane.on_driver("local-sync").run_flags == ("--device=local-sync",)


def test_a_function_may_start_with_two_underscores(doubling):
    assert run(doubling(DOUBLE.replace("main", "__x"), function="__x")).status == "pass"
    assert run(doubling(DOUBLE.replace("main", "__x"))).status == "pass"


def test_no_runtime_flag_is_dropped(doubling, tmp_path):
    workload = doubling()
    assert run(workload, run_flags=("--task_topology_group_count=0",)).status == "pass"
    assert "absent.so" in run(workload, run_flags=("--executable_plugin=absent.so",)).reason
    assert run(workload, run_flags=("--list_drivers",)).status == "skip"
    flags = ("--print_statistics",)
    log = run(workload, run_flags=flags).notes[-1].partition(" is in ")[2]
    assert "DEVICE_LOCAL" in tmp_path.joinpath(log).read_text()
    with pytest.raises(UsageError, match="--print_statistics"):
        run(workload, engine="wheel", run_flags=("--print_statistics",))


@linux
def test_parameters_are_read_as_the_stock_tool_reads_them(doubling, tmp_path):
    from safetensors.numpy import save_file

    save_file({"w": np.float32([1, 2])}, weights := tmp_path / "w.safetensors")
    workload = doubling(WITH_PARAMETER, parameters=[f"m={weights}"])
    assert choose(workload, Lane()).name == "tool"
    assert run(workload, run_flags=("--parameter_mode=preload",)).status == "pass"
    with open_lane(workload, Lane(engine="wheel"), Limits()) as runner:
        assert runner.trial().results[0][0].array.tolist() == [2, 4]
        mapped = psutil.Process(runner._monitor.child.pid).memory_maps()
    assert str(weights) not in [region.path for region in mapped]


@pytest.mark.parametrize(("first", "step"), [('"$@"', "teardown"), (":", "call 1 (main)")])
@pytest.mark.gate
def test_the_tool_hangs_in_teardown_once_its_results_are_written(doubling, first, step):
    lane = Lane(launcher=("sh", "-c", f"{first}; exec sleep 600", "sh"))
    (finding,) = run_lane(doubling(), lane, Limits()).result.findings
    assert (finding.kind, finding.step) == ("hang", step)
