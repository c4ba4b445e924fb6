"""A value in a running graph, with what it depends on."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

from ireeharness.reference.onnx_child.kernels import Data, Dtype


class Origin(enum.Flag):
    INPUT = enum.auto()
    RANDOM = enum.auto()
    RANDOM_SHAPE = enum.auto()
    """Even its shape depends on a random op."""


class Held(NamedTuple):
    data: Data
    dtype: Dtype | None
    """The element type that the program gives it. `data` may be wider."""
    origin: Origin = Origin(0)


def origin_of(values: Iterable[Held]) -> Origin:
    origin = Origin(0)
    for value in values:
        origin |= value.origin
    return origin
