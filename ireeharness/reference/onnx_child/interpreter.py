"""Runs a graph one node at a time, so that every result can be rounded, traced and blamed."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import helper

from ireeharness.errors import CannotTest, InputRefused
from ireeharness.reference import tensors
from ireeharness.reference.onnx_child import control, kernels, refusals
from ireeharness.reference.onnx_child.arithmetic import Arithmetic, Typed
from ireeharness.reference.onnx_child.engines import as_type, is_float, on_evaluator
from ireeharness.reference.onnx_child.graph import CALL, Graph, Node
from ireeharness.reference.onnx_child.held import Held, Origin, origin_of
from ireeharness.results import nodes
from ireeharness.workload import Array

_RANDOM_OPS = {
    *("RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike"),
    *("Bernoulli", "Multinomial"),
}
# The operand of which they use only the shape or the type.
_UNREAD = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}
# Their results' shapes depend on the values of their first operand, or of the others.
_SHAPED_BY_FIRST = {"ConstantOfShape", "NonZero", "Unique", "Range", "NonMaxSuppression"}
_SHAPED_BY_OTHERS = {
    *("Reshape", "Expand", "Tile", "Slice", "Pad", "Split", "TopK", "OneHot", "Compress"),
    *("Range", "Resize", "Upsample", "NonMaxSuppression", "CenterCropPad", "SplitToSequence"),
}

Scope = dict[str, Held]
Observer = Callable[[Node, Held], None]


class Interpreter:
    def __init__(self, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._is_dynamic = False
        """Whether the graph would take inputs of other shapes."""

    def call(
        self,
        graph: Graph,
        inputs: Sequence[Array],
        random: Sequence[bool],
        observe: Observer | None,
    ) -> list[Held]:
        """`random` says which inputs depend on a random op of an earlier call. `observe` is given
        each result of a node that is in no loop.
        """
        if len(inputs) != len(graph.inputs):
            raise CannotTest(f"The graph takes {len(graph.inputs)} inputs, and got {len(inputs)}")
        origins = [Origin.INPUT | Origin.RANDOM if drawn else Origin.INPUT for drawn in random]
        declared = (graph.declared.get(name) for name in graph.inputs)
        self._is_dynamic = not all(kind and kind.is_static for kind in declared)
        with np.errstate(all="ignore"):
            given = list(map(partial(self._entered, graph), graph.inputs, inputs, origins))
            return self._run(graph, given, {}, observe)

    def _entered(self, graph: Graph, name: str, array: Array, origin: Origin) -> Held:
        if declared := graph.declared.get(name):
            array = tensors.as_type(array, declared.dtype)
        array = np.asarray(array, order="C")
        return Held(self._arithmetic.hold(array, array.dtype), array.dtype, origin)

    def _run(
        self, graph: Graph, inputs: Sequence[Held], outer: Scope, observe: Observer | None
    ) -> list[Held]:
        scope = {name: outer[name] for name in graph.reads if name in outer}
        scope.update(zip(graph.inputs, inputs, strict=False))
        scope[""] = Held(None, None)

        def fetch(names: Iterable[str]) -> None:
            for name in names:
                if name in graph.constants and name not in fetched:
                    fetched.add(name)
                    scope[name] = self._entered(graph, name, graph.constants[name](), Origin(0))

        fetched = set[str]()
        for index, node in enumerate(graph.nodes):
            fetch(reads := node.reads)
            if missing := [name for name in node.inputs if name not in scope]:
                raise CannotTest(f"{_named(node)} reads `{missing[0]}`, which nothing gives")
            operands = [scope[name] for name in node.inputs]
            results = self._node(node, operands, scope, graph, observe)
            for name, result in zip(node.outputs, results, strict=False):
                if name:
                    scope[name] = result = self._as_declared(node, result, graph, name)
                    if observe and node.op != CALL:
                        observe(node, result)
            for name in reads:
                if name and graph.last_readers[name] == index:
                    scope.pop(name, None)
        fetch(graph.outputs)
        if missing := [name for name in graph.outputs if name not in scope]:
            raise CannotTest(f"No node gives the output `{missing[0]}`")
        return [scope[name] for name in graph.outputs]

    def _node(
        self, node: Node, operands: list[Held], scope: Scope, graph: Graph, observe: Observer | None
    ) -> list[Held]:
        def run_body(body: Graph, inputs: Sequence[Held], once: bool = False) -> list[Held]:
            return self._run(body, inputs, scope, observe if once else None)

        try:
            if node.bodies:
                return control.run(node, operands, run_body)
            return self._kernel(node, operands, graph)
        except kernels.Refusal as error:
            given = node.bodies or refusals.is_of_the_inputs(
                node, operands, error, self._is_dynamic
            )
            raise _refusal(node, origin_of(operands) if given else Origin(0), str(error)) from error
        except kernels.Unable as error:
            raise CannotTest(
                f"Neither onnxruntime nor onnx.reference can run {_named(node)}: {error}"
            ) from error

    def _kernel(self, node: Node, operands: list[Held], graph: Graph) -> list[Held]:
        samples = [_sample(operand) for operand in operands]
        types = kernels.result_types(node, samples)
        for index, name in enumerate(node.outputs):
            if types[index] is None and name in graph.declared:
                types[index] = graph.declared[name].dtype
        typed = [Typed(operand.data, operand.dtype) for operand in operands]
        if node.op == "CastLike":  # which would otherwise follow its operand into a wider type
            node, typed = _as_cast(node, operands[1].dtype), typed[:1]
        computed = self._arithmetic.compute(node, typed, types)
        if not _fit(node, computed, graph):  # onnxruntime misreads some attributes
            with suppress(kernels.Unable):
                other = on_evaluator(node, [operand.data for operand in typed])
                if _fit(node, other, graph):
                    computed = other
                    self._arithmetic.evaluated.add(node.op)
        origin, results = _origin(node, operands), []
        first_float = next((o.dtype for o in operands if is_float(o.dtype)), None)
        for data, dtype in zip(computed, types, strict=True):
            if dtype is None:  # ONNX does not know the op, which is one of onnxruntime's own
                dtype = kernels.element_type(data)
                dtype = first_float if first_float and is_float(dtype) else dtype
            results.append(Held(self._arithmetic.hold(data, dtype), dtype, origin))
        return results

    def _as_declared(self, node: Node, result: Held, graph: Graph, name: str) -> Held:
        declared, data = graph.declared.get(name), result.data
        if declared is None or not isinstance(data, np.ndarray):
            return result
        if not declared.allows(data.shape):
            gives = f"it gives the shape {list(data.shape)}, where {declared.spell()} is declared"
            raise _refusal(node, result.origin, gives, who="The program's types rule out")
        if declared.dtype == result.dtype:
            return result
        data = tensors.as_type(as_type(data, result.dtype), declared.dtype)
        return Held(self._arithmetic.hold(data, declared.dtype), declared.dtype, result.origin)


def _fit(node: Node, results: Sequence[Any], graph: Graph) -> bool:
    return all(
        graph.declared[name].allows(data.shape)
        for name, data in zip(node.outputs, results, strict=True)
        if name in graph.declared and isinstance(data, np.ndarray)
    )


def _sample(held: Held) -> Any:
    """Something of its type, for asking about types."""
    if held.data is None or held.dtype is None:
        return held.data
    empty = np.empty(0, held.dtype)
    return [empty] if isinstance(held.data, list) else empty


def _as_cast(node: Node, dtype: Any) -> Node:
    to = helper.make_attribute("to", helper.np_dtype_to_tensor_dtype(dtype))
    return replace(node, op="Cast", attributes={**node.attributes, "to": to})


def _origin(node: Node, operands: Sequence[Held]) -> Origin:
    origin = Origin(0)
    for index, operand in enumerate(operands):
        part = operand.origin
        if _UNREAD.get(node.op) == index and Origin.RANDOM_SHAPE not in part:
            part &= ~Origin.RANDOM
        shapes = node.op in (_SHAPED_BY_OTHERS if index else _SHAPED_BY_FIRST)
        origin |= part | Origin.RANDOM_SHAPE if shapes and Origin.RANDOM in part else part
    return origin | Origin.RANDOM if _draws(node, operands) else origin


def _draws(node: Node, operands: Sequence[Held]) -> bool:
    if node.op != "Dropout":
        return node.op in _RANDOM_OPS
    _, ratio, training, *_ = (*(operand.data for operand in operands), None, None)
    return training is not None and bool(training.any()) and (ratio is None or bool(ratio.any()))


def _refusal(
    node: Node, origin: Origin, reason: str, who: str = "onnxruntime refuses"
) -> CannotTest:
    if Origin.INPUT not in origin or Origin.RANDOM in origin:
        return CannotTest(f"{who} what the program itself gives {_named(node)}: {reason}")
    return InputRefused(
        f"{who} these inputs at {_named(node)}: {reason}",
        "Give inputs that the model accepts.",
        node.source,
    )


def _named(node: Node) -> str:
    known = nodes.parse(node.source)
    return f"node {known.name} ({known.op})" if known else f"onnx.{node.op}"
