"""What each experiment changes about a workload and a lane."""

from collections.abc import Mapping
from dataclasses import replace

from ireeharness.commands.triage import flag_changes
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.compiler.flags import override
from ireeharness.errors import CannotTest
from ireeharness.host import releases
from ireeharness.results import Finding, Lane, Sanitizer
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.sameness import across_releases
from ireeharness.workload import Call, SameAs, Value, Workload, vmfb

# As large as a main thread's, which is what local-sync runs kernels on.
LARGE_STACK = f"--task_worker_stack_size={8 << 20}"

SANITIZER_LANES: dict[X, tuple[Sanitizer, str]] = {
    X.ASAN_SYNC: ("asan", "local-sync"),
    X.TSAN_SYNC: ("tsan", "local-sync"),
    X.ASAN_TASK: ("asan", "local-task"),
    X.TSAN_TASK: ("tsan", "local-task"),
}
KERNEL_CHECKS = (X.ASAN_SYNC, X.TSAN_SYNC)
"""They need no luck."""

_OF_RELEASES = (X.OTHER_RUNTIME, X.OTHER_RELEASE, X.OTHER_COMPILER, X.RUNTIME_OF_OTHER)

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
    if lane.holds and experiment in _OF_RELEASES:
        raise NotApplicable  # a site belongs to one binary, and a pass without it shows nothing
    if experiment is X.OTHER_RUNTIME:
        return _other_runtimes(lane)
    if experiment in (X.SEPARATE_BUFFERS, X.ONE_MODULE):
        return [lane]
    if experiment is X.NO_RUN_FLAGS:
        if not (removed := run_flags(workload, lane)):
            raise NotApplicable
        return [flag_changes.lane_without(removed, workload, lane)]
    if experiment in (X.NATIVE, X.VMVX):
        return [lane.on_driver(driver, experiment.value)]
    if workload.is_prebuilt:
        raise CannotTest("It needs the module's MLIR source")
    if experiment is X.OTHER_RELEASE:
        return [_other_release(lane)]
    if experiment in (X.OTHER_COMPILER, X.RUNTIME_OF_OTHER):
        return [_half_of_other_release(experiment, lane)]
    if not (with_flags := flag_changes.adding(experiment, workload, lane)):
        raise NotApplicable
    return with_flags


def run_flags(workload: Workload, lane: Lane) -> list[str]:
    """The user's, less those for the scheduler, which other experiments vary."""
    given = flag_changes.of_runtime(workload, lane)
    return [flag for flag in given if not flag.startswith("--task_")]


def _scheduler_variation(experiment: X, lane: Lane) -> Lane:
    if lane.hal_driver != "local-task":
        raise NotApplicable
    if experiment is not X.LARGE_STACK:
        lane = lane.replace(workers=1)
    if experiment is not X.ONE_WORKER:
        lane = lane.replace(run_flags=tuple(override(lane.run_flags, [LARGE_STACK])))
    return lane.on_driver("local-task", "vmvx") if experiment is X.BARE_SCHEDULER else lane


def _other_runtimes(lane: Lane) -> list[Lane]:
    if lane.launcher:
        raise CannotTest("The releases' runtimes do not run under this launcher")
    own = releases.get(lane.iree_runtime or lane.iree).version
    known = sorted({*releases.KNOWN, own}, key=releases.order)
    places = [known.index(own) + step for step in ((0, 1, -1) if lane.runtime else _NEIGHBOURS)]
    versions = [known[i] for i in places if 0 <= i < len(known)]
    if releases.order(own) < releases.order(installed := releases.installed_version()):
        versions.append(installed)  # which costs no download
    return [_on_runtime(lane, version) for version in dict.fromkeys(versions)]


def _on_runtime(lane: Lane, version: str | None) -> Lane:
    engine = None if lane.runtime else lane.engine
    return lane.replace(iree_runtime=version, runtime=None, engine=engine)


