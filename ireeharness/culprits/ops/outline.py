"""A function's data flow, and the edits that can be made to it. No I/O.

A function's values are numbered: its arguments first, then each step's results in turn.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from ireeharness.results.report import Place
from ireeharness.workload import dtypes

Role = Literal["computes", "constant", "undefined", "converts", "load", "store", "check"]
"""`undefined` gives a tensor whose elements are yet to be written. `converts` changes only how a
value is typed or held."""


class Type(NamedTuple):
    dtype: str | None
    """`None` unless a caller can pass and receive such a value."""
    dims: tuple[int | None, ...] | None = None
    """`None` for a number. A dynamic size is `None` too."""
    is_tensor: bool = False

    def bytes(self, dynamic_size: int) -> int:
        sizes = (dynamic_size if size is None else size for size in self.dims or ())
        return math.prod(sizes) * dtypes.to_numpy(self.dtype).itemsize if self.dtype else 0


class Step(NamedTuple):
    """An op that stands directly in the function's body."""

    place: Place
    role: Role
    operands: tuple[int, ...]
    results: tuple[int, ...]
    captured: tuple[int, ...] = ()
    """The values that its regions use from outside."""
    regions: int = 0
    variable: str = ""
    """The global that it loads or stores."""

    @property
    def uses(self) -> tuple[int, ...]:
        return *self.operands, *self.captured


class Cone(NamedTuple):
    """All that goes into some values, back to others that are known."""

    steps: tuple[int, ...]
    edge: tuple[int, ...]
    """The known values and the arguments that those steps use."""


@dataclass(frozen=True)
class Function:
    name: str
    arguments: int
    steps: tuple[Step, ...]
    returned: tuple[int, ...]
    types: tuple[Type, ...]
    """By value."""

    @cached_property
    def makers(self) -> dict[int, int]:
        """The step that gives each value, but for the arguments."""
        return {value: at for at, step in enumerate(self.steps) for value in step.results}

    def maker(self, value: int) -> Step | None:
        return self.steps[self.makers[value]] if value in self.makers else None

    @cached_property
    def stores(self) -> dict[str, int]:
        """The value that it leaves in each global."""
        return {step.variable: step.operands[0] for step in self.steps if step.role == "store"}

    @property
    def effects(self) -> list[int]:
        """The values that it stores or checks."""
        checked = (v for step in self.steps if step.role == "check" for v in step.operands)
        return [*self.stores.values(), *filter(self.is_passable_tensor, checked)]

    @cached_property
    def watchable(self) -> tuple[int, ...]:
        """The tensors that the function could also return, and that have one right value."""
        unwritten, found = set[int](), list[int]()
        for step in self.steps:
            # A linalg op writes all of its output. Any other may leave a part as it was.
            passes_on = not step.place.op.startswith("linalg.") and unwritten & set(step.operands)
            if step.role == "undefined" or passes_on:
                unwritten.update(v for v in step.results if self.types[v].is_tensor)
            elif step.role in ("computes", "load"):
                found += (value for value in step.results if self.is_passable_tensor(value))
        return tuple(found)

    def is_passable_tensor(self, value: int) -> bool:
        kind = self.types[value]
        return bool(kind.is_tensor and kind.dtype and 0 not in (kind.dims or ()))

    def cone(self, targets: Iterable[int], known: Collection[int] = ()) -> Cone:
        """The steps that make `targets` are in it, even if those are known."""
        steps, edge = set[int](), set[int]()
        pending = list(targets)
        while pending:
            if (at := self.makers.get(value := pending.pop())) is None:
                edge.add(value)
            elif at not in steps:
                steps.add(at)
                for used in self.steps[at].uses:
                    edge.add(used) if used in known else pending.append(used)
        return Cone(tuple(sorted(steps)), tuple(sorted(edge)))

    def ops_among(self, steps: Iterable[int]) -> list[int]:
        """Those that a user would call the program's ops, unlike its constants and lists."""
        computing = [at for at in steps if self.steps[at].role == "computes"]
        tensors = (any(self.types[v].is_tensor for v in self.steps[at].results) for at in computing)
        return [at for at, has in zip(computing, tensors, strict=True) if has] or computing


class Edit(NamedTuple):
    """Says how to make a function out of another."""

    function: str
    take: tuple[int, ...]
    """Its arguments. What used such a value gets the argument, even if a step computes it."""
    give: tuple[int, ...]
    """Its results. Of a value that is also taken, it is the one that was computed."""
    steps: tuple[int, ...] | None = None
    """Those to keep, if not all."""
    name: str | None = None
    """If given, the old function stays as it is beside it."""
    region: int | None = None
    """If given, the last step is replaced by the body of this region of it. The region's
    arguments follow those that are taken, and its results take the place of `give`."""
