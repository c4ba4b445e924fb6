"""Markdown for a GitHub Actions step summary."""

from collections.abc import Iterable, Iterator

from ireeharness.reports import markdown
from ireeharness.reports.grid import grid_of
from ireeharness.results import LaneResult, Report, Verdict, wording
from ireeharness.results.report import Sample, Window

# GitHub drops a summary over 1 MiB whole, so long things are cut.
_MOST_BYTES = 900_000
_MOST_FINDINGS = 20
_LONGEST_STACKS = 8000

_MARKS = {"pass": "✅", "fail": "❌", "skip": "⚪"}


def render(report: Report) -> str:
    blocks, room = [], _MOST_BYTES
    for block in _blocks(report):
        room -= len(block.encode())
        if room < 0:
            blocks.append("The rest does not fit in a step summary. See the `--json` report.")
            break
        blocks.append(block)
    return "\n\n".join(filter(None, blocks)) + "\n\n"


def _blocks(report: Report) -> Iterator[str]:
    yield f"## {_MARKS[report.status]} {markdown.text(wording.headline(report))}"
    if culprit := wording.culprit_line(report):
        yield f"**{markdown.text(culprit)}**"
    yield f"ireeharness {markdown.text(report.command)} on {markdown.text(report.workload)}"
    yield markdown.facts(wording.cpu_facts(report))
    if report.interrupted:
        yield "**Interrupted.** These are the results so far."
    if report.verdict:
        yield from _verdict(report.verdict)
    if report.stress:
        yield wording.stress_text(report.stress)
        yield markdown.facts(wording.stress_facts(report.stress))
        if report.stress.retry_command:
            yield markdown.code(report.stress.retry_command)
    if report.bisect:
        yield _samples("Release", report.bisect.samples)
    if report.sweep:
        yield _samples(report.sweep.parameter, report.sweep.samples)
    if not (report.verdict or report.bisect or report.sweep):
        yield _lanes(report.lanes)
    if report.window:
        yield from _window(report.window)
    yield from _findings(report)
    if notes := wording.notes(report):
        yield "### Notes"
        yield _list(notes)


def _verdict(verdict: Verdict) -> Iterator[str]:
    yield markdown.text(verdict.summary)
    yield from markdown.culprit(verdict)
    yield markdown.facts(wording.verdict_facts(verdict))
    rows = [
        (
            markdown.text(e.experiment),
            _status(e.status),
            wording.failures_text(e),
            markdown.text(e.detail),
        )
        for e in verdict.evidence
    ]
    yield markdown.table(("Experiment", "Result", "Failures", "What it showed"), rows)
    if verdict.not_checked:
        yield "### Not checked"
        yield _list(verdict.not_checked)


def _window(window: Window) -> Iterator[str]:
    yield "### Window"
    yield wording.window_text(window)
    if window.instructions:
        yield markdown.code("\n".join(window.instructions))
    yield markdown.facts(wording.window_facts(window.replace(command=None)))
    if window.command:
        yield markdown.code(window.command)


def _lanes(lanes: list[LaneResult]) -> str:
    if grid := grid_of(lanes):
        rows = [
            [
                f"**{markdown.text(driver)}**",
                *("" if i is None else _cell(lanes[i]) for i in indices),
            ]
            for driver, indices in grid.rows.items()
        ]
        return markdown.table(["Driver", *grid.sanitizers], rows)
    listed = [
        (markdown.text(lane.label), _cell(lane), wording.failures_text(lane)) for lane in lanes
    ]
    return markdown.table(("Lane", "Result", "Failures"), listed)


def _cell(lane: LaneResult) -> str:
    word = (lane.status == "fail" and wording.kinds_text(lane)) or lane.status
    remarks = filter(None, (wording.checked_text(lane), lane.agrees))
    return f"{_MARKS[lane.status]} {word}" + "".join(
        f"<br><sub>{markdown.text(r)}</sub>" for r in remarks
    )


def _samples(name: str, samples: list[Sample]) -> str:
    rows = [
        (
            markdown.text(sample.point),
            f"{_MARKS[sample.status]} {markdown.text(sample.outcome)}",
            wording.failures_text(sample),
            markdown.text(sample.detail),
        )
        for sample in samples
    ]
    return markdown.table((markdown.text(name), "Outcome", "Failures", "Detail"), rows)


def _findings(report: Report) -> Iterator[str]:
    sightings = wording.sightings(report)
    for finding, lanes in sightings[:_MOST_FINDINGS]:
        yield f"### {finding.kind}"
        yield markdown.text(finding.message)
        labels = "; ".join(dict.fromkeys(report.lanes[index].label for index in lanes))
        yield markdown.facts(wording.facts(finding) + ([("Lanes", labels)] if labels else []))
        yield markdown.folded_stacks(finding, _LONGEST_STACKS)
    if len(sightings) > _MOST_FINDINGS:
        yield f"The `--json` report has {len(sightings) - _MOST_FINDINGS} more."


def _status(status: str) -> str:
    return f"{_MARKS[status]} {status}"


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {markdown.text(item)}" for item in items)
