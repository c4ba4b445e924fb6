"""From evidence to a verdict. The first rule that holds decides.

A rule that looks at an experiment which has not been run asks for it, so this table also chooses
the experiments, and none is run that could not change the verdict.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.evidence import Facts, NotYetRun
from ireeharness.diagnostics.accesses import sides
from ireeharness.results import Finding, Kind, Layer


@dataclass(frozen=True)
class Rule:
    layer: Layer
    holds: Callable[[Facts], bool | Finding | None]
    """A finding in place of `True` is the cause, of which the symptom is only an effect."""
    because: str
    """`{function}` stands for the function that the fault is in, and `{sides}` for two accesses."""
    kind: Kind | None = None


@dataclass(frozen=True)
class Decision:
    rule: Rule
    cause: Finding


def _memory_could_cause(f: Facts) -> bool:
    """A stray access or a race cannot put every thread to sleep, or make memory grow."""
    if f.is_a("hang"):
        return f.symptom.details.get("stopped") != "idle"
    return not f.is_a("memory-growth", "memory-limit", "stack-overflow")


def _too_little_memory(f: Facts) -> bool:
    """A healthy compiler needs up to this much. Beyond it, the compiler has run away."""
    return f.is_a("memory-limit") and f.symptom.details.get("limit", 0) < 4 << 30


def _on_task(f: Facts) -> bool:
    return f.lane.hal_driver == "local-task"


def _on_vmvx(f: Facts) -> bool:
    return f.lane.target_backend == "vmvx"


def _reported_in_scheduler(f: Facts) -> bool:
    tool = str(f.symptom.details.get("tool"))
    return f.symptom.site == "scheduler" and tool in ("ThreadSanitizer", "AddressSanitizer")


def _breach(f: Facts) -> bool:
    return "contract" in f.symptom.details


def _kernels_cleared(f: Facts) -> bool:
    details = f.symptom.details
    if f.is_a("hang") and (details.get("kernel_running") == 0 or details.get("stopped") == "idle"):
        return True
    checks = (X.ASAN_SYNC, X.TSAN_SYNC)
    return (
        all(f.passes(check) and f[check].checked_kernels for check in checks)
        or f.symptom.details.get("kernel_running") == 0
        or f.persists(X.BARE_SCHEDULER)
    )


def _has_window(f: Facts) -> bool:
    """A hold also brings out the kernels' races and a missing barrier, so those must be absent."""
    if not _on_task(f) or f.is_a("memory-growth", "memory-limit", "stack-overflow"):
        return False
    if _memory_could_cause(f) and (
        f.shown_by(X.TSAN_SYNC, "race", between="workgroups")
        or f.shown_by(X.TSAN_TASK, "race", barrier="absent")
    ):
        return False
    cleared = _kernels_cleared(f) or (f.executable and _breach(f))
    return cleared and f.fails(X.HOLDS) and not f.persists(X.SYNC)


def _not_corruption(f: Facts) -> bool:
    """A kernel that overruns its buffer crashes whatever code uses that memory next."""
    if not f.is_a("crash") or _on_vmvx(f):
        return True
    return f[X.ASAN_SYNC].checked_kernels or f.persists(X.VMVX)


def _task_alone_fails(f: Facts) -> bool:
    return _on_task(f) and f.passes(X.SYNC)


def _every_driver_fails(f: Facts) -> bool:
    return f.lane.on_cpu and f.persists(X.SYNC) and f.fails(X.TASK)


def _wrong_alike(f: Facts, other: X) -> bool:
    return f.is_a("wrong-result") and _every_driver_fails(f) and f[other].same_results


def _other_backend(f: Facts) -> X:
    return X.NATIVE if _on_vmvx(f) else X.VMVX


def _check_may_be_wrong(f: Facts) -> bool:
    if "check" not in f.symptom.details or f[X.REFERENCE].status != "skip":
        return False
    other = _other_backend(f)
    alike = _wrong_alike(f, X.GENERIC_CPU if f[other].status == "skip" else other)
    return alike and not f.passes(X.OTHER_RELEASE)


def _inputs_could_cause(f: Facts) -> bool:
    return not (f.executable or f.is_a("memory-growth", "stack-overflow"))


