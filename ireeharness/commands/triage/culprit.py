"""Once the layer is known, runs the searches that can name the culprit in it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import msgspec

from ireeharness.commands.triage import not_finite
from ireeharness.commands.triage.controls import Controls
from ireeharness.commands.triage.head_start import SHARE_FOR_THE_OP, HeadStart, is_large
from ireeharness.commands.triage.investigation import Investigation, Symptom
from ireeharness.culprits.compiling import search as compiling
from ireeharness.culprits.ops import dispatches, find, prefix
from ireeharness.culprits.passes import search as passes
from ireeharness.culprits.search import Failure, Lead
from ireeharness.host import stopping
from ireeharness.results import Finding, Lane, Verdict, nodes
from ireeharness.results.report import Culprit
from ireeharness.workload import Workload

Search = Callable[[Failure], Lead]

# In the other layers, a fault may only have happened to show in an op.
_OF_AN_OP = ("compiler", "kernel", "input")
_OF_A_PASS = ("wrong-result", "error", "out-of-bounds")


def seek(study: Investigation, controls: Controls, verdict: Verdict, head_start: HeadStart) -> None:
    failure = _failure(study, controls.symptom, controls.good)
    if failure.workload.is_prebuilt or failure.workload.is_executable or not controls.is_certain:
        return
    searches = list(_searches(verdict, failure))
    if find.wrong_op in searches and is_large(controls.symptom.run):
        with stopping.within(study.seconds_left * SHARE_FOR_THE_OP):
            lead, alone = head_start.result(failure) or find.wrong_op_alone(failure)
        add(study, verdict, lead)
        searches.remove(find.wrong_op)
        if alone and passes.find in searches:
            searches[searches.index(passes.find)] = partial(_pass_in_cut, alone)
    for done, search in enumerate(searches):
        with stopping.within(study.seconds_left / (len(searches) - done)):
            add(study, verdict, search(failure))


def op_alone(study: Investigation, controls: Controls, head_start: HeadStart) -> Failure | None:
    """The failure of a large program's wrong op by itself. It waits for the search to end."""
    found = head_start.result(_failure(study, controls.symptom))
    return found[1] if found else None


def _pass_in_cut(cut: Failure, whole: Failure) -> Lead:
    """That takes some thirty compilations, which only a small program can afford."""
    lead = passes.find(replace(cut, good=whole.good))
    lead.summary = f"A program that is cut out around it fails too. {lead.summary}".strip()
    return lead


def seek_non_finite(study: Investigation, symptom: Symptom, verdict: Verdict) -> None:
    in_reference = not_finite.is_in_reference(study, symptom)
    add(study, verdict, find.non_finite_op(_failure(study, symptom), in_reference))


def _failure(study: Investigation, symptom: Symptom, good: Lane | None = None) -> Failure:
    workload = symptom.run.setting.workload if symptom.run.setting else study.workload
    limits = study.limits_for(symptom.lane, study.seconds_left)
    return Failure(workload, symptom.lane, limits, symptom.finding, good)


def _searches(verdict: Verdict, failure: Failure) -> Iterator[Search]:
    if verdict.layer == "compiler" and failure.finding.in_compiler:
        yield compiling.find
        return
    if verdict.kind == "error" and verdict.layer in ("compiler", "kernel", "vmvx"):
        yield prefix.find
    if verdict.kind in ("out-of-bounds", "race") and (source := verdict.source):
        yield lambda failure: find.op_at(failure, source)
    if has_wrong_op(verdict, failure.finding):
        yield find.wrong_op
    elif (verdict.kind, verdict.layer) == ("wrong-result", "input"):
        yield find.unexpected_op
    if verdict.kind in _OF_A_PASS and verdict.layer in ("compiler", "kernel", "vmvx"):
        yield passes.find


def has_wrong_op(verdict: Verdict, finding: Finding) -> bool:
    is_elsewhere = verdict.layer in ("input", "scheduler", "runtime")
    return verdict.kind == "wrong-result" and not (is_elsewhere or is_in_doubt(verdict, finding))


def is_in_doubt(verdict: Verdict, finding: Finding) -> bool:
    """Whether a check that failed may itself be wrong, and so keeps its own line."""
    return verdict.layer in ("undetermined", "input") and "check" in finding.details


def add(study: Investigation, verdict: Verdict, lead: Lead) -> None:
    for row in lead.evidence:
        study.remark(row.experiment, row.status, row.detail)
    shown = {name: part for name, part in msgspec.structs.asdict(lead.culprit).items() if part}
    if lead.culprit.iteration is not None:
        shown["iteration"] = lead.culprit.iteration
    if shown:
        verdict.culprit = (verdict.culprit or Culprit()).replace(**shown)
    verdict.source = lead.source or verdict.source
    verdict.summary = f"{verdict.summary} {lead.summary}".strip()
    verdict.profile = lead.profile or verdict.profile


def name_dispatch(verdict: Verdict, symptom: Symptom) -> None:
    """For a wrong result."""
    of_op = verdict.source if verdict.culprit and verdict.culprit.op else None
    verdict.dispatch, source = dispatches.guilty(symptom.run, of_op)
    verdict.source = source or verdict.source


def name_node(verdict: Verdict, workload: Workload) -> None:
    """Says which ONNX node is at fault, where the verdict's source leaves no doubt of it."""
    culprit = verdict.culprit or Culprit()
    if not (named := nodes.parse(verdict.source)) or not (culprit.op or verdict.layer in _OF_AN_OP):
        return
    # A node that only moves data has no dispatch, and can make another's results wrong.
    is_wrong = verdict.kind == "wrong-result" and verdict.layer != "input" and not culprit.op
    if not (is_wrong and workload.program.read_bytes().count(nodes.MARK.encode()) > 1):
        verdict.culprit = culprit.replace(op=named.op, node=named.name)
