"""How a finding's `source` names the nodes of an ONNX model, which has no lines.

    model.onnx: node layer3/Sqrt (onnx.Sqrt)
    model.onnx: one of the nodes layer3/MatMul (onnx.MatMul), layer3/Add (onnx.Add)

The first form is also the location of the node's op in the imported MLIR.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

MARK = ": node "
"""In the location of each node, which a program prints once."""

_ONE = re.compile(r"([^/]*?\.(?i:onnx)): node (.+) \((onnx\.[^\s()]+)\)", re.DOTALL)
_ANY = re.compile(r"([^/]*?\.(?i:onnx)): (?:node|one of the nodes) ", re.DOTALL)
_MOST_LISTED = 6


class Node(NamedTuple):
    file: str
    """The model's name, without its folder."""
    name: str
    op: str
    """Such as `onnx.Gather`."""

    @property
    def source(self) -> str:
        return f"{self.file}{MARK}{self.name} ({self.op})"


def parse(source: str | None) -> Node | None:
    """`None` unless it names exactly one node."""
    match = _ONE.fullmatch(source or "")
    return Node(*match.groups()) if match else None


def model_of(source: str | None) -> str | None:
    match = _ANY.match(source or "")
    return match[1] if match else None


def one_of(nodes: Sequence[Node]) -> str:
    """The source of a fault that may be in any of these."""
    if len(nodes) == 1:
        return nodes[0].source
    listed = ", ".join(f"{node.name} ({node.op})" for node in nodes[:_MOST_LISTED])
    more = f" and {len(nodes) - _MOST_LISTED} more" if len(nodes) > _MOST_LISTED else ""
    return f"{nodes[0].file}: one of the nodes {listed}{more}"
