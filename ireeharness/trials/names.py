"""Gets names for the runtime's frames. The wheel's Python module is stripped; its tool is not."""

from collections.abc import Callable
from pathlib import Path

from ireeharness.diagnostics.code import naming
from ireeharness.diagnostics.frames import significant, site_of
from ireeharness.engines.kinds import TOOL
from ireeharness.errors import CannotTest, UsageError
from ireeharness.results import Details, Finding, Frame, Limits
from ireeharness.trials.lane import LaneRun, run_lane


def name_frames(run: LaneRun, limits: Limits, trials: Callable[[], int] = lambda: 1) -> None:
    """Runs a crash or hang outside any kernel again under iree-run-module, and takes its stacks.

    `trials` says how many it may take to see the fault again.
    """
    result, setting = run.result, run.setting
    number = next((n for n, finding in enumerate(result.findings) if _is_nameless(finding)), None)
    if number is None or setting is None or not setting.engine.stripped:
        return

    if setting.lane.holds:  # their sites are not the tool's, so it would not recur there
        result.findings = [by_likeness(finding) for finding in result.findings]
        return
    finding, lane = result.findings[number], setting.lane.replace(engine=TOOL.name)
    try:
        again = run_lane(
            setting.workload, lane, limits, trials=trials(), seed=finding.seed or 0, fail_fast=True
        )
    except UsageError:  # something that only the wheel engine can pass
        return
    twin = next((f for f in again.result.findings if f.kind == finding.kind and f.stacks), None)
    if twin is None:
        result.notes.append("It did not recur under iree-run-module, so its frames have no names.")
        return
    details: Details = {**finding.details, "stacks_from": "iree-run-module"}
    site = finding.site if twin.site in ("unknown", "kernel") else twin.site
    result.findings[number] = finding.replace(stacks=twin.stacks, site=site, details=details)


def by_likeness(finding: Finding) -> Finding:
    """Names the frames of a stripped module from the tool beside it, where that is here."""

    def named(frame: Frame, depth: int) -> Frame:
        if frame.function or frame.offset is None or site_of([frame]) != "runtime":
            return frame
        try:
            binary = naming.read(Path(frame.module or ""))
        except CannotTest:
            return frame
        function = binary.function_at(binary.base + frame.offset - (depth > 0))
        return frame.replace(function=function.name if function else None)

    stacks = tuple(
        stack.replace(frames=tuple(named(frame, depth) for depth, frame in enumerate(stack.frames)))
        for stack in finding.stacks
    )
    return finding.replace(stacks=stacks)


def _is_nameless(finding: Finding) -> bool:
    if finding.kind not in ("crash", "hang") or finding.site not in ("runtime", "scheduler"):
        return False
    if finding.kind == "hang" and finding.details.get("stopped") != "idle":
        return False  # it would cost the whole wait again
    return not any(f.function for stack in finding.stacks for f in significant(stack.frames)[:1])
