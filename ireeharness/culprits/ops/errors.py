"""Says whether one op's result is wrong for the operands that it had. No I/O.

The usual tolerance has an absolute part, under which a tensor of gradients could be anything. Here
all goes by the tensor's own sizes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ireeharness.reference.account import SMALLEST_NORMAL, wide
from ireeharness.reference.tensors import as_type
from ireeharness.workload import NULL, Array, Value, dtypes
from ireeharness.workload.compare import tolerance_of

# An op may be this many times further off than slightly other operands would put it.
_MARGIN = 4
_ROUNDINGS, _FAR_NEARER = 4, 0.1


class Error(NamedTuple):
    wrong: int
    """How many elements are."""
    size: float
    """The largest difference, over the largest magnitude of the right value."""


def measure(
    actual: Value, right: Value, nearby: Sequence[Value] = (), tolerance: float | None = None
) -> Error | None:
    """`None` if either is unknown. `nearby` are right results for operands that were moved."""
    if NULL in (actual, right):
        return None
    if actual.array.shape != right.array.shape:
        return Error(max(1, right.array.size), 1.0)
    allowed = max(tolerance_of(actual.dtype), tolerance_of(right.dtype))
    allowed = min(allowed, allowed if tolerance is None else tolerance)
    with np.errstate(all="ignore"):
        exact = not dtypes.is_float(right.dtype)
        got = wide(as_type(actual.array, right.array.dtype) if exact else actual.array)
        want = wide(right.array)
        others = [wide(other.array) for other in nearby if other.array.shape == right.array.shape]
        same = _equal(got, want)
        if same.all():
            return Error(0, 0.0)
        differences = np.where(same, 0, np.abs(got - want if not exact else got * 1.0 - want))
        sizes = _finite(np.abs(want))
        size = _finite(differences).max() / (sizes.max() or 1)
        size = size if np.isfinite(differences).all() else max(size, 1.0)
        if exact:  # a comparison or an argmax may fall either way at a tie
            ties = max((np.count_nonzero(other != want) for other in others), default=0)
            wrong = np.count_nonzero(~same)
            return Error(int(wrong) if wrong > _MARGIN * ties else 0, float(size))
        moved = np.max([_finite(np.abs(other - want)) for other in [want, *others]], axis=0)
        bound = allowed * (sizes + _typical(sizes)) + _MARGIN * (moved + _typical(moved))
        right_too = same | (differences <= bound + SMALLEST_NORMAL)
        for other in others:
            right_too |= _equal(got, other)
        return Error(int(np.count_nonzero(~right_too)), float(size))


def alike(first: Value, second: Value, right: Value) -> bool:
    """Whether two wrong results are far nearer to each other than to the right one."""
    apart, off = measure(first, second), measure(right, second)
    return bool(apart and off and (not apart.wrong or apart.size <= off.size * _FAR_NEARER))


def jitter(value: Value, seed: int) -> Value:
    """A tensor of floats, with each moved by about its type's tolerance."""
    if value is NULL or value.scalar or not dtypes.is_float(value.dtype):
        return value
    steps = np.random.default_rng(seed).standard_normal(value.array.shape, np.float32)
    with np.errstate(all="ignore"):
        moved = wide(value.array).reshape(steps.shape) * (1 + tolerance_of(value.dtype) * steps)
        return Value(np.asarray(moved).astype(value.array.dtype), value.dtype)


def blur(value: Value, seed: int) -> Value:
    """A tensor of floats, with each moved by a few roundings of its median element.

    Two ways to compute a sum that cancels differ by that much, however small the sum is.
    """
    if value is NULL or value.scalar or not dtypes.is_float(value.dtype):
        return value
    signs = np.random.default_rng(seed).choice([-1, 1], value.array.shape)
    with np.errstate(all="ignore"):
        elements = wide(value.array).reshape(signs.shape)
        sizes = np.atleast_1d(_finite(np.abs(elements)))
        rounding = float(np.spacing(np.ones((), value.array.dtype).real))
        step = min(_ROUNDINGS * rounding, tolerance_of(value.dtype)) * _typical(sizes, 0.5)
        if not ((sizes > 0) & (sizes <= step)).any():  # then its zeros are meant, as a mask's are
            signs = signs * (elements != 0)
        return Value(np.asarray(elements + step * signs).astype(value.array.dtype), value.dtype)


def _equal(first: Array, second: Array) -> Array:
    return np.asarray((first == second) | (np.isnan(first) & np.isnan(second)))


def _finite(sizes: Array) -> Array:
    return np.where(np.isfinite(sizes), sizes, 0)


def _typical(sizes: Array, quantile: float = 0.25) -> float:
    """By default the lower quartile, since half of a masked tensor may be huge."""
    positive = sizes[sizes > 0]
    return float(np.quantile(positive, quantile)) if positive.size else 0.0
