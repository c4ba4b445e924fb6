"""`triage`: the experiments that IREE's maintainers ask for, and the verdict."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

from ireeharness.commands import rerun
from ireeharness.commands.triage import (
    advice,
    consensus,
    culprit,
    gaps,
    near_miss,
    not_finite,
    outside,
    variations,
    workarounds,
)
from ireeharness.commands.triage.controls import Controls
from ireeharness.commands.triage.discovery import Discovery
from ireeharness.commands.triage.evidence import Experiment, Facts
from ireeharness.commands.triage.head_start import HeadStart
from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.commands.triage.rules import REFUSED, Decision, decide
from ireeharness.engines.select import resolve
from ireeharness.errors import MachineTrouble
from ireeharness.host import stopping, trouble
from ireeharness.results import Finding, Lane, Limits, Report, Sanitizer, Verdict
from ireeharness.results.report import Culprit, Layer
from ireeharness.trials import finite
from ireeharness.trials.lane import LaneRun
from ireeharness.trials.names import by_likeness, name_frames
from ireeharness.trials.statistics import rate_below
from ireeharness.trials.summary import blank_result
from ireeharness.units import listed
from ireeharness.workload import Workload

DEFAULT_BUDGET = 600.0
PATIENCE = 130.0

_NAMING_SECONDS = 20.0


def triage(
    workload: Workload,
    lane: Lane | None = None,
    limits: Limits | None = None,
    *,
    budget: float = DEFAULT_BUDGET,
    runtimes: Mapping[Sanitizer, str] | None = None,
    seed: int = 0,
    use_budget: bool = False,
    patience: float = PATIENCE,
    arguments: Sequence[str] | None = None,
) -> Report:
    """Says which layer is at fault, in at most about `budget` seconds.

    `lane` is where the user saw the fault. The report has no verdict if that lane cannot run.
    The search for a rare fault ends about `patience` seconds after the start or, with `use_budget`,
    goes on for most of the budget. `arguments` name the workload and the lane on the command line,
    for the command that repeats a hold.
    """
    lane = resolve(workload, lane or Lane())
    # A NaN must first be held against the reference, so no lane may fail for it before that.
    lenient = replace(workload, check_finite=False)
    study = Investigation(lenient, limits or Limits(), seed, runtimes or {}, lane)
    study.checks_finite = workload.check_finite
    if lane.on_cpu:
        lane = lane.on_driver(lane.hal_driver)
    report = Report(command="triage", workload=workload.name, lanes=study.lanes)
    discovery = Discovery(study, lane, math.inf if use_budget else patience)
    try:
        with stopping.within(budget), trouble.recognized():
            if symptom := discovery.search():
                summary, next_step = "It was interrupted.", "Run it to its end."
                report.verdict = _verdict(symptom.finding, "undetermined", summary, next_step)
                _place(study, report, symptom, discovery)
            elif study.refusal:
                report.verdict = _refused(study, Verdict(layer="input", kind="error"))
            elif study.lanes[0].status != "skip":
                report.verdict = _nothing(study, discovery)
                first = discovery.first_runs[lane]
                report.verdict.summary += near_miss.explain(study, first)
                if first.setting and first.trial:
                    study.notes += finite.notes(first.setting, first.trial)
    except KeyboardInterrupt:
        report.interrupted = True
    except MachineTrouble as error:
        cut_short = blank_result(lane, str(error)).replace(machine_trouble=True)
        study.record("the remaining experiments", LaneRun(cut_short))
    finally:
        discovery.head_start.close()
        discovery.chance.close()
    troubled = any(result.machine_trouble for result in study.lanes)
    if troubled and report.verdict and report.verdict.layer == "none":
        report.verdict = None
    report.notes = list(dict.fromkeys(chain(workload.notes, study.notes, *study.excuses.values())))
    if report.verdict:
        report.verdict.evidence = study.evidence
        report.verdict.not_checked = gaps.not_checked(study)
        report.verdict.sites = discovery.chance.coverage
        if pinned := discovery.chance.pinned:
            assert pinned.run.result.lane is not None
            window, held = pinned.window, pinned.run.result.lane
            command = rerun.with_holds(held, window.trials, arguments)
            known = report.verdict.culprit or Culprit()
            report.verdict.culprit = known.replace(window=window.replace(command=command))
        else:
            culprit.name_node(report.verdict, workload)
    return report


def _place(study: Investigation, report: Report, symptom: Symptom, discovery: Discovery) -> None:
    """Keeps the report's verdict up to date, so that Ctrl-C loses only what is yet to come."""
    if discovery.tie and symptom.finding.kind == "wrong-result":
        summary = "The backends disagree, and nothing here says which is right."
        next_step = "Give the correct result with --expected-output."
        report.verdict = _verdict(symptom.finding, "undetermined", summary, next_step)
        return
    outside.set_legal_misses_aside(study, symptom)
    not_finite.explain(study, symptom)
    if symptom.finding.kind == "non-finite":
        report.verdict = not_finite.verdict(study, symptom)
        culprit.seek_non_finite(study, symptom, report.verdict)
        return
    consensus.ask_framework(study, symptom)
    controls = Controls(study, symptom, discovery.first_runs, discovery.chance)
    facts, decision = _experiment(study, controls, discovery.head_start)
    verdict = report.verdict = _decided(decision)
    if not culprit.has_wrong_op(verdict, decision.cause):
        discovery.head_start.close()
    if verdict.layer == "scheduler":
        controls.seek_window()
    assert verdict.kind is not None
    verdict.next_step = advice.next_step(study, facts, verdict.layer)
    if decision.rule.because is REFUSED:
        _refused(study, verdict)
        return
    if study.second_opinion and verdict.kind == "wrong-result" and verdict.layer != "scheduler":
        verdict.summary += (
            f" No outside reference ran, so this rests on {study.second_opinion} being right."
        )
    vouched = [
        e for e in study.evidence if e.experiment in (Experiment.REFERENCE, Experiment.FRAMEWORK)
    ]
    if verdict.kind == "out-of-bounds" and any(row.status == "skip" for row in vouched):
        verdict.next_step = (
            "No reference confirmed the inputs, so first check that any indices among them are in "
            f"range. {verdict.next_step or ''}"
        )
    if study.workload.doubt and verdict.layer == "undetermined":
        verdict.next_step = "Give real inputs with --input."
    workaround = workarounds.find(study, controls, verdict, decision.cause, discovery.head_start)
    verdict.workaround = workaround.text
    for lead in workaround.leads:
        culprit.add(study, verdict, lead)
    culprit.seek(study, controls.of_cause(decision.cause), verdict, discovery.head_start)
    is_open = "may_be_benign" in decision.cause.details and controls.is_certain
    has_op = verdict.culprit and verdict.culprit.op
    if is_open and culprit.has_wrong_op(verdict, decision.cause) and not has_op:
        report.verdict = _unsettled(decision.cause)
        return
    if decision.cause.in_compiler:
        verdict.summary += outside.doubt_the_program(study)
    is_irees = verdict.layer != "input" and not culprit.is_in_doubt(verdict, decision.cause)
    if verdict.kind == "wrong-result" and is_irees and not verdict.dispatch:
        culprit.name_dispatch(verdict, controls.symptom)
    for result in study.lanes if controls.symptom.lane.holds else ():
        result.findings = list(map(by_likeness, result.findings))  # any of them may be shown
    if study.seconds_left:
        limits = study.limits.replace(
            deadline=time.monotonic() + min(study.seconds_left, _NAMING_SECONDS)
        )
        name_frames(controls.symptom.run, limits, controls.trials_to_clear)


