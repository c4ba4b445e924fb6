"""How a run computes. Experiments change that, by overriding a method of `Arithmetic`."""

from collections.abc import Sequence
from typing import Any

import torch

from ireeharness.reference.torch_child.arrays import DType, Tensor
from ireeharness.reference.torch_child.aten import Operation

_DEMOTED = {torch.float64: torch.float32, torch.complex128: torch.complex64}


class Arithmetic:
    """PyTorch's own, with the types in `demoted` narrowed as IREE narrows them."""

    def __init__(self, demoted: Sequence[str] = (), choice: int = 0) -> None:
        self.demoted = demoted
        self.choice = choice
        """Which of an experiment's runs this is."""
        self.changed = False
        """Whether the experiment has found anything to do."""

    def declared(self, dtype: DType) -> DType:
        """The type that IREE computes in where the program says `dtype`."""
        dtype = _DEMOTED.get(dtype, dtype) if "f64" in self.demoted else dtype
        return torch.float16 if dtype == torch.float32 and "f32" in self.demoted else dtype

    def held_as(self, dtype: DType) -> DType:
        """The type that this run computes in where the program says `dtype`."""
        return self.declared(dtype)

    def hold(self, tensor: Tensor, dtype: DType) -> Tensor:
        """Makes `tensor` a value of the program's type `dtype`."""
        tensor = tensor.to(self.held_as(dtype))
        if dtype == torch.int64 and "i64" in self.demoted:  # PyTorch's indices must stay 64 bits
            return tensor.to(torch.int32).to(dtype)
        return tensor

    def run(self, operation: Operation) -> list[Any]:
        return operation.run()
