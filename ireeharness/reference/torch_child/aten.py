"""Calls one of PyTorch's operators by the name that the torch dialect gives it."""

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ireeharness.reference.torch_child import arrays
from ireeharness.reference.torch_child.arrays import DType, Tensor
from ireeharness.workload.dtypes import NAMES

FAILURES = (RuntimeError, IndexError, ValueError, TypeError, AssertionError, ArithmeticError)
"""What PyTorch raises for operands that it will not take."""

CONVERSIONS = ("to", "to_copy", "convert_element_type", "type_as", "copy")
"""The values of `Operation.name` that can change an element type."""

# The dialect's own overloads, which take the same operands as these of PyTorch's.
_RENAMED = {
    "aten.index.Tensor_hacked_twin": "aten.index.Tensor",
    "aten.index_put.hacked_twin": "aten.index_put",
    "aten._unsafe_index_put.hacked_twin": "aten.index_put",
    "valsem.aten.bernoulli.float": "aten.bernoulli.p",
}
_QUANTIZED = {12: torch.qint8, 13: torch.quint8, 14: torch.qint32}
_FILES = ("from_file", "save")


@dataclass(frozen=True)
class Operation:
    """An operator with its operands, ready to run."""

    overload: Any
    arguments: Mapping[str, Any]
    """By the names in its schema."""
    dtypes: Sequence[DType | None]
    """The element types that the program gives its results."""
    operand_dtype: DType | None
    """And that of its first operand."""

    @property
    def name(self) -> str:
        """Without namespace or overload, and the same for an in-place operator as for its twin."""
        return str(self.overload._schema.name.partition("::")[2].strip("_"))

    @property
    def first(self) -> Any:
        return next(iter(self.arguments.values()), None)

    @property
    def is_uninitialized(self) -> bool:
        return self.name.startswith(("empty", "new_empty"))

    def given(self, /, **changes: Any) -> "Operation":
        return replace(self, arguments={**self.arguments, **changes})

    def with_tensors(self, change: Callable[[Tensor], Tensor]) -> "Operation":
        return replace(self, arguments=arrays.map_tensors(change, dict(self.arguments)))

    def run(self) -> list[Any]:
        """Its results. It changes no operand: an in-place operator works on a copy."""
        try:
            return self._call()
        except FAILURES as error:
            for attempt in self._equivalents():
                try:
                    return attempt._call()
                except FAILURES:
                    continue
            raise error from None

    def _equivalents(self) -> list["Operation"]:
        """The dialect has no strides, and allows element types for which a CPU has no kernel."""
        attempts = [self.with_tensors(torch.Tensor.contiguous)]
        if floats := [t for t in arrays.tensors_in(dict(self.arguments)) if t.is_floating_point()]:
            wide = torch.float64 if any(t.itemsize == 8 for t in floats) else torch.float32
            attempts.append(self.with_tensors(lambda t: t.to(wide) if t.is_floating_point() else t))
        return attempts

    def _call(self) -> list[Any]:
        schema, positional, named = self.overload._schema, [], {}
        for parameter in schema.arguments[: len(self.arguments)]:
            value = self.arguments[parameter.name]
            # The norms update their running statistics, though their schemas do not say so.
            if parameter.is_write or parameter.name.startswith("running_"):
                value = arrays.map_tensors(torch.clone, value)
            if parameter.kwarg_only:
                named[parameter.name] = value
            else:
                positional.append(value)
        results = self.overload(*positional, **named)
        if self.is_uninitialized:  # so that each run gives the same
            results.zero_()
        return [results] if len(schema.returns) == 1 else list(results or ())


@functools.cache
def find(name: str) -> Any:
    """The overload for an op such as `torch.aten.add.Tensor`, or `None`."""
    name = name.removeprefix("torch.")
    namespace, _, rest = _RENAMED.get(name, name).partition(".")
    operator, _, overload = rest.partition(".")
    # Others, such as a profiler's or a process group's, are no arithmetic, and `from_file` and
    # `save` would let a program from a bug report reach this machine's files.
    if namespace not in ("aten", "prim", "prims", "quantized_decomposed") or operator in _FILES:
        return None
    if namespace == "quantized_decomposed":
        importlib.import_module("torch.ao.quantization.fx._decomposed")  # which registers them
    packet = getattr(getattr(torch.ops, namespace), operator, None)
    found = getattr(packet, overload or "default", None)
    return found if hasattr(found, "_schema") else None


def bind(overload: Any, operands: Sequence[Any], held_as: Callable[[DType], DType]) -> Any:
    """The operands by name. A type that the dialect gives as a number becomes `held_as` that."""
    parameters, arguments = overload._schema.arguments, {}
    if len(operands) > len(parameters):
        raise TypeError(f"it takes {len(parameters)} operands, and has {len(operands)}")
    for parameter, value in zip(parameters, operands, strict=False):
        kind = _kind(overload, parameter.name)
        if value is not None and "ScalarType" in kind:
            value = held_as(_scalar_type(value))
        elif value is not None and "Device" in kind:
            value = torch.device("cpu")
        elif parameter.name == "pin_memory":
            value = False
        arguments[parameter.name] = value
    return arguments


@functools.cache
def _kind(overload: Any, name: str) -> str:
    return next(str(p.real_type) for p in overload._schema.arguments if p.name == name)


@functools.cache
def _scalar_type(number: int) -> DType:
    if number in _QUANTIZED:
        return _QUANTIZED[number]
    for dtype in filter(None, map(arrays.element_type, NAMES)):
        if torch.ops.prim.dtype(torch.empty(0, dtype=dtype)) == number:
            return dtype
    raise TypeError(f"its element type number {number} is none that IREE's runtime has")
