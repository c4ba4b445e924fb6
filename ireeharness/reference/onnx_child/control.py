"""The ops that have graphs inside them. They are unrolled here, so that each inner node is seen."""

import itertools
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ireeharness.reference.onnx_child.graph import CALL, Graph, Node
from ireeharness.reference.onnx_child.held import Held, Origin, origin_of
from ireeharness.reference.onnx_child.kernels import Refusal, Unable

# Before it, Scan had a batch dimension and a length for each sequence.
_MODERN_SCAN = 9


class RunBody(Protocol):
    def __call__(self, body: Graph, inputs: Sequence[Held], once: bool = False) -> list[Held]: ...


def run(node: Node, operands: list[Held], run_body: RunBody) -> list[Held]:
    if node.op == CALL:
        return run_body(node.bodies["body"], operands, once=True)
    if node.op == "If":
        branch = "then_branch" if _only(operands[0]) else "else_branch"
        return _steered(run_body(node.bodies[branch], [], once=True), operands[0].origin)
    if node.op == "Loop":
        return _loop(node.bodies["body"], operands, run_body)
    if node.op == "Scan" and node.opset >= _MODERN_SCAN:
        return _scan(node, operands, run_body)
    if node.op == "SequenceMap":
        return _map(node.bodies["body"], operands, run_body)
    raise Unable("it has a graph inside it")


def _loop(body: Graph, operands: list[Held], run_body: RunBody) -> list[Held]:
    trips, condition, *state = operands
    steering, rows = origin_of([trips, condition]), list[list[Held]]()
    going = _scalar(np.True_) if condition.data is None else condition
    for index in itertools.count() if trips.data is None else range(_only(trips)):
        if not _only(going):
            break
        going, *results = run_body(body, [_scalar(np.int64(index)), going, *state])
        state, steering = results[: len(state)], steering | going.origin
        rows.append(results[len(state) :])
    scanned = range(len(body.outputs) - 1 - len(state))
    stacks = [_stacked([row[i] for row in rows], 0, body, 1 + len(state) + i) for i in scanned]
    return _steered([*state, *stacks], steering)


def _scan(node: Node, operands: list[Held], run_body: RunBody) -> list[Held]:
    body, count = node.bodies["body"], len(operands) - node.get("num_scan_inputs")
    state, sequences, rows = operands[:count], [], []

    def setting(name: str, index: int) -> int:
        return int(listed[index]) if (listed := node.get(name)) else 0

    for index, scanned in enumerate(operands[count:]):
        items = np.moveaxis(scanned.data, setting("scan_input_axes", index), 0)
        items = items[::-1] if setting("scan_input_directions", index) else items
        sequences.append([scanned._replace(data=np.array(item)) for item in items])
    if len(set(map(len, sequences))) > 1:
        raise Refusal("its inputs have different lengths")
    for step in zip(*sequences, strict=True):
        results = run_body(body, [*state, *step])
        state = results[:count]
        rows.append(results[count:])
    for index in range(len(body.outputs) - count):
        column = [row[index] for row in rows][
            :: -1 if setting("scan_output_directions", index) else 1
        ]
        state.append(_stacked(column, setting("scan_output_axes", index), body, count + index))
    return _steered(state, origin_of(operands) & Origin.RANDOM_SHAPE)


def _map(body: Graph, operands: list[Held], run_body: RunBody) -> list[Held]:
    if len({len(o.data) for o in operands if isinstance(o.data, list)}) > 1:
        raise Refusal("its sequences have different lengths")
    rows = [
        run_body(
            body, [o._replace(data=o.data[i]) if isinstance(o.data, list) else o for o in operands]
        )
        for i in range(len(operands[0].data))
    ]
    columns = ([row[index] for row in rows] for index in range(len(body.outputs)))
    return [
        Held([item.data for item in column], column[0].dtype if column else None, origin_of(column))
        for column in columns
    ]


def _stacked(column: Sequence[Held], axis: int, body: Graph, output: int) -> Held:
    if not column:
        declared = body.declared.get(body.outputs[output])
        if declared is None or declared.dims is None or None in declared.dims:
            raise Unable("it never runs its body, so the shape of what it collects is unknown")
        shape: Any = (0, *declared.dims)
        return Held(np.moveaxis(np.empty(shape, declared.dtype), 0, axis), declared.dtype)
    if len({item.data.shape for item in column}) > 1:
        raise Refusal("what it collects changes its shape from one iteration to the next")
    return Held(np.stack([item.data for item in column], axis), column[0].dtype, origin_of(column))


def _steered(results: Sequence[Held], steering: Origin) -> list[Held]:
    """What decides which nodes run decides all about their results."""
    if steering & (Origin.RANDOM | Origin.RANDOM_SHAPE):
        steering |= Origin.RANDOM | Origin.RANDOM_SHAPE
    return [result._replace(origin=result.origin | steering) for result in results]


def _scalar(value: Any) -> Held:
    return Held(np.asarray(value), value.dtype)


def _only(held: Held) -> Any:
    if held.data.size != 1:
        raise Refusal(f"its condition or count has {held.data.size} elements")
    return held.data.item()
