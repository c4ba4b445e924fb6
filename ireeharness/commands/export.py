"""`export`: a workload as files that stock IREE tools run."""

import filecmp
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from ireeharness.compiler.compile import compile_workload
from ireeharness.engines import stock, tool
from ireeharness.engines.kinds import TOOL
from ireeharness.engines.select import resolve
from ireeharness.engines.setting import Setting
from ireeharness.errors import UsageError
from ireeharness.host import claims
from ireeharness.results import Lane, Limits
from ireeharness.workload import Workload
from ireeharness.workload.binding import bind, placeholder
from ireeharness.workload.spec import is_module


@dataclass(frozen=True)
class Exported:
    files: tuple[Path, ...]
    compile_command: tuple[str, ...]
    """Builds the module from the exported source again; empty for a prebuilt module."""
    run_command: tuple[str, ...]
    notes: tuple[str, ...]


def export(
    workload: Workload, folder: Path, lane: Lane | None = None, limits: Limits | None = None
) -> Exported:
    """Writes the source, the module, the parameters and any large inputs into `folder`.

    A sanitized module is built as stock IREE builds it, for a runtime of the same flavour.
    """
    if workload.is_executable:
        raise UsageError("An executable cannot be exported", "Name a workload.")
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder", "Give --output a folder.")
    lane, limits = resolve(workload, lane or Lane()), limits or Limits()
    compiled = compile_workload(workload, lane, limits, stock=True)
    notes = [*workload.notes, *compiled.notes]
    if len(workload.calls) == 1 and not workload.calls[0].inputs:
        workload = replace(workload, calls=(placeholder(workload.calls[0], compiled.contents),))
        if workload.calls[0].inputs:
            notes.append("No --input was given, so the command below passes zeros.")
    elif workload.input_error:
        raise workload.input_error
    calls = bind(workload, compiled.contents)
    setting = Setting(workload, lane, TOOL, limits, compiled, calls, None)
    folder.mkdir(parents=True, exist_ok=True)

    programs = workload.programs
    names = {module: f"{p.stem}.vmfb" for p, module in zip(programs, compiled.modules, strict=True)}
    names |= {compiled.checker: "check.vmfb"} if compiled.checker else {}
    placed: dict[Path, Path] = {}

    def place(file: Path) -> Path:
        if file not in placed:
            name = names.get(file, "calls.vmfb" if is_module(file) else file.name)
            taken = folder / name in placed.values()
            placed[file] = folder / (f"{len(placed)}-{name}" if taken else name)
            claims.require_no_report(placed[file])
            if not (placed[file].exists() and filecmp.cmp(file, placed[file])):
                claims.require_unread(placed[file])
                shutil.copyfile(file, placed[file])
        return placed[file]

    sources = [place(program) for program in programs]
    flags = stock.run_flags(workload, lane)
    run_command = ("iree-run-module", *tool.arguments(setting, folder, flags, place))
    again = (*stock.compile_command(sources[-1], compiled.flags, place(compiled.modules[-1])),)
    if lane.sanitizer != "plain":
        notes.append(f"Only a runtime built with {lane.sanitizer} loads this module.")
    return Exported(
        tuple(placed.values()), () if workload.is_prebuilt else again, run_command, tuple(notes)
    )
