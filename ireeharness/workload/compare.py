"""Compares a result with what it should be."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ireeharness.workload import dtypes
from ireeharness.workload.values import NULL, Array, Value

# An element matches within `tolerance * (1 + |expected|)`. For f32 and the 16-bit types these are
# iree-run-module's absolute thresholds; the 8-bit ones allow one unit in the last place.
TOLERANCES = {"f64": 1e-9, "cf128": 1e-9, "f32": 1e-4, "cf64": 1e-4, "f16": 1e-3, "bf16": 1e-2}
_TOLERANCE_8_BIT = 0.25

GROSS_ERROR = 0.1
"""Of a tensor's largest element. Rounding seldom makes so large an error."""

_CHUNK = 1 << 20  # elements compared at a time, which bounds the temporaries


class Bound(NamedTuple):
    """An element matches within `absolute + relative * |expected|`."""

    absolute: float
    relative: float


@dataclass(frozen=True)
class Mismatch:
    description: str
    count: int = 0
    """How many elements differ; 0 if the types do."""
    first: tuple[int, ...] = ()
    largest_error: float = 0.0


def tolerance_of(dtype: str) -> float:
    return TOLERANCES.get(dtype, _TOLERANCE_8_BIT) if dtypes.is_float(dtype) else 0.0


def scaled(tolerance: float, dtype: str, expected: Array) -> Bound:
    """For a result that was computed elsewhere. A narrow float's tolerance is so large that zeros
    would pass for a tensor of small values, such as probabilities, so it shrinks with those.
    """
    if tolerance_of(dtype) <= TOLERANCES["f32"]:
        return Bound(tolerance, tolerance)
    sizes = np.abs(expected.astype(np.float32))
    largest = float(sizes[np.isfinite(sizes)].max(initial=0)) or 1.0
    return Bound(min(tolerance, max(tolerance * largest, TOLERANCES["f32"])), tolerance)


def compare(
    actual: Value, expected: Value, exact: bool = False, tolerance: float | Bound | None = None
) -> Mismatch | None:
    """`exact` compares the bits. `tolerance` replaces the element type's, for floats."""
    if expected is NULL:
        return None
    want = _in_type_of(actual, expected)
    if want is None:
        return Mismatch(f"is {actual.type}, expected {expected.type}")
    # A result that was demoted cannot be more precise than the narrower of the two types.
    if tolerance is None:
        tolerance = max(tolerance_of(actual.dtype), tolerance_of(expected.dtype))
    allowed = tolerance if isinstance(tolerance, Bound) else Bound(tolerance, tolerance)
    count, first, largest = 0, 0, 0.0
    for start in range(0, want.size, _CHUNK):
        got, wanted = _chunk(actual.array, start), _chunk(want, start)
        if got.tobytes() == wanted.tobytes():
            continue
        wrong, errors = _differences(got, wanted, None if exact else allowed)
        if wrong.any():
            first = first if count else start + int(wrong.argmax())
            count += int(wrong.sum())
            largest = max(largest, float(errors[wrong].max()))
    if not count:
        return None
    index = tuple(int(i) for i in np.unravel_index(first, want.shape))
    shown, due = (Value(np.asarray(a[index]), actual.dtype, True) for a in (actual.array, want))
    if not index:
        return Mismatch(f"is {shown.spell()}, expected {due.spell()}", 1, (), largest)
    return Mismatch(
        f"differs in {count:,} of {want.size:,} elements, first at {list(index)} "
        f"({shown.spell()}, expected {due.spell()}); the largest error is {largest:.6g}",
        count,
        index,
        largest,
    )


def _in_type_of(actual: Value, expected: Value) -> Array | None:
    if actual is NULL or actual.array.shape != expected.array.shape:
        return None
    if dtypes.signless(actual.dtype) == dtypes.signless(expected.dtype):
        return expected.array.view(actual.array.dtype)
    # A bare number has no type of its own, and IREE demotes f64 to f32 by default.
    if expected.scalar or actual.scalar or (actual.dtype, expected.dtype) == ("f32", "f64"):
        with np.errstate(all="ignore"):
            converted = expected.array.astype(actual.array.dtype)
        if dtypes.is_float(actual.dtype) or converted == expected.array:
            return converted
    return None


def _chunk(array: Array, start: int) -> Array:
    source: Any = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return np.asarray(source[start : start + _CHUNK])


def _differences(got: Array, want: Array, bound: Bound | None) -> tuple[Array, Array]:
    wide = np.complex128 if got.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        a, b = got.astype(wide), want.astype(wide)
        errors = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
        if bound is None or got.dtype.kind in "iub":
            bits = np.dtype((np.void, got.dtype.itemsize))
            return got.view(bits) != want.view(bits), errors
        return ~np.isclose(a, b, rtol=bound.relative, atol=bound.absolute, equal_nan=True), errors
