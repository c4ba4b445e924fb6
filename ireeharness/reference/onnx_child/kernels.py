"""Runs one node, on onnxruntime or on ONNX's own evaluator, `onnx.reference`."""

import functools
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from ireeharness.reference.onnx_child.graph import Node
from ireeharness.reference.onnx_child.model_file import brief

Data = Any
"""An array, a list of arrays for a sequence, or `None` for an operand that is left out."""
Dtype = np.dtype[Any]

_IR_VERSION = 10
_FATAL_ONLY = 4
_LIMITATION = re.compile(
    r"not[ _](?:yet |currently )?(?:supported|implemented)|unsupported|only supports?"
    r"|supports? only|(?:n't|not|cannot) support|not a registered|under development|bad_alloc"
    r"|failed to allocate",
    re.IGNORECASE,
)
# Its code, and then the place in its own source, which says nothing to a user.
_PREAMBLE = re.compile(
    r"^.*Status Message: (?:\[ONNXRuntimeError\] : \d+ : \w+ : )?"
    r"(?:\S+:\d+ (?:.*? was false\. |.*?::\S*\(.*?\)(?: const)? |\S+ ))?(?:\[with .*?\] )?"
)


class Unable(Exception):
    """The engine has no kernel for the node, in these types or with these attributes."""


class Refusal(Exception):
    """It has one, which refuses these operands."""


def on_runtime(node: Node, operands: Sequence[Data]) -> list[Data]:
    """One value for each of the node's outputs."""
    session = _session(*_signature(node, operands))
    if isinstance(session, str):
        raise Unable(session)
    try:
        return _spread(node, session.run(None, _feeds(operands)))
    except Exception as error:  # its errors have no common base
        reason = brief(_PREAMBLE.sub("", " ".join(str(error).split())))
        in_kernel = "Status Message" in str(error) and not _LIMITATION.search(str(error))
        raise (Refusal if in_kernel else Unable)(reason) from error


def on_evaluator(node: Node, operands: Sequence[Data]) -> list[Data]:
    from onnx.reference import ReferenceEvaluator  # which takes as long as a small model's run

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            evaluator = ReferenceEvaluator(_model(*_signature(node, operands)))
            feeds = {name: data.copy() for name, data in _feeds(operands).items()}
            results = evaluator.run(None, feeds)
    except Exception as error:  # it is NumPy code, which fails in any way
        raise Unable(brief(error) or type(error).__name__) from error
    return _spread(
        node, [r if r is None or isinstance(r, list) else np.asarray(r) for r in results]
    )


def result_types(node: Node, operands: Sequence[Data]) -> list[Dtype | None]:
    """The element types that ONNX prescribes. Only the operands' types are looked at."""
    return _spread(node, _inferred(*_signature(node, operands)))


def is_invalid(model: Any) -> bool:
    """Whether onnxruntime refuses to load a model, and not for a limitation of its own."""
    try:
        _open(model)
    except Exception as error:
        return not _LIMITATION.search(str(error))
    return False


def element_type(data: Data) -> Dtype | None:
    first = data[0] if isinstance(data, list) and data else data
    return first.dtype if isinstance(first, np.ndarray) else None


def _feeds(operands: Sequence[Data]) -> dict[str, Data]:
    return {f"in{index}": data for index, data in enumerate(operands) if data is not None}


def _spread(node: Node, results: Sequence[Any]) -> list[Any]:
    given = iter(results)
    return [next(given) if name else None for name in node.outputs]


_Types = tuple[tuple[bool, Dtype | None] | None, ...]
"""For each operand that is there: whether it is a sequence, and its element type."""


def _signature(node: Node, operands: Sequence[Data]) -> tuple[bytes, int, _Types]:
    """All that a session depends on. It has no names and no shapes, so most nodes share one."""
    inputs = ["" if data is None else f"in{index}" for index, data in enumerate(operands)]
    outputs = [name and f"out{index}" for index, name in enumerate(node.outputs)]
    proto = helper.make_node(node.op, inputs, outputs, domain=node.domain)
    proto.attribute.extend(node.attributes.values())
    types = tuple(None if d is None else (isinstance(d, list), element_type(d)) for d in operands)
    return proto.SerializeToString(), node.opset, types


def _model(serialized: bytes, opset: int, types: _Types) -> Any:
    node, inputs = onnx.NodeProto.FromString(serialized), []
    for name, kind in zip(node.input, types, strict=True):
        if kind:
            element = helper.np_dtype_to_tensor_dtype(kind[1] or np.dtype(np.float32))
            tensor = helper.make_tensor_type_proto(element, None)
            whole = helper.make_sequence_type_proto(tensor) if kind[0] else tensor
            inputs.append(helper.make_value_info(name, whole))
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    versions = {"": 21, node.domain: opset}
    return helper.make_model(
        helper.make_graph([node], "node", inputs, outputs),
        opset_imports=[helper.make_opsetid(*pair) for pair in versions.items()],
        ir_version=_IR_VERSION,
    )


@functools.lru_cache(maxsize=4096)
def _inferred(serialized: bytes, opset: int, types: _Types) -> list[Dtype | None]:
    model = _model(serialized, opset, types)
    try:
        model = onnx.shape_inference.infer_shapes(model)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return [None] * len(model.graph.output)
    elements = (
        output.type.tensor_type.elem_type
        or output.type.sequence_type.elem_type.tensor_type.elem_type
        for output in model.graph.output
    )
    return [helper.tensor_dtype_to_np_dtype(element) if element else None for element in elements]


@functools.lru_cache(maxsize=4096)
def _session(serialized: bytes, opset: int, types: _Types) -> Any:
    """Or else the reason why there is none."""
    involved = [*(kind[1] for kind in types if kind), *_inferred(serialized, opset, types)]
    for dtype in involved:
        if dtype is not None and dtype.type.__module__ != "numpy":
            return f"It takes and gives no {dtype} arrays"
    node = onnx.NodeProto.FromString(serialized)
    # It refuses an opset that is newer than itself, even for an op that has not changed.
    known = onnx.defs.has(node.op_type, opset, node.domain)
    since = onnx.defs.get_schema(node.op_type, opset, node.domain).since_version if known else opset
    for version in dict.fromkeys([opset, since]):
        try:
            return _open(_model(serialized, version, types))
        except Exception as error:
            reason = brief(error)
    return reason


def _open(model: Any) -> Any:
    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _FATAL_ONLY
    # There are hundreds of sessions, and each would keep its own threads and memory.
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
    )
