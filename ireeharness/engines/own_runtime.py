"""Starts a lane on a runtime that the user has built."""

import os
from dataclasses import replace
from pathlib import Path

from ireeharness.apple import inserted, targets
from ireeharness.engines import kinds
from ireeharness.engines.base import Runner
from ireeharness.engines.embedded import build, runtimes
from ireeharness.engines.embedded.runtimes import UserRuntime
from ireeharness.engines.kinds import Engine
from ireeharness.engines.persistent import WorkerRunner
from ireeharness.engines.runner import StandaloneRunner
from ireeharness.engines.setting import Setting
from ireeharness.engines.tool import ToolRunner
from ireeharness.errors import CannotTest, UsageError
from ireeharness.results import Lane

_SESSION = "ireeharness.engines.embedded.session:Session"


def choose(lane: Lane, asked: Engine | None) -> Engine:
    assert lane.runtime is not None
    if asked is kinds.WHEEL:
        raise UsageError("The wheel engine cannot use --runtime", "Leave out --engine.")
    runtime = runtimes.inspect(lane.runtime)
    lone_tool = asked is None and runtime.cmake_dir is None
    if asked is kinds.TOOL or lone_tool or _lacks_toolchain(lane, runtime):
        return kinds.TOOL
    return kinds.RUNNER if asked is kinds.RUNNER or lane.launcher else kinds.EMBEDDED


def start(setting: Setting) -> Runner:
    lane = setting.lane
    assert lane.runtime is not None
    runtime = runtimes.require(lane.runtime, lane.sanitizer)
    if _is_foreign(lane) and not lane.launcher:
        raise CannotTest(
            f"A runtime for {lane.target} needs a launcher", "Give --launcher, such as an emulator."
        )
    notes = [*setting.notes, f"The runtime is {runtime.path} (version: {runtime.version})."]
    if runtime.cmake_dir and _lacks_toolchain(lane, runtime):
        advice = f"Name a toolchain file for {lane.target} in CMAKE_TOOLCHAIN_FILE"
        if runtime.tool is None:
            raise CannotTest("Our runner must be cross-compiled for this runtime", f"{advice}.")
        notes += [f"{advice} to run the calls one by one, which keeps the results before a crash."]
    return _runner(replace(setting, notes=tuple(notes)), runtime)


def embed(lane: Lane, runtime: UserRuntime) -> build.Embedded:
    """Our code on that runtime, for an engine that `needs_build`."""
    toolchain_file = _toolchain_file(lane, runtime) if _is_foreign(lane) else None
    return build.prepare(runtime, toolchain_file=toolchain_file)


def _runner(setting: Setting, runtime: UserRuntime) -> Runner:
    if not setting.engine.needs_build:
        if runtime.tool is None:
            raise CannotTest(f"{runtime.path} has no iree-run-module", "Leave out --engine.")
        return ToolRunner(setting, runtime.tool)
    built = embed(setting.lane, runtime)
    if not setting.engine.in_python:
        return StandaloneRunner(setting, built.runner)
    return WorkerRunner(setting, _SESSION, built.extension, built.environment, built.preload)


def _lacks_toolchain(lane: Lane, runtime: UserRuntime) -> bool:
    return _is_foreign(lane) and _toolchain_file(lane, runtime) is None


def _is_foreign(lane: Lane) -> bool:
    return lane.target not in (None, targets.host_target())


def _toolchain_file(lane: Lane, runtime: UserRuntime) -> Path | None:
    if (lane.target or "").startswith("ios-simulator"):
        return inserted.toolchain_file()
    named = os.environ.get("CMAKE_TOOLCHAIN_FILE")
    return Path(named) if named else runtime.toolchain_file
