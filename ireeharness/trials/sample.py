"""Many trials of one lane, as one experiment of `triage` or one point of a search."""

import math
import time

from msgspec.structs import replace

from ireeharness.engines.select import open_lane, resolve
from ireeharness.errors import CannotTest
from ireeharness.progress import activity
from ireeharness.results.finding import Fault
from ireeharness.results.lane import Lane, Limits
from ireeharness.results.report import LaneResult
from ireeharness.trials.lane import INTERRUPTED, Outcome, blank_result, fail
from ireeharness.trials.loop import Sampler
from ireeharness.trials.tally import Tally
from ireeharness.units import count
from ireeharness.workload.spec import Workload


def sample(
    workload: Workload,
    lane: Lane,
    limits: Limits,
    *,
    trials: int,
    seconds: float | None = None,
    seed: int = 0,
    fail_fast: bool = False,
    fresh: bool = False,
) -> Outcome:
    """Runs the seeds from `seed` on: at least one, and at most `trials`.

    No trial starts later than `seconds` after the compilation. Only bad input raises; Ctrl-C keeps
    what was finished.
    """
    began = time.monotonic()
    outcome = Outcome(blank_result(lane))
    tally, sampler = Tally(), None
    try:
        outcome.result = blank_result(resolve(workload, lane))
        with (
            open_lane(workload, lane, limits) as runner,
            activity(f"Running {lane.label}") as update,
        ):
            outcome.setting, sampler = runner.setting, Sampler(runner, fresh=fresh)
            until = math.inf if seconds is None else time.monotonic() + seconds
            until = min(until, limits.deadline or math.inf)
            for part in sampler.run(range(seed, seed + max(1, trials)), until, closing=True):
                tally += part
                done = count(tally.trials, "trial")
                update(f"Running {lane.label}: {tally.failures:,} of {done} failed")
                if fail_fast and tally.has_failed:
                    break
    except Fault as fault:
        fail(outcome.result, fault.finding)
    except CannotTest as error:
        outcome.refusal = None if tally.trials else error
        outcome.result.reason = str(error)
    except KeyboardInterrupt:
        outcome.interrupted, outcome.result.reason = True, INTERRUPTED
    outcome.trial = sampler.typical if sampler else None
    outcome.result = result_of(tally, outcome.result)
    outcome.result.seconds = time.monotonic() - began
    return outcome


def result_of(tally: Tally, blank: LaneResult) -> LaneResult:
    """`blank` is the lane before any trial, with the reason if its trials were cut short."""
    reason = blank.reason or tally.skipped
    if not tally.trials:
        return replace(blank, reason=reason)
    example = tally.example or blank
    cut_short = [f"The trials ended early. {reason}"] if reason and reason != INTERRUPTED else []
    return replace(
        example,
        status="fail" if tally.failures else "pass",
        reason=None,
        trials=tally.trials,
        failures=tally.failures,
        findings=tally.findings,
        notes=[*example.notes, *cut_short],
    )
