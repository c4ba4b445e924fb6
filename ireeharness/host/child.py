"""A child process in a group of its own, which dies with the harness."""

import errno
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, Self

import psutil

from ireeharness.errors import CannotTest
from ireeharness.host import stopping, threads, trouble
from ireeharness.host.machine import cores, usable_memory

Argv = Sequence[str | os.PathLike[str]]
Stop = Literal["timeout", "idle", "stuck", "memory", "slow", "starved", "budget"]
"""Why the harness stopped a child. `watchdog` says what each means."""

POLL_SECONDS = 0.02
"""A process can touch about 100 MB in this time, so a memory limit is kept to within that."""

# The keeper leads the child's process group and reads a pipe that only we can write to. However
# we die, the read ends and it kills the group, grandchildren included. While it lives, the
# group's id cannot pass to anyone else's processes.
_KEEPER = ("/bin/sh", "-c", "read _; kill -KILL 0")

# Listing descendants reads every process on the machine, so it is done far less often than polling.
_FAMILY_SECONDS = 0.5
# A child that has no descendants this late, as the worker, is asked about them only this often.
_LONER_SECONDS = 5.0

# Of a longer log we read both ends: the first fault is at the start and the fatal one at the end.
_OUTPUT_LIMIT = 8 << 20

_NEARLY_ALL = 0.8


@dataclass(frozen=True)
class Ended:
    returncode: int
    """Negative for a signal."""
    output: str
    """Standard output and error, together."""
    stopped: Stop | None
    seconds: float
    peak_memory: int
    memory_limit: int
    reserved_memory: int = 0
    """What it had allocated, touched or not, when it passed its limit; 0 where unknown."""


