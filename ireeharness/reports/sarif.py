"""SARIF 2.1.0, for code scanning: a result for each fault, on the line of the user's source."""

import hashlib
import json
import os
import re
from pathlib import Path
from urllib.parse import quote

import msgspec

from ireeharness.reports.sarif_rules import RULES, Rule
from ireeharness.results import Frame, Kind, Report, Stack, nodes, wording

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)

Json = dict[str, object]


def render(report: Report) -> str:
    sightings = wording.sightings(report)
    rules = [_rule(kind, rule) for kind, rule in RULES.items()]
    run: Json = {
        "tool": {"driver": {"name": "ireeharness", "rules": rules}},
        "invocations": [_invocation(report)],
        "originalUriBaseIds": {"SRCROOT": {"uri": _root().as_uri().removesuffix("/") + "/"}},
        "results": [_result(report, sighting) for sighting in sightings],
        "properties": _properties(report),
    }
    text = json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)
    return wording.without_ci_commands(text, "json") + "\n"


def _rule(kind: Kind, rule: Rule) -> Json:
    return {
        "id": kind,
        "shortDescription": _message(rule.what),
        "fullDescription": _message(f"{rule.what} {rule.how_seen}"),
        "help": _message(rule.next_step.replace("`", "")) | {"markdown": rule.next_step},
        "defaultConfiguration": {"level": "error"},
    }


def _properties(report: Report) -> Json:
    lanes = [{"label": r.label, "status": r.status, "checked": r.checked} for r in report.lanes]
    properties: Json = {"command": report.command, "workload": report.workload, "lanes": lanes}
    for _, cpus in wording.cpu_facts(report):
        properties["cpu"] = cpus
    if verdict := report.verdict:
        properties["verdict"] = {"layer": verdict.layer, "summary": verdict.summary}
        if verdict.culprit and wording.culprit_facts(verdict):
            properties["culprit"] = msgspec.to_builtins(verdict.culprit.replace(window=None))
    if window := report.window:
        keys = ("site", "function", "source", "trials", "failures")
        properties["window"] = {key: getattr(window, key) for key in keys}
    return properties


def _invocation(report: Report) -> Json:
    """A run that tested nothing is unsuccessful, or its empty results would close old alerts."""
    skipped = [f"Skipped {r.label}: {r.reason}" for r in report.lanes if r.status == "skip"]
    notifications = [{"level": "warning", "message": _message(text)} for text in skipped]
    notifications += [{"level": "note", "message": _message(note)} for note in report.notes]
    complete = not (report.interrupted or report.is_only_a_check) and report.status != "skip"
    return {"executionSuccessful": complete, "toolExecutionNotifications": notifications}


def _result(report: Report, sighting: wording.Sighting) -> Json:
    finding, culprit = sighting.finding, list[str]()
    if (verdict := report.verdict) and verdict.culprit and verdict.signature == finding.signature:
        shown = [*wording.culprit_facts(verdict), *wording.repeat_facts(verdict)]
        culprit = [wording.culprit_line(report), *(f"{label}: {value}" for label, value in shown)]
        finding = finding.replace(source=(verdict.culprit.op and verdict.source) or finding.source)
    labels = list(dict.fromkeys(report.lanes[index].label for index in sighting.lanes))
    facts = [f"{label}: {value}" for label, value in wording.facts(finding) if label != "Log"]
    lanes = [f"Lanes: {'; '.join(labels)}"] if labels else []
    shown_in = report.replace(lanes=[report.lanes[index] for index in sighting.lanes])
    lanes += [f"{label}: {value}" for label, value in wording.cpu_facts(shown_in)]
    lines = [*culprit[:1], finding.message, *culprit[1:], *facts, *lanes]
    # Code scanning drops a result that has no file, so the workload or the log stands in.
    stand_in = finding.log if report.command == "explain" else None
    location: Json = {
        "physicalLocation": _place(
            (None if nodes.model_of(finding.source) else finding.source)
            or stand_in
            or (report.origin.source if report.origin else report.workload)
        )
    }
    if finding.dispatch:
        location["logicalLocations"] = [{"name": finding.dispatch, "kind": "function"}]
    stacks = {json.dumps(stack): stack for stack in map(_stack, finding.stacks)}  # must be unique
    return {
        "ruleId": finding.kind,
        "ruleIndex": list(RULES).index(finding.kind),
        "level": "error",
        "message": _message("\n".join(dict.fromkeys(filter(None, lines)))),
        "locations": [location],
        "stacks": list(stacks.values()),
        "occurrenceCount": max(finding.count, 1),
        "partialFingerprints": {
            "primaryLocationLineHash": _fingerprint(finding.signature),
            "ireeharnessSignature/v1": finding.signature,
        },
        "properties": {"site": finding.site, "lanes": labels},
    }


def _fingerprint(signature: str) -> str:
    """GitHub tells alerts apart by this key alone, with the rule and the file.

    A hash of the line would make one alert of all the faults that have no line of their own.
    """
    return f"{hashlib.sha256(wording.printable(signature).encode()).hexdigest()[:16]}:1"


def _stack(stack: Stack) -> Json:
    return {"message": _message(stack.title), "frames": list(map(_frame, stack.frames))}


def _frame(frame: Frame) -> Json:
    location: Json = {"message": _message(wording.frame_name(frame))}
    if frame.source and not nodes.model_of(frame.source):
        location["physicalLocation"] = _place(frame.source)
    return {"location": location} | ({"module": frame.module} if frame.module else {})


def _place(source: str) -> Json:
    file, line = wording.split_source(source)
    path = Path(os.path.normpath(Path.cwd() / wording.printable(file)))
    artifact = {"uri": path.as_uri()}
    if path.is_relative_to(_root()):
        artifact = {"uri": quote(str(path.relative_to(_root()))), "uriBaseId": "SRCROOT"}
    return {"artifactLocation": artifact, "region": {"startLine": line or 1}}


def _root() -> Path:
    return Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve()


def _message(text: str) -> Json:
    """In a SARIF message, braces are placeholders and `[text](target)` is a link."""
    text = re.sub(r"([{}])", r"\1\1", wording.printable(text))
    return {"text": re.sub(r"([\[\]\\])", r"\\\1", text) if "](" in text else text}
