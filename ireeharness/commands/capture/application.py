"""Runs the user's application with the recorder in it, on the user's own terminal."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ireeharness.commands.capture.recorder import journal
from ireeharness.errors import UsageError
from ireeharness.host.child import POLL_SECONDS, describe_exit
from ireeharness.workload import Workload

# A Python that is inside a call does not act on Ctrl-C, and one that is not may want to clean up.
_GRACE_SECONDS = 2.0
_FAMILY_SECONDS = 0.5


@dataclass(frozen=True)
class Ending:
    returncode: int
    """Negative for a signal."""
    interrupted: bool = False
    timed_out: bool = False

    @property
    def is_clean(self) -> bool:
        return not (self.returncode or self.interrupted or self.timed_out)

    def __str__(self) -> str:
        if self.interrupted or self.timed_out:
            return "was interrupted" if self.interrupted else "was stopped at --timeout"
        verb = "died of" if self.returncode < 0 else "ended with"
        return f"{verb} {describe_exit(self.returncode)}"


def advice(workload: Workload) -> str | None:
    """The way on, for an executable that is Python or a script for it."""
    if not _is_python(workload):
        return None
    words = ["ireeharness", "capture", "-o", "captured", "--", workload.name]
    if shutil.which(workload.name) != str(workload.program):
        words[-1] = os.path.join(".", workload.program)  # noqa: PTH118 - it keeps the dot
    command = shlex.join([*words, *(workload.arguments or ())])
    return f"`{command}` records its calls as a workload, whose kernels can be checked."


def _is_python(workload: Workload) -> bool:
    if not workload.is_executable:
        return False
    with suppress(OSError), workload.program.open("rb") as file:
        if re.match(rb"#![^\n]*python", file.read(256)):
            return True
    return bool(re.fullmatch(r"python[\d.]*t?", workload.program.name))


def require_runnable(command: Sequence[str]) -> None:
    if not command:
        raise UsageError("No application is named", "Write `capture -o DIR -- python app.py`.")
    if not shutil.which(command[0]):
        is_script = command[0].endswith(".py")
        raise UsageError(
            f"{command[0]} is not an executable{'' if os.sep in command[0] else ' on PATH'}",
            f"Write `-- python {command[0]}`." if is_script else "Check the path.",
        )


def run(
    command: Sequence[str], folder: Path, most_calls: int, most_bytes: int, timeout: float | None
) -> Ending:
    """The recording goes into `folder`, which must be absolute."""
    (folder / journal.SETTINGS).write_text(
        json.dumps({"most_calls": most_calls, "most_bytes": most_bytes})
    )
    path = [str(_place_recorder(folder)), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(path)}
    try:
        process = subprocess.Popen(command, env=env, close_fds=False)
    except OSError as error:
        raise UsageError(
            f"Cannot start {command[0]}: {error.strerror}",
            "Check that it is built for this machine, or that it starts with `#!`.",
        ) from error
    family = {psutil.Process(process.pid)}
    deadline = time.monotonic() + (timeout or float("inf"))
    try:
        while time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                return Ending(process.wait(_FAMILY_SECONDS))
            family = _with_descendants(family)  # one whose parent has gone could not be found
    except KeyboardInterrupt:
        _stop(family, patience=_GRACE_SECONDS)
        return Ending(process.wait(), interrupted=True)
    _stop(family, patience=0)
    return Ending(process.wait(), timed_out=True)


def _place_recorder(folder: Path) -> Path:
    if os.pathsep in str(folder):
        raise UsageError(f"Python's path cannot hold a `{os.pathsep}`", "Give another --output.")
    source, site = Path(journal.__file__).parent, folder / "site"
    shutil.copytree(source, site / "_ireeharness_recorder", copy_function=shutil.copyfile)
    shutil.copyfile(source / "startup.py", site / "sitecustomize.py")
    return site


def _with_descendants(family: set[psutil.Process]) -> set[psutil.Process]:
    alive = set[psutil.Process]()
    for member in family:
        with suppress(psutil.Error):
            if (
                member not in alive
                and member.is_running()
                and member.status() != psutil.STATUS_ZOMBIE
            ):
                alive |= {member, *member.children(recursive=True)}
    return alive


def _stop(family: set[psutil.Process], patience: float) -> None:
    """Only the application and what it has started. At a terminal they have had Ctrl-C too."""
    for seconds, number in ((patience, signal.SIGTERM), (_GRACE_SECONDS, signal.SIGKILL)):
        until = time.monotonic() + seconds
        while (family := _with_descendants(family)) and time.monotonic() < until:
            time.sleep(POLL_SECONDS)
        for member in family:
            with suppress(psutil.Error):
                member.send_signal(number)
