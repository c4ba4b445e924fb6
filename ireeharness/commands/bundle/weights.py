"""Decides which of a model's weights go into a bundle: parameter files, and recorded values."""

import math
from pathlib import Path

from ireeharness.commands.bundle.manifest import Weights
from ireeharness.host import cache
from ireeharness.workload import Value, Workload
from ireeharness.workload.saving import Folder

LARGE_WEIGHTS = 16 << 20
"""Weights are packed up to this much in all. GitHub takes attachments of 25 MB."""


class Allowance:
    """With `everything`, weights of any size fit."""

    def __init__(self, folder: Folder, everything: bool) -> None:
        self._folder, self._room = folder, math.inf if everything else LARGE_WEIGHTS
        self.missing: list[Weights] = []
        self.recorded_bytes = 0
        """Of the values that go in."""

    def parameters(self, workload: Workload) -> dict[str, list[str]]:
        """Copies in the files that fit, and returns their names by scope."""
        packed: dict[str, list[str]] = {}
        for scope, path in workload.parameters:
            if self._takes(path):
                name = self._folder.add(path, f"parameters/{path.name}")
                packed.setdefault(scope, []).append(name)
            else:
                self.missing.append(_described(path, scope, path.name))
        return packed

    def values(self, workload: Workload) -> None:
        """Every value stays in the folder, so that the files can be tried, until `take_out`."""
        files = {self._folder.file_of(value): value for value in _from_model(workload)}
        for name, value in sorted(files.items(), key=lambda item: item[1].array.nbytes):
            if name is None:
                continue
            if self._takes(path := self._folder.root / name):
                self.recorded_bytes += path.stat().st_size
            else:
                self.missing.append(_described(path, "", (value.source or path).name))
                self.missing[-1].value_file = name

    def add(self, path: Path, name: str) -> str | None:
        """Copies in a file that may hold weights, if it fits, and returns its name."""
        return self._folder.add(path, name) if self._takes(path) else None

    def take_out(self) -> None:
        for weights in self.missing:
            if weights.value_file:
                (self._folder.root / weights.value_file).unlink()

    def _takes(self, path: Path) -> bool:
        if (size := path.stat().st_size) > self._room:
            return False
        self._room -= size
        return True


def _from_model(workload: Workload) -> list[Value]:
    """A result that comes of recorded values may be the same weights, laid out in another way."""
    recorded = [value for value in workload.values if value in workload.recorded]
    results = [due for call in workload.calls for due in call.expected if due]
    return [*recorded, *results] if recorded else []


def _described(path: Path, scope: str, name: str) -> Weights:
    return Weights(scope=scope, name=name, size=path.stat().st_size, sha256=cache.digest(path))
