"""The interpreter's graph of a `.onnx` file."""

from functools import partial
from pathlib import Path
from typing import Any

import onnx
from onnx import helper, numpy_helper

from ireeharness.errors import CannotTest
from ireeharness.reference.onnx_child import model_file
from ireeharness.reference.onnx_child.graph import Declared, Graph, Node

_OLDEST_FOR_RUNTIME = 7


def read(path: Path, as_imported: bool = False) -> Graph:
    """With `as_imported`, its opset is upgraded as it is for IREE's importer."""
    model = model_file.load(path)
    constants = {t.name: partial(model_file.array, t, path.parent) for t in model.graph.initializer}
    oldest = model_file.OLDEST_FOR_IREE if as_imported else _OLDEST_FOR_RUNTIME
    if model_file.opsets(model).get("", oldest) < oldest:
        model = model_file.upgraded(model, oldest) or model
    if (opset := model_file.opsets(model).get("", oldest)) < _OLDEST_FOR_RUNTIME:
        raise CannotTest(f"onnxruntime cannot run opset {opset}, and ONNX cannot upgrade it")
    shaped = _with_shapes(model)
    graph = _graph((shaped or model).graph, model_file.opsets(model), path.parent)
    if not shaped:
        graph.declared = {name: kind._replace(dims=None) for name, kind in graph.declared.items()}
    graph.constants.update(constants)
    return graph


def _with_shapes(model: Any) -> Any | None:
    """`None` if those that it declares contradict its nodes. The importer is not given such."""
    try:
        return onnx.shape_inference.infer_shapes(model, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return None


def _declared(value: Any) -> Declared:
    tensor = value.type.tensor_type
    dims = tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim)
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return Declared(dtype, dims if tensor.HasField("shape") else None)


def _graph(proto: Any, opsets: dict[str, int], folder: Path) -> Graph:
    constants = {t.name: partial(model_file.array, t, folder) for t in proto.initializer}
    typed = (*proto.input, *proto.value_info, *proto.output)
    return Graph(
        [value.name for value in proto.input if value.name not in constants],
        [value.name for value in proto.output],
        [_node(node, opsets, folder) for node in proto.node],
        dict(constants),
        {value.name: _declared(value) for value in typed if value.type.tensor_type.elem_type},
    )


def _node(proto: Any, opsets: dict[str, int], folder: Path) -> Node:
    bodies = {name: _graph(body, opsets, folder) for name, body in model_file.bodies(proto).items()}
    attributes = {each.name: each for each in proto.attribute if each.name not in bodies}
    for each in attributes.values():
        if model_file.is_external(each.t):
            each.t.CopyFrom(numpy_helper.from_array(model_file.array(each.t, folder)))
    return Node(
        proto.op_type,
        tuple(proto.input),
        tuple(proto.output),
        proto.doc_string or None,
        proto.domain,
        opsets.get(proto.domain, 1),
        attributes,
        bodies,
    )
