"""For the commands that follow a failure of the compiler. To the others, a refusal is a skip."""

from contextlib import suppress

from ireeharness.compiler.compile import compile_workload
from ireeharness.compiler.invoke import Refused, patience_after_hang
from ireeharness.compiler.refusal import require_compilers_fault
from ireeharness.errors import CannotTest, UsageError
from ireeharness.results import Fault, Finding, Lane, Limits
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.summary import fail
from ireeharness.workload import Workload


def follow(run: LaneRun, workload: Workload, lane: Lane, limits: Limits) -> None:
    """Fails the run if the compiler refused a valid program. Raises `UsageError` if it is not."""
    if not isinstance(refused := run.refusal, Refused):
        return
    try:
        require_compilers_fault(refused, workload, lane, limits)
    except CannotTest as error:
        run.refusal, run.result.reason = error, str(error)
        run.count()
    else:
        _fail(run, refused)


def compare(run: LaneRun, known: Finding) -> None:
    """Fails a run that was refused with the known error. With any other, it stays a skip."""
    if isinstance(run.refusal, Refused) and run.refusal.finding.signature == known.signature:
        _fail(run, run.refusal)


def pass_if_it_compiles(run: LaneRun, workload: Workload, lane: Lane, limits: Limits) -> None:
    """For a lane that could not be run, as for want of inputs. The compiler needs none."""
    with suppress(CannotTest, UsageError, Fault):
        compile_workload(workload, lane, limits)
        result, run.refusal = run.result, None
        result.notes.append(f"It compiles, but was not run: {result.reason}")
        result.status, result.reason, result.trials = "pass", None, 1


def limits_after(finding: Finding | None, workload: Workload, limits: Limits) -> Limits:
    """A hang of the compiler is waited out in full only once."""
    if not (finding and finding.in_compiler and finding.kind == "hang"):
        return limits
    waits = (patience_after_hang(program, limits) for program in workload.programs)
    return limits.replace(compile_patience=max(waits))


def _fail(run: LaneRun, refused: Refused) -> None:
    fail(run.result, refused.finding)
    run.refusal = None
