"""Arithmetic that gives other legal outcomes where PyTorch leaves the result open.

Each changes only the elements that really are open for the values at hand. A tie in `argmax` or
`max` is not open: PyTorch documents that the first index wins.
"""

from typing import Any, ClassVar

import torch

from ireeharness.reference.torch_child import arrays
from ireeharness.reference.torch_child.arithmetic import Arithmetic
from ireeharness.reference.torch_child.arrays import Tensor
from ireeharness.reference.torch_child.aten import CONVERSIONS, Operation

CHOICES = 8
"""The extremes, and enough random outcomes that an open element is all but sure to move."""


class Opening(Arithmetic):
    cause: ClassVar[str]
    reorders: ClassVar[bool] = False
    """The outcomes only choose among the same values, so that no new value is excused."""

    def _order(self, size: int) -> Tensor:
        """In order, reversed, turned by half each way, and then at random."""
        self.changed = True
        if self.choice >= 4:
            return torch.randperm(size, generator=torch.Generator().manual_seed(self.choice))
        order = torch.arange(size).roll(size // 2 if self.choice >= 2 else 0)
        return order.flip(0) if self.choice % 2 else order

    def _anything(self, like: Tensor) -> Tensor:
        """Zero, each end of the type's range, and then numbers at random."""
        self.changed = True
        generator = torch.Generator().manual_seed(self.choice)
        if like.dtype == torch.bool or self.choice > 2:
            drawn = torch.randint(-100, 100, like.shape, generator=generator)
            return (drawn > 0 if like.dtype == torch.bool else drawn).to(like.dtype)
        limits = (torch.finfo if arrays.is_inexact(like) else torch.iinfo)(like.dtype)
        return torch.full_like(like, (0, limits.min, limits.max)[self.choice])


class Conversions(Opening):
    cause = "the conversion of an out-of-range float to an integer"

    def run(self, operation: Operation) -> list[Any]:
        results = operation.run()
        if operation.name not in CONVERSIONS:
            return results
        source, (result,) = operation.arguments.get("src", operation.first), results
        if (
            not source.is_floating_point()
            or arrays.is_inexact(result)
            or result.dtype == torch.bool
        ):
            return results
        limits, whole = torch.iinfo(result.dtype), source.double().trunc()
        if result.dtype == torch.int64 and "i64" in self.demoted:
            limits = torch.iinfo(torch.int32)
        fits = (whole >= float(limits.min)) & (whole < float(limits.max + 1))
        return results if fits.all() else [torch.where(fits, result, self._anything(result))]


class Uninitialized(Opening):
    cause = "the contents of an empty tensor"

    def run(self, operation: Operation) -> list[Any]:
        results = operation.run()
        return [self._anything(results[0])] if operation.is_uninitialized else results


class Ties(Opening):
    cause = "the order of ties in an unstable sort or a selection, and that of an unsorted topk"
    reorders = True

    def run(self, operation: Operation) -> list[Any]:
        x, arguments = operation.first, operation.arguments
        results = operation.run()
        selects = ("sort", "argsort", "topk", "kthvalue", "median", "nanmedian", "mode")
        if operation.name not in selects or arguments.get("stable") or "dim" not in arguments:
            return results
        if not x.dim():
            return results
        axis = arguments["dim"]
        order = self._order(x.shape[axis])
        *values, indices = operation.given(self=x.index_select(axis, order)).run()
        results = [*values, order[indices]]
        if not arguments.get("sorted", True):
            order = self._order(indices.shape[axis])
            results = [result.index_select(axis, order) for result in results]
        return results


class Duplicates(Opening):
    cause = "which of several writes to one element comes last"
    reorders = True

    def run(self, operation: Operation) -> list[Any]:
        name, arguments = operation.name, operation.arguments
        if arguments.get("accumulate") or "reduce" in arguments:
            return operation.run()
        if name == "scatter" and "src" in arguments and arguments["index"].dim():
            axis, index = arguments["dim"], arguments["index"]
            order = self._order(index.shape[axis])
            index, source = (x.index_select(axis, order) for x in (index, arguments["src"]))
            return operation.given(index=index, src=source).run()
        if name == "index_copy" and arguments["index"].dim():
            order = self._order(len(arguments["index"]))
            source = arguments["source"].index_select(arguments["dim"], order)
            return operation.given(index=arguments["index"][order], source=source).run()
        if "index_put" in name:
            return [self._index_put(operation)]
        return operation.run()

    def _index_put(self, operation: Operation) -> Tensor:
        target, arguments = operation.first, operation.arguments
        places = torch.arange(target.numel()).reshape(target.shape)
        places = torch.ops.aten.index.Tensor(places, arguments["indices"])
        order = self._order(places.numel())
        values, _ = torch.broadcast_tensors(arguments["values"].to(target.dtype), places)
        written = target.flatten().scatter(0, places.flatten()[order], values.flatten()[order])
        return written.reshape(target.shape)


OPENINGS = (Conversions, Uninitialized, Ties, Duplicates)
