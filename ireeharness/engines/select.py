"""Chooses a lane's engine, and gets everything ready for its trials."""

import math
import time
from contextlib import closing, suppress
from dataclasses import replace

from ireeharness.compiler.compile import Compiled, compile_workload
from ireeharness.compiler.devices import CPU_BACKENDS, backends_asked
from ireeharness.compiler.flags import of_user
from ireeharness.compiler.probe_plan import plan
from ireeharness.compiler.tools import require_used
from ireeharness.diagnostics import ending
from ireeharness.engines import devices, kinds, needs, own_runtime, stock
from ireeharness.engines.base import Runner
from ireeharness.engines.embedded import runtimes
from ireeharness.engines.kinds import Engine
from ireeharness.engines.persistent import WorkerRunner, not_utf8
from ireeharness.engines.program import ProgramRunner
from ireeharness.engines.separate import SeparateRunner
from ireeharness.engines.setting import Setting
from ireeharness.engines.tool import ToolRunner
from ireeharness.errors import CannotTest, UsageError, WrongInputCount
from ireeharness.host import releases
from ireeharness.host.machine import usable_memory
from ireeharness.host.stamps import Stamps
from ireeharness.results import Fault, Lane, Limits
from ireeharness.results.finding import BEFORE_RUNNING
from ireeharness.toolchain import binaries, detect
from ireeharness.workload import Workload, vmfb
from ireeharness.workload.binding import BoundCall, bind, left_out

# Earlier releases' Python modules do not load under NumPy 2, or cannot release their driver.
_OLDEST_WHEEL = "20240621.931"
# Before it, iree-run-module mapped parameter files.
_OLDEST_READING = "3.1.0"

# The wheel's debug and caching allocators are never freed, so it takes this flag only if asked to.
_ALLOCATOR = "--device_allocator"


def resolve(workload: Workload, lane: Lane) -> Lane:
    """The lane with its backend filled in. That may be one that its driver cannot run."""
    if lane.backend or not lane.on_cpu:
        return lane.replace(backend=lane.target_backend)
    if workload.is_prebuilt:
        named = [name for name in vmfb.read(workload.program).backends if name in CPU_BACKENDS]
    else:
        named = backends_asked(of_user(workload, lane))
    on_cpu = [name for name in CPU_BACKENDS if name in named]
    if named and not on_cpu:
        return lane.replace(backend=named[0])
    return lane.replace(backend="vmvx" if on_cpu == ["vmvx"] else lane.target_backend)


def choose(workload: Workload, lane: Lane) -> Engine:
    """The engine that the lane asks for, or the nearest that can run it."""
    if workload.is_executable:
        return kinds.PROGRAM
    asked = kinds.ENGINES[lane.engine] if lane.engine else None
    if asked is kinds.PROGRAM:
        raise UsageError("The program engine runs an executable", "Name one after `--`.")
    engine = own_runtime.choose(lane, asked) if lane.runtime else _of_release(workload, lane, asked)
    if (need := needs.beyond(engine, workload, lane)) and asked:
        raise UsageError(
            f"The {engine.name} engine cannot take {need}",
            "Leave out --engine, or use --engine tool.",
        )
    return kinds.TOOL if need else engine


def _of_release(workload: Workload, lane: Lane, asked: Engine | None) -> Engine:
    if asked and asked.needs_build:
        raise CannotTest(
            f"The {asked.name} engine needs an IREE runtime that you have built",
            "Give --runtime its installed prefix or its build tree.",
        )
    tools_own = any(flag.startswith(_ALLOCATOR) for flag in stock.run_flags(workload, lane))
    if asked is kinds.TOOL or (asked is None and (lane.launcher or tools_own)):
        return kinds.TOOL
    if asked is None and not_utf8(workload):
        return kinds.TOOL
    release = releases.get(lane.iree_runtime or lane.iree)
    # Only the tool reads parameters through the runtime's asynchronous I/O. It makes just one call.
    reads_files = workload.parameters and release.at_least(_OLDEST_READING)
    if asked is None and reads_files and len(workload.calls) == 1:
        return kinds.TOOL
    with suppress(CannotTest):  # it cannot be installed, which matters only once it is needed
        if not (release.at_least(_OLDEST_WHEEL) and release.has_python_runtime()):
            return kinds.TOOL
    return kinds.WHEEL


