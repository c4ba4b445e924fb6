"""What an op takes one of its operands for: data, an index, a shape or a divisor."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ireeharness.frontends.inputs import types
from ireeharness.workload import dtypes

Dims = tuple[int | str, ...]


class Index(NamedTuple):
    below: int | None = None
    unique: bool = False
    ascending: bool = False


class Shape(NamedTuple):
    exactly: tuple[float, ...] | None = None


class Above(NamedTuple):
    bound: int


def _names(prefix: str, names: str) -> set[str]:
    return {prefix + name for name in names.split()}


MOVES = (
    _names("onnx.", "Cast CastLike Concat Expand Flatten Gather Identity Reshape Slice Split")
    | _names("onnx.", "Squeeze Tile Transpose Unsqueeze")
    | _names("aten.", "_to_copy _unsafe_view alias broadcast_to cat clone contiguous detach expand")
    | _names("aten.", "flatten permute repeat reshape select slice squeeze t to transpose")
    | _names("aten.", "type_as unflatten unsqueeze view")
    | _names("stablehlo.", "broadcast_in_dim concatenate convert reshape slice transpose")
    | _names("tensor.", "cast collapse_shape concat expand_shape extract extract_slice reshape")
    | _names("arith.", "extf extsi extui index_cast index_castui truncf trunci")
    | _names("tosa.", "cast concat identity reshape slice transpose")
    | _names("torch.", "copy.to_tensor copy.to_vtensor tensor_static_info_cast")
    | _names("torch_c.", "from_builtin_tensor to_builtin_tensor")
    | {"prim.ListConstruct", "prims.convert_element_type", "util.optimization_barrier"}
)
"""Their results hold the elements of their data, unchanged."""

ENDS = (
    _names("onnx.", "ArgMax ArgMin Shape Size")
    | _names("aten.", "_assert_tensor_metadata argmax argmin argsort dim numel size sym_size")
    | _names("aten.", "empty_like full_like ones_like zeros_like")
    | {"tensor.dim", "stablehlo.get_dimension_size", "tosa.argmax", "torch.bind_symbolic_shape"}
)
"""Their results are valid indices or sizes whatever their operands hold."""

# By op: the operand, and what it must exceed.
_DOMAINS = {
    **dict.fromkeys(_names("onnx.", "Log Pow Reciprocal ReduceLogSum Sqrt"), (0, 0)),
    **dict.fromkeys(_names("aten.", "log log10 log2 pow reciprocal rsqrt sqrt"), (0, 0)),
    **dict.fromkeys(_names("stablehlo.", "log power rsqrt sqrt"), (0, 0)),
    **dict.fromkeys(_names("math.", "log log10 log2 powf rsqrt sqrt"), (0, 0)),
    **dict.fromkeys(_names("tosa.", "log pow reciprocal rsqrt"), (0, 0)),
    **dict.fromkeys(_names("onnx.", "DequantizeLinear Div Dropout Mod QuantizeLinear"), (1, 0)),
    **dict.fromkeys(_names("aten.", "div floor_divide fmod remainder"), (1, 0)),
    **dict.fromkeys(_names("stablehlo.", "divide remainder") | {"tosa.intdiv"}, (1, 0)),
    **dict.fromkeys(_names("arith.", "divf divsi divui floordivsi remf remsi remui"), (1, 0)),
    **dict.fromkeys(("onnx.Acosh", "aten.acosh", "chlo.acosh", "math.acosh"), (0, 1)),
    **dict.fromkeys(("onnx.BatchNormalization", "aten.batch_norm"), (4, 0)),
}

# ONNX's other ops take shapes and axes in the integer operands after their first.
_ONNX_ARITHMETIC = (
    _names("onnx.", "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor CastLike Clip Concat")
    | _names("onnx.", "ConvInteger DequantizeLinear Div Einsum Equal Gemm Greater GreaterOrEqual")
    | _names("onnx.", "Less LessOrEqual MatMul MatMulInteger Max Min Mod Mul Or Pow PRelu")
    | _names("onnx.", "QLinearConv QLinearMatMul QuantizeLinear Sub Sum Trilu Where Xor")
)
_ONNX_SIZES = _names("onnx.", "BlackmanWindow ConstantOfShape HammingWindow HannWindow Range")
_MAY_INDEX = re.compile(r"gather|scatter|index|embedding|take|put|one_hot|loss|slice|repeat_inter")
_ON_NUMBERS = ("arith.", "math.", "affine.apply", "scf.", "linalg.", "util.assume", "tensor.from_")


def name_of(op: Any) -> str:
    """`onnx.Gather` or `aten.gather`, however the torch dialect spells it."""
    name = op.attributes["name"].value if op.name == "torch.operator" else op.name
    if match := re.match(r"torch\.((?:aten|prims?)\.\w+)", name):
        return match[1].rstrip("_")
    return str(name)


def dims_of(value: Any) -> Dims:
    read = types.read(str(value.type))
    return read.dims if read else ()


def role_of(op: Any, name: str, position: int) -> Index | Shape | Above | None:
    """`None` for plain data."""
    if name in _DOMAINS and _DOMAINS[name][0] == position:
        return Above(_DOMAINS[name][1])
    if name in _INDICES and position in _INDICES[name][0]:
        return _INDICES[name][1](op, position)
    if name in _SHAPES and position in _SHAPES[name][0]:
        return Shape(_SHAPES[name][1](op, position))
    kind = str(op.operands[position].type)
    read = types.read(kind)
    is_integer = bool(read and read.dtype != "i1" and not dtypes.is_float(read.dtype))
    if name.startswith("onnx."):
        decides = is_integer and position and name not in _ONNX_ARITHMETIC
        return Shape() if decides or name in _ONNX_SIZES else None
    if name.startswith("stablehlo.dynamic_") and is_integer and position:
        return Shape()
    is_size = kind in ("index", "!torch.int") and not name.startswith(_ON_NUMBERS)
    return Index() if is_size or (is_integer and position and _MAY_INDEX.search(name)) else None


def _smallest(dims: Dims, axes: Sequence[int | None] | None = None) -> int | None:
    """`None` if one of them is unknown."""
    try:
        sizes = dims if axes is None else [dims[axis] for axis in axes]  # type: ignore[index]
    except (IndexError, TypeError):
        return None
    known = [size for size in sizes if isinstance(size, int)]
    return min(known) if known and len(known) == len(sizes) else None


def _constant(value: Any) -> int | None:
    if getattr(value.owner, "name", "") == "torch.constant.int":
        return int(value.owner.attributes["value"].value)
    return None


def _onnx(op: Any, attribute: str, default: int) -> int:
    name = f"torch.onnx.{attribute}"
    return int(op.attributes[name].value) if name in op.attributes else default


def _along(
    axes: Callable[[Any, int], Sequence[int | None]], table: int = 0, unique: bool = False
) -> Callable[[Any, int], Index]:
    """For an op whose operand `table` is indexed along the axes that `axes(op, position)` gives."""
    return lambda op, at: Index(_smallest(dims_of(op.operands[table]), axes(op, at)), unique)


def _leading(op: Any, position: int) -> list[int | None]:
    """ONNX's GatherND and ScatterND index as many axes as the indices' last dimension is long."""
    skipped, depth = _onnx(op, "batch_dims", 0), dims_of(op.operands[position])[-1:]
    return [*range(skipped, skipped + depth[0])] if depth and isinstance(depth[0], int) else [None]


def _listed(op: Any, position: int) -> list[int | None]:
    """`aten.index` takes a list with a tensor or None for each axis."""
    items = enumerate(getattr(op.operands[position].owner, "operands", ()))
    return [axis for axis, item in items if str(item.type) != "!torch.none"]


def _stablehlo(op: Any, _position: int) -> Index:
    attributes = (op.attributes[index] for index in range(len(op.attributes)))
    text = " ".join(f"{named.name}={named.attr}" for named in attributes)
    axes = re.search(r"(?:start_index_map|scatter_dims_to_operand_dims) = \[([\d, ]+)\]", text)
    below = axes and _smallest(dims_of(op.operands[0]), [int(a) for a in axes[1].split(",")])
    return Index(below, op.name.endswith("scatter"), "indices_are_sorted=true" in text)


def _onnx_axis(op: Any, _position: int) -> list[int]:
    return [_onnx(op, "axis", 0)]


def _aten_dim(op: Any, _position: int) -> list[int | None]:
    return [_constant(op.operands[1])]


_LATER = range(1, 64)
_ATEN_SCATTERS = "index_add index_copy index_fill scatter scatter_add scatter_reduce"
_ONNX_LOSSES = "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss"
_ATEN_LOSSES = "cross_entropy_loss nll_loss nll_loss2d_forward nll_loss_forward"

# By op: the operands that are indices, and their bound.
_INDICES: dict[str, tuple[Sequence[int], Callable[[Any, int], Index]]] = {
    name: (positions, index)
    for names, positions, index in (
        (_names("onnx.", "Gather GatherElements"), [1], _along(_onnx_axis)),
        (_names("onnx.", "Scatter ScatterElements"), [1], _along(_onnx_axis, unique=True)),
        ({"onnx.GatherND"}, [1], _along(_leading)),
        ({"onnx.ScatterND"}, [1], _along(_leading, unique=True)),
        (
            _names("onnx.", _ONNX_LOSSES) | _names("aten.", _ATEN_LOSSES),
            [1],
            _along(lambda *_: [1]),
        ),
        (_names("aten.", "embedding embedding_bag"), [1], _along(lambda *_: [0])),
        (_names("aten.", "gather index_select"), [2], _along(_aten_dim)),
        (_names("aten.", _ATEN_SCATTERS), [2], _along(_aten_dim, unique=True)),
        (_names("aten.", "index _unsafe_index"), [1], _along(_listed)),
        (_names("aten.", "index_put _index_put_impl"), [1], _along(_listed, unique=True)),
        ({"aten.one_hot"}, [0], lambda op, _: Index(_smallest(dims_of(op.results[0]), [-1]))),
        (_names("stablehlo.", "gather scatter"), [1], _stablehlo),
        ({"stablehlo.dynamic_slice"}, _LATER, _along(lambda _, at: [at - 1])),
        ({"stablehlo.dynamic_update_slice"}, _LATER[1:], _along(lambda _, at: [at - 2])),
        ({"tensor.extract"}, _LATER, _along(lambda _, at: [at - 1])),
        ({"tensor.insert"}, _LATER[1:], _along(lambda _, at: [at - 2], table=1)),
        ({"tosa.gather"}, [1], _along(lambda *_: [1])),
        ({"tosa.scatter"}, [1], _along(lambda *_: [1], unique=True)),
    )
    for name in names
}


def _static(dims: Dims) -> tuple[int, ...] | None:
    known = tuple(size for size in dims if isinstance(size, int))
    return known if known == dims else None


def _result_shape(op: Any, _position: int) -> tuple[float, ...] | None:
    return _static(dims_of(op.results[0]))


def _reshaped(op: Any, _position: int) -> tuple[float, ...] | None:
    """The first dynamic dimension of the result takes what the others leave."""
    wanted, given = dims_of(op.results[0]), _static(dims_of(op.operands[0]))
    sizes = [size if isinstance(size, int) else 1 for size in wanted]
    if "?" in wanted:
        if given is None or not math.prod(sizes):
            return None
        sizes[wanted.index("?")] = math.prod(given) // math.prod(sizes)
    return tuple(sizes)


def _ratios(op: Any, _position: int) -> tuple[float, ...] | None:
    before, after = _static(dims_of(op.operands[0])), _static(dims_of(op.results[0]))
    if not (before and after and all(before)):
        return None
    return tuple(new / old for old, new in zip(before, after, strict=False))


def _pads(op: Any, _position: int) -> tuple[float, ...] | None:
    before, after = _static(dims_of(op.operands[0])), _static(dims_of(op.results[0]))
    if not (before and after):
        return None
    growth = [new - old for old, new in zip(before, after, strict=False)]
    return (*(more // 2 for more in growth), *(more - more // 2 for more in growth))


def _parts(op: Any, _position: int) -> tuple[float, ...] | None:
    """The size of each result along the op's axis. TopK has two results, of one size."""
    axis = _onnx(op, "axis", 0 if name_of(op) == "onnx.Split" else -1)
    results = list(op.results)[: None if name_of(op) == "onnx.Split" else 1]
    return _static(tuple(_smallest(dims_of(result), [axis]) or "?" for result in results))


# By op: the operands that decide a shape, and the values that give the declared one.
_SHAPES: dict[str, tuple[Sequence[int], Callable[[Any, int], tuple[float, ...] | None]]] = {
    "onnx.ConstantOfShape": ([0], _result_shape),
    "onnx.Expand": ([1], _result_shape),
    "onnx.Pad": ([1], _pads),
    "onnx.Reshape": ([1], _reshaped),
    "onnx.Resize": ([2, 3], lambda op, at: (_ratios if at == 2 else _result_shape)(op, at)),
    "onnx.Split": ([1], _parts),
    "onnx.Tile": ([1], _ratios),
    "onnx.TopK": ([1], _parts),
    "onnx.Upsample": ([1], _ratios),
    "stablehlo.dynamic_broadcast_in_dim": ([1], _result_shape),
    "stablehlo.dynamic_iota": ([0], _result_shape),
    "stablehlo.dynamic_reshape": ([1], _reshaped),
    "tensor.reshape": ([1], _reshaped),
}
