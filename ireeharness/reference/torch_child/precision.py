"""Arithmetic that rounds in other ways than PyTorch's, and changes nothing else."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ireeharness.reference.torch_child import arrays
from ireeharness.reference.torch_child.arithmetic import Arithmetic
from ireeharness.reference.torch_child.arrays import DType, Tensor, is_inexact
from ireeharness.reference.torch_child.aten import CONVERSIONS, Operation

# These depend on their operands' very bits, or on the limits of their type.
_FIXED_TYPES = ("view.dtype", "view_copy.dtype", "nextafter", "nan_to_num", "rms_norm")
_CORRECTLY_ROUNDED = ("add", "sub", "rsub", "mul", "div", "sqrt", "reciprocal", *CONVERSIONS)
_MATRIX_PRODUCTS = ("mm", "bmm", "matmul", "mv", "dot", "linear")
_CONVOLUTIONS = ("convolution", "conv_", "conv1d", "conv2d", "conv3d")
# Each result of these is a sum of its operands' elements, or of their products.
_SUMS = (
    *("sum", "mean", "nansum", "cumsum", "trace", "avg_pool", "adaptive_avg_pool"),
    *_CONVOLUTIONS,
    *("addmm", "addmv", "addbmm", "baddbmm", "einsum", "tensordot", "trilinear", "bilinear"),
    *("index_add", "scatter_add", "embedding_bag", "col2im"),
)
# IREE rounds the quotient in these before it takes the whole part, where PyTorch is exact.
_WHOLE_PART = {"remainder": "floor", "fmod": "trunc", "floor_divide": "floor"}
# In roundings. IREE's polynomials are good to a few units in the last place of an f32, so a
# narrower type sees only the roundings between the steps of a composite op.
_APPROXIMATION_ERROR, _NARROW_APPROXIMATION_ERROR = 8, 2
_MOST_TERMS_IN_ORDER = 1 << 17
_MOST_PRODUCTS_IN_ORDER = 1 << 31


class Widened(Arithmetic):
    """Every float as f64, which stands in for exact arithmetic."""

    def held_as(self, dtype: DType) -> DType:
        self.changed |= dtype.is_floating_point or dtype.is_complex
        if dtype.is_complex:
            return torch.complex128
        return torch.float64 if dtype.is_floating_point else dtype

    def run(self, operation: Operation) -> list[Any]:
        name, narrow = operation.overload.__name__, operation.operand_dtype
        if narrow and name.startswith(_FIXED_TYPES):
            operation = operation.with_tensors(lambda x: x.to(narrow) if is_inexact(x) else x)
            if name.endswith(".dtype"):
                operation = operation.given(dtype=operation.dtypes[0])
        return operation.run()


class Flushed(Widened):
    """Exact arithmetic, but with zero for what would be denormal in the program's own types."""

    def hold(self, tensor: Tensor, dtype: DType) -> Tensor:
        tensor = super().hold(tensor, dtype)
        if not dtype.is_floating_point:
            return tensor
        # A CPU computes f16 in f32, where its denormals are normal.
        least = torch.finfo(torch.float32 if dtype.itemsize < 4 else self.declared(dtype)).tiny
        denormal = (tensor.abs() < least) & (tensor != 0)
        return torch.where(denormal, tensor * 0, tensor) if denormal.any() else tensor