class Child:
    """A running program. `env` adds to our environment; its output goes to a file.

    With `stderr`, its standard error goes to that descriptor instead.
    """

    def __init__(
        self,
        argv: Argv,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        stdin: IO[bytes] | None = None,
        stderr: int | None = None,
        pass_fds: Sequence[int] = (),
        memory_limit: int | None = None,
    ) -> None:
        self.memory_limit = memory_limit or usable_memory()
        self.peak_memory = 0
        self._address_space = self._data = 0  # the most of any one process, as a ulimit counts
        self._cpu = 0.0
        self.started = self._family_at = time.monotonic()
        self._read = self._reserved = 0
        self._log = tempfile.TemporaryFile(mode="a+b")  # noqa: SIM115 - closed by close()
        self._keeper = subprocess.Popen(
            _KEEPER,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            self._process = subprocess.Popen(
                argv,
                stdin=stdin or subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log if stderr is None else stderr,
                env={**os.environ, **env} if env else None,
                cwd=cwd,
                pass_fds=pass_fds,
                process_group=self._keeper.pid,
            )
        except OSError as error:
            self._end_group()
            self._log.close()
            if error.errno in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE):
                raise  # no fault of the program's
            raise CannotTest(
                f"Cannot start {argv[0]}: {error.strerror}",
                "Check that it is installed, executable and built for this machine.",
            ) from error
        self.pid = self._process.pid
        self._family = [psutil.Process(self.pid)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.kill()
        self._log.close()

    def kill(self) -> None:
        """Ends the child and all that it started."""
        self._end_group()
        self._process.kill()  # in case it left the group
        self._process.wait()

    def _end_group(self) -> None:
        if self._keeper.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._keeper.pid, signal.SIGKILL)
            self._keeper.communicate()

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def wait(self, seconds: float) -> int | None:
        """The return code, or `None` if the child is still running after that long."""
        stopping.check_cancelled()
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def usage(self) -> tuple[int, float]:
        """The resident bytes and the CPU seconds of the child and its descendants."""
        loner = len(self._family) == 1 and self._family_at - self.started > 1
        if time.monotonic() - self._family_at > (_LONER_SECONDS if loner else _FAMILY_SECONDS):
            self._find_family()
        memory, cpu = 0, 0.0
        for process in self._family:
            with suppress(psutil.Error):
                info = process.memory_info()
                memory += info.rss
                self._address_space = max(self._address_space, info.vms)
                self._data = max(self._data, getattr(info, "data", 0))
                if memory > self.memory_limit:
                    self._reserved = max(self._reserved, getattr(info, "data", 0))
                cpu += sum(process.cpu_times()[:4])
        self.peak_memory = max(self.peak_memory, memory)
        self._cpu = max(self._cpu, cpu)
        return memory, cpu

    def _find_family(self) -> None:
        self._family_at = time.monotonic()
        with suppress(psutil.Error):
            self._family[1:] = self._family[0].children(recursive=True)

    def note_high_water(self) -> None:
        """Raises `peak_memory` to what the kernel has seen between our samples, on Linux."""
        with suppress(OSError):
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text()):
                self.peak_memory = max(self.peak_memory, int(found[1]) << 10)

    def is_asleep(self) -> bool:
        """Whether no thread runs, or is kept from running."""
        self._find_family()  # it may be waiting for a process that it has only just started
        return threads.are_asleep(self._family)

    def wanted_cores(self) -> int:
        """How many cores it would be using now, if nothing else ran and nobody had stopped it."""
        if time.monotonic() - self._family_at > _FAMILY_SECONDS:
            self._find_family()
        return min(cores(), threads.awake(self._family))

    def new_output(self) -> str:
        """What the child has printed since this was last called."""
        log, start = self._log.fileno(), self._read
        self._read = os.fstat(log).st_size
        size, half = self._read - start, _OUTPUT_LIMIT // 2
        if size <= _OUTPUT_LIMIT:
            data = os.pread(log, size, start)
        else:
            data = os.pread(log, half, start) + b"\n...\n" + os.pread(log, half, self._read - half)
        return data.decode(errors="replace")

    def failure(self, who: str, output: str, ended: Ended | None) -> trouble.Failure:
        """What `trouble` needs to know. Without `ended`, it has failed but still runs."""
        number = max(0, -ended.returncode) if ended and not ended.stopped else 0
        if number == signal.SIGKILL and self.peak_memory > self.memory_limit * _NEARLY_ALL:
            number = 0  # a runaway, which the system stopped before we could
        return trouble.Failure(who, output, number, self._cpu, self._address_space, self._data)

    def finish(self, stopped: Stop | None = None) -> Ended:
        """Ends whatever still runs, and sums the child up."""
        self.kill()
        return Ended(
            self._process.returncode,
            self.new_output(),
            stopped,
            time.monotonic() - self.started,
            self.peak_memory,
            self.memory_limit,
            self._reserved,
        )


def supervise(child: Child, should_stop: Callable[[float], Stop | None]) -> Stop | None:
    """Waits until the child ends, or must be stopped. `should_stop` is given its CPU seconds."""
    while child.wait(POLL_SECONDS) is None:
        memory, cpu = child.usage()
        if stop := "memory" if memory > child.memory_limit else should_stop(cpu):
            return stop
    return None


def run(
    argv: Argv,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: IO[bytes] | None = None,
    timeout: float | None = None,
    memory_limit: int | None = None,
    who: str | None = None,
) -> Ended:
    """Runs a helper program to its end. Raises `OutOfTime` at this thread's deadline.

    Name it in `who` if its failure would be taken for an answer. One that the machine caused then
    raises `MachineTrouble`.
    """
    with Child(argv, env=env, cwd=cwd, stdin=stdin, memory_limit=memory_limit) as child:

        def overdue(_cpu: float) -> Stop | None:
            stopping.check_deadline()
            late = timeout is not None and time.monotonic() - child.started > timeout
            return "timeout" if late else None

        ended = child.finish(supervise(child, overdue))
    if who and ended.returncode and not ended.stopped:
        trouble.require_none(child.failure(who, ended.output, ended))
    return ended


def describe_exit(returncode: int) -> str:
    if returncode >= 0:
        return f"exit status {returncode}"
    try:
        return signal.Signals(-returncode).name
    except ValueError:
        return f"signal {-returncode}"
