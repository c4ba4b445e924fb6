"""Gives each call a process of its own, where an engine has no other way to a new context."""

from collections.abc import Callable
from dataclasses import replace

from ireeharness.engines.base import OnCall, Runner, Trial
from ireeharness.engines.setting import Setting


class SeparateRunner(Runner):
    def __init__(self, setting: Setting, start: Callable[[Setting], Runner]) -> None:
        super().__init__(setting)
        self._runners = [
            start(
                replace(setting, workload=replace(setting.workload, calls=(call,)), calls=(made,))
            )
            for call, made in zip(setting.workload.calls, setting.calls, strict=True)
        ]

    def _run(self, trial: Trial, last: bool, on_call: OnCall) -> None:
        for index, runner in enumerate(self._runners):
            part = Trial(trial.perturbation)
            runner._run(part, last, lambda *_: None)
            self.checked, self.notes = runner.checked, runner.notes
            trial.findings += [
                f if f.call is None else f.replace(call=index) for f in part.findings
            ]
            trial.peak_memory = max(trial.peak_memory, part.peak_memory)
            trial.held_seconds += part.held_seconds
            trial.output += part.output
            trial.skipped, trial.timeline, trial.holds = part.skipped, part.timeline, part.holds
            trial.visits = replace(
                part.visits,
                executed=trial.visits.executed | part.visits.executed,
                held=tuple(dict.fromkeys([*part.visits.held, *trial.visits.held])),
            )
            if part.results:
                trial.results[index] = part.results[0]
                on_call(index, trial)
            if part.skipped or not part.results:
                return
