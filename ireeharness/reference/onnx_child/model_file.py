"""Reads a `.onnx` file, for the importer and for the reference alike."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
from onnx import external_data_helper, helper, numpy_helper

from ireeharness.errors import CannotTest, UsageError
from ireeharness.results import nodes
from ireeharness.workload import Array

OLDEST_FOR_IREE = 17
"""IREE lowers many ops only in the form that they have from this opset on."""

_LFS_POINTER = b"version https://git-lfs"
_FETCH_AGAIN = "Fetch or export it again."


def load(path: Path) -> Any:
    """The model without its external data, with its functions inlined and its nodes in order.

    Each node's `doc_string` becomes its `source`, which ONNX's own transformations pass on.
    """
    _refuse_pointer(path)
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise UsageError(f"{path} is not an ONNX model, or is cut short", _FETCH_AGAIN) from error
    if not (model.graph.output and model.opset_import):
        raise UsageError(f"{path} is not an ONNX model with outputs and an opset", _FETCH_AGAIN)
    _label(model, path.name)
    for owner in (model, *model.functions):
        bodies = [model.graph] if owner is model else [owner]
        for part in (*owner.opset_import, *(n for b in bodies for g in graphs(b) for n in g.node)):
            if part.domain == "ai.onnx":
                part.domain = ""
    if model.functions:
        try:
            model = onnx.inliner.inline_local_functions(model)
        except (RuntimeError, onnx.checker.ValidationError) as error:
            raise CannotTest(
                f"ONNX cannot inline {path.name}'s functions: {brief(error)}"
            ) from error
    for graph in graphs(model.graph):
        _sort(graph, path)
    _free_negative_sizes(model)
    return model


def opsets(model: Any) -> dict[str, int]:
    return {entry.domain: entry.version for entry in model.opset_import}


def upgraded(model: Any, opset: int) -> Any | None:
    """`None` if ONNX's version converter cannot do it."""
    try:
        new = onnx.version_converter.convert_version(model, opset)
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError):
        return None
    for graph in graphs(new.graph):
        _label_helpers(graph)
    return new


def graphs(graph: Any) -> Iterator[Any]:
    """The graph, and all that are nested in it."""
    yield graph
    for node in graph.node:
        for body in bodies(node).values():
            yield from graphs(body)


def bodies(node: Any) -> dict[str, Any]:
    return {each.name: each.g for each in node.attribute if each.HasField("g")}


def tensors(model: Any) -> Iterator[Any]:
    for graph in graphs(model.graph):
        yield from graph.initializer
        for attribute in (each for node in graph.node for each in node.attribute):
            yield from [attribute.t] if attribute.HasField("t") else attribute.tensors


def is_external(tensor: Any) -> bool:
    return bool(external_data_helper.uses_external_data(tensor))


def data_file(tensor: Any) -> str:
    """Relative to the model's folder."""
    location = str(_entries(tensor).get("location", ""))
    if not location or PurePath(location).is_absolute() or ".." in PurePath(location).parts:
        raise UsageError(
            f"The data of `{tensor.name}` is said to be at {location!r}, "
            "which is not in the model's folder",
            "Save the model again, with its data beside it.",
        )
    return location


