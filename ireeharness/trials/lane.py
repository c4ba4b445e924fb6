"""One trial of one lane, from compilation to its result."""

import math
import time
from dataclasses import dataclass

from ireeharness.compiler.probe_plan import FlavourMismatch
from ireeharness.engines.base import OnCall, Runner, Trial
from ireeharness.engines.select import open_lane, resolve
from ireeharness.engines.setting import Setting
from ireeharness.errors import CannotTest
from ireeharness.host import releases
from ireeharness.progress import activity
from ireeharness.results.finding import Fault, Finding
from ireeharness.results.lane import Lane, Limits
from ireeharness.results.report import LaneResult
from ireeharness.workload.spec import Workload

_SHOWN_ELEMENTS = 16
_SHOWN_OUTPUTS = 16

INTERRUPTED = "It was interrupted."


@dataclass
class Outcome:
    result: LaneResult
    trial: Trial | None = None
    """`None` if nothing ran. This and `setting` are for comparing lanes."""
    setting: Setting | None = None
    refusal: CannotTest | None = None
    interrupted: bool = False


def attempt(
    workload: Workload, lane: Lane, limits: Limits, seed: int = 0, on_call: OnCall | None = None
) -> Outcome:
    """Runs one trial in a fresh process. Only bad input raises; Ctrl-C keeps what was finished."""
    began = time.monotonic()
    outcome = Outcome(blank_result(lane))
    runner, doing = None, f"Running {lane.label}"

    def follow(index: int, trial: Trial) -> None:
        outcome.trial = trial
        update(f"{doing}: {index + 1} of {len(workload.calls)} calls done")
        if on_call:
            on_call(index, trial)

    try:
        outcome.result = blank_result(resolve(workload, lane))
        with (
            open_lane(workload, lane, limits) as runner,
            activity(doing) as update,
        ):
            outcome.setting = runner.setting
            outcome.trial = runner.trial(seed, last=True, on_call=follow)
    except Fault as fault:
        fail(outcome.result, fault.finding)
    except CannotTest as error:
        outcome.refusal, outcome.result.reason = error, str(error)
    except KeyboardInterrupt:
        outcome.interrupted, outcome.result.reason = True, INTERRUPTED
    if runner and outcome.trial:
        outcome.trial.skipped = outcome.trial.skipped or outcome.result.reason
        outcome.result = summarize(runner, outcome.trial)
    outcome.result.seconds = time.monotonic() - began
    return outcome


def attempt_among_others(workload: Workload, lane: Lane, limits: Limits, seed: int = 0) -> Outcome:
    """Like `attempt`, but a prebuilt module of another flavour only skips this lane."""
    try:
        return attempt(workload, lane, limits, seed)
    except FlavourMismatch as error:
        outcome = Outcome(blank_result(lane), refusal=CannotTest(error.cause, error.next_step))
        outcome.result.reason = str(error)
        return outcome


def run_lane(workload: Workload, lane: Lane, limits: Limits, seed: int = 0) -> LaneResult:
    outcome = attempt(workload, lane, limits, seed)
    if outcome.interrupted:
        raise KeyboardInterrupt
    return outcome.result


def blank_result(lane: Lane) -> LaneResult:
    """A lane that has not run."""
    return LaneResult(
        label=lane.label,
        driver=lane.driver,
        backend=lane.target_backend,
        sanitizer=lane.sanitizer,
        engine=lane.engine or "wheel",
        status="skip",
        iree=None if lane.engine == "program" else releases.get(lane.iree).version,
        lane=lane,
    )


def fail(result: LaneResult, finding: Finding) -> None:
    """Adds a finding to the result of a single trial."""
    result.findings.append(finding)
    result.status, result.reason = "fail", None
    result.trials = result.failures = 1


def summarize(runner: Runner, trial: Trial) -> LaneResult:
    calls = runner.setting.calls
    steps = [index for index in trial.results if calls[index].role == "step"]
    shown = [index for index in trial.results if calls[index].role != "state"]
    result = blank_result(runner.setting.lane)
    if trial.skipped:
        result.reason = trial.skipped
    else:
        result.status, result.trials = "pass", 1
    for finding in trial.findings:
        fail(result, finding)
    result.checked = [] if result.status == "skip" else list(runner.checked)
    result.notes = list(dict.fromkeys(runner.notes))
    result.losses = [loss_of(trial, index) for index in steps]
    result.step_seconds = [trial.seconds[i] for i in steps or shown if i in trial.seconds]
    if None in result.losses:
        result.notes.append(f"The loss is not finite at step {result.losses.index(None) + 1}.")
    if shown:
        last = trial.results[shown[-1]][:_SHOWN_OUTPUTS]
        result.outputs = [value.spell(_SHOWN_ELEMENTS) for value in last]
    result.peak_memory = trial.peak_memory or None
    result.timeline = trial.timeline
    return result


def loss_of(trial: Trial, step: int) -> float | None:
    loss = float(trial.results[step][0].array.item())
    return loss if math.isfinite(loss) else None
