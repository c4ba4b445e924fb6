"""The child's side of `export.recipe`."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from ireeharness.export.interpreter import Interpreter
from ireeharness.export.module import StatefulModule
from ireeharness.export.recipe import INTERFACE, Interface
from ireeharness.export.state import SCOPE
from ireeharness.reference.job import Parameters, play
from ireeharness.workload import Call, Results, Value


def export(builder: str, arguments: dict[str, Any], folder: Path) -> None:
    write(pkgutil.resolve_name(builder)(**arguments), folder)


def write(module: StatefulModule, folder: Path) -> None:
    module.write(folder)
    scope = SCOPE if any(slot.array is not None for slot in module.slots) else None
    interface = Interface(module.state_names, scope)
    (folder / INTERFACE).write_bytes(msgspec.json.encode(interface))


def evaluate(builder: str, arguments: dict[str, Any], **given: Any) -> Results:
    return run(pkgutil.resolve_name(builder)(**arguments), **given)


def run(module: StatefulModule, calls: Sequence[Call], parameters: Parameters) -> Results:
    interpreter = Interpreter(module, parameters)
    results = play(calls, lambda _, call, inputs: interpreter.call(call.function, inputs))
    return {i: list(map(Value.of, r)) for i, r in results.items() if calls[i].role != "state"}
