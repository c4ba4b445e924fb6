"""Flags that name files: how they get into a bundle, and what `replay` says of them."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from ireeharness.commands.bundle.privacy import Scrubber
from ireeharness.compiler.flags import name_of
from ireeharness.workload import Workload
from ireeharness.workload.saving import Folder

_FOLDER = "files/"

_WRITES = re.compile(r"dump|output|^o$|-dir$|reproducer|trace.file|keep-|export")
# By the words of a flag's name. They choose the wording alone: every flag needs consent.
_EFFECTS = (
    (re.compile(r"linker|lld|-tool|_tool|ptxas|-command"), "RUNS A PROGRAM"),
    (re.compile(r"plugin|librar(?!y-file)|^load|^module$|object|bitcode|-bc-"), "LOADS CODE"),
    (re.compile(r"flagfile|pipeline"), "BRINGS MORE FLAGS OR PASSES"),
    (_WRITES, "WRITES FILES"),
)


def effect(flag: str) -> str | None:
    """What a flag can do beyond changing the code and how it is run."""
    name, value = name_of(flag), flag.partition("=")[2]
    if found := next((what for words, what in _EFFECTS if words.search(name)), None):
        return found
    return "NAMES A FILE" if re.search(r"[/\\~@]|\.[A-Za-z]", value) else None


def portable(workload: Workload, folder: Folder, scrubber: Scrubber, notes: list[str]) -> Workload:
    """Packs the data files that flags name, and takes this machine's folders out of the rest."""

    def carried(flag: str) -> str:
        name, _, value = flag.partition("=")
        is_data = os.path.isfile(value) and not os.access(value, os.X_OK)  # noqa: PTH113
        if is_data and not _WRITES.search(name_of(flag)):
            return f"{name}={folder.add(Path(value), _FOLDER + Path(value).name)}"
        if (bare := scrubber.flag(flag)) != flag:
            notes.append(f"{name} named a path on this machine, and is now {bare}.")
        return bare

    return _mapped(workload, carried)


def located(workload: Workload, folder: Path, members: Collection[str]) -> Workload:
    """Points the flags that name a packed file at it."""

    def found(flag: str) -> str:
        name, _, value = flag.partition("=")
        packed = value.startswith(_FOLDER) and value in members
        return f"{name}={folder / value}" if packed else flag

    return _mapped(workload, found)


def _mapped(workload: Workload, change: Callable[[str], str]) -> Workload:
    def each(flags: Sequence[str]) -> tuple[str, ...]:
        return tuple(map(change, flags))

    return replace(
        workload,
        compile_flags=each(workload.compile_flags),
        cpu_flags=each(workload.cpu_flags),
        run_flags=each(workload.run_flags),
    )
