"""A report for a person at a terminal. Piped, it is the same text without colour."""

from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ireeharness.diagnostics.frames import significant
from ireeharness.reports.grid import Grid, grid_of
from ireeharness.results import Finding, LaneResult, Report, Verdict, wording
from ireeharness.results.report import DetectorResult, Sample, Window

_STYLES = {"pass": "green", "fail": "bold red", "skip": "yellow"}
_PIPED_WIDTH = 100

# The other formats have every frame and every finding.
_FRAMES = 6
_STACKS = 4
_FINDINGS = 8


def render(report: Report, screen: TextIO) -> str:
    """The text, with the width and the colours that suit `screen`."""
    console = Console(file=screen, highlight=False, width=None if screen.isatty() else _PIPED_WIDTH)
    with console.capture() as capture:
        _fill(_Page(console), report)
    return wording.without_ci_commands(capture.get())


def _fill(page: "_Page", report: Report) -> None:
    if report.verdict:
        page.table(
            ("Experiment", "", "What it showed"),
            [(e.experiment, _status(e.status), e.detail) for e in report.verdict.evidence],
        )
    elif search := report.bisect or report.sweep:
        page.samples(search.samples)
    elif grid := grid_of(report.lanes):
        page.grid(grid, report.lanes)
    else:
        for lane in report.lanes:
            page.lane(lane)
    for label, value in wording.cpu_facts(report):
        page.line(f"{label} {value}.", "dim")
    if report.detectors:
        page.detectors(report.detectors)
    found = wording.sightings(report)
    if report.verdict:
        found = [
            sighting for sighting in found if sighting[0].signature == report.verdict.signature
        ]
    for finding, lanes in found[:_FINDINGS]:
        labels = [report.lanes[index].label for index in lanes]
        page.finding(finding, labels if len(report.lanes) > 1 and not report.verdict else [])
    if len(found) > _FINDINGS:
        page.line(f"{len(found) - _FINDINGS} more findings are in --json and --html.")
    page.notes(report)
    if report.stress:
        page.stress(report)
    page.gap()
    page.line(wording.headline(report) + ".", "bold " + _STYLES[report.status])
    if culprit := wording.culprit_line(report):
        page.line(culprit, "bold")
    if report.verdict:
        told = [fact for finding, _ in found for fact in wording.facts(finding)]
        page.verdict(report.verdict, told)
    if report.window:
        page.window(report.window)


def _text(words: str | Text, style: str = "") -> Text:
    return words if isinstance(words, Text) else Text(wording.one_line(words), style)


def _passage(words: str) -> Text:
    """It may quote a tool over several lines. Later ones are marked, so none passes for ours."""
    return Text(wording.printable(words).replace("\n", "\n  | "))


def _status(status: str) -> Text:
    return Text(status, _STYLES[status])


