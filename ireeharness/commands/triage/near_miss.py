"""Explains a result that passes by our tolerance and fails by iree-run-module's thresholds.

Its owner has seen that tool report a mismatch, so "no fault" alone would be no answer.
"""

from ireeharness.commands.triage.investigation import Investigation
from ireeharness.errors import HarnessError
from ireeharness.trials import judge
from ireeharness.trials.lane import LaneRun
from ireeharness.workload.thresholds import Thresholds


def explain(study: Investigation, run: LaneRun) -> str:
    """Sentences to add to the verdict, or nothing. `run` is the user's lane, which passed."""
    rejected = judge.rejected_by_stock(study.workload, run.trial) if run.trial else {}
    if not rejected:
        return ""
    (call, result), note = next(iter(rejected.items()))
    study.notes.append(note)
    return (
        f" iree-run-module reports a mismatch in output {result} all the same: its default "
        f"thresholds are stricter than ours. {_second_opinion(study, call, result)}"
    )


def _second_opinion(study: Investigation, call: int, result: int) -> str:
    workload = study.workload
    try:
        reference = judge.reference_of(workload)
        theirs = reference.results(workload, study.seconds_left / 2)[call][result]
    except (HarnessError, LookupError):
        return "Nothing outside IREE could run the program, to say which value is nearer the truth."
    due = workload.calls[call].expected[result]
    assert due is not None
    if Thresholds().compare(theirs, due):
        return f"It would reject {reference.name}'s result too, so IREE is not alone in this."
    return (
        f"It would accept {reference.name}'s result. To follow the difference as a fault, run "
        "triage again with --equality_mode=approximate."
    )
