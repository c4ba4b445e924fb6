"""Runs one seed again and again. A seed fixes the chaos, but not the system's own scheduling."""

import time
from collections.abc import Generator

from msgspec.structs import replace

from ireeharness.engines.base import Trial
from ireeharness.engines.select import open_lane
from ireeharness.results.lane import Lane, Limits
from ireeharness.trials.loop import Sampler
from ireeharness.trials.sample import sample
from ireeharness.trials.tally import Tally
from ireeharness.workload.spec import Workload

# Enough for the right result to win the vote, unless the fault is common without chaos too.
_VOTERS, _VOTING_SECONDS = 9, 5.0


def calm_result(workload: Workload, lane: Lane, limits: Limits) -> Trial | None:
    """What the trials give without chaos. A seed that is wrong every time is no odd one out."""
    calm = replace(lane, chaos=False)
    outcome = sample(workload, calm, limits, trials=_VOTERS, seconds=_VOTING_SECONDS)
    if outcome.interrupted:
        raise KeyboardInterrupt
    trial = outcome.trial
    return trial if trial and not (trial.findings or trial.skipped) else None


def retries(
    workload: Workload,
    lane: Lane,
    limits: Limits,
    seed: int,
    *,
    times: int,
    seconds: float,
    fresh: bool,
    right: Trial | None,
) -> Generator[Tally, None, None]:
    """Yields the sum so far, in which the tries are numbered from 0."""
    tally = Tally()
    with open_lane(workload, lane, limits) as runner:
        sampler = Sampler(runner, fresh=fresh, right=right)
        until = None
        for number in range(times):
            tally += sampler.count(sampler.one(seed, last=number == times - 1), number)
            yield tally
            until = until or time.monotonic() + seconds  # the start of the process is not counted
            if tally.skipped or time.monotonic() > until:
                return
