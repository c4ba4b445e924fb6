"""Exports modules and runs them in JAX, in a child and through the cache. Imports no JAX itself."""

import importlib.metadata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache as memoize
from functools import partial
from pathlib import Path
from typing import cast

import msgspec
import numpy as np
import safetensors.numpy

from ireeharness.errors import UsageError
from ireeharness.host import atomic, cache
from ireeharness.host.python import call_in_child
from ireeharness.reference.job import Parameters, fingerprint
from ireeharness.workload import Call, Results

READ_STATE = "read_state"
PROGRAM = "module.mlir"
STATE_FILE = "state.safetensors"
INTERFACE = "interface.json"


class Interface(msgspec.Struct):
    """What the harness needs to know about an exported module in order to call it."""

    state_names: tuple[str, ...]
    state_scope: str | None
    """The scope of `STATE_FILE`, if there is one."""


@dataclass(frozen=True)
class Exported:
    folder: Path

    @classmethod
    def keep(cls, folder: Path, label: str) -> "Exported":
        """Moves a module that was just written into the cache, under its contents."""
        files = [f for name in (PROGRAM, STATE_FILE, INTERFACE) if (f := folder / name).exists()]

        def move(target: Path) -> None:
            for file in files:
                file.rename(target / file.name)

        return cls(cache.fetch("exports", cache.key(files), label, move))

    @property
    def program(self) -> Path:
        return self.folder / PROGRAM

    @property
    def parameters(self) -> tuple[tuple[str, Path], ...]:
        scope = self._interface().state_scope
        return ((scope, self.folder / STATE_FILE),) if scope else ()

    def save(self, call: int, results: Results, path: Path) -> None:
        """Writes what `read_state` returned, as a file that can stand in for `STATE_FILE`."""
        values = zip(self._interface().state_names, results[call], strict=True)
        data = safetensors.numpy.save({name: np.array(v.array, order="C") for name, v in values})
        file = path if path.suffix == ".safetensors" else path / STATE_FILE
        try:
            with atomic.replacing(file) as partial:
                partial.write_bytes(data)
        except OSError as error:
            raise UsageError(
                f"Cannot save the state to {path}: {error.strerror}",
                "Give --save a folder or a .safetensors path that you can write to.",
            ) from error

    def read_state(self) -> Call:
        return Call(READ_STATE, role="state", result_names=self._interface().state_names)

    def _interface(self) -> Interface:
        return msgspec.json.decode((self.folder / INTERFACE).read_bytes(), type=Interface)


@dataclass(frozen=True)
class Recipe:
    """A function that returns a `StatefulModule`, with all that its result depends on."""

    label: str
    builder: str
    """`package.module:function`."""
    arguments: Mapping[str, object]
    """JSON-like."""
    sources: Sequence[Path]

    def export(self) -> Exported:
        def build(folder: Path) -> None:
            call_in_child("ireeharness.export.child:export", **self._request(), folder=folder)

        return Exported(cache.fetch("exports", self._key(), f"Exporting {self.label}", build))

    def evaluate(self, calls: Sequence[Call], parameters: Parameters) -> Results:
        """JAX's results for every call but those that read the state out."""

        target, request = "ireeharness.export.child:evaluate", self._request()
        ask = partial(call_in_child, target, **request, calls=calls, parameters=parameters)
        key = cache.key(self._key(), fingerprint(calls, parameters))
        return cast(Results, cache.remember("references", key, f"Running {self.label} in JAX", ask))

    def _request(self) -> dict[str, object]:
        return {"builder": self.builder, "arguments": dict(self.arguments)}

    def _key(self) -> str:
        return cache.key(_exporter(), self._request(), list(self.sources))


@memoize
def _exporter() -> str:
    versions = [importlib.metadata.version(name) for name in ("jax", "jaxlib", "optax", "numpy")]
    return cache.key(versions, sorted(Path(__file__).parent.glob("*.py")))
