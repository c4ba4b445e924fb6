"""`capture`: from an application's command line to workload files."""

import os
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ireeharness.commands import rerun
from ireeharness.commands.capture import application, records, sources
from ireeharness.commands.capture.application import Ending
from ireeharness.commands.capture.output import WORKLOAD, Output
from ireeharness.commands.capture.recorder import journal
from ireeharness.commands.capture.workloads import Drafter
from ireeharness.errors import CannotTest, MachineTrouble, UsageError
from ireeharness.host import interrupts
from ireeharness.locations import with_home
from ireeharness.results import Lane, Limits
from ireeharness.workload.options import MAX_CALLS

_MOST_WORKLOADS = 16


@dataclass(frozen=True)
class CapturedWorkload:
    file: Path
    calls: int
    lane: Lane
    """The application's driver, and its IREE where that is not the installed one."""
    notes: tuple[str, ...]

    @property
    def command(self) -> str:
        """What to run next."""
        file = f"./{self.file}" if str(self.file).startswith("-") else str(self.file)
        options = rerun.lane_options(self.lane.replace(driver=Lane().driver), Limits())
        return shlex.join(["ireeharness", "triage", file, *options])


@dataclass
class Captured:
    ending: Ending
    workloads: list[CapturedWorkload] = field(default_factory=list)
    """One for each context. The first is where the application failed, or made its last call."""
    notes: list[str] = field(default_factory=list)


def capture(
    command: Sequence[str],
    folder: Path,
    *,
    source: Sequence[str | Path] = (),
    compile_flags: Sequence[str] = (),
    max_calls: int = 10_000,
    max_size: int = 2 << 30,
    timeout: float | None = None,
) -> Captured:
    """Runs the application, and writes `folder/workload.toml` however it ends.

    `source` has `[MODULE=]FILE` for each module that it loads ready-made, and `compile_flags` what
    those were compiled with. Raises `CannotTest` if it does nothing that can be recorded.
    """
    folder = with_home(folder)
    application.require_runnable(command)
    given = sources.parse_given(source, compile_flags)
    if not 1 <= max_calls < MAX_CALLS:
        raise UsageError(f"--max-calls must be from 1 to {MAX_CALLS - 1:,}", "Change it.")
    if os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder", "Give --output a folder.")
    if os.path.lexists(folder / WORKLOAD):
        raise UsageError(f"{folder / WORKLOAD} exists", "Remove it, or give another --output.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # A process that the application has left running may still be writing there.
        with tempfile.TemporaryDirectory("", ".recording-", folder, True) as scratch:
            place = Path(scratch).absolute()
            captured = Captured(application.run(command, place, max_calls, max_size, timeout))
            with suppress(KeyboardInterrupt), interrupts.deferred():
                recording = records.read(place)
                known = sources.Sources(recording, given, compile_flags)
                _write(recording, known, Output(folder, place), captured)
            if not (captured.workloads or captured.ending.interrupted):
                raise _nothing_recorded(recording, captured)
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # if it is empty
    return captured


def _write(
    recording: records.Recording, known: sources.Sources, output: Output, captured: Captured
) -> None:
    drafter, has_failed = Drafter(recording.folder, known), not captured.ending.is_clean

    def urgency(item: records.Context | records.Compile) -> tuple[bool, float]:
        step = item if isinstance(item, records.Compile) else item.late_call or item.latest
        return has_failed and step.is_broken, step.at

    used = [c for c in recording.contexts if c.calls or c.cut or c.latest.is_broken]
    items: list[records.Context | records.Compile] = [*used]
    items += [compiled for compiled in recording.compiles if compiled.is_broken]
    for item in sorted(items, key=urgency, reverse=True):
        if len(captured.workloads) == _MOST_WORKLOADS:
            captured.notes.append(f"Only the latest {_MOST_WORKLOADS} contexts were written.")
            break
        try:
            if isinstance(item, records.Compile):
                draft = drafter.of_compile(item)
            else:
                draft = drafter.of_context(item, with_late_call=has_failed)
        except MachineTrouble:
            raise
        except (CannotTest, UsageError) as error:
            which = "A" if captured.workloads or captured.notes else "The latest"
            captured.notes.append(f"{which} context was left out. {error.cause.rstrip('.')}.")
            continue
        if file := output.write(draft, [f"Captured from an application that {captured.ending}."]):
            calls = len(draft.workload.calls)
            captured.workloads.append(CapturedWorkload(file, calls, draft.lane, (*draft.notes,)))
    if len(captured.workloads) > 1:
        captured.notes.append(
            "Each context has a workload file of its own. The first is the one that failed, or "
            "that was used last. A fault that needs two contexts at once will not show."
        )
    unused = known.notes() if captured.workloads else []
    captured.notes = list(dict.fromkeys([*captured.notes, *recording.notes, *unused]))


def _nothing_recorded(recording: records.Recording, captured: Captured) -> CannotTest:
    cause = f"Nothing was captured from the application, which {captured.ending}"
    if captured.notes:
        return CannotTest(cause, " ".join(captured.notes))
    if recording.contexts:
        return CannotTest(cause, "It loaded a module, and called no function of it.")
    hidden = "Python must see PYTHONPATH: leave out -I, -E and -S, and add to that variable "
    hidden += "rather than set it. For a program in C or C++, use `ireeharness triage -- PROGRAM`."
    if (recording.folder / journal.STARTED).exists() and captured.ending.returncode:
        return CannotTest(cause, "It failed before it called iree.runtime. See its own output.")
    if (recording.folder / journal.STARTED).exists():
        return CannotTest(cause, f"It made no call through iree.runtime. If a child did: {hidden}")
    return CannotTest(cause, f"It started no Python that loaded the recorder. {hidden}")
