"""Makes a program under `simctl spawn` look like a child of ours.

It is really a child of the simulator's launchd. It outlives a killed simctl, its CPU time and
memory are not simctl's, it gets only the variables that start with `SIMCTL_CHILD_`, and simctl
turns its fatal signal into an exit status.
"""

import os
import re
import secrets
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import psutil

from ireeharness.apple import crash_reports
from ireeharness.apple.janitor import Janitor
from ireeharness.diagnostics.dump import Dump
from ireeharness.diagnostics.ending import HANGS
from ireeharness.errors import CannotTest
from ireeharness.host.child import POLL_SECONDS, Argv, Child, Ended, Stop

_MARK = "IREEHARNESS_SPAWN"
_SIGNALLED = re.compile(r"Child process terminated with signal (\d+)")
_LOADER_ERROR = re.compile(r"^dyld(?:\[\d+\])?: ", re.MULTILINE)
_CANNOT_EXECUTE = 126

# A simulator that has just booted is busy with its own services, and can take a minute to spawn.
_START_SECONDS = 180.0

# The kernel holds an aborting process until the crash reporter has a copy of it.
_ABORT_SECONDS = 10.0

# A report usually takes about ten seconds. Once one has not come, the reporter is off or has
# reached its limit for this program, and we wait only briefly for the next.
_REPORT_SECONDS, _SHORT_REPORT_SECONDS = 45.0, 2.0


def is_simulator(launcher: Sequence[str]) -> bool:
    words = [Path(word).name for word in launcher]
    return "simctl" in words and "spawn" in words


def environment(env: Mapping[str, str]) -> dict[str, str]:
    """What simctl needs for its program to get `env`, and the user's settings for IREE."""
    passed = {n: v for n, v in os.environ.items() if n.startswith("IREE_")} | dict(env)
    for name in ("ASAN_OPTIONS", "TSAN_OPTIONS"):
        # As on Linux: an exit status after a report, and no second report on the abort.
        given = env.get(name) or os.environ.get(name), os.environ.get(f"SIMCTL_CHILD_{name}")
        passed[name] = ":".join(filter(None, ["abort_on_error=0", *given]))
    return {f"SIMCTL_CHILD_{name}": value for name, value in passed.items()}


class Spawned(Child):
    """Once this is constructed, the program has started or simctl has ended."""

    _report_seconds: ClassVar[float] = _REPORT_SECONDS
    _claimed: ClassVar[set[Path]] = set()

    def __init__(
        self,
        launcher: Sequence[str],
        argv: Argv,
        *,
        env: Mapping[str, str],
        memory_limit: int | None = None,
    ) -> None:
        self.dump: Dump | None = None
        """The stacks in the system's report of a crash or a hang, after `finish`."""
        self.wants_report = True
        """Whether `finish` waits for that report."""
        self._argv = [os.fspath(word) for word in argv]
        self._mark = secrets.token_hex(16)
        self._program: psutil.Process | None = None
        self._janitor: Janitor | None = None
        self._began, self._older = time.time(), set(psutil.pids())
        env = environment({**env, _MARK: self._mark})
        super().__init__([*launcher, *argv], env=env, memory_limit=memory_limit)
        try:
            self._await_start()
        except BaseException:
            self.close()
            raise

    def _await_start(self) -> None:
        while not self._locate() and self.wait(POLL_SECONDS) is None:
            if time.monotonic() - self.started > _START_SECONDS:
                raise CannotTest(
                    f"The simulator did not start {self._argv[0]} in {_START_SECONDS:.0f} s",
                    "Restart the simulator, or try another.",
                )
        if self._program:
            self._janitor = Janitor([["kill", "-KILL", str(self._program.pid)]])

    def _locate(self) -> bool:
        """simctl does not tell the pid. Ours is the new process with our arguments and our mark."""
        for pid in set(psutil.pids()) - self._older:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                ours = " ".join(process.cmdline()).endswith(" ".join(self._argv))
                if ours and process.environ().get(_MARK) == self._mark:
                    self._program = process
                    self._family = [process]  # whose memory, CPU time and state are watched
                    return True
        return False

    def send_signal(self, number: int) -> None:
        if self._program:
            with suppress(psutil.Error):  # psutil checks that the pid is still that process's
                self._program.send_signal(number)

    def kill(self) -> None:
        starting = self._program is None and self._process.poll() is None
        super().kill()
        if starting:
            self._locate()
        self.send_signal(signal.SIGKILL)
        if self._janitor:
            self._janitor.dismiss()
            self._janitor = None

    def finish(self, stopped: Stop | None = None) -> Ended:
        if hung := stopped in HANGS and self.wants_report:
            self.send_signal(signal.SIGABRT)  # for a crash report, which has every thread's stack
            self.wait(_ABORT_SECONDS)
        ended = super().finish(stopped)
        number = ended.returncode - 128
        if str(number) not in _SIGNALLED.findall(ended.output):
            return ended
        if number == signal.SIGABRT and _LOADER_ERROR.search(ended.output) and not hung:
            return replace(ended, returncode=_CANNOT_EXECUTE)  # it aborts before the program runs
        if not self.wants_report:
            return replace(ended, returncode=-number)
        report = None if number in (signal.SIGKILL, signal.SIGTERM) else self._await_report()
        text = crash_reports.for_log(report) if report else "\nNo crash report was written.\n"
        self.dump = crash_reports.as_dump(text, hung=hung)
        return replace(ended, returncode=-number, output=ended.output + text)

    def _await_report(self) -> Path | None:
        deadline = time.monotonic() + self._report_seconds
        while time.monotonic() < deadline:
            for path, pid in crash_reports.since(Path(self._argv[0]).name, self._began):
                # A program that died at once was never seen, so its pid is unknown.
                if pid == self._program.pid if self._program else path not in self._claimed:
                    self._claimed.add(path)
                    Spawned._report_seconds = _REPORT_SECONDS
                    return path
            self.wait(0)  # notices Ctrl-C
            time.sleep(5 * POLL_SECONDS)
        Spawned._report_seconds = _SHORT_REPORT_SECONDS
        return None
