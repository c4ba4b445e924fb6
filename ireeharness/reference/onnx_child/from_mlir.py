"""Rebuilds the ONNX graphs of a program that IREE's ONNX importer could have written."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from iree.compiler import ir
from onnx import helper, numpy_helper

from ireeharness.errors import CannotTest
from ireeharness.reference import tensors
from ireeharness.reference.job import Parameters
from ireeharness.reference.onnx_child import mlir_values
from ireeharness.reference.onnx_child.graph import CALL, Graph, Node
from ireeharness.reference.onnx_child.model_file import brief
from ireeharness.results import nodes
from ireeharness.workload import Array

_FUNCTIONS = ("func.func", "util.func")
_CALLS = ("func.call", "util.call")
_RETURNS = ("func.return", "util.return", "torch.operator_terminator")
# They change how a tensor is typed or held, and not what it is.
_PASSING = (
    "torch_c.from_builtin_tensor",
    "torch_c.to_builtin_tensor",
    "torch.tensor_static_info_cast",
    "torch.derefine",
    "tensor.cast",
    "util.optimization_barrier",
)
_LITERALS = ("torch.vtensor.literal", "arith.constant", "util.unfoldable_constant")
_ATTRIBUTE = "torch.onnx."
_PARAMETER = re.compile(r'#\w+\.parameter\.named<(?:("(?:[^"\\]|\\.)*")::)?("(?:[^"\\]|\\.)*")')
_QUOTED = re.compile(r'("(?:[^"\\]|\\.)*")(?::(\d+))?')

Opsets = dict[str, int]


class Program:
    def __init__(self, path: Path, parameters: Parameters) -> None:
        self._context, self._path, self._parameters = ir.Context(), path, parameters
        try:
            data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
            self._module = ir.Module.parse(data, self._context)
        except ir.MLIRError as error:
            raise CannotTest(f"The reference cannot read {path.name}: {brief(error)}") from error
        top = [view.operation for view in self._module.body.operations]
        if any(op.name == "util.initializer" for op in top):
            raise CannotTest(f"onnxruntime cannot run the util.initializer in {path.name}")
        self._symbols = {_text(op, "sym_name"): op for op in top}
        self._resources = mlir_values.Resources(self._module)
        self._names: dict[Any, str] = {}
        self._graphs: dict[str, Graph | None] = {}
        self.name = _text(self._module.operation, "sym_name") or "module"
        self.functions = [
            name
            for name, op in self._symbols.items()
            if op.name in _FUNCTIONS and _text(op, "sym_visibility") in ("", "public")
        ]

    def graph(self, function: str, callers: Opsets | None = None) -> Graph:
        if function not in self._graphs:
            op, self._graphs[function] = self._symbols[function], None
            try:
                with self._context:
                    self._graphs[function] = self._region(op.regions[0], _opsets(op, callers))
            finally:
                if self._graphs[function] is None:
                    del self._graphs[function]
        if (graph := self._graphs[function]) is None:
            raise CannotTest(f"onnxruntime cannot run @{function}, which calls itself")
        return graph

    def _region(self, region: Any, opsets: Opsets) -> Graph:
        if len(region.blocks) != 1:
            raise CannotTest("onnxruntime cannot run a function with branches, or without a body")
        block = region.blocks[0]
        graph = Graph([self._name(argument) for argument in block.arguments], [])
        values = list(block.arguments)
        for op in (view.operation for view in block.operations):
            values += op.results
            if op.name in _RETURNS:
                graph.outputs = [self._name(operand) for operand in op.operands]
            elif op.name == "util.global.load":
                graph.constants[self._name(op.result)] = self._global(op.attributes["global"].value)
            elif op.name in _LITERALS or _is_constant(op):
                value = op.attributes["value" if op.name in _LITERALS else f"{_ATTRIBUTE}value"]
                graph.constants[self._name(op.result)] = partial(self._resources.array, value)
            elif op.name != "torch.constant.none":
                graph.nodes += self._nodes(op, opsets)
        for value in values:
            if declared := mlir_values.declared(value.type):
                graph.declared[self._name(value)] = declared
        return graph

    def _nodes(self, op: Any, opsets: Opsets) -> list[Node]:
        inputs, outputs = tuple(map(self._name, op.operands)), tuple(map(self._name, op.results))
        source, name = _source(op), _text(op, "name") if op.name == "torch.operator" else op.name
        if op.name in _PASSING:
            body = Graph(list(inputs), list(inputs))
            return [Node(CALL, inputs, outputs, source, bodies={"body": body})]
        if op.name in _CALLS:
            body = self.graph(op.attributes["callee"].value, opsets)
            return [Node(CALL, inputs, outputs, source, bodies={"body": body})]
        if not name.startswith("onnx."):
            raise CannotTest(f"onnxruntime cannot run {name}, which is not an ONNX op")
        kind = name.removeprefix("onnx.")
        domain = _domain(kind, opsets)
        opset = opsets.get(domain, 1)
        known = onnx.defs.has(kind, opset, domain)
        schema = onnx.defs.get_schema(kind, opset, domain).attributes if known else {}
        attributes = {}
        for key in op.attributes:
            if (short := key.removeprefix(_ATTRIBUTE)) != key:
                wanted = int(schema[short].type) if short in schema else None
                attributes[short] = self._attribute(short, op.attributes[key], wanted)
        # The importer gives an op its regions in the order of their attributes' names.
        graphs = sorted(k for k, a in schema.items() if int(a.type) == onnx.AttributeProto.GRAPH)
        if op.regions and len(graphs) != len(op.regions):
            raise CannotTest(f"onnxruntime cannot run an {name} with {len(op.regions)} regions")
        bodies = {k: self._region(r, opsets) for k, r in zip(graphs, op.regions, strict=False)}
        return [Node(kind, inputs, outputs, source, domain, opset, attributes, bodies)]

    def _attribute(self, name: str, attribute: Any, wanted: int | None) -> Any:
        def plain(given: Any) -> Any:
            if isinstance(given, ir.ArrayAttr):
                return [plain(item) for item in given]
            if isinstance(given, ir.StringAttr):
                return given.value_bytes
            if isinstance(given, ir.IntegerAttr | ir.BoolAttr | ir.FloatAttr):
                is_float = wanted in (onnx.AttributeProto.FLOAT, onnx.AttributeProto.FLOATS)
                return float(given.value) if is_float else given.value
            return numpy_helper.from_array(self._resources.array(given))

        value = plain(attribute)
        empty = (wanted or onnx.AttributeProto.INTS) if value == [] else None
        return helper.make_attribute(name, value, attr_type=empty)

    def _global(self, name: str) -> partial[Array]:
        attributes = self._symbols[name].attributes
        declared = mlir_values.declared(attributes["type"].value)
        if "initial_value" not in attributes or declared is None:
            raise CannotTest(f"onnxruntime cannot run with @{name}, which is no constant tensor")
        first = attributes["initial_value"]
        if mlir_values.is_tensor(first) or not (match := _PARAMETER.match(str(first))):
            return partial(self._resources.array, first)
        scope, key = (ir.Attribute.parse(part or '""').value for part in match.groups())
        shape: Sequence[Any] = declared.dims or ()
        return partial(tensors.parameter, self._parameters, scope, key, shape, declared.dtype)

    def _name(self, value: Any) -> str:
        if str(value.type) == "!torch.none":
            return ""
        return self._names.setdefault(value, f"%{len(self._names)}")


def _text(op: Any, attribute: str) -> str:
    return str(op.attributes[attribute].value) if attribute in op.attributes else ""


def _is_constant(op: Any) -> bool:
    is_operator = op.name == "torch.operator" and _text(op, "name") == "onnx.Constant"
    return is_operator and f"{_ATTRIBUTE}value" in op.attributes


def _opsets(function: Any, callers: Opsets | None) -> Opsets:
    opsets, attributes = dict(callers or {"": onnx.defs.onnx_opset_version()}), function.attributes
    if (default := "torch.onnx_meta.opset_version") in attributes:
        opsets[""] = attributes[default].value
    if (others := "torch.onnx_meta.opset_versions") in attributes:
        opsets.update((named.name, named.attr.value) for named in attributes[others])
    return opsets


def _domain(op: str, opsets: Opsets) -> str:
    """The importer drops it, so it is the first of the function's domains that has such an op."""
    for domain, opset in opsets.items():
        if onnx.defs.has(op, opset, domain):
            return domain
    from onnxruntime.capi._pybind_state import get_all_opkernel_def

    own = {kernel.domain for kernel in get_all_opkernel_def() if kernel.op_name == op}
    return next((domain for domain in reversed(opsets) if domain in own), "")


def _source(op: Any) -> str | None:
    """The node that it was imported from, or its line. The parser calls the program `-`."""
    for quoted, line in _QUOTED.findall(str(op.location)):
        text = ir.Attribute.parse(quoted).value_bytes.decode(errors="replace")
        if line or nodes.parse(text):
            return f"{text}:{line}" if line else str(text)
    return None
