"""Looks for a way around a fault, from what costs the user least."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ireeharness.commands.triage import culprit, flag_changes, own_flags, variations
from ireeharness.commands.triage.controls import Controls
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.head_start import HeadStart
from ireeharness.commands.triage.investigation import Investigation
from ireeharness.culprits.search import Failure, Lead
from ireeharness.errors import CannotTest
from ireeharness.host import releases, stopping
from ireeharness.results import Finding, Lane, Layer, Verdict
from ireeharness.units import listed

_CPUS = (X.GENERIC_CPU, X.HOST_CPU)
_FOR_KERNELS = (X.NO_MICROKERNELS, *_CPUS, X.OTHER_LEVELS)
_FOR_THREADS = (X.ONE_WORKER, X.SYNC)

_FOR_LAYER: dict[Layer, tuple[X, ...]] = {
    "kernel": (*_FOR_KERNELS, X.OTHER_RELEASE, *_FOR_THREADS, X.VMVX),
    "scheduler": (X.DIRECT_COMMANDS, X.DEBUG_PARTITIONING, X.OTHER_RUNTIME, *_FOR_THREADS),
    "runtime": (X.NO_RUN_FLAGS, X.OTHER_RUNTIME, X.ONE_MODULE, X.DIRECT_COMMANDS, X.OTHER_RELEASE),
    "compiler": (
        *(X.KEEP_64_BITS, X.DEBUG_PARTITIONING, *_CPUS, X.OTHER_LEVELS),
        *(X.OTHER_RELEASE, X.VMVX),
    ),
    "vmvx": (X.NATIVE,),
    "input": (X.SEPARATE_BUFFERS,),
    "undetermined": (
        *(X.LARGE_STACK, X.KEEP_64_BITS, X.DIRECT_COMMANDS, X.DEBUG_PARTITIONING, *_FOR_KERNELS),
        *(X.OTHER_RELEASE, *_FOR_THREADS, X.VMVX),
    ),
}
_FOR_KERNELS_FAULT = {
    "stack-overflow": (X.LARGE_STACK, X.SYNC),
    "race": _FOR_THREADS,
    "out-of-bounds": (X.OTHER_RELEASE,),
}
# Where iree-compile itself fails: for any backend, and for llvm-cpu alone.
_FOR_EARLY_STAGES = (X.KEEP_64_BITS, X.NARROW_64_BITS, X.OTHER_LEVELS, X.NO_CONST_EVAL)
_FOR_CODEGEN = (*_CPUS, X.NO_MICROKERNELS)
_FOR_REFUSALS = (X.SYSTEM_LINKING, X.NO_SIZE_LIMITS)

# The verdict is what was asked for, so the guesses get little time.
_SECONDS = 30.0


@dataclass
class Workaround:
    text: str | None = None
    """The cheapest change that was seen to work."""
    leads: list[Lead] = field(default_factory=list)
    """What the search showed of the fault."""


def find(
    study: Investigation,
    controls: Controls,
    verdict: Verdict,
    cause: Finding,
    head_start: HeadStart,
) -> Workaround:
    """`cause` is the finding that the verdict is about."""
    if cause.in_compiler and verdict.layer == "compiler":
        return _of_compiler(study, controls)
    checked = controls.of_cause(cause)
    dropped = own_flags.search(study, checked)
    if dropped.workaround:
        return Workaround(dropped.workaround, [dropped.lead])
    own_kind = _FOR_KERNELS_FAULT.get(verdict.kind or "") if verdict.layer == "kernel" else None
    alone = culprit.op_alone(study, checked, head_start)
    guesses = _Guesses(study, may_download=verdict.layer == "undetermined", alone=alone)
    other_backend = controls.observations.get(X.VMVX)
    for experiment in own_kind or _FOR_LAYER[verdict.layer]:
        if experiment in _CPUS and other_backend and other_backend.same_results:
            continue  # vmvx knows of no CPU
        # A check reports a race whatever the schedule, so it cannot judge a change of that.
        where = controls if experiment in (*_FOR_THREADS, X.LARGE_STACK) else checked
        if text := guesses.try_one(where, experiment):
            return Workaround(text)
    return Workaround()


def _of_compiler(study: Investigation, controls: Controls) -> Workaround:
    """Tries each kind of change. The release is first, as it tells how long compiling takes."""
    own = controls.symptom.lane
    release = _Guesses(study).try_one(controls, X.OTHER_RELEASE)
    dropped = own_flags.search(study, controls)
    guesses, other = _Guesses(study), X.VMVX if own.target_backend == "llvm-cpu" else X.NATIVE
    backend = guesses.try_one(controls, other)
    flag = None
    if not dropped.workaround:
        tries = (guesses.try_one(controls, each) for each in _flags_to_try(controls, other))
        flag = next(filter(None, tries), None)
    if not (dropped.workaround or flag or release or backend):
        release = _Guesses(study, may_download=True).try_one(controls, X.OTHER_RELEASE)
    ways = [f"with {_change(x, lane, own)}" for x, lane in controls.passed.items()]
    also = "also " if dropped.workaround else ""
    compiles = Lead(summary=f"It {also}compiles {listed(ways)}." if ways else "")
    return Workaround(dropped.workaround or flag or release or backend, [dropped.lead, compiles])


def _flags_to_try(controls: Controls, other_backend: X) -> Iterator[X]:
    finding, seen = controls.symptom.finding, controls.observations.get(other_backend)
    # A hang costs seconds each time, and one that the other backend may share is hardly codegen's.
    may_be_early = finding.kind == "hang" and other_backend not in controls.passed
    in_codegen = not (seen and seen.is_like(finding))
    if in_codegen and finding.kind == "compile-error":
        yield from _FOR_REFUSALS
    yield from _FOR_EARLY_STAGES
    if in_codegen and not may_be_early:
        yield from _FOR_CODEGEN


class _Guesses:
    """Experiments that share one short spell of time."""

    def __init__(
        self, study: Investigation, may_download: bool = False, alone: Failure | None = None
    ) -> None:
        """`alone` is the wrong op by itself, on which a guess takes a fraction of the time."""
        self._study, self._may_download, self._alone = study, may_download, alone
        self._until = max(0.0, study.seconds_left - _SECONDS)

    def try_one(self, controls: Controls, experiment: X) -> str | None:
        """The workaround, if it is one."""
        own, left = controls.symptom.lane, self._study.seconds_left - self._until
        if experiment not in controls.observations:
            is_stock = releases.get(own.iree).is_installed and not own.compiler
            downloads = experiment is X.OTHER_RELEASE and is_stock
            if left <= 0 or (downloads and not self._may_download):
                return None
            with stopping.within(left):
                if self._alone and self._fails_on(self._alone, experiment):
                    return None
            controls.observe(experiment, left)
        if lane := controls.passed.get(experiment):
            return _spell(experiment, lane, own) + controls.observations[experiment].caveat
        return None

    def _fails_on(self, alone: Failure, experiment: X) -> bool:
        try:
            lanes = variations.lanes(experiment, alone.workload, alone.lane, self._study.runtimes)
        except (CannotTest, variations.NotApplicable):
            return False
        for lane in lanes:
            if [f.kind for f in alone.run(lane=lane).result.findings[:1]] != [alone.finding.kind]:
                return False
            name = variations.name_of(experiment, lane, alone.lane)
            self._study.remark(f"{name}, on the cut-out op", "fail", alone.finding.kind)
        return bool(lanes)


def _change(experiment: X, lane: Lane, own: Lane) -> str:
    """What a lane is compiled with."""
    if experiment is X.OTHER_RELEASE:
        return variations.release_name(lane)
    backend = f"--iree-hal-target-backends={lane.target_backend}"
    return " ".join(flag_changes.added(lane, own)) or backend


def _spell(experiment: X, lane: Lane, own: Lane) -> str:
    return {
        X.LARGE_STACK: f"run with {variations.LARGE_STACK}",
        X.ONE_WORKER: "run with --task_topology_group_count=1",
        X.SYNC: "run with --device=local-sync",
        X.NO_RUN_FLAGS: "leave out your flags for the runtime",
        X.OTHER_RUNTIME: f"use the runtime of IREE {lane.iree_runtime}",
        X.OTHER_RELEASE: f"use {variations.release_name(lane)}",
        X.SEPARATE_BUFFERS: "pass a separate buffer for each argument",
        X.ONE_MODULE: "give each module a process of its own",
    }.get(experiment, f"compile with {_change(experiment, lane, own)}")
