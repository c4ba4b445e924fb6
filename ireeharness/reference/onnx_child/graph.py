"""An ONNX graph as the interpreter takes it, whether it came from a model or from MLIR."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from ireeharness.workload import Array

CALL = "call"
"""The op of a node that runs its `body` once: a call of a function in the MLIR."""


class Declared(NamedTuple):
    """What the program says of a tensor."""

    dtype: np.dtype[Any]
    dims: tuple[int | None, ...] | None
    """`None` for a dynamic size, and for an unknown rank."""

    @property
    def is_static(self) -> bool:
        return self.dims is not None and None not in self.dims

    def allows(self, shape: tuple[int, ...]) -> bool:
        if not self.dims:  # IREE's importer also declares a scalar where it does not know the rank
            return True
        pairs = zip(self.dims, shape, strict=False)
        return len(self.dims) == len(shape) and all(dim in (None, size) for dim, size in pairs)

    def spell(self) -> str:
        return f"[{', '.join('?' if dim is None else str(dim) for dim in self.dims or ())}]"


@dataclass(frozen=True)
class Node:
    op: str
    inputs: tuple[str, ...]
    """An empty name is one that is left out, here and in `outputs`."""
    outputs: tuple[str, ...]
    source: str | None
    domain: str = ""
    opset: int = 0
    attributes: dict[str, Any] = field(default_factory=dict)
    """Each an `AttributeProto`. The graphs are in `bodies` instead."""
    bodies: dict[str, "Graph"] = field(default_factory=dict)

    def get(self, attribute: str, default: Any = None) -> Any:
        found = self.attributes.get(attribute)
        return default if found is None else helper.get_attribute_value(found)

    @property
    def reads(self) -> set[str]:
        return set(self.inputs).union(*(body.reads for body in self.bodies.values()))


@dataclass
class Graph:
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, Callable[[], Array]] = field(default_factory=dict)
    declared: dict[str, Declared] = field(default_factory=dict)

    @functools.cached_property
    def reads(self) -> set[str]:
        """Every name that it uses, of its own or of the graphs around it."""
        return set(self.outputs).union(*(node.reads for node in self.nodes))

    @functools.cached_property
    def last_readers(self) -> dict[str, int]:
        """The index of the node after which a value is no longer needed."""
        last = {name: index for index, node in enumerate(self.nodes) for name in node.reads}
        return last | dict.fromkeys(self.outputs, len(self.nodes))
