"""Checks a workload's calls against the compiled modules, before anything runs."""

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ireeharness.errors import UsageError
from ireeharness.units import count
from ireeharness.workload import dtypes, files
from ireeharness.workload.spec import Call, Input, ResultOf, Role, SameAs, Workload
from ireeharness.workload.values import NULL, Value, parse_all, scalar_as
from ireeharness.workload.vmfb import Function, Module

SCALAR_TYPES = {"i": "i32", "I": "i64", "f": "f32", "F": "f64"}
"""By letter of the calling convention."""

# By the runtime, and the last by `compiler/check_module.py`.
PROVIDED = ("hal", "hal_inline", "hal_loader", "io_parameters", "vmvx", "check")

_TYPE = re.compile(r"%[\w$.-]+: (?:tensor<([?\dx]*)(\w+(?:<\w+>)?))?")


@dataclass(frozen=True)
class BoundCall:
    """A call whose function exists, and whose scalars have the types that the function takes."""

    module: str
    function: Function
    inputs: tuple[Input, ...]
    role: Role
    label: str

    @property
    def name(self) -> str:
        return f"{self.module}.{self.function.name}"

    @property
    def input_bytes(self) -> int:
        return sum(given.array.nbytes for given in self.inputs if isinstance(given, Value))


def bind(workload: Workload, modules: Sequence[Module]) -> tuple[BoundCall, ...]:
    """`modules` are in the order of loading, so the main program is the last."""
    if not workload.parameters and any("io_parameters" in module.needs for module in modules):
        raise UsageError(
            f"{workload.name} reads parameters, and none were given",
            "Pass --parameters SCOPE=FILE, with its .irpa, .gguf or .safetensors file.",
        )
    bound: list[BoundCall] = []
    steps = 0
    for index, call in enumerate(workload.calls):
        module, function = find(call.function, modules)
        steps += call.role == "step"
        label = f"step {steps}" if call.role == "step" else f"call {index + 1} ({function.name})"
        if len(call.expected) > len(function.results):
            raise UsageError(
                f"{function.name} has {count(len(function.results), 'result')}, and "
                f"{len(call.expected)} are expected",
                "Give one expected output for each result, or (ignored) to pass over one.",
            )
        if call.role == "step" and not function.results:
            raise UsageError(f"The step {function.name} returns no loss", "Make it a plain call.")
        bound.append(BoundCall(module, function, _inputs(call, function, bound), call.role, label))
    return tuple(bound)


def left_out(
    workload: Workload, modules: Sequence[Module], calls: Sequence[BoundCall]
) -> list[str]:
    """Notes on what a pass does not cover: optional imports that nothing provides, results
    with no expected output, and the functions of a test file that are not called.
    """
    exports = {module.name: module.functions for module in modules}
    imports = [imported for module in modules for imported in module.imports]
    unresolved = dict.fromkeys(
        f"{i.module}.{i.name}"
        for i in imports
        if i.optional and i.module not in PROVIDED and i.name not in exports.get(i.module, ())
    )
    notes = []
    if unresolved:
        notes.append(
            f"No module provides the optional {', '.join(unresolved)}, so the program runs "
            "without. Give the module with --module."
        )
    for call, bound in zip(workload.calls, calls, strict=True):
        given, results = len(call.expected), len(bound.function.results)
        if 0 < given < results and not any(call.expected_from):
            notes.append(
                f"{bound.function.name} has {results} results, and only {given} of them "
                "can be checked. iree-run-module wants an expected output for each."
            )
            break
    called = {call.function.name for call in calls}
    uncalled = [name for name in files.tests_among(modules[-1].functions) if name not in called]
    if uncalled and (workload.separate or any(i.module == "check" for i in imports)):
        notes.append(f"Not called: {', '.join(uncalled)}. Name one with --function.")
    return notes


def placeholder(call: Call, modules: Sequence[Module]) -> Call:
    """The call with zeros for inputs. Without a name, it is of the main module's first function."""
    _, function = find(call.function or next(iter(modules[-1].functions), ""), modules)
    texts = []
    for letter, (dims, element) in _typed_inputs(function):
        tensor = dims.replace("?", "1") + element if element in dtypes.NAMES else "(null)"
        texts.append("0" if letter in SCALAR_TYPES else tensor)
    return Call(call.function or function.name, tuple(parse_all(texts)))


def find(name: str, modules: Sequence[Module]) -> tuple[str, Function]:
    main = modules[-1]
    known = {f"{m.name}.{f.name}": (m.name, f) for m in modules for f in m.functions.values()}
    stand_ins = (f for f in main.functions.values() if f.benchmark == "entry")
    known |= {f.name.removesuffix("_benchmark"): (main.name, f) for f in stand_ins}
    known |= {f.name: (main.name, f) for f in main.functions.values()}
    if not name:
        name = next(iter(main.functions)) if len(main.functions) == 1 else "main"
    if found := known.get(name.removeprefix("@")):
        return found
    close = difflib.get_close_matches(name.lower(), known, 1)
    raise UsageError(
        f"The module has no function {name!r}; it has {', '.join(main.functions) or 'none'}",
        f"Did you mean {close[0]}?" if close else "Name one as the function to call (--function).",
    )


