"""Rewrites that change how a program rounds, and nothing else."""

import math
from collections.abc import Mapping
from typing import Any, cast

import jax.numpy as jnp
import numpy as np
from iree.compiler import ir
from jax import Array, lax

from ireeharness.reference.child.editor import (
    Editor,
    Op,
    abstract,
    dimension_numbers,
    dtype_of,
    element,
    is_float,
    is_tensor,
    reducer,
    walk,
)
from ireeharness.workload import dtypes

_WIDENED = {name: "f64" for name in dtypes.NAMES if name.startswith(("f", "bf")) and name != "f64"}
_WIDENED["complex<f32>"] = "complex<f64>"

# These depend on their operands' very bits, or on an attribute or a function of that type.
_FIXED_TYPES = (
    *("stablehlo.constant", "stablehlo.bitcast_convert", "stablehlo.rng_bit_generator"),
    *("stablehlo.custom_call", "stablehlo.composite", "func.call"),
    *("chlo.constant", "chlo.constant_like", "chlo.next_after"),
)
_CORRECTLY_ROUNDED = ("add", "subtract", "multiply", "divide", "sqrt", "convert")
_PERIODIC = ("sine", "cosine")
_APPROXIMATED = (
    *("exponential", "exponential_minus_one", "log", "log_plus_one", "logistic", "tanh", "tan"),
    *("atan2", "power", "rsqrt", "cbrt", "cholesky", "triangular_solve", *_PERIODIC),
)
_APPROXIMATION_ERROR = (
    8  # in roundings: IREE's polynomials are good to a few units in the last place
)
_PRODUCTS = ("dot", "dot_general", "convolution")
_SUMS = ("reduce", "reduce_window", "scatter")


def widened(editor: Editor) -> None:
    """Every float as f64, which stands in for exact arithmetic."""
    retype(editor, _WIDENED)


def demoted_f64(editor: Editor) -> None:
    retype(editor, {"f64": "f32", "complex<f64>": "complex<f32>"})


def demoted_f32(editor: Editor) -> None:
    retype(editor, {"f32": "f16"})


def demoted_i64(editor: Editor) -> None:
    retype(editor, {"i64": "i32", "ui64": "ui32"})


def retype(editor: Editor, mapping: Mapping[str, str]) -> None:
    def mapped(kind: Any) -> Any:
        if not is_tensor(kind) or element(kind) not in mapping:
            return kind
        editor.changed = True
        return ir.RankedTensorType.get(kind.shape, ir.Type.parse(mapping[element(kind)]))

    def converted(value: Any, kind: Any, where: Any) -> Any:
        return ir.Operation.create("stablehlo.convert", [kind], [value], ip=where).result

    ops = [editor.main, *walk(editor.main)]
    fixed = {op: [value.type for value in op.operands] for op in ops if op.name in _FIXED_TYPES}
    for op in ops:
        for result in op.results:
            if op not in fixed:
                result.set_type(mapped(result.type))
            elif mapped(result.type) != result.type:
                new = converted(result, mapped(result.type), ir.InsertionPoint.after(op))
                result.replace_all_uses_except(new, new.owner.operation)
        for argument in (a for region in op.regions for block in region for a in block.arguments):
            argument.set_type(mapped(argument.type))
        if op.name == "stablehlo.dot_general" and "algorithm" in op.attributes:
            del op.attributes["algorithm"]
    for op, types in fixed.items():
        for index, kind in enumerate(types):
            if op.operands[index].type != kind:
                op.operands[index] = converted(op.operands[index], kind, ir.InsertionPoint(op))


def as_written(editor: Editor) -> None:
    """Keeps XLA from simplifying. It turns sqrt(x * x) into |x|, with no overflow."""
    for op in _rounding_ops(editor):
        editor.after(op.result, _barrier, [])


def _barrier(_choice: Array, x: Array) -> Array:
    return cast(Array, lax.optimization_barrier(x))


def flushed(editor: Editor) -> None:
    """Exact arithmetic, but with zero for what would be denormal in the program's own types."""
    ops = [(op, dtype_of(op.result.type)) for op in _rounding_ops(editor)]
    widened(editor)
    for op, dtype in ops:
        editor.before(op, _flush_all, dtype)
        editor.after(op.result, _flush_all, [], dtype)


def _flush_all(dtype: np.dtype[Any], _choice: Array, *values: Array) -> list[Array]:
    least = float(jnp.finfo(dtype).smallest_normal)
    return [jnp.where(abs(x) < least, x * 0, x) if x.dtype.kind == "f" else x for x in values]


def noisy(editor: Editor) -> None:
    """Exact arithmetic, plus a random error after each op, as large as its rounding error can be.

    An op whose result is exact in its own type gets none, and equal values get equal errors. So
    whole numbers stay whole and ties stay tied, and no real fault can hide behind a jump.
    """
    ops = [(op, dtype_of(op.result.type)) for op in _rounding_ops(editor)]
    widened(editor)
    for op, dtype in ops:
        name = op.name.partition(".")[2]
        if dtype == np.float64:
            continue
        if name in _PRODUCTS or (name in _SUMS and reducer(op) == "add"):
            with ir.InsertionPoint(op):
                twin = op.clone().operation
            editor.before(twin, _magnitudes)
            editor.after(op.result, _sum_noise, [twin.result], dtype, _terms(op))
        elif name in _PERIODIC:  # reducing the argument to one period rounds it
            editor.after(op.result, _noise, [op.operands[0]], dtype, _APPROXIMATION_ERROR)
        elif name in _SUMS:
            editor.after(op.result, _noise, [], dtype, math.sqrt(_terms(op)))
        else:
            roundings = 1 if name in _CORRECTLY_ROUNDED else _APPROXIMATION_ERROR
            editor.after(op.result, _noise, [], dtype, roundings)


