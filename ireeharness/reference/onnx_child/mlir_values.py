"""Reads the types and the constants of a program in the torch dialect."""

import functools
import math
import re
from typing import Any

import ml_dtypes
import numpy as np
from iree.compiler import ir
from onnx import TensorProto, helper, numpy_helper

from ireeharness.errors import CannotTest
from ireeharness.reference.onnx_child.graph import Declared
from ireeharness.workload import Array, dtypes

_TORCH_TENSOR = re.compile(r"!torch\.vtensor<(?:\*|\[([\d?,]*)\]),(.+)>")
_BUILTIN_TENSOR = re.compile(r"tensor<((?:(?:\d+|\?)x)*)(.+)>")
_FOUR_BITS = {"i4": ml_dtypes.int4, "si4": ml_dtypes.int4, "ui4": ml_dtypes.uint4}
_RESOURCE = re.compile(r'dense_resource<("(?:[^"\\]|\\.)*"|[^>]*)>')
# A blob is printed in hexadecimal, behind the four bytes of its alignment.
_BLOB = re.compile(r'^ +("(?:[^"\\]|\\.)*"|\S+): "0x[0-9A-F]{8}([0-9A-F]*)"', re.MULTILINE)


def declared(kind: Any) -> Declared | None:
    """`None` unless it is a tensor of a known element type."""
    match = _TORCH_TENSOR.fullmatch(str(kind)) or _BUILTIN_TENSOR.fullmatch(str(kind))
    if not match:
        return None
    sizes, element = match[1], dtypes.OF_MLIR.get(match[2], match[2])
    if element not in (*dtypes.NAMES, *_FOUR_BITS):
        return None
    dtype = np.dtype(_FOUR_BITS[element]) if element in _FOUR_BITS else dtypes.to_numpy(element)
    dims = (None if size == "?" else int(size) for size in re.findall(r"\d+|\?", sizes or ""))
    return Declared(dtype, None if sizes is None else tuple(dims))


def is_tensor(attribute: Any) -> bool:
    return isinstance(attribute, ir.DenseElementsAttr) or str(attribute).startswith(
        "dense_resource<"
    )


class Resources:
    """The constants of one module."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def array(self, attribute: Any) -> Array:
        if not (is_tensor(attribute) and (kind := declared(attribute.type))):
            raise CannotTest(f"onnxruntime cannot take the constant {str(attribute)[:80]}")
        shape = tuple(attribute.type.shape)
        if not isinstance(attribute, ir.DenseElementsAttr):
            return self._blob(attribute, kind.dtype, shape)
        if not math.prod(shape):
            return np.zeros(shape, kind.dtype)
        try:
            return np.array(memoryview(attribute)).view(kind.dtype).reshape(shape)
        except (TypeError, ValueError, BufferError):  # Python's buffers have no such type
            return _from_text(str(attribute), kind.dtype, shape)

    def _blob(self, attribute: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
        name = _RESOURCE.search(str(attribute))
        if not name or name[1] not in self._blobs:
            raise CannotTest(
                "The program's constants were left out when it was printed",
                "Give it with its `dialect_resources`.",
            )
        data, element = bytes.fromhex(self._blobs[name[1]]), helper.np_dtype_to_tensor_dtype(dtype)
        try:  # The importer copies ONNX's bytes as they are.
            tensor = TensorProto(dims=shape, data_type=element, raw_data=data)
            return np.asarray(numpy_helper.to_array(tensor))
        except ValueError as error:
            raise CannotTest(f"The resource {name[1]} does not fit its type") from error

    @functools.cached_property
    def _blobs(self) -> dict[str, str]:
        """Only the printer shows them to Python."""
        text = self._module.operation.get_asm(assume_verified=True)
        return dict(_BLOB.findall(text, max(0, text.rfind("{-#"))))


def _from_text(text: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    body = text.removeprefix("dense<").rpartition("> : ")[0]
    if body.startswith('"0x'):
        flat = np.frombuffer(bytes.fromhex(body[3:-1]), dtype)
    else:
        items = re.findall(r"[^\s,\[\]()]+", body)
        part = np.zeros(0, dtype).real.dtype if dtype.kind == "c" else dtype
        flat = np.array([_element(item, part) for item in items], part).view(dtype)
    return np.full(shape, flat[0], dtype) if flat.size == 1 else flat.reshape(shape)


def _element(text: str, dtype: np.dtype[Any]) -> Any:
    if text.startswith("0x"):  # the bits of a NaN or an infinity
        return np.array(int(text, 16), f"u{dtype.itemsize}").view(dtype)[()]
    if text in ("true", "false"):
        return text == "true"
    return int(text) if text.lstrip("-").isdigit() else float(text)
