"""Makes a workload of a loop's body or of a branch, with the inputs that it really gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from ireeharness.culprits.ops.outline import Edit, Type
from ireeharness.culprits.ops.watching import Runner, Seen
from ireeharness.workload import ResultOf, Results, Value, Workload, dtypes

# Each iteration's values are kept.
_MOST_ITERATIONS, _MOST_BYTES = 1024, 256 << 20
_FIRST_ITERATIONS = 16

_BRANCHES: dict[str, Callable[[int, int], int]] = {
    # From the first operand and the number of regions, the region that runs.
    **dict.fromkeys(("stablehlo.if", "scf.if", "torch.prim.If"), lambda flag, _: int(not flag)),
    "onnx.If": lambda flag, _: int(bool(flag)),  # its regions are in the order of their names
    "stablehlo.case": lambda index, count: index if 0 <= index < count else count - 1,
}


class Entered(NamedTuple):
    body: Workload
    """It has a call for each iteration, and no call needs another."""
    results: Results
    is_loop: bool


@dataclass(frozen=True)
class _Loop:
    """How an op calls its body: with `leading` values, and then those that it carries."""

    first: Sequence[Value]
    leading: Callable[[int], Sequence[Value]] = lambda _: ()
    most: int = _MOST_ITERATIONS
    says_whether: bool = False
    """Whether the body's first result says that another iteration follows."""
    body: int = 0
    test: int | None = None
    """The region that says of the carried values whether an iteration runs."""


def enter(seen: Seen, call: int, at: int, run: Runner) -> Entered | None:
    """`None` if the step is no loop or branch that we know, or if `run` cannot run it."""
    function = seen.subject.function(call)
    step = function.steps[at]
    name, cone = step.place.op, seen.cone(call, step.results)
    if name not in (*_BRANCHES, "stablehlo.while", "scf.for", "onnx.Loop", "torch.prim.Loop"):
        return None
    outside = [seen.values[call][number] for number in cone.edge]

    def of_region(region: int, inputs: Sequence[Sequence[Value | ResultOf]]) -> Workload:
        edit = Edit(function.name, cone.edge, (), cone.steps, region=region)
        return seen.workload_of(edit, ([*outside, *given] for given in inputs))

    passable = tuple(number for number in step.operands if function.types[number].dtype)
    start = run(
        seen.workload_of(Edit(function.name, cone.edge, passable, cone.steps[:-1]), [outside])
    )
    if not start:
        return None
    known = dict(zip(passable, start[0], strict=True))
    operands = [
        _typed(known[n].array, function.types[n]) if n in known else None for n in step.operands
    ]
    if name in _BRANCHES:
        if operands[0] is None:
            return None
        body = of_region(_BRANCHES[name](operands[0].array.item(), step.regions), [()])
        return Entered(body, results, False) if (results := run(body)) else None
    if not (loop := _loop(name, operands)):
        return None
    inputs, results = _iterate(loop, of_region, run)
    return Entered(of_region(loop.body, inputs), results, True) if inputs else None


def _loop(name: str, operands: Sequence[Value | None]) -> _Loop | None:
    skipped = {"stablehlo.while": 0, "scf.for": 3}.get(name, 2)
    carried = [value for value in operands[skipped:] if value]
    if len(carried) < len(operands) - skipped:
        return None
    if name == "stablehlo.while":
        return _Loop(carried, body=1, test=0)
    numbers = [value.array.item() if value else None for value in operands[:skipped]]
    if name == "scf.for":
        if not (low := operands[0]):
            return None
        indices = range(*numbers)  # type: ignore[arg-type]
        return _Loop(carried, lambda i: [_like(indices[i], low)], len(indices))
    most = 0 if numbers[1] is not None and not numbers[1] else numbers[0]
    most = _MOST_ITERATIONS if most is None else most
    if name == "torch.prim.Loop":
        return _Loop(carried, lambda i: [Value(np.array(i), "i64", scalar=True)], most, True)
    return _Loop(carried, lambda i: [Value.of(np.int64(i)), Value.of(True)], most, True)


def _iterate(
    loop: _Loop, of_region: Callable[..., Workload], run: Runner
) -> tuple[list[Sequence[Value]], Results]:
    """The inputs and the results of each iteration. They are run in ever longer chains of calls."""
    size = sum(value.array.nbytes for value in loop.first)
    most = min(loop.most, _MOST_ITERATIONS, max(1, _MOST_BYTES // max(1, size)))
    inputs, results = list[Sequence[Value]](), list[Sequence[Value]]()
    carried, places = loop.first, range(loop.says_whether, loop.says_whether + len(loop.first))
    while (done := len(inputs)) < most:
        count = min(most - done, max(_FIRST_ITERATIONS, 3 * done))
        passed = ([ResultOf(call, place) for place in places] for call in range(count - 1))
        chain = [[*loop.leading(done + i), *given] for i, given in enumerate([carried, *passed])]
        if not (ran := run(of_region(loop.body, chain))):
            break
        states = [carried]
        for call in range(count):
            pairs = zip(islice(ran[call], places.start, None), loop.first, strict=False)
            states.append([_like(value.array, first) for value, first in pairs])
        runs = [True] * count
        if loop.test is not None:
            tested = run(of_region(loop.test, states[:count])) or {}
            runs = [call in tested and tested[call][0].array.item() for call in range(count)]
        elif loop.says_whether:
            runs = [True, *(ran[call][0].array.item() for call in range(count))]
        real = next((call for call, goes_on in enumerate(runs) if not goes_on), None)
        inputs += ([*loop.leading(done + call), *states[call]] for call in range(count)[:real])
        results += (ran[call] for call in range(count)[:real])
        if real is not None:
            break
        carried = states[-1]
    return inputs, dict(enumerate(results))


def _typed(array: object, kind: Type) -> Value:
    """A reference gives a number as a tensor without dimensions."""
    assert kind.dtype is not None
    data = np.asarray(array).astype(dtypes.to_numpy(kind.dtype))
    return Value(data, kind.dtype, scalar=not kind.is_tensor)


def _like(array: object, model: Value) -> Value:
    return _typed(array, Type(model.dtype, is_tensor=not model.scalar))