class Noisy(Widened):
    """Exact arithmetic, plus a random error after each op, as large as its rounding error can be.

    Each result is then rounded to its own type. So an op that only moves elements has an exact
    result, and gets no error: whole numbers stay whole, and ties stay tied. Choice 0 adds no
    error, and so rounds each op correctly.
    """

    def run(self, operation: Operation) -> list[Any]:
        results = super().run(operation)
        pairs = zip(results, operation.dtypes, strict=False)
        rounded = {
            index: dtype
            for index, (result, dtype) in enumerate(pairs)
            if is_inexact(result) and dtype is not None and torch.finfo(dtype).bits < 64
        }
        is_sum = operation.name in _MATRIX_PRODUCTS or operation.name.startswith(_SUMS)
        is_sum |= bool(operation.arguments.get("accumulate"))
        if rounded and (
            mode := _WHOLE_PART.get(operation.name, operation.arguments.get("rounding_mode"))
        ):
            return [self._by_quotient(operation, mode, rounded[0])]
        if not rounded or (
            not is_sum and all(_is_exact(results[i], dtype).all() for i, dtype in rounded.items())
        ):
            return results
        errors = _sum_errors if is_sum else self._errors
        sizes = errors(operation, results, rounded)
        for index, dtype in rounded.items():
            noisy = self._disturbed(results[index], sizes[index], dtype)
            results[index] = noisy.to(dtype)
        return results

    def _by_quotient(self, operation: Operation, mode: str, dtype: DType) -> Tensor:
        def rounded(x: Tensor) -> Tensor:
            near = self._disturbed(x, torch.where(_is_exact(x, dtype), 0, x.abs()), dtype)
            near = near.to(dtype).double()
            return torch.where(near.isinf(), x, near)  # an overflow on the way is no rounding

        a, b, *_ = operation.arguments.values()
        a, b = (torch.as_tensor(x, dtype=torch.float64).to(dtype).double() for x in (a, b))
        whole = getattr(rounded(a / b), mode)()
        is_remainder = operation.name in ("remainder", "fmod")
        return (a - rounded(whole * b) if is_remainder else whole).to(dtype)

    def _errors(
        self, operation: Operation, results: Sequence[Tensor], rounded: dict[int, DType]
    ) -> dict[int, Tensor]:
        """How far each element of each result may be off, in roundings of a number near 1."""
        if _is_one_rounding(operation):
            return {0: torch.where(_is_exact(results[0], rounded[0]), 0, results[0].abs())}
        # IREE takes several steps for such an op. An error in an early one acts like an error in
        # an operand, which is what makes a norm of nearly equal numbers so uncertain.
        dtype = next(iter(rounded.values()))
        shaken = operation.with_tensors(
            lambda x: self._disturbed(x, x.abs(), dtype) if is_inexact(x) else x
        )
        others, unit, sizes = super().run(shaken), torch.finfo(dtype).eps / 2, {}
        steps = _APPROXIMATION_ERROR if dtype.itemsize >= 4 else _NARROW_APPROXIMATION_ERROR
        for index in rounded:
            x = results[index]
            roundings = steps + math.sqrt(_terms(operation, x)) / 2
            size = roundings * x.abs() + 2 * (others[index] - x).abs().nan_to_num(0, 0) / unit
            sizes[index] = torch.where(_is_exact(x, dtype), 0, size)
        return sizes

    def _disturbed(self, x: Tensor, size: Tensor, dtype: DType) -> Tensor:
        """Equal values get equal errors, so that no real fault can hide behind a broken tie."""
        if not self.choice:
            return x
        if x.is_complex():
            parts = (self._disturbed(part, size, dtype) for part in (x.real, x.imag))
            return torch.complex(*parts)
        bits = np.atleast_1d(x.double().abs().numpy()).view(np.uint64) ^ np.uint64(self.choice)
        for _ in range(2):
            bits ^= bits >> np.uint64(32)
            bits *= np.uint64(0x9E3779B97F4A7C15)
        uniform = torch.from_numpy((bits >> np.uint64(40)) / 2**23 - 1).reshape(x.shape)
        error = x.sign() * uniform * size * (torch.finfo(dtype).eps / 2)
        return x + error.nan_to_num(0, 0, 0)


