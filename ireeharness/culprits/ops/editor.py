"""Outlines and edits a program through the compiler's Python bindings. It runs in a child."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ireeharness.compiler.ir import bindings, sources, syntax
from ireeharness.culprits.ops.outline import Edit, Function, Role, Step, Type
from ireeharness.errors import CannotTest
from ireeharness.results.report import Place
from ireeharness.workload import dtypes

_BUILTIN_TENSOR = re.compile(r"tensor<((?:[\d?]+x)*)([^,]+)>")
_TORCH_TENSOR = re.compile(r"!torch\.v?tensor<\[([\d?,]*)\],\s*([^,]+)>")
_NUMBERS = {"index": "i64", "!torch.int": "i64", "!torch.float": "f64", "!torch.bool": "i1"}

_LOADS = ("util.global.load", "ml_program.global_load", "ml_program.global_load_const")
_STORES = ("util.global.store", "ml_program.global_store")
_CONSTANT = re.compile(r"(?i).*[._](constant|const|literal)(\.\w+)?")
_UNDEFINED = re.compile(r"(tensor|flow\.tensor)\.empty|torch\.aten\.(new_)?empty.*")
_CONVERTS = re.compile(
    r"torch_c\..*|tensor\.cast|\w+\.optimization_barrier"
    r"|torch\.(derefine|tensor_static_info_cast|copy\.to_v?tensor)"
)


def outline(site: Path, source: Path, target: Path) -> list[Function]:
    """Writes the program with its calls inlined, and outlines its public functions.

    Each op keeps its location, so that whatever is made of the result has the user's lines.
    """
    ir = bindings.load(site)
    with ir.Context():
        module = bindings.parse(site, source)
        # With no pipeline of its own the inliner folds nothing, so no fault is lost here.
        _run(module, 'inline{default-pipeline=""},symbol-dce')
        _split_barriers(ir, module)
        path = str(ir.StringAttr.get(str(source).encode(errors="replace").decode()))
        text = module.operation.get_asm(enable_debug_info=True)
        text = text.replace('loc("-":', f"loc({path}:")  # the parser's name for it
        target.write_text(text, encoding="utf-8")
        module = ir.Module.parse(text)
        functions = _functions(module).values()
        return [_outline(op) for op in functions if len(op.regions[0].blocks) == 1]


def edit(
    site: Path, source: Path, target: Path, edits: Sequence[Edit], alone: bool, locations: bool
) -> None:
    """`source` is what `outline` wrote. With `alone`, no other public function stays."""
    ir = bindings.load(site)
    with ir.Context(), ir.Location.unknown():
        module = bindings.parse(site, source)
        functions, made = _functions(module), set[str]()
        for one in edits:
            function = functions[one.function]
            if one.name:
                function = function.clone(ir.InsertionPoint(function)).operation
                function.attributes["sym_name"] = ir.StringAttr.get(one.name)
            _apply(ir, function, one)
            made.add(one.name or one.function)
        if alone:
            for name in functions.keys() - made:
                functions[name].attributes["sym_visibility"] = ir.StringAttr.get("private")
            _run(module, "symbol-dce")
        try:
            module.operation.verify()
        except Exception as error:  # its class differs between releases
            raise CannotTest(f"The edited program is not valid: {str(error)[:200]}") from error
        target.write_text(module.operation.get_asm(enable_debug_info=locations), encoding="utf-8")


def _run(module: Any, passes: str) -> None:
    from iree.compiler.passmanager import PassManager

    with suppress(Exception):  # the program is of use as it is
        PassManager.parse(f"builtin.module({passes})").run(module.operation)


def _split_barriers(ir: Any, module: Any) -> None:
    """One barrier for many values would make each of them seem to depend on all."""
    for op in list(_within(module.operation)):
        if op.name.endswith(".optimization_barrier") and len(op.operands) > 1:
            with ir.InsertionPoint(op), op.location:
                for operand, result in zip(op.operands, op.results, strict=True):
                    own = ir.Operation.create(op.name, [result.type], [operand])
                    result.replace_all_uses_with(own.result)
            op.erase()


def _functions(module: Any) -> dict[str, Any]:
    return {
        op.attributes["sym_name"].value: op
        for op in bindings.children(module.operation)
        if bindings.has_body(op) and "private" not in str(bindings.attribute(op, "sym_visibility"))
    }


def _values(function: Any) -> list[Any]:
    """In the order of their numbers."""
    results = (result for op in bindings.children(function) for result in op.results)
    return [*bindings.body(function).arguments, *results]


def _outline(function: Any) -> Function:
    values = _values(function)
    numbers = {value: number for number, value in enumerate(values)}
    *ops, end = bindings.children(function)

    def step(op: Any) -> Step:
        name = op.attributes["name"].value if op.name == "torch.operator" else op.name
        inner = (numbers[v] for nested in _within(op) for v in nested.operands if v in numbers)
        return Step(
            Place(name, sources.user_source(syntax.places(str(op.location)))),
            _role(name, op),
            tuple(numbers[value] for value in op.operands),
            tuple(numbers[value] for value in op.results),
            tuple(dict.fromkeys(inner)),
            len(op.regions),
            str(bindings.attribute(op, "global") or ""),
        )

    return Function(
        function.attributes["sym_name"].value,
        len(bindings.body(function).arguments),
        tuple(map(step, ops)),
        tuple(numbers[value] for value in end.operands),
        tuple(_type(str(value.type)) for value in values),
    )


def _within(op: Any) -> Iterator[Any]:
    for child in bindings.children(op):
        yield child
        yield from _within(child)


def _role(name: str, op: Any) -> Role:
    if name in (*_LOADS, *_STORES):
        return "load" if name in _LOADS else "store"
    if name.startswith("check."):
        return "check"
    if _CONSTANT.fullmatch(name) and not len(op.operands):
        return "constant"
    if _UNDEFINED.fullmatch(name):
        return "undefined"
    return "converts" if _CONVERTS.fullmatch(name) else "computes"


def _type(text: str) -> Type:
    match = _BUILTIN_TENSOR.fullmatch(text) or _TORCH_TENSOR.fullmatch(text)
    element = match[2] if match else _NUMBERS.get(text, text)
    element = dtypes.OF_MLIR.get(element, element)
    dims = match and tuple(None if n == "?" else int(n) for n in re.findall(r"\?|\d+", match[1]))
    is_tensor = text.startswith(("tensor<", "!torch.vtensor", "!torch.tensor"))
    return Type(element if element in dtypes.NAMES else None, dims, is_tensor)


def _apply(ir: Any, function: Any, edit: Edit) -> None:
    values, body = _values(function), bindings.body(function)
    *ops, end = bindings.children(function)
    count, returned = len(body.arguments), list(end.operands)
    kept = set(range(len(ops)) if edit.steps is None else edit.steps)

    def take(value: Any) -> Any:
        argument = body.add_argument(value.type, ir.Location.unknown())
        value.replace_all_uses_with(argument)
        return argument

    taken = {number: take(values[number]) for number in edit.take}
    computed = {value for at in kept for value in ops[at].results}
    given = [values[n] if values[n] in computed else taken[n] for n in edit.give]
    if edit.region is not None:
        last = max(kept)
        (block,) = ops[last].regions[edit.region].blocks
        for argument in list(block.arguments):
            take(argument)
        *inner, inner_end = (view.operation for view in block.operations)
        for op in inner:
            op.move_before(ops[last])
        given = list(inner_end.operands)
        kept.remove(last)
    ir.Operation.create(end.name, operands=given, loc=end.location, ip=ir.InsertionPoint(end))
    end.erase()
    for at in reversed(range(len(ops))):
        if at not in kept:
            ops[at].erase()
    for index in reversed(range(count)):
        body.erase_argument(index)
    inputs, outputs = ([value.type for value in side] for side in (body.arguments, given))
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, outputs))
    # Those that tie a result to an argument hold only while both are in their places.
    is_extended = edit.take == tuple(range(count)) and edit.steps is None
    is_extended &= len(given) >= len(returned)
    for name, size in (("arg_attrs", len(inputs)), ("res_attrs", len(outputs))):
        if (old := bindings.attribute(function, name)) is not None:
            del function.attributes[name]
            if is_extended:
                further = [ir.DictAttr.get()] * (size - len(old))
                function.attributes[name] = ir.ArrayAttr.get([*old, *further])
    if "tied_operands" in function.attributes:
        del function.attributes["tied_operands"]
