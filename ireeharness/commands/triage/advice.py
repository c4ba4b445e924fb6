"""The next thing to try after a verdict."""

from ireeharness.commands.capture import application
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.evidence import Facts
from ireeharness.commands.triage.investigation import Investigation
from ireeharness.results import Layer


def next_step(study: Investigation, facts: Facts, layer: Layer) -> str | None:
    if capturing := application.advice(study.workload):
        return capturing
    if layer == "input":
        return (
            "`ireeharness sweep` finds the largest size that fits."
            if facts.is_a("memory-limit")
            else None
        )
    if layer != "undetermined" and study.workload.is_executable:
        return "Attach this report to the bug. For a reproducer, triage its module and inputs."
    if layer != "undetermined":
        return "`ireeharness shrink` cuts it down, and `ireeharness bundle` makes the bug report."
    seen = facts.observations
    if X.EXPORT in seen and facts.passes(X.EXPORT):
        return "Compare the model with `torch.export.export(model, inputs).module()`."
    if study.workload.is_executable:
        return "Triage its module and inputs, or build it with `ireeharness build --sanitizer`."
    if study.workload.is_prebuilt:
        return "Triage the module's MLIR source, so that the kernels can be checked and recompiled."
    if not study.seconds_left or any(o.status == "unclear" for o in seen.values()):
        return "Raise --budget: some experiments had too few trials to clear anything."
    if not facts.lane.on_cpu:
        return "Only the CPU's layers can be told apart here. Use the GPU's own debugger."
    if facts.is_a("hang") and facts.symptom.details.get("progressing"):
        return "It was still working when stopped. Raise --timeout, or check its loops' conditions."
    if "check" in facts.symptom.details:
        return "Work out by hand what the check should expect."
    if X.NO_RUN_FLAGS in seen and facts.passes(X.NO_RUN_FLAGS):
        return "`ireeharness shrink` cuts it down, which shows whether it reads unwritten memory."
    search = "`git bisect run` with --compiler" if facts.lane.compiler else "`ireeharness bisect`"
    if facts.has_later_release and X.OTHER_RELEASE in seen and facts.passes(X.OTHER_RELEASE):
        return f"{search} finds the release that fixed it, whose changes may say which part."
    history = f"{search} finds where it began."
    if facts.is_a("error"):
        vouched = study.reference_ran
        return history if vouched else f"Check the inputs against the error's text. {history}"
    if not (X.SYNC in seen and facts.fails(X.SYNC)):
        return f"Give --runtime a TSan or ASan build of IREE. {history}"
    if facts.is_a("crash", "use-after-free") and facts.symptom.site != "kernel":
        return f"It needs no threads, so give --runtime an ASan build of IREE. {history}"
    return f"It needs no threads. `ireeharness shrink` cuts it down, and {history}"
