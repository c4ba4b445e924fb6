"""`stress`: makes a rare failure common, and measures how common."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ireeharness.commands import rerun
from ireeharness.commands.stress import journal as journals
from ireeharness.commands.stress.batches import BatchScheduler
from ireeharness.commands.stress.campaign import MOST_TRIALS, Campaign, identify, pinned, seeds_of
from ireeharness.commands.stress.pool import Batch, LocalPool, Pool
from ireeharness.commands.stress.summary import Summary, report_of, so_far
from ireeharness.engines import select
from ireeharness.engines.holds.sites import SiteMismatch
from ireeharness.engines.kinds import Engine
from ireeharness.engines.select import choose, prepare
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache, interrupts, trouble
from ireeharness.host.machine import usable_memory
from ireeharness.progress import activity
from ireeharness.results import Lane, Limits, Report
from ireeharness.results.lane import EVERY_SITE
from ireeharness.results.report import Count
from ireeharness.trials import seeds as seed_sets
from ireeharness.trials.holds.loop import HeldLoop
from ireeharness.trials.lane import INTERRUPTED, LaneRun, run_lane
from ireeharness.trials.mix import lane_for, lane_that_showed
from ireeharness.trials.names import by_likeness
from ireeharness.trials.pinning.hunt import Hunt
from ireeharness.trials.summary import blank_result, planned_result
from ireeharness.workload import Workload

# So many clean trials put the failure rate below 0.3%.
_DEFAULT_TRIALS = 1000

# Enough to tell a seed that always fails from one that seldom does, with only a short wait.
_RETRIES, _RETRY_SECONDS = 100, 3.0
# Enough for the right result to win the vote, unless the fault is common without chaos too.
_VOTERS, _VOTING_SECONDS = 9, 5.0
_PINNING_SECONDS = 60.0


def stress(
    workload: Workload,
    lane: Lane | None = None,
    limits: Limits | None = None,
    *,
    trials: int | None = None,
    duration: float | None = None,
    seed: int = 0,
    chaos: bool = True,
    fail_fast: bool = False,
    fresh: bool = False,
    jobs: int = 1,
    cluster: str | None = None,
    shard: tuple[int, int] = (1, 1),
    journal: Path | None = None,
    resume: bool = False,
    arguments: Sequence[str] | None = None,
) -> Report:
    """Runs trials until `trials` are done or `duration` seconds are over; 1,000 given neither.

    `fresh` gives each trial a process of its own. `cluster` is a Dask scheduler's address. `shard`
    is `(i, n)`, from 1, and `trials` then counts all the shards. `arguments` name the workload and
    the lane on the command line, for the report's retry command. Ctrl-C keeps what was finished.
    """
    if jobs < 1 or (cluster is not None and jobs > 1):
        raise UsageError("--jobs is for this machine, from 1 up", "A cluster runs one a thread.")
    lane, limits = _with_chaos(lane or Lane(), chaos), limits or Limits()
    wanted = seeds_of(seed, _DEFAULT_TRIALS if trials is None and not duration else trials, shard)
    campaign = Campaign(
        id=identify(workload, lane, seed),
        workload=workload.name,
        lane=pinned(lane),
        shard=shard,
        arguments=None if arguments is None else tuple(arguments),
    )
    run = LaneRun(blank_result(lane))
    with (
        ExitStack() as summing_up,
        cache.in_use(),
        journals.opened(campaign, journal, resume) as book,
    ):
        _require_within(wanted, book)
        batches = BatchScheduler(book, wanted, duration, fail_fast)
        with run.running():
            try:
                engine = choose(workload, lane)
                run.result = planned_result(workload, select.pinned(workload, lane, engine))
                if not batches.is_over:
                    with (
                        _pool(workload, lane, limits, engine, fresh, jobs, cluster) as pool,
                        activity(f"Starting {lane.label}") as update,
                    ):
                        _warm_up(pool)
                        batches.run(pool, lambda tally: update(so_far(tally)))
            finally:
                run.tally = batches.tally
                summing_up.enter_context(interrupts.too_late())
        if run.result.status == "skip" and not run.result.reason:
            run.result.reason = "No trial finished within --duration."
        report = report_of("stress", campaign, run, batches.seconds)
    assert isinstance(report.stress, Summary)
    report.stress.unfinished = not batches.is_finished
    report.interrupted = run.interrupted = run.interrupted or interrupts.received()
    if (run.interrupted or run.refusal or run.result.machine_trouble) and run.tally.trials:
        report.notes.append(f"Add --resume to go on from here. The journal is {book.path}")
    if run.tally.failures and not run.interrupted and lane.holds in ((), EVERY_SITE):
        if run.tally.modes.get("holds", Count()).failures:
            _pin(report, run, workload, campaign, limits)
        if not (report.window or report.interrupted):
            _measure_retry(report, workload, lane, limits, fresh)
    return report


def retry(
    workload: Workload,
    lane: Lane | None = None,
    limits: Limits | None = None,
    *,
    trial: int,
    trials: int | None = None,
    duration: float | None = None,
    chaos: bool = True,
    fail_fast: bool = False,
    fresh: bool = False,
) -> Report:
    """Runs the trial of that number `trials` times; 100 unless there is a `duration`.

    The number fixes the chaos, but not the system's own scheduling.
    """
    lane, limits = _with_chaos(lane or Lane(), chaos), limits or Limits()
    trials, seconds = trials or (MOST_TRIALS if duration else _RETRIES), duration or math.inf
    how = {"trials": trials, "seconds": seconds, "fail_fast": fail_fast, "fresh": fresh}
    run = _again(workload, lane.replace(contract=True), limits, trial, compare=True, **how)
    campaign = Campaign(id="", workload=workload.name, lane=lane)
    report = report_of("stress", campaign, run, run.result.seconds)
    report.lanes[0].findings = [f.replace(seed=trial) for f in report.lanes[0].findings]
    assert isinstance(report.stress, Summary)
    seeds = [(trial, trial + 1)] if run.tally.trials else []
    report.stress = report.stress.replace(seeds=seeds, campaign=None, tally=None)
    return report


def _with_chaos(lane: Lane, chaos: bool) -> Lane:
    return lane.replace(chaos=chaos and not lane.holds)


def _require_within(wanted: range, book: journals.Journal) -> None:
    done = book.earlier.tally.seeds
    if sum(map(len, seed_sets.missing(wanted, done))) + seed_sets.count(done) != len(wanted):
        raise UsageError(
            f"{book.path} holds trials that are not among those asked for",
            "Resume it with the same --trials as before.",
        )


def _pool(
    workload: Workload,
    lane: Lane,
    limits: Limits,
    engine: Engine,
    fresh: bool,
    jobs: int,
    cluster: str | None,
) -> AbstractContextManager[Pool]:
    if cluster is not None:
        from ireeharness.commands.stress.cluster import connect

        return connect(cluster, workload, lane, limits, fresh)
    if jobs > 1 and limits.memory is None:
        limits = limits.replace(memory=usable_memory() // jobs)
    return closing(LocalPool(prepare(workload, lane, limits, engine), jobs, fresh))


def _warm_up(pool: Pool) -> None:
    """Has the engine built and the program compiled, before `--duration` begins to count."""
    if pool.room():
        empty = pool.submit(Batch(range(0), 0.0, fail_fast=False, closing=False))
        while pool.room() and not wait([empty], 1.0).done:
            pass
        if empty.done():
            pool.result(empty)


def _pin(
    report: Report, run: LaneRun, workload: Workload, campaign: Campaign, limits: Limits
) -> None:
    """Narrows the groups of sites that failed down to one, which is then the way to retry."""
    summary, lane = report.stress, lane_for("holds", campaign.lane)
    assert summary is not None
    try:
        with suppress(CannotTest), trouble.recognized():
            report.lanes[0].findings = list(map(by_likeness, report.lanes[0].findings))
        with (
            suppress(CannotTest, SiteMismatch),
            trouble.recognized(),
            select.open_lane(workload, lane, limits) as runner,
        ):
            hunt = Hunt(HeldLoop(runner, deep=campaign.lane.holds == EVERY_SITE), 0)
            if pinned := hunt.run(run.tally.leads, time.monotonic() + _PINNING_SECONDS, laps=1):
                window, held = pinned.window, pinned.run.result.lane
                assert held is not None
                summary.retry_command = rerun.with_holds(held, window.trials, campaign.arguments)
                summary.retry_trials, summary.retry_failures = window.trials, window.failures
                summary.window = window.replace(command=summary.retry_command)
                shown, example = report.lanes[0], pinned.run.result
                shown.timeline, shown.holds = example.timeline, example.holds
    except KeyboardInterrupt:
        report.interrupted = True


def _measure_retry(
    report: Report, workload: Workload, lane: Lane, limits: Limits, fresh: bool
) -> None:
    """How often the first finding's seed shows that finding again, on this machine."""
    finding, summary = report.lanes[0].findings[0], report.stress
    assert summary is not None
    fresh, compare = fresh or finding.needs_fresh_process, finding.kind == "wrong-result"
    how = {"trials": _RETRIES, "seconds": _RETRY_SECONDS, "fresh": fresh}
    lane = lane_that_showed(finding, lane)
    run = _again(workload, lane, limits, finding.seed or 0, compare, **how)
    summary.retry_trials, report.interrupted = run.tally.trials, run.interrupted
    summary.retry_failures = sum(f.count for f in run.tally.findings if f.kind == finding.kind)


def _again(
    workload: Workload, lane: Lane, limits: Limits, seed: int, compare: bool, **how: Any
) -> LaneRun:
    """A seed that is always wrong is no odd one out, so `compare` holds it to the calm result."""
    run, right = partial(run_lane, workload, limits=limits, keep_partial=True), None
    with activity(f"Retrying trial {seed}"):
        if compare:
            calm = run(lane_for("unaided", lane), trials=_VOTERS, seconds=_VOTING_SECONDS)
            if calm.interrupted:
                return LaneRun(blank_result(lane, INTERRUPTED), interrupted=True)
            if calm.trial and not (calm.trial.findings or calm.trial.skipped):
                right = calm.trial
        return run(lane, seed=seed, same_seed=True, right=right, **how)
