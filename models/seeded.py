"""Random weights and inputs, made without JAX so that a new seed costs no export."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from ireeharness.errors import UsageError
from ireeharness.host import cache
from ireeharness.workload.values import Array

# The harness makes these in its own process, where no memory limit protects the machine.
_MOST_ELEMENTS = 1 << 28


def weights(shapes: Mapping[str, tuple[int, ...]], width: int, seed: int) -> Path:
    """A safetensors file: random matrices, ones for the vectors named `weight`, and zeros."""
    _check(sum(math.prod(shape) for shape in shapes.values()), "The model")

    def build(folder: Path) -> None:
        random = np.random.default_rng(seed % 2**64)
        arrays = {
            name: random.normal(0, 1 / math.sqrt(width), shape).astype(np.float32)
            if len(shape) == 2
            else np.full(shape, name.endswith("weight"), np.float32)
            for name, shape in shapes.items()
        }
        (folder / "model.safetensors").write_bytes(safetensors.numpy.save(arrays))

    key = cache.key(Path(__file__), shapes, width, seed % 2**64)
    return cache.fetch("models", key, f"Weights of seed {seed}", build) / "model.safetensors"


def normal(shape: tuple[int, ...], seed: int, what: str) -> Array:
    _check(math.prod(shape), what)
    return np.random.default_rng([1, seed % 2**64]).standard_normal(shape, np.float32)


def _check(elements: int, what: str) -> None:
    if elements > _MOST_ELEMENTS:
        raise UsageError(
            f"{what} would have {elements:,} elements, and the limit is {_MOST_ELEMENTS:,}",
            "Choose smaller sizes.",
        )
