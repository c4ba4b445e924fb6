"""Says whose fault a NaN in a result is, where it is no wrong result.

If the reference is finite there, the lane fails by comparison, and none of this is needed.
"""

from contextlib import suppress
from dataclasses import replace

from ireeharness.commands.triage import outside
from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.culprits.ops.runners import on_reference
from ireeharness.culprits.ops.summaries import count_non_finite
from ireeharness.errors import CannotTest, MachineTrouble
from ireeharness.host import stopping
from ireeharness.results import Finding, Lane, Verdict
from ireeharness.trials import finite
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.summary import fail
from ireeharness.workload import NULL, Value

_SHARE = 1 / 3


def symptom(study: Investigation, lane: Lane, run: LaneRun, judged: bool = False) -> Symptom | None:
    """For a lane that has passed. With `judged`, only if the reference had a say in that."""
    if not (finding := _find(study, run)) or (judged and _by_reference(study, finding) is None):
        return None
    fail(run.result, finding)
    study.record(run.result.label, run)
    return Symptom(run.result.label, lane, run)


def explain(study: Investigation, seen: Symptom) -> None:
    """Makes a NaN the symptom, if it is why an expected output is missed and is not IREE's."""
    wrong, run = seen.finding, seen.run
    if wrong.kind != "wrong-result" or "against" in wrong.details or seen.workload:
        return
    finding = _find(study, run)
    if not finding or _place_of(finding) != _place_of(wrong):
        return
    theirs = _by_reference(study, finding)
    if not (theirs and _has_it_too(_result(run, finding), theirs)):
        return
    try:
        if outside.excuse_for(study, run, wrong):
            run.result.findings = [finding, *run.result.findings]
            study.record(seen.name, run)
    except MachineTrouble:
        raise
    except CannotTest:
        return  # the rules ask again, and say why


def verdict(study: Investigation, seen: Symptom) -> Verdict:
    finding, workload = seen.finding, study.workload
    ours, theirs = _result(seen.run, finding), _by_reference(study, finding)
    what = "NaN" if count_non_finite(ours)[0] else "infinity"
    found = Verdict(layer="input", kind="non-finite", signature=finding.signature)
    made = "The inputs were made from the signature, so give real ones with --input. "
    found.next_step = f"{made if workload.inputs_are_made else ''}" + (
        "Keep that op's operands in the range that it and its type allow."
    )
    if theirs is None or not workload.reference:
        found.layer = "undetermined"
        found.summary = f"A result has the {what} below, and no reference could say if it should."
        found.next_step += " If they are, give the right result with --expected-output."
    elif _has_it_too(ours, theirs):
        found.summary = f"{workload.reference.name} gives this {what} too, so it is not IREE's."
    else:
        found.summary = (
            f"{workload.reference.name} does not give this {what}, but the program allows it: "
            "the notes say why."
        )
        found.next_step = f"If a note names a flag, try that. {found.next_step}"
    return found


def is_in_reference(study: Investigation, seen: Symptom) -> bool:
    theirs = _by_reference(study, seen.finding)
    return theirs is not None and _has_it_too(_result(seen.run, seen.finding), theirs)


def _find(study: Investigation, run: LaneRun) -> Finding | None:
    if not (run.setting and run.trial):
        return None
    workload = replace(study.workload, check_finite=study.checks_finite)
    return finite.find(replace(run.setting, workload=workload), run.trial)


def _place_of(finding: Finding) -> tuple[int, int]:
    return finding.call or 0, finding.details.get("output", 0)


def _result(run: LaneRun, finding: Finding) -> Value:
    assert run.trial is not None
    call, output = _place_of(finding)
    return run.trial.results[call][output]


def _by_reference(study: Investigation, finding: Finding) -> Value | None:
    call, output = _place_of(finding)
    with suppress(stopping.OutOfTime), stopping.within(study.seconds_left * _SHARE):
        results = on_reference(study.workload) or {}
        return next(
            (value for value in results.get(call, ())[output:][:1] if value is not NULL), None
        )
    return None


def _has_it_too(ours: Value, theirs: Value) -> bool:
    pairs = zip(count_non_finite(ours), count_non_finite(theirs), strict=True)
    return next((bool(other) for own, other in pairs if own), False)
