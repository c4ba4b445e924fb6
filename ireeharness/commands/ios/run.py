"""`ios`: the experiments of the other commands, with the simulator as their launcher."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ireeharness.commands.ios import plan, simctl, simulator
from ireeharness.commands.ios.collect import collect
from ireeharness.commands.ios.plan import Plan, SimulatorOptions
from ireeharness.commands.matrix import matrix
from ireeharness.commands.triage.triage import DEFAULT_BUDGET, triage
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
    collect_to: Path | None = None,
) -> Report:
    """Runs and compares the lanes in the iOS simulator, and then runs `trials` of each."""
    limits = limits or Limits()

    def experiment(planned: Plan) -> Report:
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
                more = run_lane(
                    workload, first.lane, limits, trials=trials, seed=seed, keep_partial=True
                )
                report.lanes[index] = _combined(first, more.result)
                report.interrupted = more.interrupted
        return report

    planned = plan.make(workload, lane or Lane(), options or SimulatorOptions())
    return _in_simulator(workload, planned, limits, experiment, collect_to)


def triage_on_ios(
    workload: Workload,
    lane: Lane | None = None,
    limits: Limits | None = None,
    options: SimulatorOptions | None = None,
    *,
    seed: int = 0,
    budget: float | None = None,
    collect_to: Path | None = None,
) -> Report:
    """Gives a verdict from experiments in the simulator. The budget starts once it has booted."""
    limits, options = limits or Limits(), options or SimulatorOptions()

    def experiment(planned: Plan) -> Report:
        first, seconds = planned.lanes()[0], budget or DEFAULT_BUDGET
        return triage(workload, first, limits, budget=seconds, runtimes=planned.runtimes, seed=seed)

    planned = plan.make(workload, lane or Lane(), plan.for_triage(options))
    return _in_simulator(workload, planned, limits, experiment, collect_to)


def _in_simulator(
    workload: Workload,
    planned: Plan,
    limits: Limits,
    experiment: Callable[[Plan], Report],
    collect_to: Path | None,
) -> Report:
    installed = simctl.installed()
    plan.require_runtimes(workload, planned)
    chosen = simulator.choose(installed, planned.arch, planned.simulator, planned.ios_version)
    planned = replace(planned, base=planned.base.replace(launcher=chosen.launcher))
    # Bad input should not cost a boot. What else goes wrong comes up again, as a lane's result.
    with suppress(Fault, CannotTest):
        prepare(workload, planned.lanes()[0], limits)
    notes = [f"The simulator was {chosen.description}."]
    with simulator.booted(chosen, notes):
        report = experiment(planned)
    report.command = "ios"
    report.notes += notes
    if collect_to:
        collect(report, collect_to)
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
