"""What each experiment changes about a workload and a lane."""

from collections.abc import Mapping
from dataclasses import replace

from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.compiler.flags import name_of, override
from ireeharness.errors import CannotTest
from ireeharness.host import releases
from ireeharness.results import Lane, Sanitizer
from ireeharness.workload import Call, SameAs, Value, Workload, vmfb

# As large as a main thread's, which is what local-sync runs kernels on.
LARGE_STACK = f"--task_worker_stack_size={8 << 20}"

COMPILE_FLAGS = {
    X.DEBUG_PARTITIONING: "--iree-stream-partitioning-favor=debug",
    X.DIRECT_COMMANDS: "--iree-hal-indirect-command-buffers=false",
    X.GENERIC_CPU: "--iree-llvmcpu-target-cpu=generic",
    X.NO_MICROKERNELS: "--iree-llvmcpu-enable-ukernels=none",
}

SANITIZER_LANES: dict[X, tuple[Sanitizer, str]] = {
    X.ASAN_SYNC: ("asan", "local-sync"),
    X.TSAN_SYNC: ("tsan", "local-sync"),
    X.ASAN_TASK: ("asan", "local-task"),
    X.TSAN_TASK: ("tsan", "local-task"),
}

# A runtime further off than this hardly ever loads the module.
_NEIGHBOURS = (1, -1, 2, -2)


class NotApplicable(Exception):
    """The experiment would change nothing, so it is not worth a mention."""


def lanes(
    experiment: X, workload: Workload, lane: Lane, runtimes: Mapping[Sanitizer, str]
) -> list[Lane]:
    """The lanes to try, until one passes. Raises `CannotTest` with the reason if there is none."""
    if workload.is_executable:
        raise NotApplicable  # an executable has all of this built in
    cpu = lane.on_cpu
    backend = lane.target_backend if cpu else "llvm-cpu"
    driver = lane.hal_driver if cpu else "local-task"
    if experiment in (X.SYNC, X.TASK):
        return [lane.on_driver(experiment.value, backend)]
    if experiment in SANITIZER_LANES:
        sanitizer, driver = SANITIZER_LANES[experiment]
        checked = lane.replace(sanitizer=sanitizer, runtime=runtimes.get(sanitizer), holds=())
        # Such a runtime sees only the races of threads that meet, and by itself may start just one.
        meeting = bool(checked.runtime) and driver == "local-task"
        checked = checked.replace(chaos=meeting, contract=False)
        if lane.launcher and not checked.runtime:
            if not lane.holds:
                raise CannotTest(f"Under a launcher it needs a --runtime built with {sanitizer}")
            checked = checked.replace(launcher=(), target=None)  # the verdict says so
        engine = lane.engine if checked.runtime == lane.runtime else None
        return [checked.replace(engine=engine).on_driver(driver, "llvm-cpu")]
    if experiment in (X.ONE_WORKER, X.LARGE_STACK, X.BARE_SCHEDULER):
        return [_scheduler_variation(experiment, lane)]
    if lane.holds and experiment in (X.OTHER_RUNTIME, X.OTHER_RELEASE):
        raise NotApplicable  # a site belongs to one binary, and a pass without it shows nothing
    if experiment is X.OTHER_RUNTIME:
        return _other_runtimes(lane)
    if experiment in (X.SEPARATE_BUFFERS, X.ONE_MODULE):
        return [lane]
    if experiment in (X.NATIVE, X.VMVX):
        return [lane.on_driver(driver, experiment.value)]
    if workload.is_prebuilt:
        raise CannotTest("It needs the module's MLIR source")
    if experiment is X.OTHER_RELEASE:
        return [_other_release(lane)]
    return [_with_flag(experiment, lane)]


def _scheduler_variation(experiment: X, lane: Lane) -> Lane:
    if lane.hal_driver != "local-task":
        raise NotApplicable
    if experiment is not X.LARGE_STACK:
        lane = lane.replace(workers=1)
    if experiment is not X.ONE_WORKER:
        lane = lane.replace(run_flags=tuple(override(lane.run_flags, [LARGE_STACK])))
    return lane.on_driver("local-task", "vmvx") if experiment is X.BARE_SCHEDULER else lane


def _with_flag(experiment: X, lane: Lane) -> Lane:
    flag = COMPILE_FLAGS[experiment]
    if "llvmcpu" in flag and lane.target_backend != "llvm-cpu":
        raise NotApplicable
    flags = override(lane.compile_flags, [flag])
    if experiment is X.GENERIC_CPU:
        flags = [f for f in flags if name_of(f) != "iree-llvmcpu-target-cpu-features"]
    return lane.replace(compile_flags=tuple(flags))


def _other_runtimes(lane: Lane) -> list[Lane]:
    if lane.launcher:
        raise CannotTest("The releases' runtimes do not run under this launcher")
    own = releases.get(lane.iree_runtime or lane.iree).version
    known = sorted({*releases.KNOWN, own}, key=releases.order)
    places = [known.index(own) + step for step in ((0, 1, -1) if lane.runtime else _NEIGHBOURS)]
    stock = lane.replace(runtime=None, engine=None if lane.runtime else lane.engine)
    return [stock.replace(iree_runtime=known[i]) for i in places if 0 <= i < len(known)]


def _other_release(lane: Lane) -> Lane:
    """The installed release, which costs no download, or else the one before it.

    The user's own compiler gives way to the installed one, and the runtime stays as it is.
    """
    if lane.compiler:
        held = None if lane.runtime else releases.get(lane.iree_runtime or lane.iree).version
        return lane.replace(compiler=None, iree=releases.installed_version(), iree_runtime=held)
    if lane.launcher:
        raise CannotTest("The releases' runtimes do not run under this launcher")
    own, installed = releases.get(lane.iree).version, releases.installed_version()
    earlier = [v for v in releases.KNOWN if releases.order(v) < releases.order(own)]
    other = installed if own != installed or not earlier else earlier[-1]
    return lane.replace(iree=other, iree_runtime=None, runtime=None, engine=None)


def release_name(other: Lane) -> str:
    """What a lane of `OTHER_RELEASE` has changed: the compiler alone, if it holds a runtime."""
    return f"{'the compiler of ' if other.runtime or other.iree_runtime else ''}IREE {other.iree}"


def with_separate_buffers(workload: Workload) -> Workload:
    def separate(call: Call) -> Call:
        inputs = list(call.inputs)
        for position, given in enumerate(inputs):
            if isinstance(given, SameAs) and isinstance(inputs[given.argument], Value):
                inputs[position] = inputs[given.argument]
        return replace(call, inputs=tuple(inputs))

    if not any(isinstance(given, SameAs) for call in workload.calls for given in call.inputs):
        raise NotApplicable
    calls = tuple(map(separate, workload.calls))
    if any(isinstance(given, SameAs) for call in calls for given in call.inputs):
        raise CannotTest("The shared buffer is an earlier call's result, which cannot be copied")
    return replace(workload, calls=calls)


def without_companions(workload: Workload, modules: tuple[vmfb.Module, ...]) -> Workload:
    """The main module's calls alone. `modules` are the workload's, compiled."""
    if not workload.companions:
        raise NotApplicable
    others = {module.name for module in modules[:-1]}
    kept = [i for i, c in enumerate(workload.calls) if c.function.partition(".")[0] not in others]
    alone = workload.with_calls(kept)
    if alone is None or others & set(modules[-1].needs):
        raise CannotTest("The main module depends on the other")
    return replace(alone, companions=())
