"""The child's side of `export.recipe`."""

import pkgutil
from pathlib import Path
from typing import Any

import msgspec

from ireeharness.export.interpreter import Interpreter
from ireeharness.export.module import StatefulModule
from ireeharness.export.recipe import INTERFACE, Interface
from ireeharness.export.state import SCOPE
from ireeharness.reference import exchange


def export(builder: str, arguments: dict[str, Any], folder: str) -> None:
    write(pkgutil.resolve_name(builder)(**arguments), Path(folder))


def write(module: StatefulModule, folder: Path) -> None:
    module.write(folder)
    scope = SCOPE if any(slot.array is not None for slot in module.slots) else None
    interface = Interface(module.state_names, scope)
    (folder / INTERFACE).write_bytes(msgspec.json.encode(interface))


def evaluate(builder: str, arguments: dict[str, Any], folder: str) -> None:
    run(pkgutil.resolve_name(builder)(**arguments), Path(folder))


def run(module: StatefulModule, folder: Path) -> None:
    """Replaces the calls and parameters in `folder` with their results."""
    calls, parameters = exchange.read(folder)
    interpreter = Interpreter(module, parameters)
    results = exchange.play(calls, lambda _, call, inputs: interpreter.call(call.function, inputs))
    exchange.write(folder, {i: r for i, r in results.items() if calls[i].role != "state"})