def pinned(workload: Workload, lane: Lane, engine: Engine) -> Lane:
    """The lane as a report gives it: with its backend and its engine."""
    return resolve(workload, lane).replace(engine=engine.name)


def prepare(
    workload: Workload, lane: Lane, limits: Limits, engine: Engine | None = None
) -> Setting:
    """Compiles the workload and checks its calls. Raises `Fault` for a finding made on the way."""
    if isinstance(workload.input_error, WrongInputCount):
        raise workload.input_error
    engine = engine or choose(workload, lane)
    lane = pinned(workload, lane, engine)
    workload.stamps.require_unchanged()
    if not engine.runs_modules:
        return _prepare_program(workload, lane, limits)
    devices.require(lane)
    devices.refuse_mismatch(workload, lane)
    if lane.runtime:
        runtimes.require(lane.runtime, lane.sanitizer)
    _refuse_if_too_large(workload.least_memory, workload.least_memory, limits)
    compiled = compile_workload(workload, lane, limits)
    if workload.input_error:  # only now, since a fault of the compiler needs no inputs
        raise workload.input_error
    calls = bind(workload, compiled.contents)
    _refuse_if_too_large(*_known_needs(compiled, calls), limits)
    if compiled.checker and not lane.on_cpu:
        raise CannotTest(
            f"The program's checks cannot read a {lane.hal_driver} device's memory",
            "Use a CPU driver, or return the results and give --expected-output.",
        )
    notes = (
        *workload.notes,
        *compiled.notes,
        *devices.notes(workload, lane),
        *left_out(workload, compiled.contents, calls),
    )
    # A source that has been compiled may be edited: trials read only its module.
    data = [path for path in workload.files if path not in workload.programs]
    stamps = Stamps.of([*compiled.modules, *data])
    workload.stamps.require_unchanged()
    return Setting(
        workload, lane, engine, limits, compiled, calls, compiled.probe, notes, stamps=stamps
    )


def _prepare_program(workload: Workload, lane: Lane, limits: Limits) -> Setting:
    require_used(workload, lane)
    if binaries.is_binary(workload.program):
        if lane.sanitizer != "plain":
            detect.require(lane.sanitizer, {"program": workload.program})
        lane = lane.replace(sanitizer=detect.flavour_of(workload.program))
    probe = plan(workload, lane)
    stamps = Stamps.of([workload.program])
    return Setting(workload, lane, kinds.PROGRAM, limits, None, (), probe, stamps=stamps)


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
        raise Fault(finding.replace(step=BEFORE_RUNNING))


def start(setting: Setting) -> Runner:
    lane, release = setting.lane, setting.runtime_release
    if setting.engine is kinds.PROGRAM:
        return ProgramRunner(setting)
    if setting.workload.separate and len(setting.calls) > 1 and not setting.engine.in_python:
        return SeparateRunner(setting, start)
    if lane.runtime:
        return own_runtime.start(setting)
    if lane.target and not lane.launcher:
        raise CannotTest(
            f"A module for {lane.target} needs a runtime and a launcher for that target",
            "Give --runtime and --launcher, or use `ireeharness export` to only compile it.",
        )
    if setting.engine is kinds.TOOL:
        return ToolRunner(setting, release.tool("iree-run-module"))
    session = "ireeharness.engines.worker.wheel:WheelSession"
    return WorkerRunner(setting, session, release.site("runtime"))


def open_lane(
    workload: Workload,
    lane: Lane,
    limits: Limits,
    engine: Engine | None = None,
    allowance: float | None = None,
) -> closing[Runner]:
    """Raises `Fault` if the compiler fails or the module cannot fit, `CannotTest` for a skip.

    `allowance` sets the deadline to so many seconds after the compilation.
    """
    setting = prepare(workload, lane, limits, engine)
    if allowance is not None:
        deadline = min(time.monotonic() + allowance, limits.deadline or math.inf)
        setting = replace(setting, limits=limits.replace(deadline=deadline))
    return closing(start(setting))