def _comes_without_threads(f: Facts) -> bool:
    return f.fails(X.SYNC) or bool(
        f.shown_by(X.ASAN_SYNC, "out-of-bounds") or f.shown_by(X.TSAN_SYNC, "race")
    )


REFUSED = "The program does not allow these inputs, so IREE owes them no result."
_HELD = "Delaying a thread outside any kernel makes it fail, and the kernels are cleared."

RULES = (
    # What the symptom says by itself.
    Rule("compiler", lambda f: f.is_a("compile-error"), "iree-compile refuses a valid program."),
    Rule(
        "compiler",
        lambda f: f.symptom.site == "compiler" and not _too_little_memory(f),
        "iree-compile itself fails, before anything runs.",
    ),
    Rule(
        "input",
        lambda f: f.is_a("memory-limit"),
        "The program needs more memory than it can have here.",
    ),
    Rule(
        "scheduler",
        lambda f: _reported_in_scheduler(f) and bool(sides(f.symptom)),
        "A sanitizer in the runtime reports a conflict between {sides}. It cannot tell which side "
        "is at fault.",
    ),
    Rule(
        "scheduler",
        _reported_in_scheduler,
        "A sanitizer in the runtime reports it in {function}, the scheduler's own code.",
    ),
    Rule(
        "input",
        lambda f: f.executable and f.symptom.site == "program" and not f.is_a("error", "hang"),
        "It happens in the program's own code, outside IREE.",
    ),
    # Promises that the workload breaks.
    Rule("input", lambda f: _inputs_could_cause(f) and f.fails(X.FRAMEWORK), REFUSED),
    Rule(
        "undetermined",
        lambda f: f.doubtful_inputs and _inputs_could_cause(f) and _comes_without_threads(f),
        "The inputs were made from the signature and may be invalid, so this need not be IREE's "
        "fault.",
    ),
    Rule(
        "input",
        lambda f: f.passes(X.SEPARATE_BUFFERS) and not f.is_a("hang", "memory-growth"),
        "It needs one buffer passed as two arguments, which IREE assumes to be separate.",
    ),
    Rule(
        "input",
        lambda f: f.is_a("wrong-result") and f.passes(X.REFERENCE),
        "The result is a legal one by the outside reference, so the expected output is wrong, or "
        "stricter than the program promises.",
    ),
    Rule(
        "undetermined",
        lambda f: f.is_a("wrong-result") and f.passes(X.EXPORT),
        "IREE computes what the exported ops say, and the model itself computes something else. So "
        "the result changed on the way through torch.export and iree-turbine.",
    ),
    # Faults in the kernels. They often show on local-task alone, so they come before the scheduler.
    Rule(
        "kernel",
        lambda f: f.is_a("stack-overflow") and f.symptom.site == "kernel",
        "A kernel's frame does not fit its thread's stack.",
    ),
    Rule(
        "kernel",
        lambda f: _memory_could_cause(f) and f.shown_by(X.ASAN_SYNC, "out-of-bounds"),
        "A kernel reaches outside its tensor, with no scheduler involved.",
    ),
    # For a rare fault this comes early, since its hold makes every later experiment cheap.
    Rule("scheduler", lambda f: f.rare and _has_window(f), _HELD),
    Rule(
        "runtime",
        lambda f: (
            f.symptom.site != "kernel"
            and _every_driver_fails(f)
            and _not_corruption(f)
            # The other runtime may only lack the check that this one rightly makes.
            and not (f.is_a("error") and f.unjudged_results)
            and f.passes(X.OTHER_RUNTIME)
        ),
        "Every driver fails, and the same module passes on another release's runtime.",
    ),
    Rule(
        "undetermined",
        _check_may_be_wrong,
        "The check fails on the same numbers however the program is compiled. No reference can be "
        "asked, so either the check is wrong or the compiler's early stages are.",
    ),
    Rule(
        "compiler",
        lambda f: _wrong_alike(f, _other_backend(f)) and f[X.REFERENCE].status == "skip",
        "llvm-cpu and vmvx give the same result, and it is not the expected one. No reference can "
        "run the program, so this rests on the expected output being right.",
    ),
    Rule(
        "compiler",
        lambda f: _wrong_alike(f, _other_backend(f)),
        "llvm-cpu and vmvx give the same wrong result, so it goes wrong before they part.",
    ),
    Rule(
        "kernel",
        lambda f: _memory_could_cause(f) and f.shown_by(X.TSAN_SYNC, "race", between="workgroups"),
        "Workgroups of one dispatch race, whatever the schedule. If the program promises unique "
        "indices there, check that the inputs keep that promise.",
    ),
    Rule(
        "compiler",
        lambda f: (
            _memory_could_cause(f)
            and _on_task(f)
            and f.shown_by(X.TSAN_TASK, "race", barrier="absent")
        ),
        "Two dispatches conflict, and the compiled program has no barrier between them.",
    ),
    Rule(
        "kernel",
        lambda f: (
            f.is_a("crash")
            and not _on_vmvx(f)
            and _task_alone_fails(f)
            and f.passes(X.LARGE_STACK)
            and not _has_window(f)  # a pass can be luck, and a window cannot
        ),
        "It crashes only on a worker's small stack.",
        kind="stack-overflow",
    ),
    Rule(
        "kernel",
        lambda f: (
            f.is_a("crash", "hang")
            and f.symptom.site == "kernel"
            and not f.symptom.details.get("progressing")
            and not f.fails(X.VMVX)
            and (f.is_a("crash") or f.passes(X.VMVX) or f.passes(X.GENERIC_CPU))
        ),
        "It happens inside a generated kernel.",
    ),
    # The scheduler.
    Rule(
        "scheduler",
        lambda f: _breach(f) and _task_alone_fails(f) and _kernels_cleared(f),
        "local-task breaks the scheduler's contract, and the kernels are cleared.",
    ),
    Rule(
        "vmvx",
        lambda f: _on_vmvx(f) and f.is_a("stack-overflow") and f.passes(X.NATIVE),
        "vmvx alone runs out of stack.",
    ),
    Rule(
        "scheduler",
        lambda f: _task_alone_fails(f) and _kernels_cleared(f),
        "local-task alone fails, and the kernels are cleared.",
    ),
    # Faults that every driver has.
    Rule(
        "runtime",
        lambda f: _every_driver_fails(f) and f.passes(X.ONE_MODULE),
        "Every driver fails, but only with a second module in the same process.",
    ),
    Rule(
        "vmvx",
        lambda f: _on_vmvx(f) and _every_driver_fails(f) and f.passes(X.NATIVE),
        "vmvx fails on every driver, and llvm-cpu is right.",
    ),
    Rule(
        "runtime",
        lambda f: (
            f.symptom.site in ("runtime", "scheduler")
            and (_breach(f) or not f.is_a("error", "hang"))
            and _every_driver_fails(f)
            and _not_corruption(f)
        ),
        "Every driver fails, in the runtime's own code.",
    ),
    Rule(
        "kernel",
        lambda f: (
            f.is_a("wrong-result", "error")
            and _every_driver_fails(f)
            and not _on_vmvx(f)
            and (f.passes(X.VMVX) or f.passes(X.GENERIC_CPU) or f.passes(X.NO_MICROKERNELS))
        ),
        "The generated llvm-cpu code is alone in failing, on every driver.",
    ),
    Rule(
        "compiler",
        lambda f: not _on_vmvx(f) and f[X.VMVX].status == "skip" and _wrong_alike(f, X.GENERIC_CPU),
        "The same wrong result comes on every driver and for every CPU. vmvx cannot run the "
        "program, so this does not tell the compiler's early stages from its llvm-cpu backend.",
    ),
    Rule(
        "compiler",
        lambda f: (
            _every_driver_fails(f)
            and f.fails(_other_backend(f))
            and f.persists(X.OTHER_RUNTIME)
            and f.passes(X.OTHER_RELEASE)
        ),
        "Every driver and backend fails. Another runtime does not help; another compiler does.",
    ),
    Rule("scheduler", _has_window, _HELD),
)

UNDETERMINED = Rule("undetermined", lambda _: True, "No experiment placed it.")


def decide(facts: Facts) -> Decision | X:
    """The verdict, or the experiment to run next."""
    try:
        for rule in RULES:
            if outcome := rule.holds(facts):
                return Decision(rule, outcome if isinstance(outcome, Finding) else facts.symptom)
    except NotYetRun as needed:
        return needed.experiment
    return Decision(UNDETERMINED, facts.symptom)
