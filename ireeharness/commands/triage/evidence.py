"""What the rules may know: a symptom, and the outcomes of experiments on it. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from ireeharness.results import Finding, Kind, Lane
from ireeharness.trials.sameness import across_releases


class Experiment(StrEnum):
    """Each changes one thing about the lane that shows the symptom, but for `OTHER_RELEASE`."""

    SYNC = "local-sync"
    TASK = "local-task"
    NATIVE = "llvm-cpu"
    VMVX = "vmvx"
    ONE_WORKER = "one worker"
    LARGE_STACK = "a larger worker stack"
    BARE_SCHEDULER = "vmvx, one worker and a larger stack"
    DEBUG_PARTITIONING = "debug partitioning"
    DIRECT_COMMANDS = "direct command buffers"
    GENERIC_CPU = "a generic CPU"
    HOST_CPU = "this machine's CPU"
    NO_MICROKERNELS = "no microkernels"
    OTHER_LEVELS = "the other optimisation levels"
    KEEP_64_BITS = "keeping 64-bit types"
    NARROW_64_BITS = "narrowing 64-bit types"
    NO_CONST_EVAL = "no evaluation of constants"
    SYSTEM_LINKING = "system linking"
    NO_SIZE_LIMITS = "no limit on vectors or on the stack"
    NO_RUN_FLAGS = "none of your flags for the runtime"
    ASAN_SYNC = "asan on local-sync"
    ASAN_TASK = "asan on local-task"
    TSAN_SYNC = "tsan on local-sync"
    TSAN_TASK = "tsan on local-task"
    REFERENCE = "an outside reference"
    FRAMEWORK = "the inputs, in their framework"
    """It fails if the framework that the program came from refuses them."""
    RUNS_OUTSIDE = "the program, outside IREE"
    """It passes if a reference of any kind runs the calls."""
    EXPORT = "the exported ops, in PyTorch"
    """It passes if they give IREE's result, where the model that they came from gives another."""
    OTHER_RUNTIME = "another release's runtime"
    OTHER_RELEASE = "another release"
    OTHER_COMPILER = "that release's compiler alone"
    RUNTIME_OF_OTHER = "that release's runtime alone"
    SEPARATE_BUFFERS = "a buffer for each argument"
    ONE_MODULE = "the main module alone"
    HOLDS = "holds"
    """It fails if a hold at one site is confirmed to make the symptom come."""


@dataclass(frozen=True)
class Observation:
    status: Literal["pass", "fail", "unclear", "skip"]
    """`unclear`: it did not fail, but had too few trials or lacked the check that shows it."""
    findings: tuple[Finding, ...] = ()
    same_results: bool = False
    """Whether it computed what the symptom's own lane did, every time."""
    checked_kernels: bool = False
    caveat: str = ""
    """What a pass left unchecked, to follow a workaround."""
    by_chance: bool = False
    """Whether it or the symptom's own lane passes at times, or needs a hold to fail."""

    def is_like(self, symptom: Finding) -> bool:
        """Whether it has that fault, as far as that can be told across modules and releases."""
        return across_releases(symptom) in map(across_releases, self.findings)


class NotYetRun(Exception):
    """A rule needs this experiment."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.experiment = experiment


@dataclass(frozen=True)
class Facts:
    symptom: Finding
    lane: Lane
    """The lane that shows the symptom."""
    observations: Mapping[Experiment, Observation]
    executable: bool = False
    """Whether the workload is the user's own program."""
    rare: bool = False
    """Whether clearing a lane of it would take many trials, or a hold."""
    unjudged_results: bool = False
    """Whether some have no one right value, so that a lane which returns garbage would pass."""
    doubtful_inputs: bool = False
    """Whether we made the inputs, and nothing could confirm that they are valid."""
    has_source: bool = True
    """Whether we compile the program."""
    has_later_release: bool = False

    def __getitem__(self, experiment: Experiment) -> Observation:
        if experiment not in self.observations:
            raise NotYetRun(experiment)
        return self.observations[experiment]

    def is_a(self, *kinds: Kind) -> bool:
        return self.symptom.kind in kinds

    def passes(self, experiment: Experiment) -> bool:
        """Often enough that luck does not explain it."""
        return self[experiment].status == "pass"

    def fails(self, experiment: Experiment) -> bool:
        """In any way. An experiment that was skipped neither passes nor fails."""
        return self[experiment].status == "fail"

    def skips(self, experiment: Experiment) -> bool:
        return self[experiment].status == "skip"

    def alike(self, experiment: Experiment) -> bool:
        """Fails with the symptom's kind of fault and, for an error, with its status."""
        return self[experiment].is_like(self.symptom)

    def persists(self, experiment: Experiment) -> bool:
        """Fails with the symptom's kind of fault."""
        return any(finding.kind == self.symptom.kind for finding in self[experiment].findings)

    def shown_by(self, experiment: Experiment, kind: Kind, **details: str) -> Finding | None:
        """Such a fault in a kernel. Where the experiment cannot run, the symptom may be one."""

        def matches(finding: Finding) -> bool:
            right = all(finding.details.get(name) == value for name, value in details.items())
            return right and (finding.kind, finding.site) == (kind, "kernel")

        seen = self[experiment]
        return next(
            filter(matches, [self.symptom] if seen.status == "skip" else seen.findings), None
        )
