"""A failing case, as `shrink` and `bundle` start from it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from ireeharness.engines.kinds import ENGINES
from ireeharness.errors import CannotTest, UsageError
from ireeharness.results import Finding, Lane, LaneResult, Limits, Report
from ireeharness.trials.baseline import REFERENCE, held_to
from ireeharness.trials.mix import lane_that_showed
from ireeharness.workload import Workload


@dataclass(frozen=True)
class Case:
    workload: Workload
    lane: Lane = field(default_factory=Lane)
    limits: Limits = field(default_factory=Limits)
    seed: int = 0
    finding: Finding | None = None
    """The failure to follow, if it is known. Otherwise it is the first that shows."""
    report: Report | None = None
    """Where that failure was seen."""

    @classmethod
    def from_report(
        cls, workload: Workload, report: Report, limits: Limits | None = None
    ) -> "Case":
        """The lane, seed and finding behind the report's verdict, or else its first failure."""
        result, finding = failure_in(report)
        assert result.lane is not None
        limits = limits or Limits()
        # A worker's engine was chosen for it, and is chosen again wherever it runs next.
        engine = None if ENGINES[result.lane.engine or "wheel"].in_python else result.lane.engine
        lane = result.lane.replace(engine=engine)
        if report.stress and report.stress.modes:
            lane = lane_that_showed(finding, lane)
        if (window := report.window) and lane.hal_driver == "local-task":
            lane = lane.replace(chaos=False, holds=tuple(window.site.split(",")))
        if finding.kind == "non-finite":
            workload = replace(workload, check_finite=True)
        # A wrong result that the fault causes is all that stock tools can show of it.
        wrong = (f for f in report.all_findings() if f.kind == "wrong-result")
        effect = finding if finding.kind == "wrong-result" else next(wrong, None)
        if effect and _needs_reference(workload, effect, report):
            workload = _with_reference(workload, report, lane, limits)
        return cls(workload, lane, limits, finding.seed or 0, finding, report)

    def against(self, reference: str | None) -> "Case":
        return replace(self, workload=held_to(self.workload, reference, self.lane, self.limits))


def failure_in(report: Report) -> tuple[LaneResult, Finding]:
    seen = [(lane, finding) for lane in report.lanes if lane.lane for finding in lane.findings]
    if not seen and report.verdict and report.verdict.layer == "input":
        raise UsageError(
            "The report puts the fault in the inputs, so there is nothing to report to IREE",
            "Correct the inputs, and run triage again.",
        )
    if not seen:
        raise UsageError(
            f"The report of `{report.command}` has no failing lane",
            "Give the report of a command that found the fault, or only the workload.",
        )
    if verdict := report.verdict:
        seen.sort(key=lambda p: (p[1].signature != verdict.signature, p[1].kind != verdict.kind))
    return seen[0]


def _needs_reference(workload: Workload, finding: Finding, report: Report) -> bool:
    """Whether it was found by comparing with the reference or another lane."""
    if finding.call is None or finding.call >= len(workload.calls) or "check" in finding.details:
        return False
    if against := finding.details.get("against"):
        return against != "trials"
    return not (workload.calls[finding.call].expected or report.stress)  # older ones do not say


def _with_reference(workload: Workload, report: Report, lane: Lane, limits: Limits) -> Workload:
    passing = [result.lane for result in report.lanes if result.status == "pass" and result.lane]
    references: list[str | Lane] = [REFERENCE, *passing[:1]]
    for reference in references:
        with suppress(CannotTest, UsageError):
            return held_to(workload, reference, lane, limits)
    return workload
