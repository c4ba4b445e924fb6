"""Makes a failure of a compile error, for the commands that follow one. Elsewhere it is a skip."""

from ireeharness.compiler.invoke import Refused
from ireeharness.compiler.refusal import require_compilers_fault
from ireeharness.errors import CannotTest
from ireeharness.results import Finding, Lane, Limits
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.summary import fail
from ireeharness.workload import Workload


def follow(run: LaneRun, workload: Workload, lane: Lane, limits: Limits) -> Finding | None:
    """The compile error that the run now fails with, if the compiler refused a valid program.

    Raises `UsageError` if the program is not valid.
    """
    if not isinstance(refused := run.refusal, Refused):
        return None
    try:
        require_compilers_fault(refused, workload, lane, limits)
    except CannotTest as error:
        run.refusal, run.result.reason = error, str(error)
        run.count()
        return None
    _fail(run, refused)
    return refused.finding


def compare(run: LaneRun, known: Finding, workload: Workload, lane: Lane, limits: Limits) -> None:
    """Fails a run that was refused with the known error. With any other, it stays a skip."""
    if isinstance(run.refusal, Refused) and run.refusal.finding.signature == known.signature:
        _fail(run, run.refusal)


def _fail(run: LaneRun, refused: Refused) -> None:
    fail(run.result, refused.finding)
    run.refusal = None
