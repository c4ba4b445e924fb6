"""What a reference's child is given: the calls to play, and their name in the cache."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ireeharness.errors import CannotTest
from ireeharness.host import cache
from ireeharness.workload import Array, Call, ResultOf, SameAs, Value, Workload
from ireeharness.workload.spec import is_module

Arrays = list[Array]
Parameters = Sequence[tuple[str, Path]]

LARGE_RESULT = 1 << 20
"""Elements. An experiment keeps a dozen versions of each result up to this size."""

# Hashing takes about a second a gigabyte, so larger parameter files go by size and time instead.
_LARGEST_HASHED = 16 << 20


@dataclass(frozen=True)
class Job:
    """What a reference needs of a workload."""

    programs: tuple[Path, ...]
    parameters: Parameters
    calls: tuple[Call, ...]
    stop_below: float | None
    focus: tuple[int, int] | None = None
    """The call and index of the one large result that experiments keep."""
    implementation: str = ""
    """Stands for the reference's code and libraries in the cache."""
    model: tuple[Path, ...] = ()
    """The file that the program was imported from and then its data files, to run in its place."""

    @classmethod
    def of(cls, workload: Workload) -> Self:
        if any(map(is_module, workload.programs)):
            raise CannotTest(
                "No reference runs a compiled .vmfb",
                "Give the .mlir file, or --expected-output.",
            )
        calls = tuple(call.unchecked() for call in workload.calls)
        return cls(workload.programs, workload.parameters, calls, workload.stop_below)

    def trimmed(self, results: dict[int, Arrays]) -> dict[int, Arrays]:
        """An experiment's results, with the large ones emptied but for the one in focus."""
        for call, arrays in results.items():
            for index, array in enumerate(arrays):
                if array.size > LARGE_RESULT and (call, index) != self.focus:
                    arrays[index] = np.empty(0)
        return results

    def key(self) -> str:
        inputs = fingerprint(self.calls, self.parameters)
        sources = self.programs, [_file(path) for path in self.model]
        return cache.key(self.implementation, sources, inputs, self.stop_below, self.focus)


def play(
    calls: Sequence[Call],
    invoke: Callable[[int, Call, Arrays], Arrays],
    stop_below: float | None = None,
) -> dict[int, Arrays]:
    """Makes the calls in order, with each `ResultOf` and `SameAs` resolved."""
    results: dict[int, Arrays] = {}
    learnt = False
    for index, call in enumerate(calls):
        if learnt and call.role == "step":
            continue
        inputs: Arrays = []
        for given in call.inputs:
            if isinstance(given, ResultOf):
                inputs.append(results[given.call][given.index])
            else:
                inputs.append(inputs[given.argument] if isinstance(given, SameAs) else given.array)
        results[index] = invoke(index, call, inputs)
        if call.role == "step" and stop_below is not None:
            learnt = results[index][0].item(0) < stop_below
    return results


def fingerprint(calls: Sequence[Call], parameters: Parameters) -> object:
    """What a reference's results depend on besides the program, as a part of a cache key."""
    spell = functools.cache(contents)  # a training step's inputs recur in every step
    spelled = [(call.function, call.role, [spell(i) for i in call.inputs]) for call in calls]
    return spelled, [(scope, _file(path)) for scope, path in parameters]


def contents(given: object) -> object:
    """What stands for a value, or for anything else that a reference is given, in a cache key."""
    if isinstance(given, Value):
        return given.type, hashlib.sha256(given.to_bytes()).hexdigest()
    return repr(given)


def _file(path: Path) -> object:
    status = path.stat()
    small = status.st_size <= _LARGEST_HASHED
    return path if small else (str(path), status.st_size, status.st_mtime_ns)
