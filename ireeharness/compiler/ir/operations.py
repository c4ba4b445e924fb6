"""Takes operations out of a program, through the compiler's Python bindings. It runs in a child."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ireeharness.errors import CannotTest

_FUNCTIONS = ("func.func", "util.func")


def count(site: Path, source: Path, target: Path, depth: int) -> int:
    """How many operations `cut` numbers at that depth. It also writes the program as text."""
    with _bindings(site).Context():
        module = _parse(site, source)
        target.write_text(f"{module}\n")
        return len(list(_at_depth(module.operation, depth)))


def inline(site: Path, source: Path, target: Path) -> bool:
    """A function's signature can change only once nothing calls it."""
    with _bindings(site).Context():
        from iree.compiler.passmanager import PassManager

        module = _parse(site, source)
        try:
            PassManager.parse("builtin.module(inline,symbol-dce)").run(module.operation)
        except Exception:  # its class differs between releases
            return False
        target.write_text(f"{module}\n")
        return True


def cut(site: Path, source: Path, target: Path, depth: int, kept: list[int]) -> bool:
    """Keeps only these of the operations at that depth. Returns whether that is a valid program.

    Depth 0 is the module's functions and globals. A result that is still needed becomes an argument
    of its function, and what is no longer used is returned, or the compiler would drop it unseen.
    """
    ir = _bindings(site)
    with ir.Context(), ir.Location.unknown():
        module, keep = _parse(site, source), set(kept)
        doomed = [op for i, op in enumerate(_at_depth(module.operation, depth)) if i not in keep]
        functions = [op for op in _children(module.operation) if _has_body(op)]
        if depth == 1:
            for function in functions:
                if not _is_called(function, module):
                    _set_results(ir, function, [])
        for op in reversed(doomed):
            if not _bypass(ir, op, module):
                return False
            op.erase()
        for function in _children(module.operation):
            if _has_body(function) and not _is_called(function, module):
                _tidy(ir, function, return_unused=depth == 1)
        try:
            text = str(ir.Module.parse(module.operation.get_asm(assume_verified=False)))
        except Exception:
            return False
        target.write_text(text + "\n")
        return True


def entry(site: Path, source: Path) -> tuple[str, list[str]] | None:
    """The first public function, and the types of its arguments."""
    ir = _bindings(site)
    with ir.Context():
        module = _parse(site, source)
        for op in _children(module.operation):
            if _has_body(op) and "private" not in str(_attribute(op, "sym_visibility")):
                name = ir.StringAttr(op.attributes["sym_name"]).value
                return name, [str(argument.type) for argument in _body(op).arguments]
    return None


def _bindings(site: Path) -> Any:
    """`site` is the folder of the release whose syntax the program has."""
    if str(site) not in sys.path:
        sys.path.insert(0, str(site))
    from iree.compiler import ir

    return ir


def _parse(site: Path, source: Path) -> Any:
    data = source.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        return _bindings(site).Module.parse(data)
    except Exception as error:
        raise CannotTest(f"The compiler's bindings cannot read it: {str(error)[:200]}") from error


def _children(op: Any) -> list[Any]:
    blocks = [block for region in op.regions for block in region.blocks]
    return [child.operation for block in blocks for child in block.operations]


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


def _has_body(op: Any) -> bool:
    return op.name in _FUNCTIONS and len(op.regions[0].blocks) > 0


def _body(function: Any) -> Any:
    return function.regions[0].blocks[0]


def _attribute(op: Any, name: str) -> Any:
    return op.attributes[name] if name in op.attributes else None  # noqa: SIM401 - it has no get


def _is_called(function: Any, module: Any) -> bool:
    name = str(function.attributes["sym_name"]).strip('"')

    def calls(op: Any) -> bool:
        return str(_attribute(op, "callee")).strip('@"') == name or any(map(calls, _children(op)))

    return calls(module.operation)


def _is_used(value: Any) -> bool:
    return next(iter(value.uses), None) is not None


def _bypass(ir: Any, op: Any, module: Any) -> bool:
    """Gives the users of the operation's results something else."""
    function = op.parent
    while function is not None and function.name not in _FUNCTIONS:
        function = function.parent
    for result in filter(_is_used, op.results):
        other = next((operand for operand in op.operands if operand.type == result.type), None)
        if other is None or op.parent == function:
            if function is not None and not _is_called(function, module):
                other = _body(function).add_argument(result.type, ir.Location.unknown())
            elif other is None:
                return False
        result.replace_all_uses_with(other)
    return True


def _set_results(ir: Any, function: Any, results: list[Any]) -> None:
    if len(function.regions[0].blocks) == 1:
        old = list(_body(function).operations)[-1].operation
        ir.Operation.create(old.name, operands=results, ip=ir.InsertionPoint(old))
        old.erase()


def _tidy(ir: Any, function: Any, return_unused: bool) -> None:
    body = _body(function)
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