def array(tensor: Any, folder: Path) -> Array:
    """A tensor's elements. Those in a data file are mapped, and not read."""
    try:
        if not is_external(tensor):
            return np.asarray(numpy_helper.to_array(tensor))
        dtype, shape = helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims)
        packed = is_packed(tensor.data_type)
        size = math.prod(shape) * dtype.itemsize
        size = int(_entries(tensor).get("length", (size + 1) // 2)) if packed else size
        data = _mapped(folder / data_file(tensor), int(_entries(tensor).get("offset", 0)), size)
        if not packed:
            return np.asarray(data.view(dtype).reshape(shape))
        whole = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=data.tobytes())
        return np.asarray(numpy_helper.to_array(whole))
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(
            f"The model's tensor `{tensor.name}` is damaged: {brief(error)}", _FETCH_AGAIN
        ) from error


def is_packed(data_type: int) -> bool:
    """Whether several elements share a byte."""
    name = onnx.TensorProto.DataType.Name(data_type)
    return name.removeprefix("U") in ("INT2", "INT4") or name.startswith(("FLOAT4", "FLOAT6"))


def brief(error: object) -> str:
    return " ".join(str(error).split())[:300]


def _entries(tensor: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _mapped(path: Path, offset: int, size: int) -> Array:
    try:
        _refuse_pointer(path)
        if (length := path.stat().st_size) < offset + size:
            raise UsageError(
                f"The model's data file {path} is cut short: it has {length:,} bytes, and needs "
                f"at least {offset + size:,}",
                _FETCH_AGAIN,
            )
        if not size:
            return np.zeros(0, np.uint8)
        return np.asarray(np.memmap(path, np.uint8, "r", offset, (size,)))
    except OSError as error:
        raise UsageError(
            f"Cannot read the model's data file {path}: {error.strerror}",
            "Put it beside the model.",
        ) from error


def _refuse_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise UsageError(
                f"{path} is a Git LFS pointer, and not the file itself", "Run `git lfs pull`."
            )


def _label(model: Any, file: str) -> None:
    """A node with no name of its own goes by its index in its graph and by its first output."""
    owners = [graph for top in (model.graph, *model.functions) for graph in graphs(top)]
    uses = Counter(node.name for graph in owners for node in graph.node)
    for graph in owners:
        for index, node in enumerate(graph.node):
            name = _text(node.name)
            if not name or uses[node.name] > 1:
                output = next(filter(None, node.output), "")
                name = f"{name}#{index} with the output {_text(output)}"
            node.doc_string = nodes.Node(_text(file), name, f"onnx.{_text(node.op_type)}").source


def _free_negative_sizes(model: Any) -> None:
    """Some exporters write -1 for a dynamic size."""
    for graph in graphs(model.graph):
        for value in (*graph.input, *graph.output, *graph.value_info):
            for dim in value.type.tensor_type.shape.dim:
                if dim.dim_value < 0:
                    dim.Clear()


def _text(name: str | bytes) -> str:
    """Protobuf gives bytes for a name that is not UTF-8, and takes no such name."""
    raw = name if isinstance(name, bytes) else name.encode(errors="replace")
    return raw.decode(errors="replace")


def _label_helpers(graph: Any) -> None:
    """The nodes that the version converter adds belong to the next one, or else to the last."""
    label = next((node.doc_string for node in reversed(graph.node) if node.doc_string), "")
    for node in reversed(graph.node):
        label = node.doc_string = node.doc_string or label


def _sort(graph: Any, path: Path) -> None:
    """ONNX wants each node behind those that it reads, but onnxruntime takes any order."""
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needs = [{makers[name] for name in _reads(node) if name in makers} for node in graph.node]
    if all(need < index for index, needed in enumerate(needs) for need in needed):
        return
    readers: list[list[int]] = [[] for _ in needs]
    for index, needed in enumerate(needs):
        for need in needed:
            readers[need].append(index)
    ready, ordered = [index for index, needed in enumerate(needs) if not needed], []
    while ready:
        ordered.append(graph.node[index := heapq.heappop(ready)])
        for reader in readers[index]:
            needs[reader].remove(index)
            if not needs[reader]:
                heapq.heappush(ready, reader)
    if len(ordered) < len(needs):
        raise UsageError(f"{path} is not a valid ONNX model: its nodes form a cycle", _FETCH_AGAIN)
    graph.ClearField("node")
    graph.node.extend(ordered)


def _reads(node: Any) -> set[str]:
    names = set(node.input)
    for body in bodies(node).values():
        own = {each.name for each in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        names |= set().union(*map(_reads, body.node), (each.name for each in body.output)) - own
    return names
