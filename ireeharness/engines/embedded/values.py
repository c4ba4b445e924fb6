"""How values cross into and out of the native code, the same for the extension and the runner."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from ireeharness.workload import Value, dtypes
from ireeharness.workload.values import from_bytes


def pattern(value: Value) -> npt.NDArray[np.uint8]:
    """Bytes that fill the tensor when repeated: one element of a splat, or else all, uncopied."""
    return (Value(value.array.flat[:1], value.dtype) if value.is_splat else value).flat_bytes()


def number(value: Value) -> int | float:
    """A scalar, as the VM holds it: integers have 64 bits and no sign."""
    if value.array.dtype.kind in "biu":
        return (int(value.array) + (1 << 63)) % (1 << 64) - (1 << 63)
    return float(value.array)


def from_number(given: float, element_type: int) -> Value:
    dtype = dtypes.from_hal(element_type) or "i64"
    return Value(np.array(given, dtypes.to_numpy(dtype)), dtype, scalar=True)


def from_tensor(data: Any, shape: Iterable[int], element_type: int) -> Value:
    """Over `data`, uncopied. Elements that are narrower than a byte stay packed."""
    dtype = dtypes.from_hal(element_type)
    return from_bytes(data, shape, dtype) if dtype else from_bytes(data, [-1], "x8")
