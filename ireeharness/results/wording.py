"""The words and figures that every format shares, so that all of them say the same."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ireeharness.results import culprit_wording
from ireeharness.results.finding import Finding, Frame
from ireeharness.results.report import (
    Coverage,
    Cpu,
    DetectorOutcome,
    DetectorResult,
    Evidence,
    LaneResult,
    Mode,
    Report,
    Sample,
    StressSummary,
    Sweep,
    Transition,
    Verdict,
    Window,
)
from ireeharness.results.signature import merge
from ireeharness.units import count

# What XML forbids, what a terminal obeys, and what reorders the text around it.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# CI services obey these in a job's output: `::error::` at a line's start, and `##[error]` anywhere.
_CI_COMMAND = re.compile(r"(?m)(^[^\S\n]*(?=::)|##(?=(?:vso|teamcity)?\[))(.)")
# How to write a character so that it breaks such a command up. Only a terminal shows a difference.
_ESCAPES = {"terminal": r"\{char}", "json": r"\u{code:04x}", "xml": "&#{code};"}

_VERDICTS = {
    "kernel": "The fault is in the generated kernels",
    "scheduler": "The fault is in the task scheduler",
    "runtime": "The fault is in the runtime",
    "compiler": "The fault is in the compiler",
    "vmvx": "The fault is in the vmvx backend",
    "input": "The fault is in the program or its inputs",
    "undetermined": "There is a fault, but the evidence does not place it",
    "none": "No fault found",
}
_SITES = {
    "compiler": "the compiler",
    "kernel": "a generated kernel",
    "scheduler": "the task scheduler",
    "runtime": "the runtime",
    "program": "the program's own code",
}
_MODES: dict[Mode, str] = {"unaided": "Unaided", "chaos": "With chaos", "holds": "With holds"}
DETECTOR_OUTCOMES: dict[DetectorOutcome, str] = {
    "works": "works",
    "missed": "missed the fault",
    "false-alarm": "false alarm",
    "cannot-run": "cannot run here",
}
_MANY_SITES = (
    "Many others bring it out too, so this one may be innocent. Start from where it fails."
)


class Sighting(NamedTuple):
    """One fault, and the indices of the lanes that showed it."""

    finding: Finding
    lanes: list[int]


def printable(text: str) -> str:
    """The text with its control characters spelled out, such as `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    """As `printable`, for a name or a location: a newline in it is spelled out too."""
    return printable(text).replace("\n", r"\n")


def without_ci_commands(text: str, form: Literal["terminal", "json", "xml"] = "terminal") -> str:
    """For whole lines that may end up in a job's output, as any report does with `-`."""
    return _CI_COMMAND.sub(lambda m: m[1] + _ESCAPES[form].format(char=m[2], code=ord(m[2])), text)


def percent(rate: float) -> str:
    return f"{float(f'{100 * rate:.3g}'):f}".rstrip("0").rstrip(".") + "%"


def duration(seconds: float) -> str:
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if seconds * scale >= 0.9995:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns" if seconds else "0 s"


def sightings(report: Report) -> list[Sighting]:
    """Each fault once, the most specific first."""
    seen = [{finding.signature for finding in lane.findings} for lane in report.lanes]
    return [
        Sighting(finding, [index for index, own in enumerate(seen) if finding.signature in own])
        for finding in merge(report.all_findings())
    ]


def headline(report: Report) -> str:
    """The outcome in one line: `Report.status`, in words."""
    if not report.detectors:
        return _outcome(report)
    proven = _detectors_text(report.detectors, report.interrupted)
    return f"{_outcome(report.replace(detectors=None))}. {proven}"


def _detectors_text(detectors: Sequence[DetectorResult], interrupted: bool) -> str:
    of_all = f"of {count(len(detectors), 'finished detector' if interrupted else 'detector')}"
    if broken := [f"{d.name} ({DETECTOR_OUTCOMES[d.outcome]})" for d in detectors if d.is_broken]:
        return f"{len(broken)} {of_all} cannot be trusted here: {', '.join(broken)}"
    untried = sum(detector.outcome == "cannot-run" for detector in detectors)
    troubled = any(detector.machine_trouble for detector in detectors)
    why = "did not run, with trouble from the machine" if troubled else "cannot run here"
    return f"{len(detectors) - untried} {of_all} proven" + (f"; {untried} {why}" if untried else "")


def _outcome(report: Report) -> str:
    if report.is_only_a_check:
        return "The bundle is whole, and nothing was run"
    if report.verdict and not (report.interrupted and report.verdict.layer == "none"):
        unchecked = ", but not every result was checked"
        return _VERDICTS[report.verdict.layer] + (
            unchecked if report.verdict.results_checked is False else ""
        )
    if report.bisect and report.bisect.transitions:
        return f"The outcome changes: {'; '.join(map(transition_text, report.bisect.transitions))}"
    if report.sweep and report.sweep.first_bad is not None:
        return sweep_text(report.sweep)
    failed = sum(lane.status == "fail" for lane in report.lanes)
    skipped = sum(lane.status == "skip" for lane in report.lanes)
    if (faults := len(sightings(report))) or failed:
        where = f" in {failed} of {count(len(report.lanes), 'lane')}" if failed else ""
        return f"{count(faults, 'finding') if faults else 'A failure'}{where}"
    if report.status == "fail":
        return "It fails, and no point was found where that changes"
    if report.interrupted:
        return "Interrupted, with no finding so far"
    if any(lane.machine_trouble for lane in report.lanes) and any(
        lane.trials for lane in report.lanes
    ):
        return "Cut short by trouble with the machine, with no finding so far"
    if report.status == "skip":
        return "No report in the log" if report.command == "explain" else "Nothing could be tested"
    if report.bisect or report.sweep:
        return "No failure at any point that could be tested"
    rest = f"; {skipped} skipped" if skipped else ""
    return f"No finding in {count(len(report.lanes) - skipped, 'lane')}{rest}"


def transition_text(change: Transition) -> str:
    return f"{change.before} in {change.last}, {change.after} from {change.first}"


def sweep_text(sweep: Sweep) -> str:
    if sweep.first_bad is None:
        return f"No value of {sweep.parameter} was seen to fail"
    good = "" if sweep.last_good is None else f"passes at {sweep.last_good:,} and "
    limit = f" ({sweep.limit})" if sweep.limit else ""
    return f"{sweep.parameter} {good}fails at {sweep.first_bad:,}{limit}"


def stress_text(stress: StressSummary) -> str:
    trials = count(stress.trials, "trial")
    if not stress.trials:
        return "No trial finished."
    if not stress.failures:
        return f"No failure in {trials}: the rate is below {percent(stress.rate_high)} at 95%."
    rate = percent(stress.failures / stress.trials)
    interval = f"{percent(stress.rate_low)} to {percent(stress.rate_high)}"
    return f"{stress.failures:,} of {trials} failed: {rate} (95% interval: {interval})."


def notes(report: Report) -> list[str]:
    """Each note once. A verdict or a search speaks for its lanes, so theirs are left out."""
    lanes = [] if report.verdict or report.bisect or report.sweep else report.lanes
    skips = [f"{lane.label} was skipped: {lane.reason}" for lane in lanes if lane.status == "skip"]
    own = [note for lane in lanes for note in lane.notes]
    return list(dict.fromkeys([*skips, *own, *report.notes]))


def cpu_text(cpu: Cpu) -> str:
    if cpu.host:
        return "this machine's CPU" if cpu.name == "host" else f"{cpu.name} (host)"
    name = " ".join(filter(None, (cpu.triple, cpu.name)))
    return f"{name} with {cpu.features}" if cpu.features else name


def cpu_facts(report: Report) -> list[tuple[str, str]]:
    """The CPUs that its lanes were compiled for, the first lane's first."""
    names = dict.fromkeys(cpu_text(lane.cpu) for lane in report.lanes if lane.cpu)
    return _known(("Compiled for", "; ".join(names)))


def checked_text(lane: LaneResult) -> str:
    if lane.status == "skip":
        return "not run to the end"
    return f"checked {', '.join(lane.checked)}" if lane.checked else "no memory checks"


def kinds_text(lane: LaneResult) -> str:
    return ", ".join(dict.fromkeys(finding.kind for finding in lane.findings))


def failures_text(outcome: LaneResult | Evidence | Sample) -> str:
    return f"{outcome.failures:,} of {outcome.trials:,}" if outcome.trials else ""


def culprit_line(report: Report) -> str:
    """Empty unless its verdict has a culprit."""
    return one_line(culprit_wording.line(report.verdict))


def culprit_facts(verdict: Verdict) -> list[tuple[str, str]]:
    return _known(*culprit_wording.facts(verdict))


def repeat_facts(verdict: Verdict) -> list[tuple[str, str]]:
    """The culprit's command, for a format that does not set it apart."""
    return _known(("Repeat", verdict.culprit and verdict.culprit.command))


def verdict_facts(verdict: Verdict) -> list[tuple[str, str]]:
    """Those that `culprit_facts` does not have."""
    bound = verdict.failure_rate_below
    scope = (
        ", not counting results that are always wrong" if verdict.results_checked is False else ""
    )
    return _known(
        ("Layer", verdict.layer),
        ("Kind", verdict.kind),
        ("Dispatch", verdict.dispatch),
        ("Source", not (verdict.culprit and verdict.culprit.op) and verdict.source),
        ("Failure rate", bound and f"below {percent(bound)} at 95%, unaided{scope}"),
        ("Sites held", bound and verdict.sites and coverage_text(verdict.sites)),
        ("Workaround", verdict.workaround),
        ("Next step", verdict.next_step),
    )


def coverage_text(sites: Coverage) -> str:
    return f"{sites.held:,} of the {sites.executed:,} that it executes in the scheduler"


def stress_facts(stress: StressSummary) -> list[tuple[str, str]]:
    """How the trials were shared, where they were of several kinds."""
    modes = stress.modes if len(stress.modes) > 1 else {}
    return _known(
        *(
            (label, f"{modes[mode].failures:,} of {count(modes[mode].trials, 'trial')} failed")
            for mode, label in _MODES.items()
            if mode in modes
        ),
        ("Sites held", stress.sites and coverage_text(stress.sites)),
    )


def window_text(window: Window) -> str:
    if "," in window.site:
        return "It fails when threads are held before all of the marked instructions:"
    return "It fails when a thread is held before the marked instruction:"


def window_facts(window: Window) -> list[tuple[str, str]]:
    held = f"{window.failures} of {count(window.trials, 'trial')} fail"
    callers = " < ".join(map(frame_text, window.inlined)) if len(window.inlined) > 1 else None
    return _known(
        ("Hold", window.site),
        ("Source", window.source),
        ("Inlined", callers),
        ("With it", held),
        (
            "Without",
            window.unaided_trials and f"{window.unaided_failures} of {window.unaided_trials}",
        ),
        ("Fails in", window.failed_in and frame_text(window.failed_in)),
        ("Other sites", window.many_sites and _MANY_SITES),
        ("Binary", window.binary and f"{window.binary}, SHA-256 {window.sha256[:16]}"),
        ("Repeat", window.command),
    )


def facts(finding: Finding) -> list[tuple[str, str]]:
    """What is known of a fault, as labels and values."""
    offset = "" if finding.offset is None else f", byte {finding.offset:,}"
    return _known(
        ("Source", finding.source),
        ("Dispatch", finding.dispatch),
        ("Workgroups", ", ".join(map(str, finding.workgroups))),
        ("Binding", None if finding.binding is None else f"{finding.binding}{offset}"),
        ("Seen in", _SITES.get(finding.site)),
        ("During", finding.step),
        ("Thread", finding.thread),
        ("Signal", finding.signal),
        ("Address", None if finding.address is None else hex(finding.address)),
        ("Seed", None if finding.seed is None else str(finding.seed)),
        ("Times seen", f"{finding.count:,}" if finding.count > 1 else None),
        ("Log", finding.log),
    )


def _known(*pairs: tuple[str, object]) -> list[tuple[str, str]]:
    return [(label, one_line(str(value))) for label, value in pairs if value]


def frame_name(frame: Frame) -> str:
    if frame.function:
        return frame.function
    module = (frame.module or "").rpartition("/")[2]
    offset = "" if frame.offset is None else hex(frame.offset)
    return "+".join(filter(None, (module, offset))) or "?"


def frame_text(frame: Frame) -> str:
    return one_line(" ".join(filter(None, (frame_name(frame), frame.source))))


def stacks_text(finding: Finding) -> str:
    """The stacks at the fault, or all of them if none is singled out."""
    stacks = [stack for stack in finding.stacks if stack.faulting] or finding.stacks
    lines = []
    for stack in stacks:
        lines.append(f"{one_line(stack.title)}:")
        lines += [f"  #{index} {frame_text(frame)}" for index, frame in enumerate(stack.frames)]
    return "\n".join(lines)


def split_source(source: str) -> tuple[str, int | None]:
    """The file and the line of `file:line`, which may go on with a column."""
    match = re.fullmatch(r"(.+?):([0-9]{1,9})(?::[0-9]+)?", source)
    return (match[1], int(match[2]) or None) if match else (source, None)
