"""Takes operations out of a program, through the compiler's Python bindings. It runs in a child."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ireeharness.compiler.ir import bindings

_CONSTANT = re.compile(r'(?i)\S+ = (?:torch\.operator ")?[\w.]*(?:const|literal)')
_SMALL_CONSTANT = 1000  # characters


def count(site: Path, source: Path, target: Path, depth: int) -> int:
    """How many operations `cut` numbers at that depth. It also writes the program as text."""
    with bindings.load(site).Context():
        module = bindings.parse(site, source)
        target.write_text(f"{module}\n")
        return len(list(_at_depth(module.operation, depth)))


def inline(site: Path, source: Path, target: Path) -> bool:
    """A function's signature can change only once nothing calls it."""
    with bindings.load(site).Context():
        from iree.compiler.passmanager import PassManager

        module = bindings.parse(site, source)
        try:
            PassManager.parse("builtin.module(inline,symbol-dce)").run(module.operation)
        except Exception:  # its class differs between releases
            return False
        target.write_text(f"{module}\n")
        return True


def cut(
    site: Path, source: Path, target: Path, depth: int, kept: list[int], keep_constants: bool
) -> bool:
    """Keeps only these of the operations at that depth. Returns whether that is a valid program.

    Depth 0 is the module's functions and globals. A result that is still needed becomes an argument
    of its function, and what is no longer used is returned, or the compiler would drop it unseen.
    With `keep_constants`, a small constant stays as long as it is used.
    """
    ir = bindings.load(site)
    with ir.Context(), ir.Location.unknown():
        module, keep = bindings.parse(site, source), set(kept)
        doomed = [op for i, op in enumerate(_at_depth(module.operation, depth)) if i not in keep]
        functions = [op for op in bindings.children(module.operation) if bindings.has_body(op)]
        if depth == 1:
            for function in functions:
                if not _is_called(function, module):
                    _set_results(ir, function, [])
        for op in reversed(doomed):
            if keep_constants and _is_small_constant(op) and any(map(_is_used, op.results)):
                continue
            if not _bypass(ir, op, module):
                return False
            op.erase()
        for function in bindings.children(module.operation):
            if bindings.has_body(function) and not _is_called(function, module):
                _tidy(ir, function, return_unused=depth == 1)
        try:
            text = str(ir.Module.parse(module.operation.get_asm(assume_verified=False)))
        except Exception:
            return False
        target.write_text(text + "\n")
        return True


def entry(site: Path, source: Path) -> str | None:
    """The name of the first public function."""
    ir = bindings.load(site)
    with ir.Context():
        module = bindings.parse(site, source)
        for op in bindings.children(module.operation):
            if bindings.has_body(op) and "private" not in str(
                bindings.attribute(op, "sym_visibility")
            ):
                return str(ir.StringAttr(op.attributes["sym_name"]).value)
    return None


def _at_depth(op: Any, depth: int, top: bool = True) -> Iterator[Any]:
    """Without the terminators."""
    for region in op.regions:
        for block in region.blocks:
            children = [child.operation for child in block.operations]
            if depth == 0:
                yield from children if top else children[:-1]
            else:
                for child in children:
                    yield from _at_depth(child, depth - 1, top=False)


def _is_called(function: Any, module: Any) -> bool:
    name = str(function.attributes["sym_name"]).strip('"')

    def calls(op: Any) -> bool:
        return str(bindings.attribute(op, "callee")).strip('@"') == name or any(
            map(calls, bindings.children(op))
        )

    return calls(module.operation)


def _is_used(value: Any) -> bool:
    return next(iter(value.uses), None) is not None


def _is_small_constant(op: Any) -> bool:
    """Or a list of them, as the torch dialect has for sizes and axes."""
    if len(op.regions) or op.name == "torch.prim.ListConstruct":
        makers = (getattr(value.owner, "operation", None) for value in op.operands)
        return not len(op.regions) and all(maker and _is_small_constant(maker) for maker in makers)
    text = "" if len(op.operands) else op.get_asm(use_local_scope=True)
    return len(text) < _SMALL_CONSTANT and bool(_CONSTANT.match(text))


def _bypass(ir: Any, op: Any, module: Any) -> bool:
    """Gives the users of the operation's results something else."""
    function = op.parent
    while function is not None and function.name not in bindings.FUNCTIONS:
        function = function.parent
    for result in filter(_is_used, op.results):
        other = next((operand for operand in op.operands if operand.type == result.type), None)
        if other is None or op.parent == function:
            if function is not None and not _is_called(function, module):
                other = bindings.body(function).add_argument(result.type, ir.Location.unknown())
            elif other is None:
                return False
        result.replace_all_uses_with(other)
    return True


def _set_results(ir: Any, function: Any, results: list[Any]) -> None:
    if len(function.regions[0].blocks) == 1:
        old = list(bindings.body(function).operations)[-1].operation
        ir.Operation.create(old.name, operands=results, ip=ir.InsertionPoint(old))
        old.erase()


def _tidy(ir: Any, function: Any, return_unused: bool) -> None:
    body = bindings.body(function)
    if return_unused:
        results = [result for op in body.operations for result in op.operation.results]
        _set_results(ir, function, [result for result in results if not _is_used(result)])
    for index in reversed(range(len(body.arguments))):
        if not _is_used(body.arguments[index]):
            body.erase_argument(index)
    outputs = ir.FunctionType(ir.TypeAttr(function.attributes["function_type"]).value).results
    if len(function.regions[0].blocks) == 1:
        outputs = [value.type for value in list(body.operations)[-1].operation.operands]
    inputs = [argument.type for argument in body.arguments]
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, outputs))
    for name in ("arg_attrs", "res_attrs", "tied_operands"):
        if name in function.attributes:
            del function.attributes[name]
