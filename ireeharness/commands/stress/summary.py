"""From a campaign's tally to its report."""

import shlex

from ireeharness.commands.stress.campaign import Campaign
from ireeharness.results import Report
from ireeharness.results.report import StressSummary
from ireeharness.trials import statistics
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.tally import Tally


class Summary(StressSummary, kw_only=True):
    """With what `merge` needs, where the report is of one shard or one whole campaign."""

    campaign: Campaign | None = None
    tally: Tally | None = None


def report_of(command: str, campaign: Campaign, run: LaneRun, seconds: float) -> Report:
    lane, tally = run.result.replace(seconds=seconds), run.tally
    low, high = statistics.interval(tally.failures, tally.trials)
    summary = Summary(
        trials=tally.trials,
        failures=tally.failures,
        rate_low=low,
        rate_high=high,
        seconds=seconds,
        steps_to_failure=tally.steps / tally.failures if tally.failures and tally.steps else None,
        seeds=list(tally.seeds),
        campaign=campaign,
        tally=tally.replace(example=None, skipped=None),
    )
    if tally.failures and campaign.arguments is not None:
        finding = lane.findings[0]
        own = ["--trial", str(finding.seed), *(["--fresh"] if finding.needs_fresh_process else [])]
        summary.retry_command = shlex.join(["ireeharness", "stress", *own, *campaign.arguments])
    return Report(
        command=command,
        workload=campaign.workload,
        lanes=[lane],
        stress=summary,
        interrupted=run.interrupted,
    )


def so_far(tally: Tally) -> str:
    low, high = statistics.interval(tally.failures, tally.trials)
    if not tally.failures:
        return f"{tally.trials:,} trials, none failed: below {high:.3%} at 95%"
    rate = f"{tally.failures / tally.trials:.3%} ({low:.3%} to {high:.3%})"
    steps = f", every {tally.steps / tally.failures:,.1f} steps" if tally.steps else ""
    return f"{tally.failures:,} of {tally.trials:,} trials failed: {rate}{steps}"
