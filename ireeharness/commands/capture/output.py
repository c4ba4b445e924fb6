"""Writes workload files into a folder that may hold the user's own, which are never replaced."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from ireeharness.commands.capture.workloads import Draft
from ireeharness.results import Lane
from ireeharness.workload import saving, toml_file

WORKLOAD = "workload.toml"


class Output:
    def __init__(self, root: Path, recording: Path) -> None:
        """`recording` is the folder within `root` that the drafts' files are in."""
        self._root, self._recording = root, recording
        self._texts: set[str] = set()
        prefix = ""
        if any(entry.name != recording.name for entry in root.iterdir()):
            prefix = f"{self._free('captured', '').name}/"
        self._folder = saving.Folder(root, prefix, self._copy)

    def write(self, draft: Draft, comments: Sequence[str]) -> Path | None:
        """`None` if an equal workload has been written."""
        workload = draft.workload
        parameters: dict[str, list[str]] = {}
        for scope, path in workload.parameters:
            if path.is_relative_to(self._recording):
                name = self._folder.add(path, f"parameters{path.suffix}")
            else:
                name = str(path)
                draft.notes.append(f"{path} is too large to copy, so it must stay where it is.")
            parameters.setdefault(scope, []).append(name)
        while True:
            file = saving.describe(workload, self._folder, parameters)
            file.driver = None if draft.lane.driver == Lane().driver else draft.lane.driver
            if len((text := saving.render(file)).encode()) < toml_file.MAX_BYTES * 0.99:
                break
            workload = replace(workload, calls=workload.calls[: len(workload.calls) * 2 // 3])
        if len(workload.calls) < len(draft.workload.calls):
            draft.workload = workload
            draft.notes.append(f"A workload file has room for only {len(workload.calls):,} calls.")
        if text in self._texts:
            return None
        self._texts.add(text)
        path = self._free("workload", ".toml")
        with path.open("x", encoding="utf-8", errors="backslashreplace") as stream:
            stream.write(saving.render(file, [*comments, *draft.notes]))
        return path

    def _free(self, stem: str, suffix: str) -> Path:
        names = (self._root / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
        return next(name for name in names if not os.path.lexists(name))

    def _copy(self, source: Path, target: Path) -> None:
        """The recording is about to go, so its files need no second copy on the disk."""
        try:
            if source.is_relative_to(self._recording):
                return os.link(source, target)
        except OSError:
            pass
        shutil.copyfile(source, target)
        return None
