"""Writes a stateful module's text: JAX's StableHLO, wrapped in loads and stores of globals."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
from jax.interpreters import mlir
from jaxlib.mlir import ir

from ireeharness.export.method import Method
from ireeharness.export.recipe import READ_STATE
from ireeharness.export.state import Slot
from ireeharness.locations import PACKAGE

# An op that JAX makes while it lowers gets the line of our own call. A stress campaign's id hashes
# the module's text, so that line is always spelled the same, wherever in this file it stands.
_OWN_LINE = re.compile(r'(?<="ireeharness/export/mlir\.py":)\d+:\d+ to \d*:\d+')
_FIXED_LINE = "42:11 to :59"


def render(name: str, slots: Sequence[Slot], methods: Sequence[Method]) -> str:
    with _short_locations():
        lowered = [_text(_lower(method)) for method in methods]
    with mlir.make_ir_context(), ir.Location.unknown():
        merged = ir.Module.parse(f"module @{name} {{}}")
        types = [_tensor(slot.held) for slot in slots]
        lines = [_global(i, slot, types[i]) for i, slot in enumerate(slots)]
        for method, text in zip(methods, lowered, strict=True):
            signature = _adopt(merged, ir.Module.parse(text), method.name)
            lines += _wrapper(method, slots, signature)
        if any(method.writes for method in methods):
            lines += _reader(slots, types)
        text = _OWN_LINE.sub(_FIXED_LINE, _text(merged))
    # JAX's bindings do not know IREE's dialects, so those ops go in as text.
    head, opening, rest = text.partition(f"module @{name} {{\n")
    return head + opening + "".join(f"  {line}\n" for line in lines) + rest


def _text(module: Any) -> str:
    return str(module.operation.get_asm(enable_debug_info=True))


def _lower(method: Method) -> Any:
    return method.traced.lower(lowering_platforms=("cpu",)).compiler_ir("stablehlo")


@contextmanager
def _short_locations() -> Iterator[None]:
    """Gives each op its innermost source line, by a path that is the same on every machine."""
    roots = "|".join(re.escape(f"{root}/") for root in (PACKAGE.parent, Path.cwd()))
    settings = {
        "jax_traceback_in_locations_limit": 1,
        "jax_hlo_source_file_canonicalization_regex": f"^(.*/(site|dist)-packages/|{roots})",
    }
    previous = {option: getattr(jax.config, option) for option in settings}
    try:
        for option, value in settings.items():
            jax.config.update(option, value)
        yield
    finally:
        for option, value in previous.items():
            jax.config.update(option, value)


def _adopt(merged: Any, module: Any, prefix: str) -> Any:
    """Moves `module`'s functions into `merged` as `prefix.NAME`. Returns the type of its main."""
    functions = [view.operation for view in module.body.operations]
    signature = None
    for function in functions:
        old = function.attributes["sym_name"].value
        ir.SymbolTable.replace_all_symbol_uses(old, f"{prefix}.{old}", module.operation)
        ir.SymbolTable.set_symbol_name(function, f"{prefix}.{old}")
        function.attributes["sym_visibility"] = ir.StringAttr.get("private")
        if old == "main":
            signature = function.attributes["function_type"].value
            for attribute in ("arg_attrs", "res_attrs"):
                if attribute in function.attributes:
                    del function.attributes[attribute]
    for function in functions:
        merged.body.append(function)
    return signature


def _global(index: int, slot: Slot, kind: str) -> str:
    if slot.source:
        scope, key = (ir.StringAttr.get(part) for part in slot.source)
        first = f"#flow.parameter.named<{scope}::{key}>"
    else:
        first = "dense<0>" if slot.held.dtype.kind == "i" else "dense<0.0>"
    return f"util.global private mutable {_symbol(index, slot)} = {first} : {kind}"


def _wrapper(method: Method, slots: Sequence[Slot], signature: Any) -> list[str]:
    inputs, outputs = ([str(t) for t in ts] for ts in (signature.inputs, signature.results))
    arguments = {f"%arg{i}": kind for i, kind in enumerate(inputs[len(slots) :])}
    operands = [f"%old{i}" for i in range(len(slots))] + list(arguments)
    values = [f"%new#{i}" for i in range(len(outputs))]
    written = len(method.writes)
    declared = ", ".join(f"{name}: {kind}" for name, kind in arguments.items())
    bound = f"%new:{len(outputs)} = " if outputs else ""
    return [
        f"func.func @{method.name}({declared}) -> ({', '.join(outputs[written:])}) {{",
        *_loads(slots, inputs),
        f"  {bound}call @{method.name}.main({', '.join(operands)}) : {signature}",
        *_stores([(_symbol(i, slots[i]), inputs[i]) for i in method.writes]),
        _return(values[written:], outputs[written:]),
        "}",
    ]


def _reader(slots: Sequence[Slot], types: list[str]) -> list[str]:
    return [
        f"func.func @{READ_STATE}() -> ({', '.join(types)}) {{",
        *_loads(slots, types),
        _return([f"%old{i}" for i in range(len(slots))], types),
        "}",
    ]


def _loads(slots: Sequence[Slot], types: list[str]) -> list[str]:
    return [
        f"  %old{i} = util.global.load {_symbol(i, slot)} : {types[i]}"
        for i, slot in enumerate(slots)
    ]


def _stores(targets: list[tuple[str, str]]) -> Iterator[str]:
    # IREE waits only for a function's results. The barrier makes it wait for the new state too, or
    # a step's update, with its time and its faults, would fall into the next call.
    for i, (_, kind) in enumerate(targets):
        yield f"  %done{i} = util.optimization_barrier %new#{i} : {kind}"
    for i, (symbol, kind) in enumerate(targets):
        yield f"  util.global.store %done{i}, {symbol} : {kind}"


def _return(values: list[str], types: list[str]) -> str:
    return f"  return {', '.join(values)} : {', '.join(types)}" if values else "  return"


def _symbol(index: int, slot: Slot) -> str:
    return f"@_{index}_{re.sub(r'[^A-Za-z0-9_.]', '_', slot.name)}"


def _tensor(held: jax.ShapeDtypeStruct) -> str:
    return str(ir.RankedTensorType.get(list(held.shape), mlir.dtype_to_ir_type(held.dtype)))
