"""What a command found: the `--json` document."""

from typing import Any, Final, Literal

import msgspec

from ireeharness.results.copyable import Copyable
from ireeharness.results.finding import Finding, Frame, Kind
from ireeharness.results.lane import Lane, Sanitizer

SCHEMA = 1

Status = Literal["pass", "fail", "skip"]
Checked = Literal["kernels", "allocator", "runtime"]
Layer = Literal[
    "kernel", "scheduler", "runtime", "compiler", "vmvx", "input", "undetermined", "none"
]


# The outcomes at a point of a search, beside the names of failures.
PASS: Final = "pass"
CANNOT_TEST: Final = "can't test"
COMPILE_ERROR: Final = "compile error"


class Span(msgspec.Struct, frozen=True, kw_only=True):
    """One workgroup on one worker, from the flight recorder."""

    worker: str
    dispatch: str
    workgroup: tuple[int, int, int]
    start_ns: int
    end_ns: int | None
    """`None` if it was still running when the trial ended."""


class HoldSpan(msgspec.Struct, frozen=True, kw_only=True):
    """One hold of one thread, on the clock of the workgroups."""

    thread: str
    site: str
    start_ns: int
    end_ns: int | None
    """`None` if the trial ended during it."""


class Cpu(Copyable, msgspec.Struct, frozen=True, kw_only=True):
    """What llvm-cpu compiled the kernels for, in LLVM's words."""

    name: str
    features: str = ""
    """Such as `+avx2,-sgx`."""
    triple: str = ""
    host: bool = False
    """Whether it was asked for as `host`, and so is another on another machine."""


class LaneResult(Copyable, msgspec.Struct, kw_only=True):
    label: str
    driver: str
    backend: str
    sanitizer: Sanitizer
    engine: str
    status: Status
    reason: str | None = None
    """Why the lane was skipped."""
    checked: list[Checked] = []
    trials: int = 0
    failures: int = 0
    losses: list[float | None] = []
    """One a step, from before that step's update. JSON has `null` for a loss that is not finite."""
    step_seconds: list[float] = []
    findings: list[Finding] = []
    notes: list[str] = []
    """What the lane could not see, and differences that are not faults."""
    outputs: list[str] = []
    """The last call's results, spelled as for iree-run-module and shortened if long."""
    agrees: str | None = None
    """In a matrix, how it agrees with which lane: `bitwise with local-sync`."""
    iree: str | None = None
    cpu: Cpu | None = None
    """`None` for another backend, a prebuilt module or an executable."""
    seconds: float = 0.0
    peak_memory: int | None = None
    timeline: list[Span] = []
    holds: list[HoldSpan] = []
    """The last ones of the trial that `timeline` is from."""
    lane: Lane | None = None
    """The full settings, to run this lane again."""
    machine_trouble: bool = False
    """Whether a full disk, a ulimit, a kill or a changed file cut its trials short."""


class Evidence(msgspec.Struct, frozen=True, kw_only=True):
    """One experiment behind a verdict."""

    experiment: str
    status: Status
    detail: str
    trials: int = 0
    failures: int = 0
    lane: int | None = None
    """An index into the report's lanes."""


class Window(Copyable, msgspec.Struct, frozen=True, kw_only=True):
    """An instruction before which a delay makes the fault come."""

    site: str
    """For `--hold`. Where it takes several sites, it has commas between them."""
    function: str | None
    source: str | None
    trials: int
    failures: int
    unaided_trials: int = 0
    unaided_failures: int = 0
    """Of trials that differ only in having no holds."""
    binary: str = ""
    sha256: str = ""
    """With `binary`, its name, the file that the site is in."""
    instructions: list[str] = []
    """Those around it. `=>` marks the one that has yet to run."""
    inlined: list[Frame] = []
    """Its functions and lines, innermost first."""
    failed_in: Frame | None = None
    """Where the held trials crashed, or were reported by a sanitizer."""
    many_sites: bool = False
    """Whether holds in other places bring the fault out too, so that this one may be innocent."""
    command: str | None = None


class Place(msgspec.Struct, frozen=True):
    """An op of the user's program."""

    op: str
    """Such as `onnx.Gather`."""
    source: str | None = None
    """`file:line`, or its node as `results.nodes` spells that."""


