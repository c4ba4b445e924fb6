"""The ops that add many terms up, whose order and accumulator ONNX leaves to the compiler."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ireeharness.reference.onnx_child.engines import floats
from ireeharness.reference.onnx_child.graph import Node
from ireeharness.reference.onnx_child.kernels import Data
from ireeharness.workload import Array

_PRODUCTS = {"MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum"}
_MEANS = {"ReduceMean", "GlobalAveragePool"}
_OF_ONE_SIGN = {"ReduceL1", "ReduceL2", "ReduceSumSquare"}
_REDUCTIONS = {"ReduceSum", *_MEANS, *_OF_ONE_SIGN}
SUMMING = {*_PRODUCTS, *_REDUCTIONS, "CumSum"}

# Multiplications, for one node. NumPy does them in about a second.
_MOST_WORK = 1 << 28


def error_scale(
    node: Node, operands: Sequence[Data], result: Array, rerun: Callable[[Sequence[Data]], Data]
) -> Array:
    """The typical error of each of its sums, in units of one rounding.

    Each addition rounds a partial sum. Those grow towards the result, and stray from that path by
    the root of the terms' squares, which `rerun` gives from the squared operands.
    """
    terms = _terms(node, operands, result)
    squares = 0.0
    if node.op not in _OF_ONE_SIGN:
        squares = np.abs(rerun([floats(data, np.square) for data in operands]))
        squares = squares / terms if node.op in _MEANS else squares
    return np.asarray(np.sqrt(terms * (np.square(result, dtype=np.float64) + squares)) / 4)


def term_by_term(node: Node, operands: Sequence[Data], backwards: bool) -> Array | None:
    """Its result in the operands' type, in any shape. `None` for the ops that this cannot do."""
    step = -1 if backwards else 1
    if node.op == "MatMul":
        return _product(operands[0], operands[1], step)
    if node.op == "Gemm" and operands[0].ndim == operands[1].ndim == 2:
        left, right = (
            x.T if node.get(f"trans{n}") else x for x, n in zip(operands, "AB", strict=False)
        )
        bias = operands[2] if len(operands) > 2 and operands[2] is not None else 0
        total = _product(left, right, step)
        return None if total is None else total * node.get("alpha", 1) + bias * node.get("beta", 1)
    if node.op == "CumSum" and not (node.get("exclusive") or node.get("reverse")):
        return np.asarray(np.add.accumulate(operands[0], operands[1].item()))
    if node.op not in _REDUCTIONS or not operands[0].size:
        return None
    data, axes = operands[0], _axes(node, operands)
    rows = np.moveaxis(data, axes, range(len(axes)))
    rows = rows.reshape(math.prod(rows.shape[: len(axes)]), -1)[::step]
    if node.op in _OF_ONE_SIGN:
        rows = np.abs(rows) if node.op == "ReduceL1" else rows * rows
    total = np.add.accumulate(rows)[-1].astype(np.float64)
    if node.op == "ReduceL2":
        return np.asarray(np.sqrt(total))
    return np.asarray(total / len(rows) if node.op in _MEANS else total)


def _product(left: Array, right: Array, step: int) -> Array | None:
    left, right = np.atleast_2d(left), right[:, None] if right.ndim == 1 else right
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    total = np.zeros((*batch, left.shape[-2], right.shape[-1]), left.dtype)
    if total.size * left.shape[-1] > _MOST_WORK:
        return None
    for index in range(left.shape[-1])[::step]:
        total += left[..., index, None] * right[..., None, index, :]
    return total


def _axes(node: Node, operands: Sequence[Data]) -> list[int]:
    every = list(range(operands[0].ndim))
    if node.op == "GlobalAveragePool":
        return every[2:]
    given: Any = operands[1] if len(operands) > 1 and operands[1] is not None else None
    axes = [every[axis] for axis in (node.get("axes", []) if given is None else given.ravel())]
    return sorted(set(axes)) if axes or node.get("noop_with_empty_axes") else every


def _terms(node: Node, operands: Sequence[Data], result: Array) -> float:
    first, count = operands[0], max(result.size, 1)
    if node.op == "MatMul":
        return int(first.shape[-1])
    if node.op == "Gemm":
        return int(first.shape[0 if node.get("transA") else -1])
    if node.op in ("Conv", "ConvTranspose"):
        return float(operands[1].size / max(result.shape[1], 1))
    if node.op == "CumSum":
        return int(first.shape[operands[1].item()])
    if node.op == "Einsum":
        given, arrow, kept = node.get("equation").decode().replace(" ", "").partition("->")
        sizes = dict[str, int]()
        for letters, data in zip(given.split(","), operands, strict=True):
            head, _, tail = letters.partition("...")
            sizes.update(zip(head, data.shape, strict=False))
            sizes.update(zip(tail[::-1], data.shape[::-1], strict=False))
        summed = (x for x in sizes if (x not in kept if arrow else given.count(x) > 1))
        return int(math.prod(sizes[letter] for letter in summed))
    return float(max(first.size / count, 1))
