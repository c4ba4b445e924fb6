"""Looks for the op behind a large program's wrong result, and then for the pass in that op alone.

The search for a pass takes some thirty compilations, which only a small program can afford.
"""

from ireeharness.culprits.ops import find
from ireeharness.culprits.passes import search as passes
from ireeharness.culprits.search import Failure, Lead
from ireeharness.trials.lane import LaneRun

_MANY_DISPATCHES = 20


def is_large(run: LaneRun) -> bool:
    statistics = run.setting.statistics if run.setting else None
    return bool(statistics and statistics.dispatches > _MANY_DISPATCHES)


def in_a_large_program(failure: Failure) -> tuple[Lead, Lead | None]:
    """The leads on the op and on the pass. There is no second if the op is right by itself."""
    of_op, alone = find.wrong_op_alone(failure)
    if alone is None:
        return of_op, None
    of_pass = passes.find(alone)
    of_pass.summary = (
        f"Cut out with its operands, it fails by itself too. {of_pass.summary}".strip()
    )
    return of_op, of_pass
