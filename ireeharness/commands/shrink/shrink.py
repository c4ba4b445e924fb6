"""`shrink`: the smallest workload that was seen to fail in the same way."""

import time
from contextlib import suppress
from pathlib import Path

import msgspec

from ireeharness.commands import rerun
from ireeharness.commands.shrink import stand_ins
from ireeharness.commands.shrink.shrinker import Shrinker
from ireeharness.errors import CannotTest, UsageError
from ireeharness.frontends import load
from ireeharness.host import claims, releases
from ireeharness.results import Kind, Lane, LaneResult, Report
from ireeharness.results.report import Origin, Shrinking
from ireeharness.results.wording import percent
from ireeharness.trials.case import Case
from ireeharness.trials.statistics import interval
from ireeharness.trials.tracker import FailureTracker, Sighting
from ireeharness.units import count
from ireeharness.workload import Workload, saving
from ireeharness.workload.toml_file import WorkloadFile

DEFAULT_BUDGET = 600.0

# The search for the failure, and the measurement of the result's rate.
_FIRST_TRIALS, _FIRST_SECONDS = 3000, 20.0
_LAST_TRIALS, _LAST_SECONDS = 20, 15.0
_WAITS_MEASURED = 10
_COMPILES_MEASURED = 3

# What a race or an overrun in a kernel looks like from outside.
_SYMPTOMS = ("wrong-result", "crash")


def shrink(
    case: Case, output: Path, *, kind: Kind | None = None, budget: float = DEFAULT_BUDGET
) -> Report:
    """Writes `output`, a new .toml file or folder, unless the case does not fail.

    When `budget` seconds are over, or at Ctrl-C, what has been reached so far is written.
    """
    deadline = time.monotonic() + budget
    file, prefix = _destination(output)
    if file != output:
        claims.require_no_report(file)
    if case.workload.is_executable:
        raise UsageError("An executable cannot be shrunk", "Give its module and its calls.")
    workload, lane = rerun.with_flags_in_workload(case.workload, case.lane)
    tracker, notes = FailureTracker(case.limits, case.seed), list[str]()
    kind = kind or (case.finding.kind if case.finding else None)
    first = tracker.find(workload, lane, _FIRST_TRIALS, _FIRST_SECONDS, kind)
    baseline = tracker.last
    if kind is None and (cause := _cause(tracker, workload, lane, first)):
        what = f"the {first.finding.kind}" if first else "no failure"
        lane, first = cause
        notes.append(
            f"The plain lane shows {what}. {lane.sanitizer} shows a {first.finding.kind} in "
            f"{first.finding.dispatch}, so that is what was followed."
        )
    if first is None:
        assert baseline is not None
        notes.append(
            f"There is nothing to shrink: no {kind or 'failure'} in "
            f"{count(baseline.trials, 'trial')}. "
            "Try --chaos, --expected-output or --against reference, or start from triage's --json "
            "report."
        )
        return Report(command="shrink", workload=workload.name, lanes=[baseline], notes=notes)

    shrinker = Shrinker(workload, lane, tracker, first, deadline, _other_compiler(case))
    interrupted, finished = False, False
    try:
        shrinker.run()
        finished = True
    except TimeoutError:
        notes.append("The budget ended before every cut was tried. Shrink the result to go on.")
    except KeyboardInterrupt:
        interrupted = True
        notes.append("It was interrupted. This is the smallest case so far.")
    small, lane, last = shrinker.result(), shrinker.lane, shrinker.sighting
    described = _write(small, file, prefix)
    result = last.result if interrupted else _measure(tracker, file, lane, last)
    result.outputs = []
    always = result.failures == result.trials
    command = rerun.rerun(
        str(file), lane, case.limits, always, last.finding.seed or 0, last.finding.kind
    )
    file.write_text(saving.render(described, [last.finding.signature, command]), encoding="utf-8")
    low, high = interval(result.failures, result.trials)
    summary = Shrinking(
        file=str(file),
        command=command,
        calls=(len(workload.calls), len(small.calls)),
        flags=(_flags(workload), _flags(small)),
        dispatches=(shrinker.dispatches, 1 if shrinker.isolated else last.dispatches),
        program_bytes=(workload.program.stat().st_size, small.program.stat().st_size),
        dispatch=shrinker.isolated,
        trials=result.trials,
        failures=result.failures,
        rate_low=low,
        rate_high=high,
        finished=finished,
    )
    if case.report and case.finding and case.finding.kind == first.finding.kind:
        _carry_over(case.report.before_shrinking(), summary)
    if shrinker.isolated and first.finding.source:
        notes.append(f"In the original program, that dispatch is at {first.finding.source}.")
    return Report(
        command="shrink",
        workload=workload.name,
        lanes=[result],
        findings=[] if result.findings else [last.finding],
        notes=[*notes, *dict.fromkeys(shrinker.notes), *_real_values(small), *_tell(summary)],
        interrupted=interrupted,
        origin=Origin(source=str(file), timeout=case.limits.timeout, memory=case.limits.memory),
        shrink=summary,
    )


