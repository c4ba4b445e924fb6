"""What ONNX leaves open. Each is a way to run a graph whose `choice` picks one legal outcome."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from ireeharness.reference.onnx_child.arithmetic import Arithmetic, Typed, Types
from ireeharness.reference.onnx_child.engines import floats, is_float
from ireeharness.reference.onnx_child.graph import Node
from ireeharness.reference.onnx_child.kernels import Data

_ALL_SHIFTS_DEFINED = 28


class Opening(Arithmetic):
    cause: ClassVar[str]
    ops: ClassVar[tuple[str, ...]]
    choices = 2
    allows: ClassVar[Literal["anything", "one of them", "any order"]] = "anything"
    """What an element may be, if it changes with the choice."""

    def compute(self, node: Node, operands: Sequence[Typed], types: Types) -> list[Data]:
        results = super().compute(node, operands, types)
        if node.op not in self.ops:
            return results
        return self.otherwise(node, [operand.data for operand in operands], results, types)

    def otherwise(
        self, node: Node, operands: list[Data], results: list[Data], types: Types
    ) -> list[Data]:
        raise NotImplementedError

    def again(self, node: Node, operands: Sequence[Data], types: Types) -> list[Data]:
        return super().compute(node, [Typed(data, None) for data in operands], types)


class _Overflow(Opening):
    cause = "the result of a cast to an integer type that cannot hold the number"
    ops, choices = ("Cast", "CastLike"), 4

    def otherwise(
        self, node: Node, operands: list[Data], results: list[Data], types: Types
    ) -> list[Data]:
        result = results[0]
        if not is_float(operands[0].dtype) or result.dtype.kind not in "iu":
            return results
        limits, whole = np.iinfo(result.dtype), np.trunc(operands[0].astype(np.float64))
        fits = (whole >= limits.min) & (whole < float(limits.max + 1))
        other = np.array((0, 1, limits.min, limits.max)[self.choice], result.dtype)
        return [np.where(fits, result, other)]


class _Shift(Opening):
    cause = "the result of a shift by the width of the type or more"
    ops = ("BitShift",)

    def otherwise(
        self, node: Node, operands: list[Data], results: list[Data], types: Types
    ) -> list[Data]:
        if node.opset >= _ALL_SHIFTS_DEFINED:
            return results
        fits = (operands[1] >= 0) & (operands[1] < 8 * operands[0].itemsize)
        return [np.where(fits, results[0], np.array(self.choice, results[0].dtype))]


class _Duplicates(Opening):
    cause = "which update wins where a scatter has an index twice"
    ops = ("ScatterND", "ScatterElements", "Scatter")

    def otherwise(
        self, node: Node, operands: list[Data], results: list[Data], types: Types
    ) -> list[Data]:
        if not self.choice or node.get("reduction", b"none") != b"none":
            return results
        data, indices, updates = operands
        axes = tuple(range(indices.ndim - 1)) if node.op == "ScatterND" else node.get("axis", 0)
        flipped = [np.flip(part, axes).copy() for part in (indices, updates)]
        return self.again(node, [data, *flipped], types)


class _PoolTies(Opening):
    cause = "which index MaxPool gives for equal maxima"
    ops = ("MaxPool",)

    def otherwise(
        self, node: Node, operands: list[Data], results: list[Data], types: Types
    ) -> list[Data]:
        if len(results) < 2 or results[1] is None:
            return results
        flat = operands[0].ravel().astype(np.float64)
        order = np.lexsort((np.arange(flat.size) * (1 if self.choice else -1), flat))
        ranks = np.argsort(order).astype(np.float64).reshape(operands[0].shape)
        return [results[0], self.again(node, [ranks], types)[1]]


class _Unsorted(Opening):
    cause = "the order of the results of a TopK that does not sort"
    ops, allows, choices = ("TopK",), "any order", 3

    def otherwise(
        self, node: Node, operands: list[Data], results: list[Data], types: Types
    ) -> list[Data]:
        if node.get("sorted", 1):
            return results
        return [r if r is None else np.roll(r, self.choice, node.get("axis", -1)) for r in results]


class _NaNs(Opening):
    cause = "whether a maximum or a minimum passes a NaN on"
    ops = ("Max", "Min", "ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "MaxPool", "GlobalMaxPool")
    allows = "one of them"

    def otherwise(
        self, node: Node, operands: list[Data], results: list[Data], types: Types
    ) -> list[Data]:
        if not any(is_float(d.dtype) and np.isnan(d).any() for d in operands if d is not None):
            return results
        winner = -np.inf if "Min" in node.op else np.inf
        stand_in = winner if self.choice else -winner
        replaced = [
            floats(data, lambda a: np.where(np.isnan(a), a.dtype.type(stand_in), a))
            for data in operands
        ]
        first, *rest = self.again(node, replaced, types)
        if self.choice and is_float(first.dtype):
            first = np.where(first == winner, first.dtype.type(np.nan), first)
        return [first, *rest]


OPENINGS = (_Overflow, _Shift, _Duplicates, _PoolTies, _Unsorted, _NaNs)
