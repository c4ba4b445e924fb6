"""Reads the elements of a value from text, as `iree-run-module` does.

That tool uses C's `strtol` and `strtof`, which stop at the first character that they cannot use. So
`1.0f` is a float and `010` is eight. Where stopping changes the number, as in an integer `1.5` or
`1e3`, the text is refused here.
"""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import numpy.typing as npt

from ireeharness.workload import dtypes

Array = npt.NDArray[Any]

_INTEGER = re.compile(
    r"(?P<sign>[+-]?)(?:0x(?P<hex>[\da-f]+)|(?P<octal>0[0-7]*)|(?P<decimal>[1-9]\d*))"
    r"(?:u?l{0,2}|(?P<fraction>(?:\.0*)?(?:e[+-]?0+)?f?))",
    re.ASCII | re.IGNORECASE,
)
_FLOAT = re.compile(
    r"(?P<hex>[+-]?0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p[+-]?\d+)?)"
    r"|(?P<decimal>[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity|nan))[fl]?",
    re.ASCII | re.IGNORECASE,
)


def is_number(text: str) -> bool:
    return bool(_FLOAT.fullmatch(text) or _INTEGER.fullmatch(text))


def is_integer(text: str) -> bool:
    """Whether it is written as one, which `1.0` is not."""
    return bool((match := _INTEGER.fullmatch(text)) and not match["fraction"])


def read(tokens: Sequence[str], dtype: str) -> Array:
    """Raises `ValueError`, with the cause."""
    numpy_type = dtypes.to_numpy(dtype)
    if dtype[0] in "cx":  # IREE spells these as their bytes, in hexadecimal
        data = [bytes.fromhex(token) for token in tokens]
        if any(len(element) != numpy_type.itemsize for element in data):
            raise ValueError(f"each needs {numpy_type.itemsize * 2} hexadecimal digits")
        return np.frombuffer(b"".join(data), numpy_type)
    if not dtypes.is_float(dtype):
        return _integers(tokens, dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        if dtype == "f64":
            return np.array([_double(token) for token in tokens])
        singles = np.array([_single(token) for token in tokens], np.float32)
        return singles if dtype == "f32" else _narrowed(singles, dtype)


def integer(token: str) -> int:
    match = _INTEGER.fullmatch(token)
    if not match or (match["fraction"] and match["octal"] and int(match["octal"]) > 7):
        octal = re.match(r"[+-]?0\d", token)
        hint = ": a leading 0 means octal" if octal else " in plain digits"
        raise ValueError(f"{token} is not a whole number{hint}")
    base, digits = (16, match["hex"]) if match["hex"] else (8, match["octal"])
    return int(match["sign"] + (digits or match["decimal"]), base if digits else 10)


def _integers(tokens: Sequence[str], dtype: str) -> Array:
    numpy_type = dtypes.to_numpy(dtype)
    bits = 1 if dtype == "i1" else numpy_type.itemsize * 8
    low = 0 if dtype == "i1" or dtype[0] == "u" else -(1 << bits - 1)
    high = 1 << bits - (dtype[0] == "s")  # a signless type takes either spelling
    numbers = []
    for token in tokens:
        number = integer({"true": "1", "false": "0"}.get(token, token))
        if not low <= number < high:
            raise ValueError(f"{token} is not a whole number from {low} to {high - 1}")
        numbers.append(number % (1 << bits))
    return np.array(numbers, f"u{numpy_type.itemsize}").view(numpy_type)


def _narrowed(singles: Array, dtype: str) -> Array:
    """The tool never rounds up to a type's smallest number, and sets every bit of a NaN."""
    numpy_type = dtypes.to_numpy(dtype)
    bits = np.dtype(f"u{numpy_type.itemsize}")
    zero, smallest = np.array([0, 1], bits).view(numpy_type).astype(np.float32)
    size = singles if zero else np.abs(singles)  # f8E8M0FNU has no sign and no zero
    narrow = np.where(size < smallest, zero or singles * 0, singles).astype(numpy_type)
    if not dtype.endswith("FNUZ"):  # those have only one NaN
        narrow.view(bits)[np.isnan(singles)] |= np.iinfo(bits).max >> 1
    return narrow


def _double(token: str) -> float:
    if not (match := _FLOAT.fullmatch(token)):
        raise ValueError(f"{token} is not a number")
    return float.fromhex(match["hex"]) if match["hex"] else float(match["decimal"])


def _single(token: str) -> float:
    """A double that rounds to the f32 which is nearest to the text.

    The nearest double may lie just halfway between two f32s where the text does not.
    """
    double = _double(token)
    if math.frexp(double)[0] * 2**25 % 2 != 1 or "x" in token.lower():
        return double
    error = Decimal(token.rstrip("fFlL")).compare(Decimal(double))
    return math.nextafter(double, int(error) * math.inf) if error else double