def _destination(output: Path) -> tuple[Path, str]:
    """The workload file, and where its other files go, from beside it. Nothing is overwritten."""
    named = output.suffix == ".toml"
    folder = output.with_suffix(".files") if named else output
    for path in dict.fromkeys((output, folder)):
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise UsageError(f"{path} already exists", "Remove it, or give another --output.")
    return (output, f"{folder.name}/") if named else (output / "workload.toml", "")


def _cause(
    tracker: FailureTracker, workload: Workload, lane: Lane, first: Sighting | None
) -> tuple[Lane, Sighting] | None:
    """A checked lane that names the dispatch behind a symptom, and shows it every time."""
    symptom = first.finding if first else None
    placed = symptom and (symptom.kind not in _SYMPTOMS or symptom.in_compiler)
    if placed or lane.sanitizer != "plain" or lane.target_backend != "llvm-cpu" or lane.runtime:
        return None
    for sanitizer, kind in (("tsan", "race"), ("asan", "out-of-bounds")):
        checked = lane.replace(sanitizer=sanitizer, chaos=False)
        with suppress(CannotTest, UsageError):
            seen = tracker.find(workload, checked, 1, _FIRST_SECONDS)
            if seen and seen.finding.kind == kind and seen.finding.site == "kernel":
                return checked, seen
    return None


def _other_compiler(case: Case) -> Lane | None:
    """A lane of the report that passed, and whose compiler is not the case's."""
    passed = (r.lane for r in (case.report.lanes if case.report else ()) if r.status == "pass")
    return next((lane for lane in passed if lane and _compiler(lane) != _compiler(case.lane)), None)


def _compiler(lane: Lane) -> str:
    return lane.compiler or releases.get(lane.iree).version


def _write(workload: Workload, file: Path, prefix: str) -> WorkloadFile:
    """The parameter files stay where they are, as they may be very large."""
    parameters: dict[str, list[str]] = {}
    for scope, path in workload.parameters:
        parameters.setdefault(scope, []).append(str(path))
    described = saving.describe(workload, saving.Folder(file.parent, prefix), parameters)
    file.write_text(saving.render(described), encoding="utf-8")
    return described


def _measure(tracker: FailureTracker, file: Path, lane: Lane, last: Sighting) -> LaneResult:
    """On fresh seeds, and of the file as it was written."""
    trials = max(_LAST_TRIALS, _WAITS_MEASURED * last.result.trials)
    trials = _COMPILES_MEASURED if last.finding.kind == "compile-error" else trials
    return tracker.measure(load.load(file), lane, trials, _LAST_SECONDS)


def _carry_over(earlier: Report, summary: Shrinking) -> None:
    """For `bundle`. The experiments' lanes stay behind, so nothing may point to them."""
    summary.stress = earlier.stress
    if verdict := earlier.verdict:
        evidence = [msgspec.structs.replace(row, lane=None) for row in verdict.evidence]
        summary.verdict = msgspec.structs.replace(verdict, evidence=evidence)


def _real_values(workload: Workload) -> list[str]:
    if not (real := stand_ins.worth_replacing(workload)):
        return []
    types = ", ".join(value.type for value in real)
    return [f"It keeps real values from inside the model, which may be weights: {types}."]


def _flags(workload: Workload) -> int:
    return len(workload.compile_flags) + len(workload.cpu_flags) + len(workload.run_flags)


def _tell(summary: Shrinking) -> list[str]:
    pairs = {
        "calls": summary.calls,
        "dispatches": summary.dispatches,
        "flags": summary.flags,
        "bytes of program": summary.program_bytes,
    }
    cuts = [
        f"{a:,} to {b:,} {what}" for what, (a, b) in pairs.items() if a and b is not None and b < a
    ]
    return [
        f"It went from {', '.join(cuts)}." if cuts else "Nothing could be cut.",
        f"It still fails in {summary.failures:,} of {count(summary.trials, 'trial')}: "
        f"{percent(summary.rate_low)} to {percent(summary.rate_high)} at 95%.",
        f"Wrote {summary.file}. To see it fail: {summary.command}",
    ]