def _other_release(lane: Lane) -> Lane:
    """The installed release, which costs no download. For that one, the newest or the one before.

    The user's own compiler gives way to the installed one, and the runtime stays as it is.
    """
    if lane.compiler:
        held = None if lane.runtime else releases.get(lane.iree_runtime or lane.iree).version
        return lane.replace(compiler=None, iree=releases.installed_version(), iree_runtime=held)
    if lane.launcher:
        raise CannotTest("The releases' runtimes do not run under this launcher")
    own, installed = releases.get(lane.iree).version, releases.installed_version()
    earlier = [v for v in releases.KNOWN if releases.order(v) < releases.order(own)]
    other = next(v for v in (installed, newest(), *reversed(earlier)) if v != own)
    return lane.replace(iree=other, iree_runtime=None, runtime=None, engine=None)


def _half_of_other_release(experiment: X, lane: Lane) -> Lane:
    other, own = _other_release(lane), releases.get(lane.iree_runtime or lane.iree).version
    if lane.compiler or (own == other.iree and not lane.runtime):  # it changes only the compiler
        if experiment is X.RUNTIME_OF_OTHER:
            raise NotApplicable
        return other
    if experiment is X.RUNTIME_OF_OTHER:
        return _on_runtime(lane, other.iree)
    return lane.replace(iree=other.iree, iree_runtime=None if lane.runtime else own)


def newest() -> str:
    return max(releases.KNOWN[-1], releases.installed_version(), key=releases.order)


def has_later_release(lane: Lane) -> bool:
    return releases.order(releases.get(lane.iree).version) < releases.order(newest())


def name_of(experiment: X, lane: Lane, own: Lane) -> str:
    """For the table of experiments. `own` is the lane that was varied."""
    if experiment in (X.OTHER_RUNTIME, X.RUNTIME_OF_OTHER):
        return f"the same module on runtime {lane.iree_runtime}"
    if experiment in (X.OTHER_RELEASE, X.OTHER_COMPILER):
        return release_name(lane)
    if experiment in (X.OTHER_LEVELS, X.KEEP_64_BITS, X.NARROW_64_BITS, X.NO_SIZE_LIMITS):
        return f"with {' '.join(flag_changes.added(lane, own))}"
    name = str(experiment)
    if experiment in (X.SYNC, X.TASK) and lane.target_backend == "vmvx":
        name = f"vmvx on {name}"
    if experiment in (X.SYNC, X.TASK, X.VMVX, X.NATIVE):
        name += "" if lane.sanitizer == "plain" else f", {lane.sanitizer}"
        name += ", with chaos" if lane.chaos else ", with the hold" if lane.holds else ""
    return name


def release_name(other: Lane) -> str:
    """What a lane of `OTHER_RELEASE` has changed: the compiler alone, if it holds a runtime."""
    return f"{'the compiler of ' if other.runtime or other.iree_runtime else ''}IREE {other.iree}"


def discount_own_doing(run: LaneRun, own: Lane, symptom: Finding | None = None) -> None:
    """Makes a skip of an outcome that only shows that our variation of `own` does not suit it."""
    lane = run.result.lane or own
    compiled = run.setting.compiled if run.setting else None
    backends = compiled.contents[-1].backends if compiled else ()
    if lane.target_backend != own.target_backend and own.target_backend in backends:
        run.discount(f"The program or its flags pin it to {own.target_backend}.")
    for finding in run.result.findings[:1]:
        if symptom and across_releases(finding) == across_releases(symptom):
            return
        # Before there is a symptom, a crash of the compiler for another backend is one.
        ours = not symptom.in_compiler if symptom else lane.sanitizer != own.sanitizer
        if (
            finding.kind == "memory-limit"
            or (ours and finding.in_compiler)
            or finding.details.get("status") == "UNIMPLEMENTED"
        ):
            run.discount(finding.message)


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
