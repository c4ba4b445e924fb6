"""Plays a workload's calls op by op, keeping the modules' globals between them."""

import enum
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from ireeharness.errors import CannotTest, InputRefused
from ireeharness.reference import tensors
from ireeharness.reference.job import Arrays, Job, play
from ireeharness.reference.torch_child import arrays, aten, literals, plumbing, refusals, symbols
from ireeharness.reference.torch_child.arithmetic import Arithmetic
from ireeharness.reference.torch_child.program import Block, Op, Program, Type, Variable, read_type
from ireeharness.workload import Call, ResultOf, Value
from ireeharness.workload.spec import Intermediate

NEXT_STEP = "Give inputs that the program is meant for."

_NUMBERS: dict[str, Callable[[Any], Any]] = {
    "!torch.int": int,
    "!torch.float": float,
    "!torch.bool": bool,
}
_CONSTANTS = (
    *("torch.vtensor.literal", "torch.tensor.literal", "arith.constant"),
    *("util.unfoldable_constant", "flow.tensor.constant", "flow.tensor.dynamic_constant"),
)
# These look at a tensor's shape or type, and not at its elements.
_SHAPE_ONLY = (
    *("size", "sym_size", "dim", "numel", "sym_numel", "dtype", "device", "shape_as_tensor"),
    *("zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones", "new_full"),
)


class Origin(enum.Flag):
    """What a value depends on."""

    CONSTANTS = 0
    INPUTS = enum.auto()
    CHANCE = enum.auto()


class Held(NamedTuple):
    value: Any
    origin: Origin = Origin.CONSTANTS


@dataclass
class Outcome:
    results: dict[int, Arrays] = field(default_factory=dict)
    random: set[tuple[int, int]] = field(default_factory=set)
    """The call and index of each result that depends on a random op."""
    scalars: set[tuple[int, int]] = field(default_factory=set)
    """Those of each that is a number, rather than a tensor."""


