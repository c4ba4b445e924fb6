"""Draws the elements of one input."""

import math
from typing import Literal, get_args

import numpy as np

from ireeharness.frontends.inputs.needs import Need
from ireeharness.workload import Array, dtypes

Care = Literal["varied", "zeros", "ones"]
"""What to put where a need is not known exactly."""
CARES: tuple[Care, ...] = get_args(Care)

# Small enough to be a shift of any integer, and for a few of them to be summed in 8 bits.
_INTEGERS_BELOW = 8
# A larger input repeats one element, which takes no memory.
_MOST_DRAWN = 1 << 26
_POSITIVE = 0.25, 1.0


def draw(
    shape: tuple[int, ...], dtype: str, need: Need, care: Care, random: np.random.Generator
) -> Array:
    kind = dtypes.to_numpy(dtype)
    if math.prod(shape) > _MOST_DRAWN:
        return np.broadcast_to(_elements((), dtype, need, care, random).astype(kind), shape)
    return np.asarray(_elements(shape, dtype, need, care, random), kind)


def _elements(
    shape: tuple[int, ...], dtype: str, need: Need, care: Care, random: np.random.Generator
) -> Array:
    if need.exactly is not None and len(need.exactly) == math.prod(shape):
        return np.reshape(need.exactly, shape)
    if dtype == "i1":
        return _mask(shape, random)
    is_float = dtypes.is_float(dtype)
    if care != "varied" and (need.shapes or (need.unbounded and not is_float)):
        return np.full(shape, int(care == "ones" or need.above is not None))
    if is_float:
        low, high = (-1.0, 1.0) if need.above is None else np.add(_POSITIVE, need.above)
        drawn = np.asarray(random.random(shape, np.float32))
        drawn *= high - low
        drawn += low
        return drawn + 1j * np.flip(drawn) if dtype.startswith("c") else drawn
    if need.below:
        return _indices(shape, min(need.below, np.iinfo(dtypes.to_numpy(dtype)).max), need, random)
    if need.is_mask and need.above is None:
        return _mask(shape, random)
    return np.asarray(random.integers(1, _INTEGERS_BELOW, shape))


def _indices(shape: tuple[int, ...], below: int, need: Need, random: np.random.Generator) -> Array:
    size = math.prod(shape)
    if need.unique and size <= below:
        flat = random.choice(below, size, replace=False)
    elif need.unique:  # then at least along each axis
        flat = (np.indices(shape).sum(axis=0).reshape(-1) + random.integers(below)) % below
    else:
        flat = random.integers(min(int(need.above is not None), below - 1), below, size)
    return np.reshape(np.sort(flat) if need.ascending else flat, shape)


def _mask(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Each row is ones and then zeros, with some of both: a softmax over none of it is NaN."""
    if not shape or shape[-1] < 2:
        return np.ones(shape, np.int64)
    ones = random.integers(shape[-1] // 2, shape[-1], (*shape[:-1], 1))
    return np.asarray(np.arange(shape[-1]) < ones, np.int64)
