"""Tells by experiment whether an operator failed because of what the program was given."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from ireeharness.reference.torch_child import arrays
from ireeharness.reference.torch_child.arrays import Tensor
from ireeharness.reference.torch_child.aten import FAILURES, Operation
from ireeharness.reference.torch_child.program import Type

_MOST_ELEMENTS = 1 << 26


def other_inputs_would_do(
    operation: Operation, types: Sequence[Type], from_inputs: Sequence[bool]
) -> bool:
    """Whether it runs once the operands that depend on the inputs have other values or sizes.

    If it never does, PyTorch cannot run this op, and that says nothing about the inputs.
    """
    if not any(from_inputs):
        return False
    operands = list(zip(operation.arguments.items(), types, from_inputs, strict=True))
    for size, fill in itertools.product(_sizes(operation), (0, 1, None)):
        try:
            arguments = {
                name: _other(value, kind, size, fill) if varies else value
                for (name, value), kind, varies in operands
            }
            replace(operation, arguments=arguments).run()
        except FAILURES:
            continue
        return True
    return False


def neutral(like: Tensor, fill: int | None, shape: Sequence[int] | None = None) -> Tensor:
    """A tensor full of `fill`. `None` stands for identity matrices, which can be inverted."""
    shape = like.shape if shape is None else shape
    if fill is None and len(shape) > 1:
        return torch.eye(*shape[-2:]).to(like.dtype).expand(shape).contiguous()
    return torch.full(shape, 1 if fill is None else fill).to(like.dtype)


def _sizes(operation: Operation) -> Iterator[int | None]:
    """What to try for the dynamic dimensions. `None` leaves them as they are."""
    yield None
    lists = [value for value in operation.arguments.values() if isinstance(value, list)]
    products = [math.prod(n for n in sizes if isinstance(n, int) and n > 0) for sizes in lists]
    numbers = [n + 1 for n in operation.arguments.values() if type(n) is int and n > 0]
    seen = [size for t in arrays.tensors_in(dict(operation.arguments)) for size in t.shape]
    yield from dict.fromkeys([1, *seen, *products, *numbers, 64])


def _other(value: Any, kind: Type | None, size: int | None, fill: int | None) -> Any:
    if isinstance(value, list):
        return [_other(item, None, size, fill) for item in value]
    if type(value) is int:
        return (fill or 0) if size is None else size
    if not isinstance(value, torch.Tensor):
        return True if isinstance(value, bool) else value
    declared = kind.shape if kind and kind.shape is not None else [None] * value.dim()
    pairs = zip(declared, value.shape, strict=True)
    shape = [actual if size is None or fixed is not None else size for fixed, actual in pairs]
    fits = math.prod(shape) <= _MOST_ELEMENTS
    return neutral(value, fill, shape if fits else None)
