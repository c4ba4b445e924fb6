"""How the exported function's flat list of tensors goes into the model's own arguments."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ireeharness.export.torch_child.model import flattened
from ireeharness.reference.torch_child import arrays, refusals
from ireeharness.reference.torch_child.arrays import DType, Tensor


@dataclass(frozen=True)
class Slot:
    """Stands for one tensor among the arguments."""

    shape: tuple[int, ...]
    dtype: DType

    @classmethod
    def like(cls, tensor: Tensor) -> "Slot":
        return cls(tuple(tensor.shape), tensor.dtype)

    @property
    def type(self) -> str:
        return "x".join([*map(str, self.shape), arrays.name_of(self.dtype)])

    def filled(self, fill: int | None) -> Tensor:
        return refusals.neutral(torch.empty(0, dtype=self.dtype), fill, self.shape)


@dataclass(frozen=True)
class Layout:
    """A call's arguments, with a `Slot` for each tensor. The rest are constants of the export."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def of(cls, args: Sequence[Any], kwargs: dict[str, Any]) -> "Layout":
        return cls(*pytree.tree_map_only(torch.Tensor, Slot.like, (tuple(args), kwargs)))

    @property
    def slots(self) -> list[Slot]:
        return _slots((self.args, self.kwargs))

    def names(self, parameters: Sequence[inspect.Parameter]) -> list[str]:
        """For each slot, that of the parameter that it goes into."""
        positional = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
        positional += [f"input{n}" for n in range(len(positional), len(self.args))]
        names = []
        for name, value in [*zip(positional, self.args, strict=False), *self.kwargs.items()]:
            count = len(_slots(value))
            names += [name] if count == 1 else [f"{name}[{n}]" for n in range(count)]
        return names

    def holding(self, items: Sequence[Any]) -> "Layout":
        """With those in the places of the slots."""
        rest = iter(items)
        return Layout(*pytree.tree_map_only(Slot, lambda _: next(rest), (self.args, self.kwargs)))

    def call(self, function: Any, tensors: Sequence[Tensor]) -> list[Tensor]:
        held = self.holding(tensors)
        return flattened(function(*held.args, **held.kwargs))


def _slots(tree: Any) -> list[Slot]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Slot)]
