"""Those who can run an edited program: a lane, the reference, or the reference in f64."""

from collections.abc import Callable
from typing import NamedTuple

from ireeharness.culprits.ops.watching import Runner
from ireeharness.culprits.search import Failure
from ireeharness.errors import CannotTest, MachineTrouble, UsageError
from ireeharness.host import stopping
from ireeharness.results import Lane
from ireeharness.trials.judge import reference_of
from ireeharness.workload import Results, Workload


class Party(NamedTuple):
    name: str
    run: Runner


def on_lane(failure: Failure, lane: Lane) -> Runner:
    def run(workload: Workload) -> Results | None:
        ran = failure.run(workload, lane)
        return ran.trial.results if ran.trial and ran.result.status == "pass" else None

    return run


def on_reference(workload: Workload) -> Results | None:
    return _asked(lambda: reference_of(workload).results(workload))


def exactly(workload: Workload) -> Results | None:
    return _asked(lambda: reference_of(workload).exact_results(workload))


def _asked(ask: Callable[[], Results]) -> Results | None:
    try:
        return ask()
    except (MachineTrouble, stopping.OutOfTime):
        raise
    except (CannotTest, UsageError):
        return None
