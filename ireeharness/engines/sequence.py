"""Turns a sequence of calls into one, for `iree-run-module`, which makes only one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ireeharness.errors import CannotTest
from ireeharness.workload import ResultOf, SameAs, Value
from ireeharness.workload.binding import SCALAR_TYPES, BoundCall

FLAGS = ("--iree-hal-target-backends=vmvx",)
"""To compile the module that makes the calls, which has no kernels of its own."""


@dataclass(frozen=True)
class SingleCall:
    function: str
    inputs: tuple[Value, ...]
    source: str | None = None
    """A module to load after the workload's. Its function returns every call's results in turn."""


def as_one(calls: Sequence[BoundCall]) -> SingleCall:
    own = tuple(given for given in calls[0].inputs if isinstance(given, Value))
    if len(calls) == 1 and len(own) == len(calls[0].inputs):
        return SingleCall(calls[0].function.name, own)
    inputs: list[Value] = []
    parameters: list[str] = []
    imports: dict[str, str] = {}
    body: list[str] = []
    returned: list[tuple[str, str]] = []
    for index, call in enumerate(calls):
        if call.function.asynchronous:
            raise CannotTest(
                f"{call.name} takes fences, and iree-run-module can make only one such call",
                "Use --engine wheel.",
            )
        names: list[str] = []
        types = [_type(letter) for letter in call.function.arguments]
        for position, given in enumerate(call.inputs):
            if isinstance(given, ResultOf):
                names.append(f"%r{given.call}_{given.index}")
            elif isinstance(given, SameAs):
                names.append(names[given.argument])
                types[position] = types[given.argument]
            else:
                types[position] = "!hal.buffer" if given.storage else types[position]
                names.append(f"%a{len(inputs)}")
                parameters.append(f"{names[-1]}: {types[position]}")
                inputs.append(given)
        results = [(f"%r{index}_{i}", _type(r)) for i, r in enumerate(call.function.results)]
        returned += results
        symbol = _symbol(call.name)
        signature = f"({', '.join(types)}) -> ({_column(results, 1)})"
        imports[symbol] = f"  func.func private {symbol}{signature}"
        assign = f"{_column(results, 0)} = " if results else ""
        body.append(f"    {assign}func.call {symbol}({', '.join(names)}) : {signature}")
    values = f" {_column(returned, 0)} : {_column(returned, 1)}" if returned else ""
    lines = [
        "module @ireeharness_calls {",
        *imports.values(),
        f"  func.func @main({', '.join(parameters)}) -> ({_column(returned, 1)}) {{",
        *body,
        f"    func.return{values}",
        "  }",
        "}",
    ]
    return SingleCall("main", tuple(inputs), "\n".join(lines) + "\n")


def _type(letter: str) -> str:
    return SCALAR_TYPES.get(letter, "!hal.buffer_view")


def _column(pairs: Sequence[tuple[str, str]], index: int) -> str:
    return ", ".join(pair[index] for pair in pairs)


def _symbol(name: str) -> str:
    escaped = re.sub(rb"[^\w.$-]", lambda match: b"\\%02X" % match[0][0], name.encode())
    return f'@"{escaped.decode()}"'
