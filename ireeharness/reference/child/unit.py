"""Cuts one function out of an IREE input module, as a pure StableHLO function for XLA."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iree.compiler import ir

from ireeharness.errors import CannotTest
from ireeharness.reference.child import backend, foreign
from ireeharness.reference.child.editor import (
    Editor,
    element,
    inline,
    is_tensor,
    run_passes,
    terminator,
    walk,
)

_FUNCTIONS = ("func.func", "util.func")
_CHECK = "check."


@dataclass(frozen=True)
class Unit:
    """`main(arguments, reads, choice) -> (results, writes)`, where these are globals' names."""

    editor: Editor
    reads: list[str]
    writes: list[str]
    translated: bool
    """Whether `foreign` had a part in it."""
    exposed: list[tuple[str, str | None]]
    """The op and the source line of each further result that was asked for."""


class Program:
    def __init__(self, path: Path) -> None:
        self._module = _parse(path)
        inline(self._module)
        run_passes(self._module, "linalg-generalize-named-ops")
        top = [view.operation for view in self._module.body.operations]
        if any(op.name == "util.initializer" for op in top):
            raise CannotTest(f"XLA cannot run the util.initializer in {path.name}")
        self.name = _name(self._module.operation) or "module"
        self.globals = {_name(op): op for op in top if op.name == "util.global"}
        self.functions = [_name(op) for op in top if op.name in _FUNCTIONS and _is_public(op)]

    def unit(self, function: str, shapes: Sequence[tuple[int, ...]], expose: bool = False) -> Unit:
        """With `expose`, it also returns every tensor that it computes outside any loop, and
        then the operands of its checks. The checks themselves are left out.
        """
        module = ir.Module.create()
        for view in self._module.body.operations:
            op = view.operation
            if op.name in _FUNCTIONS and _name(op) == function:
                _as_main(op, module)
            elif op.name == "func.func" and not _is_public(op) and _name(op) != "main":
                op.clone(ir.InsertionPoint(module.body))
        editor = Editor(module)
        _specialize(editor, function, shapes)
        exposed = _expose(editor) if expose else []
        for op in editor.ops():
            if op.name.startswith(_CHECK) and op.parent == editor.main:
                op.erase()
        reads, writes = _thread_globals(editor)
        editor.body.add_argument(ir.Type.parse("tensor<i32>"), ir.Location.unknown())
        editor.update_signature()
        translated = foreign.translate(editor)
        editor.inline()
        results = (result.type for op in walk(editor.main) for result in op.results)
        if any(is_tensor(kind) and not kind.has_static_shape for kind in results):
            module = backend.with_static_shapes(module)
        return Unit(Editor(module), reads, writes, translated, exposed)


def _parse(path: Path) -> Any:
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    if data.startswith(b"ML\xefR") and b"StableHLO_v" in data[:32]:
        return backend.from_portable_artifact(data)
    return ir.Module.parse(data)


def _name(op: Any) -> str:
    return str(op.attributes["sym_name"].value) if "sym_name" in op.attributes else ""


def _is_public(op: Any) -> bool:
    attributes = op.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public"


def _as_main(function: Any, module: Any) -> None:
    if len(function.regions[0].blocks) != 1:
        raise CannotTest(f"XLA cannot run the branches in @{_name(function)}")
    attributes = {
        "sym_name": ir.StringAttr.get("main"),
        "function_type": function.attributes["function_type"],
    }
    with ir.InsertionPoint(module.body):
        main = ir.Operation.create("func.func", attributes=attributes, regions=1)
        copy = function.clone()
    copy.regions[0].blocks[0].append_to(main.regions[0])
    copy.erase()
    _return(main.regions[0].blocks[0], [])


def _return(block: Any, more: list[Any]) -> None:
    old = terminator(block)
    ir.Operation.create("func.return", operands=[*old.operands, *more], ip=ir.InsertionPoint(old))
    old.erase()


def _specialize(editor: Editor, function: str, shapes: Sequence[tuple[int, ...]]) -> None:
    arguments = list(editor.body.arguments)
    if len(arguments) != len(shapes):
        raise CannotTest(f"@{function} takes {len(arguments)} inputs, and was given {len(shapes)}")
    for argument, shape in zip(arguments, shapes, strict=True):
        kind = argument.type
        if shape and not is_tensor(kind):
            raise CannotTest(f"XLA cannot take the {kind} that @{function} takes")
        declared = kind.shape if is_tensor(kind) else []
        if len(declared) != len(shape) or any(
            0 <= want != size for want, size in zip(declared, shape, strict=True)
        ):
            raise CannotTest(f"@{function} takes a {kind}, and was given the shape {list(shape)}")
        if is_tensor(kind):
            argument.set_type(ir.RankedTensorType.get(list(shape), ir.Type.parse(element(kind))))


def _expose(editor: Editor) -> list[tuple[str, str | None]]:
    ops = [view.operation for view in editor.body.operations]
    tensors = [(op, result) for op in ops for result in op.results if is_tensor(result.type)]
    tensors += [(op, value) for op in ops if op.name.startswith(_CHECK) for value in _checked(op)]
    _return(editor.body, [result for _, result in tensors])

    def source(op: Any) -> str | None:
        """Callees come before their callers. The parser calls the program itself `-`."""
        place = re.search(r'"([^"]+)":(\d+)', str(op.location))
        return f"{place[1]}:{place[2]}" if place else None

    return [(op.name, source(op)) for op, _ in tensors]


def _checked(check: Any) -> list[Any]:
    """Two values for each check: what it compares, or its one operand twice."""
    if "value" not in check.attributes:
        return [check.operands[0], check.operands[len(check.operands) - 1]]
    value, before = check.attributes["value"], ir.InsertionPoint(check)
    constant = ir.Operation.create("arith.constant", [value.type], [], {"value": value}, ip=before)
    return [check.operands[0], constant.result]


def _thread_globals(editor: Editor) -> tuple[list[str], list[str]]:
    """Turns the loads of globals into arguments, and the stores into results."""
    reads: dict[str, Any] = {}
    writes: dict[str, Any] = {}
    for op in [view.operation for view in editor.body.operations]:
        if op.name == "util.global.load":
            name = op.attributes["global"].value
            if name not in writes and name not in reads:
                reads[name] = editor.body.add_argument(op.result.type, ir.Location.unknown())
            op.result.replace_all_uses_with(writes[name] if name in writes else reads[name])
        elif op.name == "util.global.store":
            writes[op.attributes["global"].value] = op.operands[0]
        elif op.name == "util.optimization_barrier":
            for result, operand in zip(op.results, op.operands, strict=True):
                result.replace_all_uses_with(operand)
        else:
            continue
        op.erase()
    _return(editor.body, list(writes.values()))
    return list(reads), list(writes)
