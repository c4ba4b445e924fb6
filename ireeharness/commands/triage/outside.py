"""The experiments that run nothing in IREE, but ask a reference about the symptom's result."""

from dataclasses import replace

from ireeharness.commands.triage import checks, consensus
from ireeharness.commands.triage.evidence import Experiment as X
from ireeharness.commands.triage.evidence import Observation
from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.errors import CannotTest, InputRefused, MachineTrouble, UsageError
from ireeharness.host.extras import MissingExtra
from ireeharness.host.stopping import OutOfTime
from ireeharness.reference.torch import EagerReference, TorchReference
from ireeharness.results import Finding, Status
from ireeharness.trials import judge
from ireeharness.trials.lane import LaneRun
from ireeharness.workload.spec import Excuse

# Of the remaining budget, for one question.
_SHARE = 0.25
# For one whose answer is only a warning.
_MOST_SECONDS = 30.0


def excuse_for(study: Investigation, run: LaneRun, wrong: Finding) -> Excuse | None:
    """Why the reference calls that result legal. Raises `CannotTest` where it cannot tell."""
    assert run.setting is not None
    assert run.trial is not None
    call, result = wrong.call or 0, wrong.details.get("output", 0)
    actual, seconds = run.trial.results[call][result], study.seconds_left * _SHARE
    return judge.find_excuse(run.setting, call, result, actual, seconds)


def set_legal_misses_aside(study: Investigation, symptom: Symptom) -> None:
    """If only some of the expected outputs that are missed are wrong, follows the others."""
    run, misses = symptom.run, symptom.run.result.findings
    by_user = all(f.kind == "wrong-result" and "output" in f.details for f in misses) and not any(
        key in f.details for f in misses for key in ("against", "check")
    )
    if not (by_user and len(misses) > 1 and run.setting and run.trial) or symptom.workload:
        return
    try:
        if not excuse_for(study, run, misses[0]):
            return
        legal = [misses[0], *(miss for miss in misses[1:] if excuse_for(study, run, miss))]
    except MachineTrouble:
        raise
    except (CannotTest, UsageError):
        return
    if len(legal) == len(misses):
        return
    calls = list(study.workload.calls)
    for miss in legal:
        call = calls[index := miss.call or 0]
        kept = (None if i == miss.details["output"] else due for i, due in enumerate(call.expected))
        calls[index] = replace(call, expected=tuple(kept))
        study.notes.append(f"A legal result, by the reference, was set aside: {miss.message}.")
    study.workload = replace(study.workload, calls=tuple(calls))
    run.setting = replace(run.setting, workload=study.workload)
    run.result.findings = [miss for miss in misses if miss not in legal]


def doubt_the_program(study: Investigation) -> str:
    """For a failure of the compiler: a warning, if the program's own framework fails on it too."""
    workload, reference = study.workload, study.workload.reference
    if not (reference and reference.refuses_inputs) or workload.input_error:
        return ""
    try:
        reference.results(workload, min(_MOST_SECONDS, study.seconds_left * _SHARE))
    except MachineTrouble:
        raise
    except (OutOfTime, MissingExtra, InputRefused, UsageError):
        return ""
    except CannotTest as error:
        study.remark(X.RUNS_OUTSIDE, "fail", consensus.reason(error))
        return f" {reference.name} does not run it either, so check it for a mistake first."
    study.remark(X.RUNS_OUTSIDE, "pass", f"{reference.name} runs it")
    return ""


def _ask_reference(study: Investigation, symptom: Symptom) -> Observation:
    """Passes if the result that the user does not expect is legal all the same."""
    finding, run = symptom.finding, symptom.run
    by_user = "against" not in finding.details and not symptom.lane.checks_contract
    if not (by_user and run.trial and run.setting) or finding.call is None:
        return Observation("fail")  # the reference, or other trials, are what showed it
    try:
        if "check" in finding.details:
            excuse = checks.find_excuse(run.setting.workload, finding, study.seconds_left * _SHARE)
        else:
            excuse = excuse_for(study, run, finding)
    except (CannotTest, UsageError) as error:
        raise CannotTest(consensus.reason(error)) from error
    status: Status = "pass" if excuse else "fail"
    name = judge.reference_of(run.setting.workload).name
    detail = excuse.reason if excuse else f"{name} also calls the result wrong"
    study.remark(X.REFERENCE, status, detail)
    return Observation(status)


def _ask_exported_ops(study: Investigation, symptom: Symptom) -> Observation:
    finding, run = symptom.finding, symptom.run
    is_eager = isinstance((symptom.workload or study.workload).reference, EagerReference)
    by_reference = finding.details.get("against") == "reference"
    if not (is_eager and by_reference and run.trial and run.setting) or finding.call is None:
        return Observation("skip")
    exported = replace(
        run.setting, workload=replace(run.setting.workload, reference=TorchReference())
    )
    excuse = excuse_for(study, replace(run, setting=exported), finding)
    status: Status = "pass" if excuse else "fail"
    study.remark(X.EXPORT, status, f"they {'give' if excuse else 'do not give'} IREE's result")
    return Observation(status)


def _ask_framework(study: Investigation, _: Symptom) -> Observation:
    """It has been asked by now, if the program has one."""
    reference = study.workload.reference
    takes_them = study.reference_ran and reference and reference.refuses_inputs
    return Observation("fail" if study.refusal else "pass" if takes_them else "skip")


def _ask_for_results(study: Investigation, _: Symptom) -> Observation:
    consensus.consult_once(study)
    return Observation("pass" if study.reference_ran else "skip")


QUESTIONS = {
    X.REFERENCE: _ask_reference,
    X.EXPORT: _ask_exported_ops,
    X.FRAMEWORK: _ask_framework,
    X.RUNS_OUTSIDE: _ask_for_results,
}
