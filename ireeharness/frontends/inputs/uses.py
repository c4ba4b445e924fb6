"""Follows a function's arguments through its ops, to find what they need. Runs in a child."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from iree.compiler import ir

from ireeharness.frontends.inputs import roles, types
from ireeharness.frontends.inputs.needs import Declaration, Need, Symbol
from ireeharness.workload import dtypes
from ireeharness.workload.spec import Argument

_FUNCTIONS, _CALLS = ("func.func", "util.func"), ("func.call", "util.call")
_LINEAR = re.compile(r"s(\d+)(?: \* (\d+))?(?: ([+-]) (\d+))?")
_SIZES_KEPT = 4


def declare(program: Path, function: str) -> Declaration | None:
    """`None` if the program cannot be read, lacks the function, or takes what cannot be made."""
    with ir.Context():
        try:
            module = ir.Module.parse(program.read_bytes().removeprefix(b"\xef\xbb\xbf"))
        except ir.MLIRError:
            return None
        functions = {_symbol(op): op for op in _functions(module.operation)}
        public = [name for name, op in functions.items() if _is_public(op)]
        name = function.removeprefix("@") or (public[0] if len(public) == 1 else "main")
        if name not in public and (name := name.partition(".")[2]) not in public:
            return None
        attributes = functions[name].attributes
        if "iree.reflection" in attributes and "iree.benchmark" in attributes["iree.reflection"]:
            return None  # its one argument is a count of rounds, which has a default
        kind = attributes["function_type"].value
        read = [types.read(str(type_), f"input{n}") for n, type_ in enumerate(kind.inputs)]
        if len(arguments := list(filter(None, read))) != len(read):
            return None
        declaration = Declaration(name, arguments, [Need() for _ in arguments])
        results = (types.read(str(result)) for result in kind.results)
        declaration.results = [result and result.dims for result in results]
        _Flow(declaration, functions).follow()
        return declaration


class _Taint(NamedTuple):
    """Sets of arguments, as bit masks."""

    unchanged: int = 0
    """Those whose elements a value holds as they are."""
    derived: int = 0

    @property
    def computed(self) -> "_Taint":
        return _Taint(0, self.unchanged | self.derived)


def _union(taints: Iterable[_Taint]) -> _Taint:
    unchanged = derived = 0
    for taint in taints:
        unchanged, derived = unchanged | taint.unchanged, derived | taint.derived
    return _Taint(unchanged, derived)


class _Flow:
    def __init__(self, declaration: Declaration, functions: dict[str, Any]) -> None:
        self._declaration, self._functions = declaration, functions
        self._inputs = list(functions[declaration.function].regions[0].blocks[0].arguments)
        self._taints: dict[Any, _Taint] = {}
        self._entered: set[str] = set()
        self._sizes = Counter[int]()
        self._masks = 0

    def follow(self) -> None:
        declaration = self._declaration
        self._call(declaration.function, [_Taint(1 << n) for n in range(len(self._inputs))])
        for argument, need in self._among(self._masks):
            need.is_mask = argument.dtype in ("i32", "i64", "ui32", "ui64")
        declaration.static_sizes = [size for size, _ in self._sizes.most_common(_SIZES_KEPT)]

    def _call(self, name: str, given: Sequence[_Taint]) -> list[_Taint]:
        if name in self._entered or name not in self._functions:
            return []
        self._entered.add(name)
        returned = self._region(self._functions[name].regions[0], given)
        self._entered.remove(name)
        return returned

    def _region(self, region: Any, given: Sequence[_Taint]) -> list[_Taint]:
        """What its last block yields. Arguments beyond `given` may depend on any of those."""
        last, anything = list[_Taint](), _union(given).computed
        for number, block in enumerate(region.blocks):
            for index, argument in enumerate(block.arguments):
                matched = not number and index < len(given)
                self._taints[argument] = given[index] if matched else anything
            for view in block.operations:
                last = [self._taints.get(operand, _Taint()) for operand in view.operands]
                self._visit(view.operation, last)
        return last

    def _visit(self, op: Any, operands: Sequence[_Taint]) -> None:
        name, data = roles.name_of(op), list[_Taint]()
        self._note_sizes(op, name)
        for position, taint in enumerate(operands):
            is_used = any(taint) and name not in roles.ENDS and name not in _CALLS
            role = roles.role_of(op, name, position) if is_used and op.results else None
            if role is not None:
                self._require(role, taint, op, name, op.operands[position])
            ends = name in roles.ENDS or isinstance(role, roles.Index | roles.Shape)
            data.append(_Taint() if ends else taint)
        rest, results = _union(data), list[_Taint]()
        if name in _CALLS:
            results = self._call(op.attributes["callee"].value, data)
        elif op.regions and name.startswith("linalg."):  # the body takes the operands' elements
            results = self._region(op.regions[0], data)
        elif op.regions:
            for _ in range(2):  # the second time, with what a loop carries over
                inner = [self._region(region, [rest.computed]) for region in op.regions]
                rest = _union([rest, *(taint for yielded in inner for taint in yielded)])
        for index, result in enumerate(op.results):
            taint = rest if name in roles.MOVES else rest.computed
            taint = self._taints[result] = results[index] if index < len(results) else taint
            read = types.read(str(result.type)) if any(taint) else None
            if read and (read.dtype == "i1" or dtypes.is_float(read.dtype)):
                self._masks |= taint.computed.derived

    def _require(
        self,
        role: roles.Index | roles.Shape | roles.Above,
        taint: _Taint,
        op: Any,
        name: str,
        operand: Any,
    ) -> None:
        if isinstance(role, roles.Above):
            for _, need in self._among(taint.unchanged):
                need.above = max(role.bound, need.above or 0)
            read = types.read(str(operand.type))
            if read and not dtypes.is_float(read.dtype):  # a computed divisor may be zero
                for _, need in self._among(taint.derived):
                    need.unbounded = need.unbounded or name
            return
        if isinstance(role, roles.Shape):
            for argument, need in self._among(taint.computed.derived):
                size = math.prod(size if isinstance(size, int) else -1 for size in argument.dims)
                if operand in self._inputs and role.exactly and len(role.exactly) == size:
                    need.exactly = role.exactly
                if need.exactly != role.exactly or role.exactly is None:
                    need.shapes = need.shapes or name
            return
        for _, need in self._among(taint.computed.derived):
            need.unique, need.ascending = (
                need.unique or role.unique,
                need.ascending or role.ascending,
            )
            if role.below:
                need.below = min(role.below, need.below or role.below)
        for _, need in self._among(taint.derived if role.below else taint.computed.derived):
            need.unbounded = need.unbounded or name

    def _among(self, mask: int) -> Iterator[tuple[Argument, Need]]:
        pairs = zip(self._declaration.arguments, self._declaration.needs, strict=True)
        return (pair for number, pair in enumerate(pairs) if mask >> number & 1)

    def _note_sizes(self, op: Any, name: str) -> None:
        """Of an op that takes an argument itself: what it says of the dynamic dimensions."""
        if not any(operand in self._inputs for operand in op.operands):
            return
        shapes = [roles.dims_of(operand) for operand in op.operands]
        self._sizes.update(s for dims in shapes for s in dims if isinstance(s, int) and s > 1)
        if name == "torch.bind_symbolic_shape":
            self._bind_symbols(op)
        loops: dict[str, list[tuple[Any, int, int | str]]] = {}
        for operand, dims, axes in zip(
            op.operands, shapes, _loops_of(op, name, shapes), strict=False
        ):
            for axis, (loop, size) in enumerate(zip(axes, dims, strict=False)):
                loops.setdefault(loop, []).append((operand, axis, size))
        for loop, members in loops.items():
            static = [size for *_, size in members if isinstance(size, int)]
            for operand, axis, size in members:
                if static and size == "?" and operand in self._inputs and loop.isalnum():
                    self._declaration.tied[self._inputs.index(operand), axis] = static[0]

    def _bind_symbols(self, op: Any) -> None:
        tensor, *symbols = op.operands
        for axis, text in enumerate(_results_of(op.attributes["shape_expressions"])):
            if tensor in self._inputs and (linear := _LINEAR.fullmatch(text)):
                known = symbols[int(linear[1])].owner.attributes
                self._declaration.symbols[self._inputs.index(tensor), axis] = Symbol(
                    known["symbol_name"].value,
                    int(known["min_val"].value),
                    int(known["max_val"].value),
                    int(linear[2] or 1),
                    int(f"{linear[3]}{linear[4]}") if linear[3] else 0,
                )


def _loops_of(op: Any, name: str, shapes: Sequence[roles.Dims]) -> list[list[str]]:
    """For each operand, the loop that runs along each of its axes."""
    if "indexing_maps" in op.attributes:
        return [_results_of(affine_map) for affine_map in op.attributes["indexing_maps"]]
    if re.search(r"(?i)\.(batch_)?(mat_?mul|b?mm|dot)$", name) and len(shapes[1]) > 1:
        return [[*"-" * (len(shapes[0]) - 1), "k"], [*"-" * (len(shapes[1]) - 2), "k", "-"]]
    return []


def _results_of(affine_map: Any) -> list[str]:
    return [str(result) for result in affine_map.value.results]


def _functions(module: Any) -> Iterator[Any]:
    for view in module.regions[0].blocks[0].operations:
        if (op := view.operation).name == "builtin.module":
            yield from _functions(op)
        elif op.name in _FUNCTIONS and len(op.regions[0].blocks):
            yield op


def _symbol(op: Any) -> str:
    return str(op.attributes["sym_name"].value)


def _is_public(op: Any) -> bool:
    attributes = op.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public"
