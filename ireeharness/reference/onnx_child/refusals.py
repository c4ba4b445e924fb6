"""Tells by experiment whether onnxruntime refuses a node for what the model was given."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ireeharness.reference.onnx_child import engines
from ireeharness.reference.onnx_child.graph import Node
from ireeharness.reference.onnx_child.held import Held, Origin
from ireeharness.reference.onnx_child.kernels import Data, Refusal, Unable


def is_of_the_inputs(
    node: Node, operands: Sequence[Held], refusal: Refusal, is_dynamic: bool
) -> bool:
    """If no inputs would do, it is a lack of onnxruntime's, and says nothing about these.

    Other sizes cannot be tried on one node. So where the inputs may decide a size, it is enough
    that onnx.reference fails too.
    """
    for neutral in _neutral(operands):
        with suppress(Refusal, Unable):
            engines.on_runtime(node, neutral)
            return True
    sizes = [
        held for held in operands[1:] if Origin.INPUT in held.origin and held.dtype == np.int64
    ]
    if not (sizes or (is_dynamic and engines.BAD_VALUES.search(str(refusal)))):
        return False
    try:
        engines.on_evaluator(node, [held.data for held in operands])
    except Unable:
        return True
    return False


def _neutral(operands: Sequence[Held]) -> Iterator[list[Data]]:
    for fill in (np.zeros_like, np.ones_like):
        yield [
            engines.arrays(held.data, fill) if Origin.INPUT in held.origin else held.data
            for held in operands
        ]
