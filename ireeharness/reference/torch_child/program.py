"""Reads a module of MLIR, as text or bytecode, into plain objects that are quick to walk."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iree.compiler import ir

from ireeharness.errors import CannotTest
from ireeharness.reference.torch_child import arrays

_TORCH_TENSOR = re.compile(r"!torch\.(v?)tensor(?:<(?:\*|\[(.*?)\]),\s*(.+?)(?:,\s*#.*)?>)?")
_BUILTIN_TENSOR = re.compile(r"tensor<((?:[\d?]+x)*)(.+?)(?:,.*)?>")
_FRAME = re.compile(r'("(?:[^"\\]|\\.)*"):([1-9]\d*)')
_LIBRARY = re.compile(r"[/\\](?:site|dist)-packages[/\\]")
_RESOURCE = re.compile(r'^ +("(?:[^"\\]|\\.)*"|[^\s:]+): "0x([0-9A-F]*)"', re.MULTILINE)


@dataclass(frozen=True)
class Type:
    text: str
    is_tensor: bool = False
    shape: tuple[int | None, ...] | None = None
    """`None` for what is known only at run time."""
    dtype: arrays.DType | None = None
    is_mutable: bool = False

    def admits(self, shape: tuple[int, ...]) -> bool:
        if self.shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        return len(self.shape) == len(shape) and all(a in (None, b) for a, b in pairs)


@dataclass(frozen=True, eq=False)
class Variable:
    """An SSA value."""

    type: Type


@dataclass(frozen=True)
class Block:
    arguments: list[Variable]
    ops: list["Op"]
    """The last one is its terminator."""

    @functools.cached_property
    def last_needed_by(self) -> dict["Op", list[Variable]]:
        """For each op, the results of this block's ops that nothing after it uses."""
        last = {result: op for op in self.ops for result in op.results}
        last |= {used: op for op in self.ops for used in op.uses() if used in last}
        found: dict[Op, list[Variable]] = {}
        for variable, op in last.items():
            found.setdefault(op, []).append(variable)
        return found


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    """For a `torch.operator`, the name that it carries."""
    operands: list[Variable]
    results: list[Variable]
    attributes: dict[str, Any]
    blocks: list[Block]
    location: Any

    def uses(self) -> Iterator[Variable]:
        """Its operands, and those of the ops inside it."""
        yield from self.operands
        for block in self.blocks:
            for op in block.ops:
                yield from op.uses()

    @property
    def source(self) -> str | None:
        """The innermost `file:line` that is not a library's. The program's own file is `-`."""
        found = _FRAME.findall(str(self.location))
        frames = [f"{unquoted(path)}:{line}" for path, line in found]
        own = [frame for frame in frames if not _LIBRARY.search(frame)]
        return next(iter(own or frames), None)


class Program:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._module = ir.Module.parse(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
        attributes = self._module.operation.attributes
        self.name = attributes["sym_name"].value if "sym_name" in attributes else "module"
        self._variables: dict[Any, Variable] = {}
        top = self._block(self._module.body).ops
        named = {op.attributes["sym_name"].value: op for op in top if "sym_name" in op.attributes}
        self.functions = {name: op for name, op in named.items() if op.name.endswith(".func")}
        self.globals = {name: op for name, op in named.items() if op.name.endswith(".global")}
        self.initializers = [op for op in top if op.name == "util.initializer"]

    @property
    def public(self) -> list[str]:
        return [
            name
            for name, op in self.functions.items()
            if str(op.attributes.get("sym_visibility", '"public"')) == '"public"'
        ]

    def resource(self, name: str) -> bytes:
        """The data of a `dense_resource`, without the four bytes that state its alignment."""
        if name not in self._resources:
            raise CannotTest(f"{self.path.name} does not hold the data of the resource {name}")
        return self._resources[name][4:]

    @functools.cached_property
    def _resources(self) -> dict[str, bytes]:
        """MLIR's Python bindings can only print them."""
        printed = self._module.operation.get_asm().rpartition("\n{-#")[2]
        return {unquoted(m[1]): bytes.fromhex(m[2]) for m in _RESOURCE.finditer(printed)}

    def _block(self, block: Any) -> Block:
        arguments = [self._variable(argument) for argument in block.arguments]
        return Block(arguments, [self._op(view.operation) for view in block.operations])

    def _op(self, op: Any) -> Op:
        names = (item if isinstance(item, str) else item.name for item in op.attributes)
        try:
            attributes = {name: op.attributes[name] for name in names}
        except TypeError as error:  # MLIR's Python bindings have no class for complex elements
            raise CannotTest(f"PyTorch cannot read the constant of {op.name}") from error
        return Op(
            attributes["name"].value if op.name == "torch.operator" else op.name,
            [self._variable(operand) for operand in op.operands],
            [self._variable(result) for result in op.results],
            attributes,
            [self._block(block) for region in op.regions for block in region],
            op.location,
        )

    def _variable(self, value: Any) -> Variable:
        if value not in self._variables:
            self._variables[value] = Variable(read_type(str(value.type)))
        return self._variables[value]


@functools.cache
def read_type(text: str) -> Type:
    if match := _TORCH_TENSOR.fullmatch(text):
        shape = None if match[2] is None else _sizes(match[2])
        return Type(text, True, shape, arrays.element_type(match[3] or ""), not match[1])
    if match := _BUILTIN_TENSOR.fullmatch(text):
        return Type(text, True, _sizes(match[1]), arrays.element_type(match[2]))
    return Type(text, dtype=arrays.element_type(text), is_mutable=text.startswith("!torch.list"))


def unquoted(text: str) -> str:
    """A name as MLIR prints it, which is in quotes and with escapes unless it is plain."""
    if not text.startswith('"'):
        return text
    return str(ir.StringAttr(ir.Attribute.parse(text)).value_bytes.decode(errors="replace"))


def _sizes(text: str) -> tuple[int | None, ...]:
    return tuple(None if size == "?" else int(size) for size in re.findall(r"\?|\d+", text))
