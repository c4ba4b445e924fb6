"""From evidence to a verdict. The first rule that holds decides.

A rule that looks at an experiment which has not been run asks for it, so this table also chooses
the experiments, and none is run that could not change the verdict. A rule's sentence claims only
what its condition has varied.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ireeharness.commands.triage import conditions as c
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.evidence import Facts, NotYetRun
from ireeharness.diagnostics.accesses import sides
from ireeharness.diagnostics.frames import significant, site_of
from ireeharness.results import Finding, Kind, Layer
from ireeharness.units import listed


@dataclass(frozen=True)
class Rule:
    layer: Layer
    holds: Callable[[Facts], bool | Finding | None]
    """A finding in place of `True` is the cause, of which the symptom is only an effect."""
    because: str
    """`{function}` stands for the function that the fault is in, `{sides}` for two accesses,
    `{fails}` for the kind of fault, and `{wherever}` for the variations in which it came too."""
    kind: Kind | None = None


@dataclass(frozen=True)
class Decision:
    rule: Rule
    cause: Finding
    summary: str


REFUSED = "The program does not allow these inputs, so IREE owes them no result."
_HELD = "Delaying a thread outside any kernel makes it fail, and the kernels are cleared."
_MISCOMPILED = "So the compiled program makes a request that its source does not."
_FAILS = {"crash": "crashes", "hang": "hangs", "memory-limit": "runs out of memory"}
_VARIATIONS = {
    "with both backends": (X.VMVX, X.NATIVE),
    "for two CPUs": (X.GENERIC_CPU, X.HOST_CPU),
    "on another release's runtime": (X.OTHER_RUNTIME,),
}

RULES = (
    # What the symptom says by itself.
    Rule(
        "compiler",
        lambda f: f.is_a("compile-error"),
        "iree-compile refuses a program that parses and verifies.",
    ),
    Rule(
        "compiler",
        lambda f: f.symptom.site == "compiler" and not c.too_little_memory(f),
        "iree-compile itself {fails}, before anything runs.",
    ),
    Rule(
        "input",
        lambda f: f.is_a("memory-limit"),
        "The program needs more memory than it can have here.",
    ),
    Rule(
        "scheduler",
        lambda f: c.reported_in_scheduler(f) and bool(sides(f.symptom)),
        "A sanitizer in the runtime reports a conflict between {sides}. It cannot tell which side "
        "is at fault.",
    ),
    Rule(
        "scheduler",
        c.reported_in_scheduler,
        "A sanitizer in the runtime reports it in {function}, the scheduler's own code.",
    ),
    Rule(
        "input",
        lambda f: f.executable and f.symptom.site == "program" and not f.is_a("error", "hang"),
        "It happens in the program's own code, outside IREE.",
    ),
    # Promises that the workload breaks.
    Rule("input", lambda f: c.inputs_could_cause(f) and f.fails(X.FRAMEWORK), REFUSED),
    Rule(
        "undetermined",
        lambda f: f.doubtful_inputs and c.inputs_could_cause(f) and c.comes_without_threads(f),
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
        lambda f: c.memory_could_cause(f) and f.shown_by(X.ASAN_SYNC, "out-of-bounds"),
        "A kernel reaches outside its tensor, with no scheduler involved.",
    ),
    # For a rare fault this comes early, since its hold makes every later experiment cheap.
    Rule("scheduler", lambda f: f.rare and c.has_window(f), _HELD),
    Rule(
        "runtime",
        lambda f: c.runtime_could_cause(f) and f.passes(X.OTHER_RUNTIME),
        "Both CPU drivers fail, and the same module passes on another release's runtime.",
    ),
    Rule(
        "undetermined",
        lambda f: c.wrong_on_both_drivers(f) and f.passes(X.NO_RUN_FLAGS),
        "The same module is right without your flags for the runtime. Either the runtime is wrong "
        "with them, or they change memory that the module reads before it writes it.",
    ),
    Rule(
        "runtime",
        lambda f: c.runtime_could_cause(f) and f.passes(X.NO_RUN_FLAGS),
        "Both CPU drivers fail, and the same module passes without your flags for the runtime.",
    ),
    Rule(
        "undetermined",
        c.check_may_be_wrong,
        "The check fails on the same numbers {wherever}. No reference can be "
        "asked, so either the check is wrong or the compiler's early stages are.",
    ),
    Rule(
        "compiler",
        lambda f: c.wrong_alike(f, c.other_backend(f)),
        "llvm-cpu and vmvx give the same wrong result, so it comes from code that they share.",
    ),
    Rule(
        "kernel",
        lambda f: c.memory_could_cause(f) and f.shown_by(X.TSAN_SYNC, "race", between="workgroups"),
        "Workgroups of one dispatch race, whatever the schedule. If the program promises unique "
        "indices there, check that the inputs keep that promise.",
    ),
    Rule(
        "compiler",
        lambda f: (
            c.memory_could_cause(f)
            and c.on_task(f)
            and f.shown_by(X.TSAN_TASK, "race", barrier="absent")
        ),
        "Two dispatches conflict, and the compiled program has no barrier between them.",
    ),
    Rule(
        "kernel",
        lambda f: (
            f.is_a("crash")
            and not c.on_vmvx(f)
            and c.task_alone_fails(f)
            and f.passes(X.LARGE_STACK)
            and not c.has_window(f)  # a pass can be luck, and a window cannot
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
        lambda f: c.breach(f) and c.task_alone_fails(f) and c.kernels_cleared(f),
        "local-task breaks the scheduler's contract, and the kernels are cleared.",
    ),
    Rule(
        "vmvx",
        lambda f: c.on_vmvx(f) and f.is_a("stack-overflow") and f.passes(X.NATIVE),
        "vmvx alone runs out of stack.",
    ),
    Rule(
        "scheduler",
        lambda f: c.task_alone_fails(f) and c.kernels_cleared(f),
        "local-task alone fails, and the kernels are cleared.",
    ),
    # Faults that both drivers have.
    Rule(
        "runtime",
        lambda f: c.both_drivers_fail(f) and f.passes(X.ONE_MODULE),
        "Both CPU drivers fail, but only with a second module in the same process.",
    ),
    Rule(
        "vmvx",
        lambda f: c.on_vmvx(f) and c.both_drivers_fail(f) and f.passes(X.NATIVE),
        "vmvx fails on both CPU drivers, and llvm-cpu passes.",
    ),
    Rule(
        "runtime",
        lambda f: (
            f.symptom.site in ("runtime", "scheduler")
            and (c.breach(f) or not f.is_a("error", "hang"))
            and c.both_drivers_fail(f)
            and c.not_corruption(f)
        ),
        "Both CPU drivers fail, in the runtime's own code.",
    ),
    Rule(
        "kernel",
        lambda f: c.native_code_could_cause(f) and f.passes(X.VMVX),
        "The generated llvm-cpu code fails on both CPU drivers, and vmvx passes.",
    ),
    Rule(
        "kernel",
        lambda f: c.native_code_could_cause(f) and f.passes(c.other_cpu(f)),
        "The generated llvm-cpu code fails on both CPU drivers, and passes for another CPU.",
    ),
    Rule(
        "kernel",
        lambda f: c.native_code_could_cause(f) and f.passes(X.NO_MICROKERNELS),
        "The generated llvm-cpu code fails on both CPU drivers, and passes without microkernels.",
    ),
    Rule(
        "runtime",
        c.fixed_in_the_runtime,
        "A later release passes, and its module fails too on this release's runtime.",
    ),
    Rule(
        "compiler",
        c.always_wrong_with_both_backends,
        "llvm-cpu and vmvx are both wrong, with different results. That points to the stages that "
        "they share, which may leave a value undefined, or else to a fault in each.",
    ),
    Rule(
        "compiler",
        c.wrong_with_one_backend_to_ask,
        "The result is wrong {wherever}. The other backend gives no result, so this does not tell "
        "the compiler's early stages from its backend.",
    ),
    Rule(
        "compiler",
        lambda f: c.error_that_nothing_moves(f) and f.passes(X.KEEP_64_BITS),
        "The error comes {wherever}. It goes if the compiler does not narrow 64-bit types.",
    ),
    Rule(
        "compiler",
        lambda f: c.error_that_nothing_moves(f) and f.passes(X.FRAMEWORK),
        "The error comes {wherever}, though the program's own framework takes these inputs. "
        + _MISCOMPILED,
    ),
    Rule(
        "compiler",
        c.fixed_in_the_compiler,
        "It comes {wherever}. On one runtime this compiler's module fails and another's passes.",
    ),
    Rule(
        "compiler",
        lambda f: (
            c.error_that_nothing_moves(f)
            and f.alike(X.OTHER_RUNTIME)
            and not (f.has_later_release and f.passes(X.OTHER_RELEASE))
            and f.passes(X.RUNS_OUTSIDE)
        ),
        "The error comes {wherever}, though the reference runs these calls. " + _MISCOMPILED,
    ),
    Rule("scheduler", c.has_window, _HELD),
    Rule(
        "undetermined",
        c.another_release_passes,
        "It comes {wherever}. Another release passes, but that changes both the compiler and the "
        "runtime, and mixing the two releases did not tell which of them matters.",
    ),
)

UNDETERMINED = Rule("undetermined", lambda _: True, "No experiment placed it.")


def decide(facts: Facts) -> Decision | X:
    """The verdict, or the experiment to run next."""
    try:
        rule, outcome = next((r, held) for r in (*RULES, UNDETERMINED) if (held := r.holds(facts)))
    except NotYetRun as needed:
        return needed.experiment
    cause = outcome if isinstance(outcome, Finding) else facts.symptom
    return Decision(rule, cause, _summary(rule, cause, facts))


def _summary(rule: Rule, cause: Finding, facts: Facts) -> str:
    frames = [frame for stack in cause.stacks[:2] for frame in significant(stack.frames)]
    named = (frame.function for frame in frames if site_of([frame]) == cause.site)
    seen = facts.observations
    alike = {experiment for experiment in seen if facts.alike(experiment)}
    varied = [words for words, either in _VARIATIONS.items() if alike.intersection(either)]
    summary = rule.because.format(
        function=next(named, None) or "a function without a name",
        sides=" and ".join(sides(cause)),
        wherever=listed(["on both CPU drivers", *varied]),
        fails=_FAILS.get(cause.kind, "fails"),
    )
    unconfirmed = X.REFERENCE in seen and facts.skips(X.REFERENCE)
    if rule.layer == "compiler" and cause.kind == "wrong-result" and unconfirmed:
        summary += (
            " No reference can run the program, so this rests on the expected output being right."
        )
    return summary
