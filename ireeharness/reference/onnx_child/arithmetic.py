"""The ways to compute a graph's numbers: as its types say, exactly, and rounding in other ways."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ireeharness.reference.onnx_child import engines, kernels, sums
from ireeharness.reference.onnx_child.engines import F32, F64, as_type, floats, is_float
from ireeharness.reference.onnx_child.graph import Node
from ireeharness.reference.onnx_child.kernels import Data, Dtype, Refusal, Unable
from ireeharness.workload import Array

_DEMOTIONS: dict[str, tuple[Dtype, Dtype]] = {
    "f64": (F64, F32),
    "f32": (F32, np.dtype(np.float16)),
    "i64": (np.dtype(np.int64), np.dtype(np.int32)),
}
# onnx.reference has Python loops over the elements in many of its ops.
_LARGEST_EVALUATED = 1 << 16

# Ops that a compiler builds from several steps, or from polynomials. Their inner roundings act
# like errors in their operands, and even a result that its type could hold may be missed.
_COMPOUND = {
    *("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan"),
    *("Tanh", "Exp", "Log", "Erf", "Sigmoid", "Softplus", "Softsign", "Softmax", "LogSoftmax"),
    *("Gelu", "Mish", "Elu", "Celu", "Selu", "Swish", "HardSigmoid", "HardSwish", "Sum", "Mean"),
    *("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization"),
    *("LpNormalization", "MeanVarianceNormalization", "RMSNormalization", "LRN", "AveragePool"),
    *("LpPool", "GlobalLpPool", "ReduceLogSum", "ReduceLogSumExp", "RNN", "GRU", "LSTM", "Det"),
    *("DFT", "STFT", "Attention", "RotaryEmbedding", "SoftmaxCrossEntropyLoss", "AffineGrid"),
    *("NegativeLogLikelihoodLoss", "QLinearConv", "QLinearMatMul"),
}
# Errors in some of their operands would change a shape or a sign, so only the first gets any.
_COMPOUND_IN_FIRST = {"Pow", "Resize", "GridSample", "RoiAlign"}
# They only pick elements out, so they add no error.
_MOVING = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"),
    *("Concat", "Split", "Slice", "Pad", "Gather", "GatherElements", "GatherND", "Where", "Trilu"),
    *("Max", "Min", "ReduceMax", "ReduceMin", "MaxPool", "TopK", "Clip", "Relu", "Abs", "Neg"),
}


class Typed(NamedTuple):
    data: Data
    dtype: Dtype | None
    """The element type that the program gives it. `data` may be wider."""


Types = Sequence[Dtype | None]


class Arithmetic:
    """Rounds each node's results to their types, and to half their bits if they are `demoted`."""

    def __init__(self, demoted: Sequence[str] = (), choice: int = 0) -> None:
        self._demotions = dict(_DEMOTIONS[name] for name in demoted if name in _DEMOTIONS)
        self.choice = choice
        """Which of its several outcomes this run is to give, where it has several."""
        self.evaluated: set[str] = set()
        """The ops that onnxruntime has left to onnx.reference."""

    def hold(self, data: Data, dtype: Dtype | None) -> Data:
        """An input, a constant or a result of type `dtype`, as it is passed on."""
        if dtype in self._demotions:
            narrow = self._demotions[dtype]
            # A constant that stands for "to the end" still does so after its demotion.
            data = engines.arrays(data, lambda array: _narrowed(array, narrow))
        return as_type(data, dtype)

    def compute(self, node: Node, operands: Sequence[Typed], types: Types) -> list[Data]:
        """`types` are those of the results."""
        return engines.run(node, [operand.data for operand in operands], self.evaluated)


class Evaluated(Arithmetic):
    """Prefers onnx.reference to onnxruntime."""

    def compute(self, node: Node, operands: Sequence[Typed], types: Types) -> list[Data]:
        given = [operand.data for operand in operands]
        if all(d.size <= _LARGEST_EVALUATED for d in given if isinstance(d, np.ndarray)):
            with suppress(Unable):
                return engines.on_evaluator(node, given)
        return super().compute(node, operands, types)


