"""Chooses a lane's engine, and gets everything ready for its trials."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import msgspec

from ireeharness.compiler.compile import Compiled, compile_workload
from ireeharness.compiler.flags import BACKEND_FLAGS, value_of
from ireeharness.compiler.probe_plan import plan
from ireeharness.diagnostics import ending
from ireeharness.engines import devices
from ireeharness.engines.base import Runner
from ireeharness.engines.embedded import runtimes
from ireeharness.engines.persistent import WorkerRunner
from ireeharness.engines.setting import Setting
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import releases
from ireeharness.host.machine import usable_memory
from ireeharness.results.finding import Fault
from ireeharness.results.lane import Engine, Lane, Limits
from ireeharness.toolchain import detect, symbols
from ireeharness.workload import vmfb
from ireeharness.workload.binding import BoundCall, bind
from ireeharness.workload.spec import Workload

# Earlier releases' Python modules do not load under NumPy 2, or cannot release their driver.
_OLDEST_WHEEL = "20240621.931"

# The flags that belong to the drivers. The others are iree-run-module's own.
_DRIVER_FLAGS = ("--task_", "--cuda_", "--hip_", "--vulkan_", "--metal_")


def resolve(workload: Workload, lane: Lane) -> Lane:
    """The lane with its backend filled in, and its engine as far as that needs no download."""
    backend = lane.backend
    if backend is None and lane.driver.startswith("local-"):
        if workload.program.suffix == ".vmfb":
            named = vmfb.read(workload.program).backends
        else:
            flags = [*workload.compile_flags, *lane.compile_flags]
            named = tuple((value_of(flags, *BACKEND_FLAGS) or "").split(","))
        backend = "vmvx" if "vmvx" in named and "llvm-cpu" not in named else None
    lane = msgspec.structs.replace(lane, backend=backend or lane.target_backend)
    return msgspec.structs.replace(lane, engine=lane.engine or _engine(workload, lane))


def _engine(workload: Workload, lane: Lane) -> Engine:
    if workload.arguments is not None:
        return "program"
    if lane.runtime:
        if runtimes.inspect(lane.runtime).cmake_dir is None:
            return "tool"
        return "runner" if lane.launcher else "embedded"
    flags = [*workload.run_flags, *lane.run_flags]
    if lane.launcher or not all(flag.startswith(_DRIVER_FLAGS) for flag in flags):
        return "tool"
    return (
        "wheel" if releases.get(lane.iree_runtime or lane.iree).at_least(_OLDEST_WHEEL) else "tool"
    )


def prepare(workload: Workload, lane: Lane, limits: Limits) -> Setting:
    """Compiles the workload and checks its calls. Raises `Fault` for a finding made on the way."""
    lane = resolve(workload, lane)
    if workload.arguments is not None:
        return _prepare_program(workload, lane, limits)
    if lane.engine == "program":
        raise UsageError("The program engine runs an executable", "Name one after `--`.")
    devices.require(lane)
    if lane.runtime:
        runtimes.require(lane.runtime, lane.sanitizer)
    _refuse_if_too_large(workload.least_memory, workload.least_memory, limits)
    compiled = compile_workload(workload, lane, limits)
    calls = bind(workload, compiled.contents)
    _refuse_if_too_large(*_known_needs(compiled, calls), limits)
    return Setting(workload, lane, limits, compiled, calls, compiled.probe, compiled.notes)


def _prepare_program(workload: Workload, lane: Lane, limits: Limits) -> Setting:
    if symbols.is_binary(workload.program):
        if lane.sanitizer != "plain":
            detect.require(lane.sanitizer, {"program": workload.program})
        lane = msgspec.structs.replace(lane, sanitizer=detect.flavour_of(workload.program))
    probe = None if lane.launcher else plan(lane, releases.get(), workload.program)
    return Setting(workload, lane, limits, None, (), probe)


def _known_needs(compiled: Compiled, calls: tuple[BoundCall, ...]) -> tuple[int, int]:
    """The bytes that are certainly needed at once, and those that probably are."""
    inputs = max(call.input_bytes for call in calls)
    every_function = {call.function.name for call in calls} >= set(compiled.contents[-1].functions)
    if not (statistics := compiled.statistics) or not every_function:
        return inputs, inputs
    # The submissions may take turns, but the largest needs at least their mean.
    mean = statistics.scratch_bytes // max(1, statistics.submissions)
    lasting = inputs + statistics.state_bytes
    return lasting + mean, lasting + statistics.scratch_bytes


def _refuse_if_too_large(certain: int, probable: int, limits: Limits) -> None:
    if certain > (limit := limits.memory or usable_memory()):
        finding = ending.too_large("The module", probable, limit)
        raise Fault(msgspec.structs.replace(finding, step="before running"))


def start(setting: Setting) -> Runner:
    lane, release = setting.lane, setting.runtime_release
    if lane.engine == "program":
        from ireeharness.engines.program import ProgramRunner

        return ProgramRunner(setting)
    if lane.runtime or lane.engine in ("embedded", "runner"):
        from ireeharness.engines import own_runtime

        return own_runtime.start(setting)
    if lane.target and not lane.launcher:
        raise CannotTest(
            f"A module for {lane.target} needs a runtime and a launcher for that target",
            "Give --runtime and --launcher, or use `ireeharness export` to only compile it.",
        )
    if lane.engine == "wheel" and release.at_least(_OLDEST_WHEEL) and release.has_python_runtime():
        session = "ireeharness.engines.worker.wheel:WheelSession"
        return WorkerRunner(setting, session, release.site("runtime"))
    from ireeharness.engines.tool import ToolRunner

    setting = replace(setting, lane=msgspec.structs.replace(lane, engine="tool"))
    return ToolRunner(setting, release.tool("iree-run-module"))


@contextmanager
def open_lane(workload: Workload, lane: Lane, limits: Limits) -> Iterator[Runner]:
    """Raises `Fault` if the compiler fails or the module cannot fit, `CannotTest` for a skip."""
    with closing(start(prepare(workload, lane, limits))) as runner:
        yield runner