def _experiment(
    study: Investigation, controls: Controls, head_start: HeadStart
) -> tuple[Facts, Decision]:
    """Runs whatever the rules ask for."""
    while True:
        if not controls.is_certain:
            head_start.close()  # its load would change how often the fault comes
        symptom, executable = controls.symptom, study.workload.is_executable
        facts = Facts(
            symptom.finding,
            symptom.lane,
            controls.observations,
            executable,
            controls.is_rare,
            unjudged_results=bool(study.unchecked),
            doubtful_inputs=study.workload.doubt is not None,
            has_source=not (executable or study.workload.is_prebuilt),
            has_later_release=variations.has_later_release(symptom.lane),
        )
        if not isinstance(decision := decide(facts), Experiment):
            return facts, decision
        controls.observe(decision)


def _decided(decision: Decision) -> Verdict:
    rule, cause = decision.rule, decision.cause
    return _verdict(cause.replace(kind=rule.kind or cause.kind), rule.layer, decision.summary)


def _verdict(finding: Finding, layer: Layer, summary: str, next_step: str | None = None) -> Verdict:
    return Verdict(
        layer=layer,
        kind=finding.kind,
        summary=summary,
        signature=finding.signature,
        dispatch=finding.dispatch,
        source=finding.source,
        next_step=next_step,
    )


def _unsettled(cause: Finding) -> Verdict:
    summary = (
        "The result is not the reference's, but rounding may explain that: the reference had too "
        "little time to tell, and no op was shown to be wrong."
    )
    return _verdict(cause, "undetermined", summary, "Raise --budget.")


def _refused(study: Investigation, verdict: Verdict) -> Verdict:
    assert study.refusal is not None
    verdict.summary = f"{REFUSED} {consensus.reason(study.refusal).rstrip('.')}."
    verdict.source = study.refusal.source or verdict.source
    made = study.workload.inputs_are_made
    verdict.next_step = "Give real inputs with --input." if made else "Correct the inputs."
    return verdict


def _nothing(study: Investigation, discovery: Discovery) -> Verdict:
    summary = "No experiment that ran showed a fault."
    if others := [row.experiment for row in study.evidence if row.status == "fail"]:
        summary = f"No experiment on your own lane showed a fault, though {listed(others)} failed."
    next_step = "For a rarer fault, use `ireeharness stress --trials N`."
    if discovery.results_are_unchecked:
        agreeing = f" {study.second_opinion} gives the same." if study.second_opinion else ""
        summary += (
            " The results were not checked against an outside reference, so they may be wrong on "
            f"every call.{agreeing}"
        )
        way = "raise --budget" if study.reference_needs_time else "give --expected-output"
        next_step = f"To check the results, {way}. {next_step}"
    elif study.unchecked:
        summary += " Some results have no one right value, and were not checked."
    unchecked = discovery.results_are_unchecked or study.unchecked or study.workload.is_executable
    return Verdict(
        layer="none",
        summary=summary,
        failure_rate_below=rate_below(max(1, discovery.chance.unaided_trials)),
        results_checked=not unchecked,
        next_step=next_step,
    )