class Flushed(Arithmetic):
    """Takes denormal floats for zero."""

    def hold(self, data: Data, dtype: Dtype | None) -> Data:
        def flush(array: Array) -> Array:
            return np.where(np.abs(array) < _limits(array.dtype).tiny, array * False, array)

        held = super().hold(data, dtype)
        return as_type(floats(held, flush), dtype) if dtype in (F32, F64) else held


class Exact(Arithmetic):
    """Keeps every float in f64. An op without a kernel for that runs in f32."""

    def hold(self, data: Data, dtype: Dtype | None) -> Data:
        return as_type(data, F64) if is_float(dtype) else super().hold(data, dtype)

    def compute(self, node: Node, operands: Sequence[Typed], types: Types) -> list[Data]:
        if node.op in engines.BY_TYPE:
            return engines.run(node, [as_type(*operand) for operand in operands], self.evaluated)
        with suppress(Unable, Refusal):
            return kernels.on_runtime(node, [operand.data for operand in operands])
        narrower = [as_type(d, F32) if is_float(t) and t != F64 else d for d, t in operands]
        return engines.run(node, narrower, self.evaluated)


class Noisy(Exact):
    """Gives each result a random error, of the size that rounding it and its terms can make."""

    def __init__(self, demoted: Sequence[str] = (), choice: int = 0) -> None:
        super().__init__(demoted, choice)
        self._random = np.random.default_rng(choice)

    def compute(self, node: Node, operands: Sequence[Typed], types: Types) -> list[Data]:
        compound = len(operands) if node.op in _COMPOUND else int(node.op in _COMPOUND_IN_FIRST)
        shaken = [Typed(self._shaken(data, dtype), dtype) for data, dtype in operands[:compound]]
        results = super().compute(node, [*shaken, *operands[compound:]], types)

        def rerun(given: Sequence[Data]) -> Data:
            retyped = [Typed(data, old.dtype) for data, old in zip(given, operands, strict=True)]
            return Exact.compute(self, node, retyped, types)[0]

        if is_float(types[0]) and node.op in sums.SUMMING:
            scale = sums.error_scale(node, [data for data, _ in operands], results[0], rerun)
            error = self._unit(types[0]) * scale * self._random.normal(size=scale.shape)
            results[0] = np.asarray(results[0] + np.nan_to_num(error, posinf=0, neginf=0))
        if node.op in _MOVING:
            return results
        pairs = zip(results, types, strict=True)
        return [self._shaken(data, dtype, only_inexact=not compound) for data, dtype in pairs]

    def _shaken(self, data: Data, dtype: Dtype | None, only_inexact: bool = False) -> Data:
        def shake(array: Array) -> Array:
            factor = 1 + self._unit(dtype) * self._random.uniform(-1, 1, array.shape)
            shaken = array.astype(F64) * factor
            fits = array.astype(self._demotions.get(dtype, dtype)) == array  # type: ignore[arg-type]
            return np.where(fits, array.astype(F64), shaken) if only_inexact else shaken

        return engines.arrays(data, shake) if is_float(dtype) else data

    def _unit(self, dtype: Any) -> float:
        """The largest relative error of one rounding."""
        return float(_limits(self._demotions.get(dtype, dtype)).eps) / 2


class Sequential(Arithmetic):
    """Takes each sum term by term in its own type, forwards for choice 0 and else backwards."""

    def compute(self, node: Node, operands: Sequence[Typed], types: Types) -> list[Data]:
        results = super().compute(node, operands, types)
        if is_float(dtype := types[0]) and dtype and math.prod(np.shape(results[0])):
            narrow = self._demotions.get(dtype, dtype)
            given = [floats(data, lambda array: array.astype(narrow)) for data, _ in operands]
            if (total := sums.term_by_term(node, given, bool(self.choice))) is not None:
                results[0] = total.reshape(results[0].shape)
        return results


def _limits(dtype: Any) -> Any:
    return ml_dtypes.finfo(dtype)


def _narrowed(array: Array, dtype: Dtype) -> Array:
    if dtype.kind == "i":
        wide, narrow = np.iinfo(np.int64), np.iinfo(dtype)
        array = np.where(
            array == wide.max, narrow.max, np.where(array == wide.min, narrow.min, array)
        )
    return array.astype(dtype)