def _rounding_ops(editor: Editor) -> list[Op]:
    def rounds(op: Op) -> bool:
        dialect, _, name = op.name.partition(".")
        if len(op.results) != 1 or not is_float(op.result) or op.name in _FIXED_TYPES:
            return False
        if name in _SUMS:
            return reducer(op) in ("add", "multiply")
        return dialect == "chlo" or name in (*_CORRECTLY_ROUNDED, *_APPROXIMATED, *_PRODUCTS)

    return [op for op in editor.ops() if rounds(op)]


def _terms(op: Op) -> int:
    """About how many terms go into each element of a sum."""
    sizes = [max(abstract(value).size, 1) for value in (*op.operands, op.result)]
    if op.name == "stablehlo.reduce_window":
        return int(math.prod(op.attributes["window_dimensions"]))
    if op.name == "stablehlo.convolution":
        kernel = str(op.attributes["dimension_numbers"]).split("]x[")[1].split("]")[0].split(", ")
        return int(sizes[1] // (op.operands[1].type.shape[kernel.index("o")] or 1))
    if op.name.startswith("stablehlo.dot"):
        return int(math.prod(op.operands[0].type.shape[axis] for axis in _dot_axes(op)[0][0]))
    return int(sizes[2 if op.name == "stablehlo.scatter" else 0] // sizes[-1] + 1)


def _magnitudes(_choice: Array, *values: Array) -> list[Array]:
    return [abs(x) if x.dtype.kind == "f" else x for x in values]


def _noise(dtype: np.dtype[Any], roundings: float, choice: Array, x: Array, *also: Array) -> Array:
    size = roundings * abs(x) + sum(abs(value) for value in also)
    return _disturbed(dtype, choice, x, jnp.where(_is_exact(dtype, x), 0, size))


def _sum_noise(dtype: np.dtype[Any], terms: int, choice: Array, x: Array, total: Array) -> Array:
    # The roundings of a sum taken term by term add up like a random walk. These two parts are
    # about two standard deviations of it, for terms of mixed signs and for terms of one sign.
    size = total / 2 + (1 + math.sqrt(terms) / 2) * abs(x)
    exact = _is_exact(dtype, x) & _is_exact(dtype, total)
    return _disturbed(dtype, choice, x, jnp.where(exact, 0, size))


def _is_exact(dtype: np.dtype[Any], x: Array) -> Array:
    return lax.reduce_precision(x, jnp.finfo(dtype).nexp, jnp.finfo(dtype).nmant) == x


def _disturbed(dtype: np.dtype[Any], choice: Array, x: Array, size: Array) -> Array:
    bits = lax.bitcast_convert_type(abs(x), np.uint64) ^ choice.astype(np.uint64)
    for _ in range(2):
        bits = (bits ^ bits >> 32) * np.uint64(0x9E3779B97F4A7C15)
    uniform = (bits >> 40).astype(np.float64) / 2**23 - 1
    error = jnp.sign(x) * uniform * size * float(jnp.finfo(dtype).eps) / 2
    return jnp.where(jnp.isfinite(error), x + error, x)


def sequential(editor: Editor) -> None:
    """Sums and products of matrices taken term by term: forwards for choice 0, backwards for 1."""
    for op in editor.ops("reduce", "dot", "dot_general"):
        if len(op.results) != 1 or not is_float(op.result):
            continue
        dtype = dtype_of(op.result.type)
        if op.name != "stablehlo.reduce":
            editor.replace(op, _dot_in_order, dtype, _dot_axes(op))
        elif reducer(op) == "add":
            editor.replace(op, _sum_in_order, dtype, tuple(sorted(op.attributes["dimensions"])))


def _dot_axes(op: Op) -> Any:
    if op.name == "stablehlo.dot":
        return ((op.operands[0].type.rank - 1,), (0,)), ((), ())
    axes = dimension_numbers(op.attributes["dot_dimension_numbers"])
    return tuple(
        (axes[f"lhs_{kind}_dimensions"], axes[f"rhs_{kind}_dimensions"])
        for kind in ("contracting", "batching")
    )


def _sum_in_order(
    dtype: Any, axes: tuple[int, ...], choice: Array, x: Array, first: Array
) -> Array:
    terms = _grouped(x, axes, ()).astype(dtype)
    start = jnp.full(terms.shape[1:], first, dtype)
    total = _in_order(choice, len(terms), lambda i: terms[i], start)
    return total.reshape([n for axis, n in enumerate(x.shape) if axis not in axes])


def _dot_in_order(dtype: Any, axes: Any, choice: Array, lhs: Array, rhs: Array) -> Array:
    a, b = (
        _grouped(x, summed, batch).astype(dtype)
        for x, summed, batch in zip((lhs, rhs), *axes, strict=True)
    )
    start = jnp.zeros((*a.shape[1:], b.shape[2]), dtype)
    total = _in_order(choice, len(a), lambda i: a[i][:, :, None] * b[i][:, None, :], start)
    return total.reshape(lax.dot_general(lhs, rhs.astype(lhs.dtype), axes).shape)


def _grouped(x: Array, summed: tuple[int, ...], batch: tuple[int, ...]) -> Array:
    """`x` as [term, batch, rest]."""
    groups = summed, batch, [axis for axis in range(x.ndim) if axis not in summed + batch]
    moved = x.transpose([axis for group in groups for axis in group])
    return moved.reshape([math.prod(x.shape[axis] for axis in group) for group in groups])


def _in_order(choice: Array, count: int, term: Any, start: Array) -> Array:
    def add(i: Array, total: Array) -> Any:
        return total + term(jnp.where(choice == 0, i, count - 1 - i))

    return jnp.asarray(lax.fori_loop(0, count, add, start)) if count else start
