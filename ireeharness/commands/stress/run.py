"""`stress`: makes a rare failure common, and measures how common."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from ireeharness.commands.stress import journal as journals
from ireeharness.commands.stress import pool as pools
from ireeharness.commands.stress.campaign import MOST_TRIALS, Campaign, identify, pinned, seeds_of
from ireeharness.commands.stress.dealer import Dealer
from ireeharness.commands.stress.retry import calm_result, retries
from ireeharness.commands.stress.summary import Summary, needs_fresh_process, report_of, so_far
from ireeharness.engines.select import prepare, resolve
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host.machine import usable_memory
from ireeharness.progress import activity
from ireeharness.results.finding import Fault
from ireeharness.results.lane import Lane, Limits
from ireeharness.results.report import LaneResult, Report
from ireeharness.trials import seeds as seed_sets
from ireeharness.trials.lane import INTERRUPTED, blank_result, fail
from ireeharness.trials.tally import Tally
from ireeharness.workload.spec import Workload

# So many clean trials put the failure rate below 0.3%.
_DEFAULT_TRIALS = 1000

# Enough to tell a seed that always fails from one that seldom does, with only a short wait.
_RETRIES, _RETRY_SECONDS = 100, 3.0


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
    lane, limits = replace(lane or Lane(), chaos=chaos), limits or Limits()
    wanted = seeds_of(seed, _DEFAULT_TRIALS if trials is None and not duration else trials, shard)
    campaign = _campaign(workload, lane, seed, shard, arguments)
    blank = blank_result(resolve(workload, lane))
    with journals.opened(campaign, journal, resume) as book:
        _require_within(wanted, book)
        dealer = Dealer(book, wanted, duration, fail_fast)
        with _ending(blank):
            if not dealer.is_over:
                with (
                    _pool(workload, lane, limits, fresh, jobs, cluster) as pool,
                    activity(f"Starting {lane.label}") as update,
                ):
                    dealer.run(pool, lambda tally: update(so_far(tally)) if tally.trials else None)
    if not (dealer.tally.trials or blank.reason or dealer.tally.skipped or blank.findings):
        blank.reason = "No trial finished within --duration."
    report = report_of("stress", campaign, dealer.tally, dealer.seconds, blank)
    report.interrupted = blank.reason == INTERRUPTED
    if blank.reason and dealer.tally.trials:
        report.notes.append(f"Add --resume to go on from here. The journal is {book.path}")
    if dealer.tally.failures and not report.interrupted:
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
    """Runs the trial of that number `trials` times; 100 unless there is a `duration`."""
    lane, limits = replace(lane or Lane(), chaos=chaos), limits or Limits()
    blank, tally, seconds = blank_result(resolve(workload, lane)), Tally(), 0.0
    times = trials or (MOST_TRIALS if duration else _RETRIES)
    with _ending(blank):
        right = calm_result(workload, lane, limits)
        began, most = time.monotonic(), duration or math.inf
        sums = retries(
            workload, lane, limits, trial, times=times, seconds=most, fresh=fresh, right=right
        )
        with closing(sums), activity(f"Retrying trial {trial}") as update:
            for tally in sums:
                seconds = time.monotonic() - began
                update(so_far(tally))
                if fail_fast and tally.has_failed:
                    break
    campaign = Campaign(id="", workload=workload.name, lane=lane)
    report = report_of("stress", campaign, tally, seconds, blank)
    report.interrupted = blank.reason == INTERRUPTED
    report.lanes[0].findings = [replace(f, seed=trial) for f in report.lanes[0].findings]
    assert isinstance(report.stress, Summary)
    seeds = [(trial, trial + 1)] if tally.trials else []
    report.stress = replace(report.stress, seeds=seeds, campaign=None, tally=None)
    return report


def _campaign(
    workload: Workload,
    lane: Lane,
    seed: int,
    shard: tuple[int, int],
    arguments: Sequence[str] | None,
) -> Campaign:
    return Campaign(
        id=identify(workload, lane, seed),
        workload=workload.name,
        lane=pinned(lane),
        shard=shard,
        arguments=None if arguments is None else tuple(arguments),
    )


def _require_within(wanted: range, book: journals.Journal) -> None:
    done = book.earlier.tally.seeds
    if sum(map(len, seed_sets.missing(wanted, done))) + seed_sets.count(done) != len(wanted):
        raise UsageError(
            f"{book.path} holds trials that are not among those asked for",
            "Resume it with the same --trials as before.",
        )


@contextmanager
def _ending(blank: LaneResult) -> Iterator[None]:
    """Notes in the lane's result whatever ends its trials early."""
    try:
        yield
    except Fault as fault:
        fail(blank, fault.finding)
    except CannotTest as error:
        blank.reason = str(error)
    except KeyboardInterrupt:
        blank.reason = INTERRUPTED


@contextmanager
def _pool(
    workload: Workload, lane: Lane, limits: Limits, fresh: bool, jobs: int, cluster: str | None
) -> Iterator[pools.Pool]:
    if cluster is not None:
        from ireeharness.commands.stress.cluster import connect

        with connect(cluster, workload, lane, limits, fresh) as pool:
            yield pool
        return
    if jobs > 1 and limits.memory is None:
        limits = replace(limits, memory=usable_memory() // jobs)
    with pools.local(prepare(workload, lane, limits), jobs, fresh) as pool:
        yield pool


def _measure_retry(
    report: Report, workload: Workload, lane: Lane, limits: Limits, fresh: bool
) -> None:
    """How often the first finding's seed shows that finding again, on this machine."""
    finding, summary = report.lanes[0].findings[0], report.stress
    assert summary is not None
    seed, fresh = finding.seed or 0, fresh or needs_fresh_process(finding)
    try:
        with suppress(CannotTest, Fault), activity(f"Retrying trial {seed}"):
            right = calm_result(workload, lane, limits) if finding.kind == "wrong-result" else None
            for tally in retries(
                workload,
                lane,
                limits,
                seed,
                times=_RETRIES,
                seconds=_RETRY_SECONDS,
                fresh=fresh,
                right=right,
            ):
                summary.retry_trials = tally.trials
                summary.retry_failures = sum(
                    f.count for f in tally.findings if f.kind == finding.kind
                )
    except KeyboardInterrupt:
        report.interrupted = True
