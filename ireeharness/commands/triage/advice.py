"""What to do about a verdict: a way around the fault, or the next thing to try."""

from ireeharness.commands.capture import application
from ireeharness.commands.triage import variations
from ireeharness.commands.triage.controls import Controls
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.evidence import Facts
from ireeharness.commands.triage.investigation import Investigation
from ireeharness.host import releases
from ireeharness.results import Lane, Layer

_FLAGS = (X.DIRECT_COMMANDS, X.NO_MICROKERNELS, X.DEBUG_PARTITIONING, X.GENERIC_CPU)

# What may help in each layer, from what costs the user least.
_CANDIDATES: dict[Layer, tuple[X, ...]] = {
    "kernel": (X.NO_MICROKERNELS, X.GENERIC_CPU, X.OTHER_RELEASE, X.ONE_WORKER, X.SYNC, X.VMVX),
    "scheduler": (X.DIRECT_COMMANDS, X.DEBUG_PARTITIONING, X.OTHER_RUNTIME, X.ONE_WORKER, X.SYNC),
    "runtime": (X.OTHER_RUNTIME, X.ONE_MODULE, X.DIRECT_COMMANDS, X.OTHER_RELEASE),
    "compiler": (X.DEBUG_PARTITIONING, X.GENERIC_CPU, X.OTHER_RELEASE, X.VMVX),
    "vmvx": (X.NATIVE,),
    "input": (X.SEPARATE_BUFFERS,),
    "undetermined": (X.LARGE_STACK, *_FLAGS, X.OTHER_RELEASE, X.ONE_WORKER, X.SYNC, X.VMVX),
}
_FOR_KIND = {
    "stack-overflow": (X.LARGE_STACK, X.SYNC),
    "race": (X.ONE_WORKER, X.SYNC),
    "out-of-bounds": (X.OTHER_RELEASE,),  # any other pass would be luck in what lies beyond
}

# The verdict is what was asked for, so the search for a workaround gets little time.
_SECONDS = 30.0


def workaround(study: Investigation, controls: Controls, layer: Layer, kind: str) -> str | None:
    """The cheapest change that was seen to work."""
    own_kind = _FOR_KIND.get(kind) if layer == "kernel" else None
    until = max(0.0, study.seconds_left - _SECONDS)
    symptom = controls.symptom
    for experiment in own_kind or _CANDIDATES[layer]:
        if experiment not in controls.observations:
            is_stock = releases.get(symptom.lane.iree).is_installed and not symptom.lane.compiler
            downloads = experiment is X.OTHER_RELEASE and is_stock
            if study.seconds_left <= until or (downloads and layer != "undetermined"):
                continue
            controls.observe(experiment, (study.seconds_left - until) / 2)
        if lane := controls.passed.get(experiment):
            return _spell(experiment, lane)
    return None


def _spell(experiment: X, lane: Lane) -> str:
    if flag := variations.COMPILE_FLAGS.get(experiment):
        return f"compile with {flag}"
    return {
        X.LARGE_STACK: f"run with {variations.LARGE_STACK}",
        X.ONE_WORKER: "run with --task_topology_group_count=1",
        X.SYNC: "run with --device=local-sync",
        X.OTHER_RUNTIME: f"use the runtime of IREE {lane.iree_runtime}",
        X.OTHER_RELEASE: f"use {variations.release_name(lane)}",
        X.SEPARATE_BUFFERS: "pass a separate buffer for each argument",
        X.ONE_MODULE: "give each module a process of its own",
    }.get(experiment, f"compile with --iree-hal-target-backends={lane.target_backend}")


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
    search = "`git bisect run` with --compiler" if facts.lane.compiler else "`ireeharness bisect`"
    if facts.is_a("error"):
        return f"Check the inputs against the error's text. {search} finds where it began."
    return f"Give --runtime a TSan or ASan build of IREE. {search} finds where it began."
