"""The `program` engine: the user's own executable, supervised as a workload."""

from collections.abc import Sequence
from pathlib import Path

from ireeharness.diagnostics.logs.faults import parse
from ireeharness.engines.base import Trial
from ireeharness.engines.monitor import Monitor
from ireeharness.engines.oneshot import OneShotRunner
from ireeharness.host.child import Argv, Ended
from ireeharness.results import Finding
from ireeharness.results.signature import signature


class ProgramRunner(OneShotRunner):
    who = "The program"

    def _command(self, folder: Path, flags: Sequence[str]) -> Argv:
        workload = self.setting.workload
        return [workload.program.absolute(), *(workload.arguments or ())]

    def _read(self, monitor: Monitor, trial: Trial, ended: Ended) -> None:
        if ended.returncode == 0 or trial.findings or trial.skipped:
            return
        failure = Finding(
            kind="error",
            message=f"The program ended with exit status {ended.returncode}",
            signature=signature("error", f"exit status {ended.returncode}"),
            site="program",
        )
        monitor.add(trial, parse(ended.output) or [failure], ended.output)
