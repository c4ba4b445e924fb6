"""Says when a threshold lies on a well-known limit."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ireeharness.compiler.ir.syntax import tensor_types
from ireeharness.results import Finding
from ireeharness.units import format_size
from ireeharness.workload import Value, Workload, dtypes

_POWERS = {2**32: ("4 GiB", "2³²"), 2**31: ("2 GiB", "2³¹")}

# An offset overflows a few elements before or after the size does. This is a page's worth.
_SLACK = 4096

_MOST_SOURCE_BYTES = 64 << 20  # a longer program is mostly weights


@dataclass(frozen=True)
class Limit:
    name: str
    reason: str


@dataclass(frozen=True)
class Amount:
    what: str
    elements: int
    bytes: int


def of_finding(finding: Finding, own_limit: bool) -> Limit | None:
    """`own_limit`: whether the user limited the memory."""
    if finding.kind == "stack-overflow":
        size = finding.details.get("stack_size")
        owner = "the worker stack" if "worker" in (finding.thread or "") else "the stack"
    elif finding.kind == "memory-limit":
        size = finding.details.get("limit")
        owner = "the memory limit" if own_limit else "the machine's memory"
    else:
        return None
    return Limit(f"{owner}, {format_size(size)}" if size else owner, finding.message)


def of_sizes(good: list[Amount], bad: list[Amount]) -> Limit | None:
    """The limit that some amount crosses from the last good value to the first bad one."""
    pairs = list(zip(good, bad, strict=True)) if len(good) == len(bad) else []
    for unit in ("bytes", "elements"):
        for limit, (size, power) in _POWERS.items():
            for before, after in pairs:
                low, high = getattr(before, unit), getattr(after, unit)
                # An amount that doubles crosses some power of two whatever the cause.
                if low < high < low * 1.5 and low - _SLACK <= limit <= high + _SLACK:
                    name = size if unit == "bytes" else f"{power} elements"
                    reason = f"{after.what} goes from {low:,} to {high:,} {unit}, across {power}"
                    return Limit(name, reason)
    return None


def amounts(workload: Workload, name: str, value: int) -> list[Amount]:
    """The sizes of the inputs and of the program's tensors, and last the value itself."""
    inputs = {id(v): v for call in workload.calls for v in call.inputs if isinstance(v, Value)}
    return [
        *(Amount(f"The input {v.type}", v.array.size, v.array.nbytes) for v in inputs.values()),
        *_tensors(workload, name, value),
        Amount(name, value, 0),
    ]


def _tensors(workload: Workload, name: str, value: int) -> Iterator[Amount]:
    """A dynamic dimension is taken to be the value that is swept."""
    program = workload.program
    if program.suffix.lower() != ".mlir" or program.stat().st_size > _MOST_SOURCE_BYTES:
        return
    for dimensions, element in tensor_types(program.read_text(errors="replace")):
        size = math.prod(value if dim == "?" else int(dim) for dim in dimensions)
        what = f"A tensor<{'x'.join([*dimensions, element])}>"
        bits = re.search(r"\d+", dtypes.OF_MLIR.get(element, element))
        yield Amount(
            f"{what} with {name} for ?" if "?" in dimensions else what,
            size,
            size * max(1, int(bits[0] if bits else 64) // 8),
        )