PassRole = Literal["crashes", "hangs", "refuses", "unsupported-op", "invalid-ir", "right-without"]
"""What was shown of a pass. `unsupported-op`: it leaves an op that nothing can lower.
`invalid-ir`: what it makes does not verify. `refuses`: it gives any other diagnostic."""


class Culprit(Copyable, msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Each part only where an experiment showed it."""

    window: Window | None = None
    op: str | None = None
    """Such as `onnx.Gather`. Its line is the verdict's `source`."""
    node: str | None = None
    """Its name in the ONNX model."""
    operands: list[str] = []
    """A summary of each value that the op was given."""
    error: str | None = None
    """What is wrong with its result."""
    iteration: int | None = None
    """Of the innermost loop around it, from 0."""
    group: list[Place] = []
    """Where it could not be narrowed to one op: those that go wrong together. `op` is the last."""
    pass_name: str | None = msgspec.field(default=None, name="pass")
    """As iree-opt spells it."""
    pass_role: PassRole | None = None
    phase: str | None = None
    """The phase of compilation, as `--compile-to` spells it."""
    codegen: Literal["mlir", "llvm", "linker"] | None = None
    """Which part of it, for a fault in making the kernels."""
    reproducer: str | None = None
    """The path of the pass's input."""
    command: str | None = None
    """Repeats the experiment that shows the pass, with IREE's own tools."""
    flags: list[str] = []
    """The user's flags, as typed, without which the fault goes."""


class Reading(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one op computed, for a plot along the model."""

    op: str
    source: str | None = None
    largest: float = 0.0
    """The largest finite magnitude in its result."""
    error: float | None = None
    """The largest difference from what it should give for the operands that it had, over the
    largest magnitude in that. `None` where nothing judged it."""
    nans: int = 0
    infinities: int = 0
    is_culprit: bool = False


class Coverage(msgspec.Struct, frozen=True, kw_only=True):
    """Of the scheduler's sites that the workload executes, how many were held."""

    held: int
    executed: int


class Verdict(msgspec.Struct, kw_only=True):
    layer: Layer
    kind: Kind | None = None
    summary: str = ""
    signature: str | None = None
    """That of the finding which the verdict is about."""
    dispatch: str | None = None
    source: str | None = None
    evidence: list[Evidence] = []
    not_checked: list[str] = []
    workaround: str | None = None
    next_step: str | None = None
    failure_rate_below: float | None = None
    """For `none`: the bound that the clean unaided trials support, at 95% confidence."""
    results_checked: bool | None = None
    """For `none`: whether an expected output or an outside reference judged the results."""
    culprit: Culprit | None = None
    sites: Coverage | None = None
    profile: list[Reading] = []
    """In the order of execution, where the ops' results were looked at. A long one is thinned."""


Mode = Literal["unaided", "chaos", "holds"]


class Count(msgspec.Struct, frozen=True):
    trials: int = 0
    failures: int = 0

    def __add__(self, other: "Count") -> "Count":
        return Count(self.trials + other.trials, self.failures + other.failures)


class StressSummary(Copyable, msgspec.Struct, kw_only=True):
    trials: int
    failures: int
    rate_low: float
    rate_high: float
    """With `rate_low`, the 95% interval of the failure rate."""
    seconds: float
    steps_to_failure: float | None = None
    retry_command: str | None = None
    retry_trials: int = 0
    retry_failures: int = 0
    seeds: list[tuple[int, int]] = []
    """The seeds that were counted, as half-open ranges."""
    modes: dict[Mode, Count] = {}
    sites: Coverage | None = None
    window: Window | None = None


class Transition(msgspec.Struct, frozen=True, kw_only=True):
    last: str
    first: str
    before: str = msgspec.field(name="from")
    after: str = msgspec.field(name="to")
    untestable: list[str] = []
    """Releases between `last` and `first` that gave no answer."""


class Sample(msgspec.Struct, frozen=True, kw_only=True):
    """One point that a search tested."""

    point: str
    outcome: str
    trials: int
    failures: int
    detail: str = ""

    @property
    def status(self) -> Status:
        return "pass" if self.outcome == PASS else "fail" if self.failures else "skip"


class Bisection(msgspec.Struct, kw_only=True):
    transitions: list[Transition]
    samples: list[Sample] = []
    error_rate: float | None = None


class Sweep(msgspec.Struct, kw_only=True):
    parameter: str
    last_good: int | None = None
    first_bad: int | None = None
    monotonic: bool | None = None
    limit: str | None = None
    """The known limit that the edge lies on, such as `4 GiB`."""
    samples: list[Sample] = []
    error_rate: float | None = None


class Shrinking(msgspec.Struct, kw_only=True):
    """Each pair is before and after."""

    file: str
    command: str
    calls: tuple[int, int]
    flags: tuple[int, int]
    dispatches: tuple[int | None, int | None]
    program_bytes: tuple[int, int]
    dispatch: str | None
    trials: int
    failures: int
    rate_low: float
    rate_high: float
    finished: bool
    """Whether every cut was tried."""
    verdict: Verdict | None = None
    stress: StressSummary | None = None
    """With `verdict`, what the report that it started from said of the whole workload."""

    @property
    def kept_the_program(self) -> bool:
        """With its flags."""
        pairs = (self.flags, self.dispatches, self.program_bytes)
        return all(before == after for before, after in pairs)


class Packed(msgspec.Struct, kw_only=True):
    file: str
    size: int
    stock_tools: bool | None
    """Whether repro.sh showed the failure with stock tools alone."""


class Replayed(msgspec.Struct, kw_only=True):
    reproduced: bool
    expected: str | None
    """The signature of the failure that the bundle is about."""
    checked_only: bool = False
    """Whether the bundle was only checked, and nothing was run."""


DetectorOutcome = Literal["works", "missed", "false-alarm", "cannot-run"]


class DetectorResult(msgspec.Struct, frozen=True, kw_only=True):
    """What one detector made of a planted fault, and of its correct twin."""

    name: str
    outcome: DetectorOutcome
    detail: str
    """What was shown, or why it cannot run and what to do about that."""
    seen: list[Finding] = []
    """What it reported that was not due. These are no findings of the report."""
    machine_trouble: bool = False

    @property
    def is_broken(self) -> bool:
        return self.outcome in ("missed", "false-alarm")


class Origin(msgspec.Struct, kw_only=True):
    """How the workload was named, for a later command to start from this report."""

    source: str
    options: dict[str, Any] = {}
    """The fields of `WorkloadOptions`."""
    timeout: float | None = None
    memory: int | None = None


class Report(Copyable, msgspec.Struct, kw_only=True):
    schema: int = SCHEMA
    command: str
    workload: str
    lanes: list[LaneResult] = []
    findings: list[Finding] = []
    """Findings that belong to no lane, as from `explain`."""
    notes: list[str] = []
    interrupted: bool = False
    verdict: Verdict | None = None
    stress: StressSummary | None = None
    bisect: Bisection | None = None
    sweep: Sweep | None = None
    origin: Origin | None = None
    shrink: Shrinking | None = None
    bundle: Packed | None = None
    replay: Replayed | None = None
    detectors: list[DetectorResult] | None = None

    def all_findings(self) -> list[Finding]:
        return self.findings + [finding for lane in self.lanes for finding in lane.findings]

    def before_shrinking(self) -> "Report":
        """With the conclusions that `shrink` carried over in their usual places."""
        if not self.shrink:
            return self
        return self.replace(verdict=self.shrink.verdict, stress=self.shrink.stress)

    @property
    def window(self) -> Window | None:
        culprit = self.verdict.culprit if self.verdict else None
        return culprit.window if culprit else self.stress.window if self.stress else None

    @property
    def is_only_a_check(self) -> bool:
        """Whether it is of `replay --check`, whose one test is that the bundle is whole."""
        return bool(self.replay and self.replay.checked_only)

    @property
    def status(self) -> Status:
        """Decides the exit status. What did not run is never a pass."""
        if self.is_only_a_check:
            return "pass"
        if self.verdict and self.verdict.layer != "none":
            return "fail"
        cut_short = self.interrupted or any(lane.machine_trouble for lane in self.lanes)
        if self.verdict and not cut_short:
            return "pass"
        samples = [sample for s in (self.bisect, self.sweep) if s for sample in s.samples]
        statuses = {part.status for part in self.lanes} | {part.status for part in samples}
        if "fail" in statuses or self.all_findings() or (self.bisect and self.bisect.transitions):
            return "fail"
        if self.sweep and self.sweep.first_bad is not None:
            return "fail"
        if any(detector.is_broken or detector.machine_trouble for detector in self.detectors or ()):
            return "skip"
        return "pass" if "pass" in statuses and not cut_short else "skip"
