"""What the engines share that start a process for each trial."""

from abc import abstractmethod
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec

from ireeharness.engines.base import OnCall, Runner, Trial
from ireeharness.engines.chaos.lanes import LaneChaos
from ireeharness.engines.monitor import Monitor
from ireeharness.host.child import POLL_SECONDS, Argv, Ended


class OneShotRunner(Runner):
    who = "The runtime"

    @abstractmethod
    def _command(self, folder: Path) -> Argv:
        """The command line of a trial, which may keep its files in `folder`."""

    @abstractmethod
    def _read(self, monitor: Monitor, trial: Trial, ended: Ended) -> None:
        """Fills in the results, and the findings that the monitor cannot see: errors."""

    def _position(self, folder: Path) -> int | None:
        """The calls finished so far, where that can be seen from outside."""
        return None

    def _command_with(self, flags: tuple[str, ...], folder: Path) -> Argv:
        """The command line as if the lane had these run flags too."""
        setting, lane = self.setting, self.setting.lane
        if flags:
            lane = msgspec.structs.replace(lane, run_flags=(*lane.run_flags, *flags))
            self.setting = replace(setting, lane=lane)
        try:
            return self._command(folder)
        finally:
            self.setting = setting

    def _run(self, trial: Trial, last: bool, on_call: OnCall) -> None:
        blind = type(self)._position is OneShotRunner._position
        with closing(Monitor(self, max(1, len(self.setting.calls)) if blind else 1)) as monitor:
            chaos = LaneChaos(self.setting)
            monitor.start(
                self._command_with(chaos.flags(trial.seed), monitor.folder),
                {"IREEHARNESS_SEED": str(trial.seed), **chaos.environment(trial.seed)},
            )
            stopped = None
            while not stopped and monitor.child.wait(POLL_SECONDS) is None:
                stopped = monitor.check(self._position(monitor.folder) or 0)
            self._read(monitor, trial, monitor.finish(trial, stopped, self.who))
            trial.timeline = trial.timeline or (monitor.timeline() if last else [])
        for index in trial.results:
            on_call(index, trial)
