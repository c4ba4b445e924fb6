"""From trials to a lane's result."""

import math

from ireeharness.compiler import cpu, flags
from ireeharness.engines.base import Runner, Trial
from ireeharness.engines.kinds import ENGINES
from ireeharness.host import releases
from ireeharness.results import Finding, Lane, LaneResult
from ireeharness.results.signature import merge
from ireeharness.workload import Workload

_SHOWN_ELEMENTS = 16
_SHOWN_OUTPUTS = 16


def blank_result(lane: Lane, reason: str | None = None) -> LaneResult:
    """A lane that has not run."""
    engine = ENGINES[lane.engine or "wheel"]
    return LaneResult(
        label=lane.label,
        driver=lane.driver,
        backend=lane.target_backend,
        sanitizer=lane.sanitizer,
        engine=engine.name,
        status="skip",
        reason=reason,
        iree=releases.get(lane.iree).version if engine.runs_modules else None,
        lane=lane,
    )


def planned_result(workload: Workload, lane: Lane) -> LaneResult:
    """A lane that is about to be compiled. A fault of the compiler may depend on the CPU too."""
    result = blank_result(lane)
    if not (workload.is_executable or workload.is_prebuilt or lane.target):
        chosen = flags.choose(workload, lane, workload.program)
        result.cpu = cpu.compiled_for(workload, lane, chosen)
    return result


def fail(result: LaneResult, finding: Finding) -> None:
    """Adds a finding that every trial of the lane has."""
    result.findings = merge([*result.findings, finding])
    result.status, result.reason = "fail", None
    result.failures = result.trials = max(1, result.trials)


def summarize(runner: Runner, trial: Trial) -> LaneResult:
    calls = runner.setting.calls
    steps = [index for index in trial.results if calls[index].role == "step"]
    shown = [index for index in trial.results if calls[index].role != "state"]
    result = blank_result(runner.setting.lane)
    if compiled := runner.setting.compiled:
        result.cpu = cpu.compiled_for(runner.setting.workload, runner.setting.lane, compiled.flags)
    if trial.skipped:
        result.reason = trial.skipped
    else:
        result.status, result.trials = "pass", 1
    for finding in trial.findings:
        fail(result, finding)
    result.checked = [] if result.status == "skip" else list(runner.checked)
    result.notes = list(dict.fromkeys([*runner.notes, *runner.chaos_notes]))
    result.losses = [loss_of(trial, index) for index in steps]
    result.step_seconds = [trial.seconds[i] for i in steps or shown if i in trial.seconds]
    if None in result.losses:
        result.notes.append(f"The loss is not finite at step {result.losses.index(None) + 1}.")
    if shown:
        last = trial.results[shown[-1]][:_SHOWN_OUTPUTS]
        result.outputs = [value.spell(_SHOWN_ELEMENTS) for value in last]
    result.peak_memory = trial.peak_memory or None
    result.timeline, result.holds = trial.timeline, trial.holds
    return result


def loss_of(trial: Trial, step: int) -> float | None:
    loss = float(trial.results[step][0].array.item())
    return loss if math.isfinite(loss) else None
