"""Chooses who runs a node, and in which types.

onnxruntime runs it as it is, or else in f32, where it has a kernel for nearly every op. What it
cannot run either way goes to onnx.reference.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ireeharness.reference.onnx_child import kernels
from ireeharness.reference.onnx_child.graph import Node
from ireeharness.reference.onnx_child.kernels import Data, Dtype, Refusal, Unable
from ireeharness.workload import Array

F32, F64 = np.dtype(np.float32), np.dtype(np.float64)
BY_TYPE = {"BitCast", "QuantizeLinear", "DequantizeLinear"}
"""Their operands' types decide what they compute, and not just how precisely."""

# onnx.reference lets NumPy wrap or clip what ONNX forbids, so here onnxruntime's word stands.
BAD_VALUES = re.compile(
    r"out of (?:\w+ )?(?:bounds?|range)|outside of|invalid (?:ind|axis|value|input shape|sequence)"
    r"|must be within|not in valid range|(?:greater|larger) than|cannot be reshaped"
    r"|can not be zero|cannot be 0|by zero|cannot split|broadcast|mismatch",
    re.IGNORECASE,
)


def run(node: Node, operands: Sequence[Data], evaluated: set[str]) -> list[Data]:
    """Its results may be wider than their types. `evaluated` gains the op if onnx.reference ran."""
    refusal = None
    try:
        return on_runtime(node, operands)
    except Refusal as error:
        if BAD_VALUES.search(str(error)):
            raise
        refusal = error
    except Unable:
        pass
    try:
        results = on_evaluator(node, operands)
    except Unable as error:
        if isinstance(error.__cause__, IndexError) and BAD_VALUES.search(str(error)):
            raise Refusal(str(error)) from error
        raise refusal or error from None
    evaluated.add(node.op)
    return results


def on_evaluator(node: Node, operands: Sequence[Data]) -> list[Data]:
    """In f32 at least, since NumPy rounds after each step of an op."""
    if node.op not in BY_TYPE:
        with suppress(Unable):
            return kernels.on_evaluator(node, [floats(data, _at_least_f32) for data in operands])
    return kernels.on_evaluator(node, operands)


def on_runtime(node: Node, operands: Sequence[Data]) -> list[Data]:
    if node.op in BY_TYPE:
        return kernels.on_runtime(node, operands)
    widened = [floats(data, _at_least_f32) for data in operands]
    try:
        return kernels.on_runtime(node, widened)
    except Unable:
        if all(new is old for new, old in zip(widened, operands, strict=True)):
            raise
        return kernels.on_runtime(node, operands)


def is_float(dtype: Dtype | None) -> bool:
    return dtype is not None and dtype.name.startswith(("float", "bfloat"))


def arrays(data: Data, change: Callable[[Array], Any]) -> Data:
    """With each of its arrays changed."""
    if isinstance(data, list):
        return [arrays(item, change) for item in data]
    return np.asarray(change(data)) if isinstance(data, np.ndarray) else data


def floats(data: Data, change: Callable[[Array], Any]) -> Data:
    return arrays(data, change) if is_float(kernels.element_type(data)) else data


def as_type(data: Data, dtype: Dtype | None) -> Data:
    return data if dtype is None else arrays(data, lambda array: array.astype(dtype, copy=False))


def _at_least_f32(array: Array) -> Array:
    return array.astype(F32) if array.itemsize < F32.itemsize else array