class Machine:
    def __init__(self, job: Job, programs: Sequence[Program], arithmetic: Arithmetic) -> None:
        self._job, self._programs, self._arithmetic = job, programs, arithmetic
        self._program = programs[-1]
        self._globals: dict[Op, Held] = {}
        self._literals: dict[Op, Any] = {}
        self._outcome = Outcome()
        self._branch = Origin.CONSTANTS
        """What it depends on that the current op runs at all."""
        self._written = Origin.CONSTANTS
        """What anything depends on that has been written into a mutable tensor or list."""
        self._shapes = Origin.CONSTANTS
        """Has `CHANCE` once a random op has decided some tensor's shape."""
        self._loops = 0
        self._traced_call: int | None = None
        self._tracing = False
        self._traced: list[Intermediate] = []
        self._checked: list[Intermediate] = []

    def run(self) -> Outcome:
        for program in self._programs:
            self._program = program
            for initializer in program.initializers:
                self._enter(initializer, [])
        self._outcome.results = play(self._job.calls, self._invoke, self._job.stop_below)
        return self._outcome

    def trace(self) -> list[Intermediate]:
        """Each tensor that the last call computes, and then the operands of its checks."""
        self._traced_call = len(self._job.calls) - 1
        self.run()
        return self._traced + self._checked

    def _invoke(self, index: int, call: Call, inputs: Arrays) -> Arrays:
        self._program, function = self._find(call.function)
        self._tracing = index == self._traced_call
        body = self._body(function)
        if len(inputs) != len(body.arguments):
            raise CannotTest(f"The function takes {len(body.arguments)} inputs, not {len(inputs)}")
        arguments = []
        for given, array, argument in zip(call.inputs, inputs, body.arguments, strict=True):
            chance = (
                isinstance(given, ResultOf) and (given.call, given.index) in self._outcome.random
            )
            origin = Origin.INPUTS | Origin.CHANCE if chance else Origin.INPUTS
            arguments.append(Held(self._argument(array, argument.type), origin))
        results = []
        for number, (value, origin) in enumerate(self._enter(function, arguments)):
            if Origin.CHANCE in origin:
                self._outcome.random.add((index, number))
            if isinstance(value, int | float):
                self._outcome.scalars.add((index, number))
            elif not isinstance(value, torch.Tensor):
                raise CannotTest(f"Result {number} is neither a tensor nor a number")
            results.append(_as_array(value))
        return results

    def _find(self, name: str) -> tuple[Program, Op]:
        main, name = self._programs[-1], name.removeprefix("@")
        name = name or (main.public[0] if len(main.public) == 1 else "main")
        if name in main.functions and main.functions[name].blocks:
            return main, main.functions[name]
        module, _, function = name.partition(".")
        for program in reversed(self._programs):
            if program.name == module and function in program.public:
                return program, program.functions[function]
        raise CannotTest(f"The program has no function {name}")

    def _argument(self, array: Any, kind: Type) -> Any:
        if not kind.is_tensor:
            return _NUMBERS.get(kind.text, lambda number: number)(array.item())
        if kind.dtype is None or not kind.admits(array.shape):
            raise CannotTest(f"PyTorch cannot take that input as a {kind.text}")
        tensor = arrays.to_tensor(tensors.as_type(array, arrays.numpy_type(kind.dtype)))
        return self._stored(tensor, kind.dtype)

    def _stored(self, value: Any, dtype: arrays.DType | None = None) -> Any:
        """A tensor from outside, rounded to the type that IREE keeps it in."""
        if not isinstance(value, torch.Tensor):
            return value
        dtype = dtype or value.dtype
        return self._arithmetic.hold(value.to(self._arithmetic.declared(dtype)), dtype)

    def _body(self, function: Op) -> Block:
        if len(function.blocks) != 1:
            raise CannotTest(f"PyTorch cannot run the branches of a {function.name}")
        return function.blocks[0]

    def _enter(self, function: Op, arguments: Sequence[Held]) -> list[Held]:
        return self._block(self._body(function), arguments, {})

    def _block(
        self, block: Block, arguments: Sequence[Held], scope: dict[Variable, Held]
    ) -> list[Held]:
        """What its terminator is given."""
        scope.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops[:-1]:
            results = self._op(op, self._operands(op, scope), scope)
            if len(results) != len(op.results):
                raise CannotTest(f"PyTorch cannot run {op.name}: it gives other results")
            for variable, (value, origin) in zip(op.results, results, strict=True):
                scope[variable] = Held(self._typed(op, value, variable.type), origin)
                self._note(op, scope[variable].value, variable.type)
            for variable in block.last_needed_by.get(op, ()):
                del scope[variable]  # or a large model would keep every tensor to the end
        return self._operands(block.ops[-1], scope)

    def _operands(self, op: Op, scope: dict[Variable, Held]) -> list[Held]:
        return [
            Held(scope[v].value, scope[v].origin | self._written) if v.type.is_mutable else scope[v]
            for v in op.operands
        ]

    def _typed(self, op: Op, value: Any, kind: Type) -> Any:
        if kind.text in _NUMBERS and isinstance(value, int | float):
            return _NUMBERS[kind.text](value)
        if not (kind.is_tensor and isinstance(value, torch.Tensor)):
            return value
        if not kind.admits(tuple(value.shape)):
            raise CannotTest(
                f"PyTorch gives {op.name} the shape {list(value.shape)}, "
                f"where the program declares {kind.text}"
            )
        return self._arithmetic.hold(value, kind.dtype or value.dtype)

    def _note(self, op: Op, value: Any, kind: Type) -> None:
        computed = op.name.startswith("torch.") and op.name not in (*_CONSTANTS, *plumbing.CASTS)
        if (
            self._tracing
            and not self._loops
            and computed
            and kind.is_tensor
            and not value.is_quantized
        ):
            self._traced.append(Intermediate(op.name, op.source, Value.of(_as_array(value))))

    def _op(self, op: Op, operands: list[Held], scope: dict[Variable, Held]) -> list[Held]:
        origin = Origin.CONSTANTS
        for operand in operands:
            origin |= operand.origin
        match op.name:
            case "func.call" | "util.call":
                return self._call(op, operands)
            case "torch.prim.If":
                taken = op.blocks[0 if operands[0].value else 1]
                return self._conditionally(taken, [], scope, origin)
            case "torch.prim.Loop":
                return self._loop(op, operands, scope)
            case "util.global.load" | "ml_program.global_load" | "ml_program.global_load_const":
                return [self._load(self._global(op))]
            case "util.global.store" | "ml_program.global_store":
                self._globals[self._global(op)] = Held(operands[0].value, origin | self._branch)
                return []
        values = [operand.value for operand in operands]
        results = plumbing.results(op.name, values)
        if results is None and (results := self._structural(op, values, origin)) is None:
            return self._operator(op, operands, origin)
        return [Held(result, origin) for result in results]

    def _structural(self, op: Op, values: list[Any], origin: Origin) -> list[Any] | None:
        """The results of a constant, a write or an assertion, or else `None`."""
        match op.name:
            case name if name in _CONSTANTS or name.startswith("torch.constant."):
                value = self._stored(self._literal(op, op.attributes["value"]))
                return [value.clone() if op.results[0].type.is_mutable else value]
            case "torch.overwrite.tensor.contents":
                self._write(values[1], values[0], origin)
            case "torch.aten.append.t":
                self._write(values[0], [*values[0], values[1]], origin)
                return [values[0]]
            case "torch.symbolic_int":
                least, most = (op.attributes[name].value for name in ("min_val", "max_val"))
                return [symbols.Symbol(least, most)]
            case "torch.bind_symbolic_shape":
                expressions = op.attributes["shape_expressions"].value.results
                if broken := symbols.bind(values[0].shape, expressions, values[1:]):
                    raise self._refusal(op, broken, origin)
            case "torch.runtime.assert" | "cf.assert":
                if not values[0]:
                    message = op.attributes.get("message") or op.attributes["msg"]
                    raise self._refusal(op, message.value, origin)
            case "torch.prim.RaiseException":
                raise self._refusal(op, values[0], self._branch)
            case name if name.startswith("check."):
                self._check(op, values)
            case _:
                return None
        return []

    def _operator(self, op: Op, operands: list[Held], origin: Origin) -> list[Held]:
        if not op.name.startswith("torch.") or not (overload := aten.find(op.name)):
            raise CannotTest(f"PyTorch cannot run {op.name}")
        declared = self._arithmetic.declared
        try:
            arguments = aten.bind(overload, [o.value for o in operands], self._arithmetic.held_as)
        except TypeError as error:
            raise CannotTest(f"PyTorch cannot run {op.name}: {error}") from error
        first = declared(op.operands[0].type.dtype) if operands else None
        dtypes = [declared(result.type.dtype) for result in op.results]
        operation = aten.Operation(overload, arguments, dtypes, first)
        # Dropout and attention have this tag even where they draw nothing, so watch the generator.
        may_draw = torch.Tag.nondeterministic_seeded in overload.tags or "prims" in op.name
        before = torch.get_rng_state() if may_draw else None
        try:
            results = self._arithmetic.run(operation)
        except aten.FAILURES as error:
            from_inputs = [Origin.INPUTS in operand.origin for operand in operands]
            types = [operand.type for operand in op.operands]
            theirs = refusals.other_inputs_would_do(operation, types, from_inputs)
            raise self._refusal(op, error, origin if theirs else Origin.CONSTANTS) from error
        if operation.name in _SHAPE_ONLY:
            origin = _without_elements(operands) | self._shapes
        if before is not None and not torch.equal(before, torch.get_rng_state()):
            origin |= Origin.CHANCE
        if torch.Tag.dynamic_output_shape in overload.tags:
            self._shapes |= origin & Origin.CHANCE
        if operands and op.operands[0].type.is_mutable and overload._schema.arguments[0].is_write:
            results[0] = self._write(operands[0].value, results[0], origin)
        return [Held(result, origin) for result in results]

    def _refusal(self, op: Op, reason: object, origin: Origin) -> CannotTest:
        reason = str(reason).strip().partition("\n")[0][:300]
        if origin != Origin.INPUTS:
            return CannotTest(f"PyTorch cannot run {op.name}: {reason}")
        source = op.source and re.sub(r"^-(?=:)", lambda _: str(self._program.path), op.source)
        return InputRefused(
            f"PyTorch refuses these inputs at {op.name}: {reason}", NEXT_STEP, source
        )

    def _write(self, target: Any, contents: Any, origin: Origin) -> Any:
        self._written |= origin | self._branch
        if isinstance(target, list):
            target[:] = contents
        elif target.shape == contents.shape:
            target.copy_(contents)
        else:
            target.set_(contents)
        return target

    def _call(self, op: Op, operands: list[Held]) -> list[Held]:
        name, caller = op.attributes["callee"].value, self._program
        function = caller.functions.get(name)
        if function is None or not function.blocks:
            self._program, function = self._find(name)
        results = self._enter(function, operands)
        self._program = caller
        return results

    def _conditionally(
        self, block: Block, arguments: list[Held], scope: dict[Variable, Held], condition: Origin
    ) -> list[Held]:
        outer = self._branch
        self._branch |= condition
        results = self._block(block, arguments, scope)
        self._branch = outer
        return [Held(value, origin | condition) for value, origin in results]

    def _loop(self, op: Op, operands: list[Held], scope: dict[Variable, Held]) -> list[Held]:
        trips, goes_on, *carried = operands
        self._loops += 1
        for trip in range(trips.value):
            if not goes_on.value:
                break
            condition = trips.origin | goes_on.origin
            arguments = [Held(trip, trips.origin), *carried]
            goes_on, *carried = self._conditionally(op.blocks[0], arguments, scope, condition)
        self._loops -= 1
        return [Held(value, origin | trips.origin | goes_on.origin) for value, origin in carried]

    def _global(self, op: Op) -> Op:
        return self._program.globals[op.attributes["global"].value]

    def _load(self, variable: Op) -> Held:
        if variable in self._globals:
            return self._globals[variable]
        first = variable.attributes.get("initial_value") or variable.attributes.get("value")
        if first is not None:
            return Held(self._stored(self._literal(variable, first)))
        kind = read_type(str(variable.attributes["type"].value))
        if not kind.is_tensor:
            return Held(0)
        return Held(self._stored(torch.zeros([n or 0 for n in kind.shape or ()], dtype=kind.dtype)))

    def _literal(self, op: Op, attribute: Any) -> Any:
        if op not in self._literals:
            self._literals[op] = literals.read(attribute, self._program, self._job.parameters)
        return self._literals[op]

    def _check(self, op: Op, values: list[Any]) -> None:
        if self._tracing:
            if "value" in op.attributes:
                values = [*values, self._literal(op, op.attributes["value"])]
            for value in (values[0], values[-1]):
                self._checked.append(Intermediate(op.name, op.source, Value.of(_as_array(value))))


def _as_array(value: Any) -> Any:
    return arrays.to_array(value) if isinstance(value, torch.Tensor) else np.array(value)


def _without_elements(operands: Sequence[Held]) -> Origin:
    """What the operands depend on, but for the first one's elements."""
    origin = operands[0].origin & Origin.INPUTS
    for operand in operands[1:]:
        origin |= operand.origin
    return origin
