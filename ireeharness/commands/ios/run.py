"""`ios`: the experiments of the other commands, with the simulator as their launcher."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ireeharness.apple import inserted
from ireeharness.commands.ios import plan, simctl, simulator
from ireeharness.commands.ios.collect import collect
from ireeharness.commands.ios.plan import Plan, SimulatorOptions
from ireeharness.commands.matrix import matrix
from ireeharness.commands.triage.triage import triage
from ireeharness.engines.select import prepare
from ireeharness.errors import CannotTest
from ireeharness.results import Fault, Lane, LaneResult, Limits, Report
from ireeharness.results.signature import merge
from ireeharness.trials.lane import run_lane
from ireeharness.workload import Workload


def ios(
    workload: Workload,
    lane: Lane | None = None,
    limits: Limits | None = None,
    options: SimulatorOptions | None = None,
    *,
    seed: int = 0,
    trials: int = 1,
    chaos: bool = False,
    collect_to: Path | None = None,
    triage_budget: float | None = None,
) -> Report:
    """Runs and compares the lanes in the iOS simulator, and then runs `trials` of each.

    `chaos` perturbs those trials. With `triage_budget` it gives a verdict instead, in so many
    seconds from the simulator's boot.
    """
    limits, options = limits or Limits(), options or SimulatorOptions()
    options = plan.for_triage(options) if triage_budget else options
    planned = plan.make(workload, lane or Lane(), options)
    installed = simctl.installed()
    plan.require_runtimes(workload, planned)
    chosen = simulator.choose(installed, planned.arch, planned.simulator, planned.ios_version)
    planned = replace(planned, base=planned.base.replace(launcher=chosen.launcher))
    # Bad input should not cost a boot. What else goes wrong comes up again, as a lane's result.
    with suppress(Fault, CannotTest):
        prepare(workload, planned.lanes()[0], limits)
    notes = [f"The simulator was {chosen.description}."]
    with simulator.booted(chosen, notes):
        if triage_budget:
            first, runtimes = planned.lanes()[0], planned.runtimes
            report = triage(
                workload, first, limits, budget=triage_budget, runtimes=runtimes, seed=seed
            )
        else:
            report = _compare(workload, planned, limits, seed, trials, chaos)
            notes += [f"Not checked: {gap}" for gap in inserted.gaps(planned.base)]
    report.command = "ios"
    report.notes += notes
    if collect_to:
        collect(report, collect_to)
    return report


def _compare(
    workload: Workload, planned: Plan, limits: Limits, seed: int, trials: int, chaos: bool
) -> Report:
    report = matrix(
        workload,
        planned.base,
        limits,
        drivers=planned.drivers,
        sanitizers=planned.sanitizers,
        runtimes=planned.runtimes,
        seed=seed,
    )
    for index, first in enumerate(report.lanes):
        if trials > 1 and first.lane and first.status != "skip" and not report.interrupted:
            lane = first.lane.replace(chaos=chaos)
            more = run_lane(workload, lane, limits, trials=trials, seed=seed, keep_partial=True)
            report.lanes[index], report.interrupted = (
                _combined(first, more.result),
                more.interrupted,
            )
    return report


def _combined(first: LaneResult, more: LaneResult) -> LaneResult:
    """`first` is the trial that was compared with other lanes. It counts if it has more to say."""
    if more.status == "skip":
        return first.replace(notes=[*first.notes, f"No more trials: {more.reason}"])
    more.notes = list(dict.fromkeys([*first.notes, *more.notes]))
    known = {finding.signature for finding in more.findings}
    if new := [finding for finding in first.findings if finding.signature not in known]:
        more.findings = merge([*new, *more.findings])
        more.status, more.trials, more.failures = "fail", more.trials + 1, more.failures + 1
    more.agrees = first.agrees if more.status == "pass" else None
    return more
