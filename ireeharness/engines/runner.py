"""The `runner` engine: our standalone program on the user's runtime, one process for each trial."""

from collections.abc import Sequence
from pathlib import Path

from ireeharness.engines import errors, stock
from ireeharness.engines.base import Trial
from ireeharness.engines.embedded import journal, plan
from ireeharness.engines.monitor import Monitor
from ireeharness.engines.oneshot import OneShotRunner
from ireeharness.engines.setting import Setting
from ireeharness.errors import CannotTest
from ireeharness.host.child import Argv, Ended
from ireeharness.results.finding import START_UP

_JOURNAL = "journal"
_OWN_ERROR = "ireeharness-runner: "


class StandaloneRunner(OneShotRunner):
    def __init__(self, setting: Setting, program: Path) -> None:
        """`program` is what `embedded.build.prepare` built."""
        super().__init__(setting)
        self._program = program

    def _command(self, folder: Path, flags: Sequence[str]) -> Argv:
        setting, workload = self.setting, self.setting.workload
        parameters = [stock.parameters_flag(s, path.absolute()) for s, path in workload.parameters]
        written = plan.write(
            folder,
            setting.lane.hal_driver,
            [*parameters, *flags],
            setting.modules,
            setting.calls,
            workload.stop_below,
        )
        return [self._program, written, folder / _JOURNAL]

    def _position(self, folder: Path) -> int:
        """The journal grows with each call."""
        file = folder / _JOURNAL
        return file.stat().st_size if file.exists() else 0

    def _read(self, monitor: Monitor, trial: Trial, ended: Ended) -> None:
        written = journal.read(monitor.folder / _JOURNAL)
        trial.results, trial.seconds = written.results, written.seconds
        if not ended.stopped and (written.place == START_UP or _OWN_ERROR in ended.output):
            raise CannotTest(
                f"The runner did not run to its end: {ended.output.strip()[-600:]}",
                "Check --launcher, and that the runtime is for the machine that runs it.",
            )
        if written.place == "end":
            trial.findings = [self._placed(finding, None) for finding in trial.findings]
            return
        failed = ended.returncode == 1 and errors.has_status(ended.output)
        if not trial.skipped and (failed or not trial.findings):
            monitor.add_exit(trial, ended, written.place)
        # The journal's end is the place only of a fault that ended the process.
        trial.findings = [
            self._placed(f, None if f.kind == "race" else written.place) for f in trial.findings
        ]
