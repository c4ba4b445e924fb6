"""The questions that the rules ask of the evidence. No I/O.

Each looks at the cheap experiments first, since looking at one has it run.
"""

from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.evidence import Facts


def memory_could_cause(f: Facts) -> bool:
    """A stray access or a race cannot put every thread to sleep, or make memory grow."""
    if f.is_a("hang"):
        return f.symptom.details.get("stopped") != "idle"
    return not f.is_a("memory-growth", "memory-limit", "stack-overflow")


def inputs_could_cause(f: Facts) -> bool:
    return not (f.executable or f.is_a("memory-growth", "stack-overflow"))


def too_little_memory(f: Facts) -> bool:
    """A healthy compiler needs up to this much. Beyond it, the compiler has run away."""
    return f.is_a("memory-limit") and f.symptom.details.get("limit", 0) < 4 << 30


def on_task(f: Facts) -> bool:
    return f.lane.hal_driver == "local-task"


def on_vmvx(f: Facts) -> bool:
    return f.lane.target_backend == "vmvx"


def reported_in_scheduler(f: Facts) -> bool:
    tool = str(f.symptom.details.get("tool"))
    return f.symptom.site == "scheduler" and tool in ("ThreadSanitizer", "AddressSanitizer")


def breach(f: Facts) -> bool:
    return "contract" in f.symptom.details


def kernels_cleared(f: Facts) -> bool:
    details = f.symptom.details
    if f.is_a("hang") and (details.get("kernel_running") == 0 or details.get("stopped") == "idle"):
        return True
    checks = (X.ASAN_SYNC, X.TSAN_SYNC)
    return (
        all(f.passes(check) and f[check].checked_kernels for check in checks)
        or f.symptom.details.get("kernel_running") == 0
        or f.persists(X.BARE_SCHEDULER)
    )


def has_window(f: Facts) -> bool:
    """A hold also brings out the kernels' races and a missing barrier, so those must be absent."""
    if not on_task(f) or f.is_a("memory-growth", "memory-limit", "stack-overflow"):
        return False
    if memory_could_cause(f) and (
        f.shown_by(X.TSAN_SYNC, "race", between="workgroups")
        or f.shown_by(X.TSAN_TASK, "race", barrier="absent")
    ):
        return False
    cleared = kernels_cleared(f) or (f.executable and breach(f))
    return cleared and f.fails(X.HOLDS) and not f.persists(X.SYNC)


def not_corruption(f: Facts) -> bool:
    """A kernel that overruns its buffer crashes whatever code uses that memory next."""
    if not f.is_a("crash") or on_vmvx(f):
        return True
    return f[X.ASAN_SYNC].checked_kernels or f.persists(X.VMVX)


def task_alone_fails(f: Facts) -> bool:
    return on_task(f) and f.passes(X.SYNC)


def both_drivers_fail(f: Facts) -> bool:
    return f.lane.on_cpu and f.persists(X.SYNC) and f.fails(X.TASK)


def comes_without_threads(f: Facts) -> bool:
    return f.fails(X.SYNC) or bool(
        f.shown_by(X.ASAN_SYNC, "out-of-bounds") or f.shown_by(X.TSAN_SYNC, "race")
    )


def runtime_could_cause(f: Facts) -> bool:
    """If the results go unjudged, a runtime that passes may only lack a check that is right."""
    return (
        f.symptom.site != "kernel"
        and both_drivers_fail(f)
        and not_corruption(f)
        and not (f.is_a("error") and f.unjudged_results)
    )


def other_backend(f: Facts) -> X:
    return X.NATIVE if on_vmvx(f) else X.VMVX


def other_cpu(f: Facts) -> X:
    """An experiment is skipped if its CPU is the lane's own."""
    return X.HOST_CPU if f.skips(X.GENERIC_CPU) else X.GENERIC_CPU


def wrong_on_both_drivers(f: Facts) -> bool:
    return f.is_a("wrong-result") and both_drivers_fail(f)


def wrong_alike(f: Facts, other: X) -> bool:
    return wrong_on_both_drivers(f) and f[other].same_results


def always_wrong_with_both_backends(f: Facts) -> bool:
    other = other_backend(f)
    return wrong_on_both_drivers(f) and f.persists(other) and not f[other].by_chance


def check_may_be_wrong(f: Facts) -> bool:
    if "check" not in f.symptom.details or not f.skips(X.REFERENCE):
        return False
    other = other_backend(f)
    alike = wrong_alike(f, other_cpu(f) if f.skips(other) else other)
    return alike and not f.passes(X.OTHER_RELEASE)


def native_code_could_cause(f: Facts) -> bool:
    return f.is_a("wrong-result", "error") and not on_vmvx(f) and both_drivers_fail(f)


def wrong_with_one_backend_to_ask(f: Facts) -> bool:
    """The other cannot run the program, or fails before it has a result."""
    if not (wrong_on_both_drivers(f) and f.has_source):
        return False
    if f[other_backend(f)].status not in ("skip", "fail"):
        return False
    if f.skips(other_cpu(f)):
        return f[X.SYNC].same_results and f.alike(X.OTHER_RUNTIME)
    return f.persists(other_cpu(f))


def error_that_nothing_moves(f: Facts) -> bool:
    return (
        f.is_a("error")
        and f.has_source
        and both_drivers_fail(f)
        and f.alike(X.SYNC)
        and f[other_backend(f)].status in ("skip", "fail")
        and f[X.OTHER_RUNTIME].status in ("skip", "fail")
    )


def another_release_passes(f: Facts) -> bool:
    """That changes the compiler and the runtime together, so alone it says nothing of either."""
    return both_drivers_fail(f) and f.fails(other_backend(f)) and f.passes(X.OTHER_RELEASE)


def fixed_in_the_runtime(f: Facts) -> bool:
    """The module that passes on a later release fails on this runtime."""
    return (
        f.has_later_release
        and runtime_could_cause(f)
        and another_release_passes(f)
        and f.alike(X.OTHER_COMPILER)
        and not f.alike(X.RUNTIME_OF_OTHER)
    )


def fixed_in_the_compiler(f: Facts) -> bool:
    """On one and the same runtime, this compiler's module fails and another's passes."""
    if not another_release_passes(f) or f.alike(X.OTHER_COMPILER):
        return False
    return f.alike(X.RUNTIME_OF_OTHER) or (f.passes(X.OTHER_COMPILER) and f.alike(X.OTHER_RUNTIME))
