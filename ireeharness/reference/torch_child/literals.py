"""The values of attributes: numbers, dense tensors, resources and named parameters."""

import re
from typing import Any

import numpy as np
from iree.compiler import ir

from ireeharness.errors import CannotTest
from ireeharness.reference import tensors
from ireeharness.reference.job import Parameters
from ireeharness.reference.torch_child import arrays
from ireeharness.reference.torch_child.program import Program, read_type, unquoted
from ireeharness.workload import Array

_STRING = r'"(?:[^"\\]|\\.)*"'
_PARAMETER = re.compile(rf"#\w+\.parameter\.named<(?:({_STRING})::)?({_STRING})")
_RESOURCE = re.compile(r"dense_resource<(.*)> :")
_ELEMENT = re.compile(r"[^\s,\[\]]+")


def read(attribute: Any, program: Program, parameters: Parameters) -> Any:
    if isinstance(attribute, ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr | ir.StringAttr):
        return attribute.value
    kind = read_type(str(attribute.type))
    if kind.dtype is None or kind.shape is None:
        raise CannotTest(f"PyTorch has no constant of the type {kind.text}")
    shape, dtype = tuple(size or 0 for size in kind.shape), arrays.numpy_type(kind.dtype)
    if isinstance(attribute, ir.DenseElementsAttr):
        array = _dense(attribute, dtype)
    elif match := _PARAMETER.match(str(attribute)):
        scope, key = (unquoted(part or "") for part in match.groups())
        array = tensors.parameter(parameters, scope, key, shape, dtype)
    elif match := _RESOURCE.match(str(attribute)):
        array = np.frombuffer(program.resource(unquoted(match[1])), dtype)
    else:
        raise CannotTest(f"PyTorch cannot read the constant {str(attribute)[:80]}")
    whole = np.broadcast_to(array.reshape(()), shape) if array.size == 1 else array.reshape(shape)
    return arrays.to_tensor(whole)


def _dense(attribute: Any, dtype: np.dtype[Any]) -> Array:
    """All of its elements, or the one that it repeats."""
    try:
        return np.array(memoryview(attribute)).astype(dtype, copy=False)
    except (BufferError, TypeError, ValueError):  # bf16 and f8 have no buffer
        text = str(attribute).removeprefix("dense<").rpartition("> :")[0]
    if text.startswith('"0x'):
        return np.frombuffer(bytes.fromhex(text[3:-1]), dtype)
    return np.array([_element(token, dtype) for token in _ELEMENT.findall(text)], dtype)


def _element(token: str, dtype: np.dtype[Any]) -> Any:
    if token.startswith("0x"):  # the bits of a NaN or an infinity
        return np.array(int(token, 16), f"u{dtype.itemsize}").view(dtype)[()]
    return token == "true" if dtype.kind == "b" else dtype.type(float(token))