class Sequential(Arithmetic):
    """Sums and products of matrices taken term by term: forwards for choice 0, backwards for 1.

    16-bit floats are added up in f32, as PyTorch does it.
    """

    def run(self, operation: Operation) -> list[Any]:
        results = operation.run()
        if len(results) != 1 or not is_inexact(results[0]) or not results[0].numel():
            return results
        wide = torch.promote_types(results[0].dtype, torch.float32)
        if operation.name in ("sum", "mean") and isinstance(operation.first, torch.Tensor):
            total = self._sum(operation, wide)
        elif operation.name in _MATRIX_PRODUCTS:
            total = self._product(operation, wide, results[0].numel())
        else:
            return results
        self.changed |= total is not None
        return results if total is None else [total.reshape(results[0].shape)]

    def _sum(self, operation: Operation, dtype: DType) -> Tensor | None:
        x = operation.first
        axes = operation.arguments.get("dim") or operation.arguments.get("dims") or range(x.dim())
        if x.numel() < 2:
            return None
        axes = sorted(axis % x.dim() for axis in axes)
        terms = x.movedim(axes, list(range(len(axes)))).flatten(0, len(axes) - 1).to(dtype)
        # NumPy's running sum keeps its type, where PyTorch's is in f64.
        total = np.cumsum(terms.numpy()[:: -1 if self.choice else 1], axis=0)[-1]
        return torch.as_tensor(total) / (len(terms) if operation.name == "mean" else 1)

    def _product(self, operation: Operation, dtype: DType, size: int) -> Tensor | None:
        a, b, *bias = (x.to(dtype) for x in arrays.tensors_in(dict(operation.arguments)))
        b = b.t() if operation.name == "linear" else b
        a, b = a[None] if a.dim() == 1 else a, b[:, None] if b.dim() == 1 else b
        count = a.shape[-1]
        if not 1 < count <= min(_MOST_TERMS_IN_ORDER, _MOST_PRODUCTS_IN_ORDER // size):
            return None
        total = torch.zeros((), dtype=dtype)
        for k in range(count)[:: -1 if self.choice else 1]:
            total = total + a[..., :, k, None] * b[..., None, k, :]
        return total + sum(bias)


def _is_exact(x: Tensor, dtype: DType) -> Tensor:
    return (x.to(dtype).to(x.dtype) == x) | x.isnan()


def _is_one_rounding(operation: Operation) -> bool:
    """A factor is one more step, and a number is rounded to the tensor's type before it is used."""
    numbers = [value for value in operation.arguments.values() if isinstance(value, float)]
    if operation.name in ("add", "sub", "rsub") and any(number % 1 for number in numbers):
        return False
    return operation.name in _CORRECTLY_ROUNDED and operation.arguments.get("alpha", 1) == 1


def _sum_errors(
    operation: Operation, results: Sequence[Tensor], rounded: dict[int, DType]
) -> dict[int, Tensor]:
    """The roundings of a sum taken term by term add up like a random walk. The two parts here are
    about two standard deviations of it, for terms of mixed signs and for terms of one sign.
    """
    totals = operation.with_tensors(lambda x: x.abs().to(x.dtype) if is_inexact(x) else x).run()
    sizes = {}
    for index, dtype in rounded.items():
        x, total = results[index], totals[index]
        size = total.abs() / 2 + (1 + math.sqrt(_terms(operation, x)) / 2) * x.abs()
        sizes[index] = torch.where(_is_exact(x, dtype) & _is_exact(total, dtype), 0, size)
    return sizes


def _terms(operation: Operation, result: Tensor) -> int:
    """About how many terms go into each element of the result."""
    name, operands = operation.name, arrays.tensors_in(dict(operation.arguments))
    if not operands or not operands[0].dim() or not result.numel():
        return 1
    x, axis = operands[0], operation.arguments.get("dim")
    if name.startswith(_CONVOLUTIONS):
        return int(operands[1][0].numel())
    if name in _MATRIX_PRODUCTS or name.endswith(("mm", "mv")):
        return int(operands[0 if name in _MATRIX_PRODUCTS else 1].shape[-1])
    if isinstance(axis, int) and name.endswith(("softmax", "cumsum", "cumprod")):
        return int(x.shape[axis])
    if "attention" in name:
        return int(operands[1].shape[-2] + x.shape[-1])
    if "normalized_shape" in operation.arguments:
        return int(math.prod(operation.arguments["normalized_shape"]))
    return int(max(x.numel() // result.numel(), 1))
