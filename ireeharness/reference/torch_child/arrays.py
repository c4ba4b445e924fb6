"""Converts between PyTorch's tensors, NumPy's arrays and MLIR's element types."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ireeharness.errors import CannotTest
from ireeharness.workload import Array, dtypes

Tensor = Any
DType = Any


def element_type(name: str) -> DType | None:
    """PyTorch's type for an element type of MLIR or IREE, if it has one."""
    name = "i64" if name == "index" else dtypes.OF_MLIR.get(name, name)
    return getattr(torch, dtypes.to_numpy(name).name, None) if name in dtypes.NAMES else None


def name_of(dtype: DType) -> str:
    """IREE's name for one of PyTorch's types."""
    if not (name := next((n for n in dtypes.NAMES if element_type(n) == dtype), None)):
        raise CannotTest(f"IREE's runtime has no element type for {dtype}")
    return name


def numpy_type(dtype: DType) -> np.dtype[Any]:
    return dtypes.to_numpy(name_of(dtype))


def to_tensor(array: Array) -> Tensor:
    """A copy. It goes by way of bytes, since PyTorch does not know NumPy's bf16 and f8."""
    dtype = element_type(dtypes.from_numpy(array.dtype))
    if not array.size:
        return torch.empty(array.shape, dtype=dtype)
    raw = np.array(array, order="C").reshape(-1).view(np.uint8)
    return torch.from_numpy(raw).view(dtype).reshape(array.shape)


def to_array(tensor: Tensor) -> Array:
    """A copy."""
    array = np.empty(tuple(tensor.shape), numpy_type(tensor.dtype))
    if array.size:
        raw = torch.from_numpy(array.reshape(-1).view(np.uint8))
        raw.view(tensor.dtype).view(tensor.shape).copy_(tensor.detach())
    return array


def is_inexact(value: object) -> bool:
    """Whether it is a tensor of floats or of complex numbers."""
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def map_tensors(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    """`value` with each tensor changed, in whatever lists, tuples and dicts it lies."""
    if isinstance(value, dict):
        return {name: map_tensors(change, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_tensors(change, item) for item in value]
    return change(value) if isinstance(value, torch.Tensor) else value
