"""From a campaign's tally to its report."""

import shlex
from collections.abc import Sequence

from ireeharness.commands import rerun
from ireeharness.commands.stress.campaign import Campaign
from ireeharness.results import Finding, Report
from ireeharness.results.report import Coverage, StressSummary
from ireeharness.trials import statistics
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.mix import lane_that_showed
from ireeharness.trials.tally import Tally

_HELD_RETRIES = 20


class Summary(StressSummary, kw_only=True):
    """With what `merge` needs, where the report is of one shard or one whole campaign."""

    campaign: Campaign | None = None
    tally: Tally | None = None
    unfinished: bool = False
    """Whether it stopped before its trials were done or its time was over."""


def report_of(command: str, campaign: Campaign, run: LaneRun, seconds: float) -> Report:
    lane, tally = run.result.replace(seconds=seconds), run.tally
    if lane.lane and tally.modes:  # it is that of the one trial which serves as the example
        asked = campaign.lane
        lane.lane = lane.lane.replace(chaos=asked.chaos, holds=asked.holds, contract=asked.contract)
    held, executed = tally.sites
    low, high = statistics.interval(tally.failures, tally.trials)
    summary = Summary(
        trials=tally.trials,
        failures=tally.failures,
        rate_low=low,
        rate_high=high,
        seconds=seconds,
        steps_to_failure=tally.steps / tally.failures if tally.failures and tally.steps else None,
        seeds=list(tally.seeds),
        modes=tally.modes,
        sites=Coverage(held=held, executed=executed) if executed else None,
        campaign=campaign,
        tally=tally.without_skip().replace(example=None),
    )
    if tally.failures and campaign.arguments is not None:
        summary.retry_command = _retry_command(lane.findings[0], campaign, campaign.arguments)
    return Report(
        command=command,
        workload=campaign.workload,
        lanes=[lane],
        stress=summary,
        interrupted=run.interrupted,
    )


def _retry_command(finding: Finding, campaign: Campaign, arguments: Sequence[str]) -> str | None:
    shown = lane_that_showed(finding, campaign.lane)
    if shown.holds:
        return rerun.with_holds(shown, _HELD_RETRIES, arguments)
    own = ["--trial", str(finding.seed), *(["--fresh"] if finding.needs_fresh_process else [])]
    own += ["--no-chaos"] if campaign.lane.chaos and not shown.chaos else []
    return shlex.join(["ireeharness", "stress", *own, *arguments])


def so_far(tally: Tally) -> str:
    low, high = statistics.interval(tally.failures, tally.trials)
    if not tally.failures:
        return f"{tally.trials:,} trials, none failed: below {high:.3%} at 95%"
    rate = f"{tally.failures / tally.trials:.3%} ({low:.3%} to {high:.3%})"
    steps = f", every {tally.steps / tally.failures:,.1f} steps" if tally.steps else ""
    return f"{tally.failures:,} of {tally.trials:,} trials failed: {rate}{steps}"
