"""Edits a StableHLO function by splicing in JAX functions."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from iree.compiler import ir, passmanager

from ireeharness.errors import CannotTest
from ireeharness.workload import dtypes

Op = Any
Rewrite = Callable[["Editor"], None]

_CONTROL_FLOW = ("stablehlo.while", "stablehlo.if", "stablehlo.case")
_ALIASES = dtypes.OF_MLIR | {"index": "i64"}


class Editor:
    """Holds a module whose `main` takes `choice`, an i32, as its last argument.

    A rewrite offers several outcomes through `choice`, so that one compile serves them all.
    """

    def __init__(self, module: Any) -> None:
        self.module = module
        self.changed = False
        self._spliced: dict[Hashable, Op] = {}

    @property
    def main(self) -> Op:
        return ir.SymbolTable(self.module.operation)["main"].operation

    @property
    def body(self) -> Any:
        return self.main.regions[0].blocks[0]

    def ops(self, *names: str) -> list[Op]:
        """The ops on whole tensors, so not those in the bodies of reducers and comparators."""
        found = walk(self.main, lambda op: op.name in _CONTROL_FLOW)
        return [op for op in found if not names or op.name.removeprefix("stablehlo.") in names]

    def call(self, function: Callable[..., Any], values: Sequence[Any], *static: Any) -> list[Any]:
        """Inserts `function(*static, choice, *values)` at the current insertion point."""
        values = [list(self.body.arguments)[-1], *values]
        key = (function, static, tuple(str(value.type) for value in values))
        if key not in self._spliced:
            jitted = jax.jit(lambda *arrays: function(*static, *arrays), keep_unused=True)
            self._spliced[key] = self._adopt(jitted.lower(*map(abstract, values)).as_text())
        callee = self._spliced[key].attributes
        self.changed = True
        call = ir.Operation.create(
            "func.call",
            results=callee["function_type"].value.results,
            operands=values,
            attributes={"callee": ir.FlatSymbolRefAttr.get(callee["sym_name"].value)},
        )
        return list(call.results)

    def replace(self, op: Op, function: Callable[..., Any], *static: Any) -> None:
        """`function` takes the op's operands, and gives its results."""
        with ir.InsertionPoint(op):
            results = self.call(function, list(op.operands), *static)
        for old, new in zip(op.results, results, strict=True):
            old.replace_all_uses_with(new)
        op.erase()

    def before(self, op: Op, function: Callable[..., Any], *static: Any) -> None:
        """`function` takes the op's operands, and gives the ones that it gets instead."""
        with ir.InsertionPoint(op):
            for index, value in enumerate(self.call(function, list(op.operands), *static)):
                op.operands[index] = value

    def after(
        self, result: Any, function: Callable[..., Any], others: Sequence[Any], *static: Any
    ) -> None:
        """`function` takes an op's result and `others`, and gives what its users get instead."""
        with ir.InsertionPoint.after(result.owner):
            (new,) = self.call(function, [result, *others], *static)
        result.replace_all_uses_except(new, new.owner.operation)

    def inline(self) -> None:
        self.update_signature()
        inline(self.module)
        self._spliced.clear()

    def update_signature(self) -> None:
        inputs = [argument.type for argument in self.body.arguments]
        outputs = [value.type for value in terminator(self.body).operands]
        self.main.attributes["function_type"] = ir.TypeAttr.get(
            ir.FunctionType.get(inputs, outputs)
        )

    def _adopt(self, text: str) -> Op:
        module = ir.Module.parse(text)
        inline(module)
        (function,) = (view.operation for view in module.body.operations)
        self.module.body.append(function)
        function.attributes["sym_visibility"] = ir.StringAttr.get("private")
        name = f"ireeharness.{len(self.module.body.operations)}"
        function.attributes["sym_name"] = ir.StringAttr.get(name)
        return function


def inline(module: Any) -> None:
    # With no pipeline of its own the inliner folds nothing, so IREE's folders have no say here.
    run_passes(module, 'inline{default-pipeline=""},symbol-dce')


def run_passes(module: Any, passes: str) -> None:
    passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)


def walk(op: Op, enter: Callable[[Op], bool] = lambda _: True) -> Iterator[Op]:
    for region in op.regions:
        for block in region.blocks:
            for view in list(block.operations):
                yield view.operation
                if enter(view.operation):
                    yield from walk(view.operation, enter)


def terminator(block: Any) -> Op:
    return block.operations[len(block.operations) - 1].operation


def element(kind: Any) -> str:
    """The element type of a tensor type, or a scalar type, as MLIR spells it."""
    return str(getattr(kind, "element_type", kind) if is_tensor(kind) else kind)


def is_tensor(kind: Any) -> bool:
    return isinstance(kind, ir.RankedTensorType)


def dtype_of(kind: Any) -> np.dtype[Any]:
    name = _ALIASES.get(element(kind), element(kind))
    if name not in dtypes.NAMES:
        raise CannotTest(f"The XLA reference does not support the type {kind}")
    return dtypes.to_numpy(name)


def is_float(value: Any) -> bool:
    return is_tensor(value.type) and element(value.type).startswith(("f", "bf"))


def abstract(value: Any) -> jax.ShapeDtypeStruct:
    shape = value.type.shape if is_tensor(value.type) else ()
    return jax.ShapeDtypeStruct(tuple(shape), dtype_of(value.type))


def reducer(op: Op) -> str:
    """The one op, such as `add`, that is the body of a reduce or a scatter, if it is one."""
    body = [inner.name for inner in walk(op)][:-1]
    return str(body[0].partition(".")[2]) if len(body) == 1 else ""


def dimension_numbers(attribute: Any) -> defaultdict[str, tuple[int, ...]]:
    """The fields of a `#stablehlo.dot` or `#stablehlo.scatter`, for which IREE has no bindings."""
    fields = re.findall(r"(\w+) = (\[[\d, ]*\]|\d+)", str(attribute))
    numbers = {name: tuple(map(int, re.findall(r"\d+", text))) for name, text in fields}
    return defaultdict(tuple, numbers)
