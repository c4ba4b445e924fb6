"""Starts a lane on a runtime that the user has built."""

import os
from dataclasses import replace
from pathlib import Path

import msgspec

from ireeharness import locations
from ireeharness.apple import targets
from ireeharness.engines.base import Runner
from ireeharness.engines.embedded import build, runtimes
from ireeharness.engines.embedded.runtimes import UserRuntime
from ireeharness.engines.persistent import WorkerRunner
from ireeharness.engines.runner import StandaloneRunner
from ireeharness.engines.setting import Setting
from ireeharness.engines.tool import ToolRunner
from ireeharness.errors import CannotTest, UsageError
from ireeharness.results.lane import Engine, Lane
from ireeharness.results.report import Checked
from ireeharness.toolchain import detect

_SESSION = "ireeharness.engines.embedded.session:Session"


def start(setting: Setting) -> Runner:
    lane = setting.lane
    if lane.runtime is None:
        raise CannotTest(
            f"The {lane.engine} engine needs an IREE runtime that you have built",
            "Give --runtime its installed prefix or its build tree.",
        )
    if lane.engine == "wheel":
        raise UsageError("The wheel engine cannot use --runtime", "Leave out --engine.")
    runtime = runtimes.require(lane.runtime, lane.sanitizer)
    if _is_foreign(lane) and not lane.launcher:
        raise CannotTest(
            f"A runtime for {lane.target} needs a launcher", "Give --launcher, such as an emulator."
        )
    note = f"The runtime is {runtime.path} (version: {runtime.version})."
    runner = _runner(replace(setting, notes=(*setting.notes, note)), runtime)
    if setting.probe is None:
        runner.checked = _checked_without_probe(setting)
    return runner


def embed(lane: Lane) -> build.Embedded | None:
    """Our code on the lane's runtime. `None` if it lacks a toolchain for the lane's target."""
    assert lane.runtime is not None
    runtime = runtimes.inspect(lane.runtime)
    if not _is_foreign(lane):
        return build.prepare(runtime)
    toolchain_file = _toolchain_file(lane, runtime)
    return build.prepare(runtime, toolchain_file=toolchain_file) if toolchain_file else None


def _runner(setting: Setting, runtime: UserRuntime) -> Runner:
    lane = setting.lane
    if lane.engine == "tool":
        if runtime.tool is None:
            raise CannotTest(f"{runtime.path} has no iree-run-module", "Leave out --engine.")
        return ToolRunner(setting, runtime.tool)
    if (built := embed(lane)) is None:
        advice = f"Name a toolchain file for {lane.target} in CMAKE_TOOLCHAIN_FILE"
        if runtime.tool is None:
            raise CannotTest("Our runner must be cross-compiled for this runtime", f"{advice}.")
        note = f"{advice} to run the calls one by one, which keeps the results before a crash."
        return ToolRunner(_on("tool", replace(setting, notes=(*setting.notes, note))), runtime.tool)
    if lane.engine == "runner" or lane.launcher:
        return StandaloneRunner(_on("runner", setting), built.runner)
    return WorkerRunner(setting, _SESSION, built.extension, built.environment, built.preload)


def _is_foreign(lane: Lane) -> bool:
    return lane.target not in (None, targets.host_target())


def _on(engine: Engine, setting: Setting) -> Setting:
    return replace(setting, lane=msgspec.structs.replace(setting.lane, engine=engine))


def _toolchain_file(lane: Lane, runtime: UserRuntime) -> Path | None:
    if named := os.environ.get("CMAKE_TOOLCHAIN_FILE"):
        return Path(named)
    if (lane.target or "").startswith("ios-simulator"):
        return locations.sources() / "toolchains" / "ios-simulator.cmake"
    return runtime.toolchain_file


def _checked_without_probe(setting: Setting) -> list[Checked]:
    sanitizer = setting.lane.sanitizer
    if sanitizer == "plain":
        return []
    kernels = any(detect.flavour_of(module) == sanitizer for module in setting.modules)
    return ["kernels", "allocator", "runtime"] if kernels else ["allocator", "runtime"]
