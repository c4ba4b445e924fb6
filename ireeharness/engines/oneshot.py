"""What the engines share that start a process for each trial."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ireeharness.engines import stock
from ireeharness.engines.base import OnCall, Runner, Trial
from ireeharness.engines.monitor import Monitor
from ireeharness.host.child import POLL_SECONDS, Argv, Ended


class OneShotRunner(Runner):
    @abstractmethod
    def _command(self, folder: Path, flags: Sequence[str]) -> Argv:
        """The command line of a trial, which may keep its files in `folder`. `flags` are for
        the runtime.
        """

    @abstractmethod
    def _read(self, monitor: Monitor, trial: Trial, ended: Ended) -> None:
        """Fills in the results, and the findings that the monitor cannot see: errors."""

    def _position(self, folder: Path) -> int | None:
        """The calls finished so far, where that can be seen from outside."""
        return None

    def _run(self, trial: Trial, last: bool, on_call: OnCall) -> None:
        blind = type(self)._position is OneShotRunner._position
        with closing(Monitor(self, max(1, len(self.setting.calls)) if blind else 1)) as monitor:
            own = stock.run_flags(self.setting.workload, self.setting.lane)
            argv = self._command(monitor.folder, [*own, *trial.perturbation.flags])
            monitor.ask(trial.perturbation)
            monitor.start(argv, trial.perturbation.environment)
            stopped = None
            while not stopped and monitor.child.wait(POLL_SECONDS) is None:
                stopped = monitor.check(self._position(monitor.folder) or 0)
            self._read(monitor, trial, monitor.finish(trial, stopped))
            if last:
                trial.take_timeline()
        for index in trial.results:
            on_call(index, trial)