class _Page:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._after_gap = True

    def line(self, words: str | Text, style: str = "") -> None:
        """Never wrapped, so that a path or a command can be copied."""
        self._console.print(_text(words, style), soft_wrap=True)
        self._after_gap = False

    def gap(self) -> None:
        if not self._after_gap:
            self._console.print()
        self._after_gap = True

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
        table = Table(box=None, pad_edge=False, header_style="dim")
        for title in header:
            table.add_column(_text(title), overflow="fold")
        for row in rows:
            table.add_row(*map(_text, row))
        for segments in self._console.render_lines(Padding(table, 0), pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self.line(line)

    def facts(self, facts: Sequence[tuple[str, str]]) -> None:
        width = max((len(label) for label, _ in facts), default=0)
        for label, value in facts:
            self.line(Text.assemble((f"  {label:<{width}}  ", "dim"), _text(value)))

    def lane(self, lane: LaneResult) -> None:
        if not lane.losses:
            for number, output in enumerate(lane.outputs):
                self.line(f"result[{number}]: {output}")
        facts = [f"{lane.engine} engine", lane.iree and f"IREE {lane.iree}"]
        if lane.lane and lane.lane.compiler:
            facts[1:] = [f"compiled by {lane.lane.compiler}"]
        if lane.status != "skip":
            facts += [wording.checked_text(lane), wording.duration(lane.seconds)]
        summary = f"  {lane.label} ({', '.join(filter(None, facts))})"
        self.line(Text.assemble(_status(lane.status), _text(summary)))

    def grid(self, grid: Grid, lanes: Sequence[LaneResult]) -> None:
        rows = [
            [_text(driver), *(self._cell(None if i is None else lanes[i]) for i in cells)]
            for driver, cells in grid.rows.items()
        ]
        self.table(["", *grid.sanitizers], rows)

    @staticmethod
    def _cell(lane: LaneResult | None) -> Text:
        if lane is None:
            return Text()
        what = wording.kinds_text(lane) or (lane.agrees or "").partition(" with ")[0]
        if lane.status == "skip":
            return _status(lane.status)
        checked = Text(f"\n{wording.checked_text(lane)}", "dim")
        return Text.assemble(_status(lane.status), _text(f": {what}" if what else ""), checked)

    def samples(self, samples: Sequence[Sample]) -> None:
        self.table(
            ("", "Outcome", "Failed", ""),
            [
                (
                    s.point,
                    _text(s.outcome, _STYLES[s.status]),
                    wording.failures_text(s),
                    s.detail,
                )
                for s in samples
            ],
        )

    def detectors(self, detectors: Sequence[DetectorResult]) -> None:
        def outcome(detector: DetectorResult) -> Text:
            like = (
                "fail" if detector.is_broken else "pass" if detector.outcome == "works" else "skip"
            )
            return Text(wording.DETECTOR_OUTCOMES[detector.outcome], _STYLES[like])

        self.gap()
        rows = [(d.name, outcome(d), _passage(d.detail)) for d in detectors]
        self.table(("Detector", "", "What it showed"), rows)

    def finding(self, finding: Finding, lanes: Sequence[str]) -> None:
        self.gap()
        self.line(Text.assemble((f"{finding.kind}: ", "bold red"), _passage(finding.message)))
        facts = [fact for fact in wording.facts(finding) if fact != ("Seed", "0")]
        self.facts([*facts, *([("Lanes", "; ".join(lanes))] if lanes else [])])
        stacks = [stack for stack in finding.stacks if stack.faulting] or finding.stacks
        for stack in stacks[:_STACKS]:
            frames = significant(stack.frames)[:_FRAMES]
            if any(frame.function for frame in frames):  # bare offsets are in the other formats
                self.line(f"  {stack.title}:")
                for frame in frames:
                    self.line(f"    {wording.frame_text(frame)[:160]}", "dim")

    def notes(self, report: Report) -> None:
        if notes := wording.notes(report):
            self.gap()
        if report.is_only_a_check:
            self.line("Replaying it does this:")
        for note in notes:
            self.line(_passage(f"  - {note}" if report.is_only_a_check else f"Note: {note}"))

    def stress(self, report: Report) -> None:
        if not (stress := report.stress):
            return
        self.gap()
        self.line(wording.stress_text(stress))
        rate = stress.trials / stress.seconds if stress.seconds else 0
        facts = [("Speed", f"{rate:,.1f} trials a second"), *wording.stress_facts(stress)]
        if stress.steps_to_failure is not None:
            facts.append(("Steps to failure", f"{stress.steps_to_failure:,.1f} on average"))
        if stress.retry_command:
            facts.append(("Retry", stress.retry_command))
        if stress.retry_trials:
            facts.append(
                ("It reproduces", f"{stress.retry_failures} of {stress.retry_trials} times")
            )
        self.facts(facts)

    def window(self, window: Window) -> None:
        self.gap()
        self.line(wording.window_text(window), "bold")
        for instruction in window.instructions:
            self.line(f"  {instruction}", "bold" if instruction.startswith("=>") else "dim")
        self.facts(wording.window_facts(window))

    def verdict(self, verdict: Verdict, told: Sequence[tuple[str, str]]) -> None:
        self.line(verdict.summary)
        unchecked = [
            ("" if i else "Not checked", text) for i, text in enumerate(verdict.not_checked)
        ]
        culprit = [*wording.culprit_facts(verdict), *wording.repeat_facts(verdict)]
        rest = [fact for fact in wording.verdict_facts(verdict) if fact not in told]
        self.facts([*culprit, *rest, *unchecked])
