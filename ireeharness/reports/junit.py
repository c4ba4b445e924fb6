"""JUnit XML: a test case for each lane, and one for each conclusion that belongs to no lane."""

from collections.abc import Iterator
from typing import Any

import junitparser

from ireeharness.results import Finding, LaneResult, Report, Status, wording
from ireeharness.results.wording import one_line, printable


def render(report: Report) -> str:
    suite = junitparser.TestSuite(one_line(f"ireeharness {report.command} {report.workload}"))
    suite.add_property("schema", str(report.schema))
    for _, cpus in wording.cpu_facts(report):
        suite.add_property("cpu", cpus)
    cases = list(_cases(report))
    names: dict[str, int] = {}
    for case in cases:
        # Test viewers keep one case of a name, and `triage` runs the same lane with other flags.
        names[case.name] = repeat = names.get(case.name, 0) + 1
        case.name += f" ({repeat})" if repeat > 1 else ""
        case.classname = one_line(f"ireeharness.{report.command}.{report.workload}")
    suite.add_testcases(cases)
    document = junitparser.JUnitXml()
    document.add_testsuite(suite)
    document.update_statistics()
    body: bytes = document.tostring()
    # Whether there is a declaration, and how it is spelled, depends on lxml being installed.
    text = body.decode()
    text = text.partition("?>")[2].lstrip() if text.startswith("<?xml") else text
    text = wording.without_ci_commands(text, "xml")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _cases(report: Report) -> Iterator[Any]:
    headline = (
        report.status,
        ". ".join(filter(None, (wording.headline(report), wording.culprit_line(report)))),
    )
    window = _lines(wording.window_facts(report.window)) if report.window else []
    if verdict := report.verdict:
        culprit = [*wording.culprit_facts(verdict), *wording.repeat_facts(verdict)]
        lines = [verdict.summary, *_lines(culprit + wording.verdict_facts(verdict)), *window]
        lines += [f"{e.status}: {e.experiment}: {e.detail}" for e in verdict.evidence]
        lines += [f"Not checked: {gap}" for gap in verdict.not_checked]
        yield _case("verdict", *headline, kind=verdict.layer, body="\n".join(lines))
    elif report.bisect or report.sweep or not (report.lanes or report.findings):
        yield _case(report.command, *headline, body="\n".join(report.notes))
    remarks = []
    if stress := report.stress:
        remarks = [wording.stress_text(stress), *_lines(wording.stress_facts(stress)), *window]
    for lane in report.lanes:
        yield _lane(lane, remarks)
    for finding in report.findings:
        yield _case(finding.signature, "fail", finding.message, finding.kind, _describe(finding))
    if report.interrupted:
        yield _case("the rest of the run", "skip", "Interrupted")


def _lane(lane: LaneResult, remarks: list[str]) -> Any:
    first = lane.findings[0] if lane.findings else None
    message = first.message if first and lane.status == "fail" else lane.reason or lane.status
    body = "\n\n".join(map(_describe, lane.findings))
    case = _case(lane.label, lane.status, message, first.kind if first else "error", body)
    case.time = round(lane.seconds, 3)
    trials = [f"{wording.failures_text(lane)} trials failed"] if lane.trials > 1 else []
    cpu = f"compiled for {wording.cpu_text(lane.cpu)}" if lane.cpu else None
    lines = [wording.checked_text(lane), cpu, lane.agrees, *(remarks or trials), *lane.notes]
    case.system_out = printable("\n".join(filter(None, lines)))
    return case


def _case(name: str, status: Status, message: str, kind: str = "error", body: str = "") -> Any:
    case = junitparser.TestCase(one_line(name))
    if status == "fail":
        failure = junitparser.Failure(printable(message), kind)
        failure.text = printable(body)
        case.result = [failure]
    elif status == "skip":
        case.result = [junitparser.Skipped(printable(message))]
    if body and status != "fail":
        case.system_out = printable(body)
    return case


def _lines(facts: list[tuple[str, str]]) -> list[str]:
    return [f"{label}: {value}" for label, value in facts]


def _describe(finding: Finding) -> str:
    facts = _lines(wording.facts(finding))
    lines = (f"{finding.kind}: {finding.message}", *facts, wording.stacks_text(finding))
    return "\n".join(filter(None, lines))
