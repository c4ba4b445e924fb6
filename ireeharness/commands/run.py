"""`run`: one lane, told as it goes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ireeharness.engines.base import Trial
from ireeharness.errors import MachineTrouble, UsageError
from ireeharness.host import trouble
from ireeharness.results import Lane, Limits, Report
from ireeharness.trials.lane import LaneRun, run_lane
from ireeharness.trials.names import name_frames
from ireeharness.trials.summary import loss_of
from ireeharness.workload import Workload, values


def run(
    workload: Workload,
    lane: Lane | None = None,
    limits: Limits | None = None,
    *,
    seed: int = 0,
    say: Callable[[str], None] | None = None,
    save: Path | None = None,
    outputs: Sequence[str] = (),
) -> Report:
    """Runs the workload once.

    `say` is given each step's loss, and what else the workload has to tell, as it happens. `save`
    takes the trained state, of a workload loaded with `read_state`. `outputs` has `@FILE`, `+FILE`
    or `-` for each result of the last call, as iree-run-module's `--output` does.
    """
    if save and not workload.save:
        raise UsageError(f"{workload.name} has no state to save", "Leave out --save.")
    if bad := [spec for spec in outputs if spec not in ("", "-") and spec[0] not in "@+"]:
        raise UsageError(f"Cannot write an output to {bad[0]!r}", "Write it like @result.npy.")
    lane, limits, steps = lane or Lane(), limits or Limits(), 0

    def tell(index: int, trial: Trial) -> None:
        nonlocal steps
        if say and workload.calls[index].role == "step":
            steps += 1
            loss = loss_of(trial, index)
            took = f"  {trial.seconds[index] * 1e3:,.1f} ms" if index in trial.seconds else ""
            say(f"step {steps:>3}  loss {'not finite' if loss is None else f'{loss:.4f}'}{took}")
        if say and workload.narrate and (line := workload.narrate(index, trial.results)):
            say(line)

    ran = run_lane(workload, lane, limits, seed=seed, on_call=tell, keep_partial=True)
    report = Report(
        command="run",
        workload=workload.name,
        lanes=[ran.result],
        interrupted=ran.interrupted,
    )
    try:
        if not ran.interrupted:
            name_frames(ran, limits)
    except KeyboardInterrupt:
        report.interrupted = True
    if say and workload.is_executable and ran.trial and ran.trial.output:
        say(ran.trial.output.rstrip("\n"))
    try:
        with trouble.recognized():
            report.notes += _write_results(workload, ran, save, outputs)
    except MachineTrouble as error:
        report.notes.append(f"The results were not saved. {error}")
        ran.result.machine_trouble = True
    except KeyboardInterrupt:
        report.interrupted = True
    return report


def _write_results(
    workload: Workload, ran: LaneRun, save: Path | None, outputs: Sequence[str]
) -> list[str]:
    results = ran.trial.results if ran.trial else {}
    if len(workload.calls) - 1 not in results and not (results and ran.result.status == "pass"):
        return ["Nothing was saved, as the run did not reach its end."] if save or outputs else []
    for spec, value in zip(outputs, results[max(results)], strict=False):
        if spec.startswith(("@", "+")):
            values.write(value, Path(spec[1:]), append=spec[0] == "+")
    if save and workload.save:
        workload.save(results, save)
        return [f"Saved the trained model to {save}"]
    return []
