"""Takes a model's weights out, into a safetensors file.

The model then has an input for each, and is small enough for ONNX's tools, which stop at 2 GB.
"""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ireeharness.reference.onnx_child import model_file
from ireeharness.workload import Array

# Smaller tensors stay in the program, where they can decide shapes, axes and scales.
_FEWEST_ELEMENTS = 100
_FEWEST_INDICES = 4096
# By their names in safetensors. IREE stores booleans and 4-bit integers in ways of its own, and
# narrows f64 in the program but not in a parameter file, so those stay in the program too.
_TYPES = {
    TensorProto.FLOAT: "F32",
    TensorProto.FLOAT16: "F16",
    TensorProto.BFLOAT16: "BF16",
    TensorProto.FLOAT8E4M3FN: "F8_E4M3",
    TensorProto.FLOAT8E5M2: "F8_E5M2",
    **{getattr(TensorProto, f"INT{bits}"): f"I{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(TensorProto, f"UINT{bits}"): f"U{bits}" for bits in (8, 16, 32, 64)},
}
# IREE's importer reads these from `raw_data` only.
_RAW_ONLY = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.UINT16)
_ALIGNMENT = 64


def take_out(model: Any, folder: Path) -> dict[str, Array]:
    """The weights by key, in the order of the inputs that are appended for them.

    `folder` has the model's data files. The tensors that stay get their data from there.
    """
    top, weights = model.graph, dict[str, Array]()
    graphs = list(model_file.graphs(top))
    names = {name for graph in graphs for node in graph.node for name in node.output}
    names.update(each.name for graph in graphs for each in (*graph.input, *graph.initializer))
    defaults = {tensor.name for tensor in top.initializer}
    _keep(top.input, [each.name not in defaults for each in top.input])

    def take(tensor: Any, name: str, graph: Any) -> list[Any]:
        """The nodes that `graph` needs to go on knowing the tensor by that name."""
        key = _unused(re.sub(r"[^\w.-]", "_", str(name), flags=re.ASCII), weights)
        weights[key] = model_file.array(tensor, folder)
        outer = name if graph is top else _unused(key, names)
        names.add(outer)
        top.input.append(helper.make_tensor_value_info(outer, tensor.data_type, tensor.dims))
        return [] if graph is top else [helper.make_node("Identity", [outer], [name])]

    for graph in reversed(graphs):
        large = [tensor for tensor in graph.initializer if _is_weight(tensor)]
        aliases = [node for tensor in large for node in take(tensor, tensor.name, graph)]
        _keep(graph.initializer, [not _is_weight(tensor) for tensor in graph.initializer])
        for node in filter(_is_constant_weight, graph.node):
            aliases += take(node.attribute[0].t, node.output[0], graph)
        _keep(graph.node, [not _is_constant_weight(node) for node in graph.node])
        for alias in aliases:
            graph.node.insert(0, alias)
    for tensor in model_file.tensors(model):
        elements = model_file.array(tensor, folder)  # which checks it
        if model_file.is_external(tensor) or tensor.data_type in _RAW_ONLY:
            tensor.CopyFrom(numpy_helper.from_array(elements, tensor.name))
    return weights


def save(weights: dict[str, Array], path: Path) -> None:
    """One tensor at a time, as together they may not fit in memory."""
    # With the widest first, each is aligned for its type.
    ordered = sorted(weights.items(), key=lambda pair: -pair[1].itemsize)
    entries, end = {}, 0
    for key, array in ordered:
        kind = _TYPES[helper.np_dtype_to_tensor_dtype(array.dtype)]
        start, end = end, end + array.nbytes
        entries[key] = {"dtype": kind, "shape": array.shape, "data_offsets": [start, end]}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-(8 + len(header)) % _ALIGNMENT)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for _, array in ordered:
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _is_weight(tensor: Any) -> bool:
    indices = tensor.data_type in (TensorProto.INT32, TensorProto.INT64)
    fewest = _FEWEST_INDICES if indices else _FEWEST_ELEMENTS
    return tensor.data_type in _TYPES and math.prod(tensor.dims) >= fewest


def _is_constant_weight(node: Any) -> bool:
    is_constant = node.op_type == "Constant" and len(node.attribute) == len(node.output) == 1
    return is_constant and _is_weight(node.attribute[0].t)


def _keep(items: Any, wanted: list[bool]) -> None:
    for index in reversed(range(len(wanted))):
        if not wanted[index]:
            del items[index]


def _unused(name: str, taken: Any) -> str:
    while name in taken or name in ("", "__metadata__"):
        name += "_"
    return name
