"""What every search for a culprit is given, and what it gives back.

A search is a function from a `Failure` to a `Lead`. It runs within the thread's deadline
(`host.stopping`), and when that ends it returns what it has shown so far.
"""

import time
from dataclasses import dataclass, field

from ireeharness.errors import CannotTest, MachineTrouble, UsageError
from ireeharness.host import stopping
from ireeharness.results import Finding, Lane, Limits, Status
from ireeharness.results.report import Culprit, Evidence, Reading
from ireeharness.trials.lane import LaneRun, run_lane
from ireeharness.trials.summary import blank_result
from ireeharness.workload import Workload


@dataclass(frozen=True)
class Failure:
    """One that comes in every trial, of a workload whose source we have."""

    workload: Workload
    """For a wrong result, it expects the right ones."""
    lane: Lane
    limits: Limits
    finding: Finding
    good: Lane | None = None
    """A lane that was seen to pass."""

    @property
    def limits_now(self) -> Limits:
        return self.limits.replace(deadline=time.monotonic() + stopping.seconds_left())

    def run(self, workload: Workload | None = None, lane: Lane | None = None) -> LaneRun:
        """One trial, with these in place of its own. What cannot run that way is a skip."""
        lane = lane or self.lane
        try:
            run = run_lane(workload or self.workload, lane, self.limits_now)
        except MachineTrouble:
            raise
        except (UsageError, CannotTest) as error:
            return LaneRun(blank_result(lane, str(error)))
        if isinstance(run.refusal, MachineTrouble):
            raise run.refusal
        return run


@dataclass
class Lead:
    """What a search adds to a verdict. Each part is set only where an experiment showed it."""

    culprit: Culprit = field(default_factory=Culprit)
    source: str | None = None
    """The line or the node of the guilty op."""
    summary: str = ""
    """Whole sentences, to follow the verdict's own."""
    evidence: list[Evidence] = field(default_factory=list)
    profile: list[Reading] = field(default_factory=list)

    def remark(self, experiment: str, status: Status, detail: str) -> None:
        """`fail` if it showed the fault and `pass` if not. A `skip` is listed as not checked."""
        self.evidence.append(Evidence(experiment=experiment, status=status, detail=detail))
