"""IREE's element types: their names, NumPy types and HAL encodings."""

import functools
import re
from typing import Any

import numpy as np

from ireeharness.errors import UsageError

# NumPy's name (ml_dtypes adds the narrow floats), and the HAL's numerical type.
_FLOATS = {
    "f16": ("float16", 0x21),
    "f32": ("float32", 0x21),
    "f64": ("float64", 0x21),
    "bf16": ("bfloat16", 0x22),
    "cf64": ("complex64", 0x23),
    "cf128": ("complex128", 0x23),
    "f8E5M2": ("float8_e5m2", 0x24),
    "f8E4M3FN": ("float8_e4m3fn", 0x25),
    "f8E5M2FNUZ": ("float8_e5m2fnuz", 0x26),
    "f8E4M3FNUZ": ("float8_e4m3fnuz", 0x27),
    "f8E8M0FNU": ("float8_e8m0fnu", 0x28),
}
_INTEGERS = {
    f"{prefix}{bits}": (f"{name}{bits}", code)
    for prefix, name, code in (
        ("i", "int", 0x10),
        ("si", "int", 0x11),
        ("ui", "uint", 0x12),
        ("x", "uint", 0x00),
    )
    for bits in (8, 16, 32, 64)
}
_TYPES = {"i1": ("bool", 0x13)} | _INTEGERS | _FLOATS

NAMES = tuple(_TYPES)
NOT_IN_NPY = ("bf16", "f8", "x")
"""How the names start that a `.npy` file has no type for."""
OF_MLIR = {"complex<f32>": "cf64", "complex<f64>": "cf128"}
"""The types that MLIR spells in another way."""


@functools.cache
def to_numpy(name: str) -> np.dtype[Any]:
    if name not in _TYPES:
        raise UsageError(f"{name!r} is not a supported element type", f"Use {', '.join(NAMES)}.")
    numpy_name = _TYPES[name][0]
    if not hasattr(np, numpy_name):
        import ml_dtypes  # noqa: F401 - registers the names with NumPy
    return np.dtype(numpy_name)


def from_numpy(dtype: np.dtype[Any]) -> str:
    for name, (numpy_name, _) in _TYPES.items():
        if numpy_name == dtype.name:
            return name
    raise UsageError(
        f"IREE has no element type for NumPy's {dtype}", "Convert it to a number type."
    )


@functools.cache
def to_hal(name: str) -> int:
    return _TYPES[name][1] << 24 | to_numpy(name).itemsize * 8


@functools.cache
def from_hal(code: int) -> str | None:
    """`None` for the types that are narrower than a byte."""
    matching = (name for name, (_, kind) in _TYPES.items() if kind == code >> 24)
    return next((name for name in matching if to_hal(name) == code), None)


def is_float(name: str) -> bool:
    return name in _FLOATS


def signless(name: str) -> str:
    """The type as IREE's ABI sees it, where `i32`, `si32` and `ui32` are one."""
    return re.sub(r"^(si|ui|x)(?=\d)", "i", name)