def declared_types(function: Function, results: bool = False) -> list[tuple[str, str]] | None:
    """Each argument's or result's dimensions (`?x4x`) and element type; empty if no tensor."""
    if function.declaration is None:
        return None
    text = function.declaration.partition(") -> (")[2 if results else 0]
    types = [(dims, dtypes.OF_MLIR.get(name, name)) for dims, name in _TYPE.findall(text)]
    return types if len(types) == _arity(function, results) else None


def input_types(function: Function) -> list[str]:
    """As MLIR spells them, with an empty one for what is neither a number nor a known tensor."""
    return [
        SCALAR_TYPES.get(letter) or (element and f"tensor<{dims}{element}>")
        for letter, (dims, element) in _typed_inputs(function)
    ]


def _typed_inputs(function: Function) -> list[tuple[str, tuple[str, str]]]:
    """Each input's letter of the calling convention, with its declared type if it has one."""
    letters = function.arguments[: _arity(function, results=False)]
    declared = declared_types(function) or [("", "")] * len(letters)
    return list(zip(letters, declared, strict=True))


def _arity(function: Function, results: bool) -> int:
    return len(function.results) if results else len(function.arguments) - 2 * function.asynchronous


def _inputs(call: Call, function: Function, earlier: Sequence[BoundCall]) -> tuple[Input, ...]:
    if function.takes_batch and not call.inputs:
        call = replace(call, inputs=tuple(parse_all(["1"])))
    signature = f"Its declaration is `{function.declaration}`." if function.declaration else ""
    if len(call.inputs) != (wanted := _arity(function, results=False)):
        raise UsageError(
            f"{function.name} takes {count(wanted, 'input')}, and was given {len(call.inputs)}",
            signature or "Give one --input for each.",
        )
    types = declared_types(function)
    inputs: list[Input] = []
    for position, (given, letter) in enumerate(zip(call.inputs, function.arguments, strict=False)):
        problem = None
        if isinstance(given, ResultOf):
            source = earlier[given.call].function if 0 <= given.call < len(earlier) else None
            if not source or given.index < 0 or source.results[given.index :][:1] != letter:
                problem = "names a result that no earlier call has, or one of another type"
        elif isinstance(given, SameAs):
            if not 0 <= given.argument < position or function.arguments[given.argument] != letter:
                problem = "names an argument that does not come before it, or one of another type"
        elif letter in SCALAR_TYPES:
            if (scalar := _scalar(given, SCALAR_TYPES[letter])) is None:
                problem = f"is {given.spell(4)}, where a bare {SCALAR_TYPES[letter]} is needed"
            given = scalar or given
        else:
            problem = _tensor_problem(given, types[position] if types else ("", ""))
        if problem:
            raise UsageError(f"Input {position + 1} of {function.name} {problem}", signature)
        inputs.append(given)
    return tuple(inputs)


def _scalar(value: Value, dtype: str) -> Value | None:
    if value.array.shape:
        return None
    if value.text:
        with suppress(UsageError):
            return scalar_as(value, dtype)
        return None
    if dtypes.is_float(dtype):
        with np.errstate(over="ignore"):
            return Value(value.array.astype(dtypes.to_numpy(dtype)), dtype, scalar=True)
    bits = dtypes.to_numpy(dtype).itemsize * 8
    if dtypes.is_float(value.dtype) or not -(1 << bits - 1) <= int(value.array) < 1 << bits:
        return None
    return Value(value.array.astype(dtypes.to_numpy(dtype)), dtype, scalar=True)


def _tensor_problem(value: Value, declared: tuple[str, str]) -> str | None:
    dims, element = declared
    if value.scalar:
        example = f"{dims.replace('?', '1')}{element or 'f32'}={value.spell()}"
        return f"is a bare number, where a tensor is needed, such as {example}"
    if value is NULL or value.storage or element not in dtypes.NAMES:
        return None
    sizes = dims.split("x")[:-1]
    fits = len(sizes) == value.array.ndim and all(
        size in ("?", str(actual)) for size, actual in zip(sizes, value.array.shape, strict=True)
    )
    # The declaration may predate the compiler's demotion of 64-bit types, so the width is left to
    # the module's own check.
    if fits and dtypes.is_float(element) == dtypes.is_float(value.dtype):
        return None
    return f"has the shape and type {value.type}, where {dims}{element} is needed"
