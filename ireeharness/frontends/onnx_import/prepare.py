"""Checks a model, and gives it what IREE's importer needs: a recent opset and every type."""

from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from ireeharness.errors import CannotTest, UsageError
from ireeharness.reference.onnx_child import kernels, model_file
from ireeharness.workload import dtypes
from ireeharness.workload.spec import Argument

_REFUSALS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError)
# From this version of the format on, an initializer need not be an input too.
_IR_WITH_CONSTANTS = 4


class Unpassable(CannotTest):
    """An input or an output has a type that no call can have. The model may still compile."""


def prepared(model: Any, path: Path) -> tuple[Any, list[str]]:
    """The model to import, and what the user should know of how it differs from theirs."""
    opset, notes = model_file.opsets(model).get("", model_file.OLDEST_FOR_IREE), []
    if opset > onnx.defs.onnx_opset_version() or model.ir_version > onnx.IR_VERSION:
        raise CannotTest(
            f"{path.name} is newer than onnx {onnx.__version__} can read",
            "Run `pip install --upgrade onnx onnxruntime`.",
        )
    model.ir_version = max(model.ir_version, _IR_WITH_CONSTANTS)
    if complaint := _complaint(model):
        _require_that_it_loads(model, path, complaint)
        if _forget_shapes(model):
            notes.append(
                f"The shapes that {path.name} declares contradict its nodes, so they were "
                "inferred afresh."
            )
    if opset < model_file.OLDEST_FOR_IREE:
        newer = model_file.upgraded(model, model_file.OLDEST_FOR_IREE)
        if newer and _breaks(model, newer):
            newer = None
        model = newer or model
        notes.append(
            f"{path.name} has opset {opset}, of which IREE lacks many ops. ONNX's version "
            f"converter {'upgraded' if newer else 'could not upgrade'} it to "
            f"{model_file.OLDEST_FOR_IREE}."
        )
    try:
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    except _REFUSALS as error:
        raise CannotTest(
            f"ONNX cannot infer the types in {path.name}: {model_file.brief(error)}"
        ) from error
    if unranked := _unranked(model):
        notes.append(
            f"ONNX cannot infer the rank of `{unranked}`, which IREE's importer then takes for a "
            "scalar. If IREE refuses the model, declare that tensor's shape in it."
        )
    return model, notes


def argument(value: Any, path: Path) -> Argument:
    """An input or an output of the model."""
    tensor, kind = value.type.tensor_type, value.type.WhichOneof("value") or "unknown_type"
    if kind != "tensor_type" or not tensor.elem_type:
        raise Unpassable(
            f"`{value.name}` of {path.name} is of {kind.replace('_', ' ')}, and only tensors can "
            "be passed to IREE and back"
        )
    try:
        dtype = dtypes.from_numpy(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    except (UsageError, KeyError) as error:
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        raise Unpassable(
            f"`{value.name}` of {path.name} has {names.get(tensor.elem_type, 'unknown')} "
            "elements, which cannot be passed to IREE and back"
        ) from error
    if not tensor.HasField("shape"):
        raise CannotTest(
            f"`{value.name}` of {path.name} has no known rank, which IREE needs",
            "Declare its shape in the model. The sizes may be names.",
        )
    dims = (d.dim_value if d.HasField("dim_value") else d.dim_param for d in tensor.shape.dim)
    return Argument(str(value.name), tuple("?" if dim == "" else dim for dim in dims), dtype)


def _complaint(model: Any) -> str | None:
    try:
        inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        onnx.checker.check_model(inferred)
    except (*_REFUSALS, ValueError) as error:
        return model_file.brief(error)
    return None


def _breaks(old: Any, new: Any) -> bool:
    """Whether the version converter has made an invalid model of a valid one."""
    return bool(_complaint(new)) and kernels.is_invalid(new) and not kernels.is_invalid(old)


def _require_that_it_loads(model: Any, path: Path, complaint: str) -> None:
    """ONNX's checker also refuses models that people run every day, so onnxruntime decides."""
    if kernels.is_invalid(model):
        raise UsageError(f"{path} is not a valid ONNX model: {complaint}", "Export it again.")


def _forget_shapes(model: Any) -> bool:
    """Drops the declared shapes if they are all that ONNX objects to."""
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    bare.graph.ClearField("value_info")
    for output in bare.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    if _complaint(bare):
        return False
    model.CopyFrom(bare)
    return True


def _unranked(model: Any) -> str | None:
    tensors = (value for value in model.graph.value_info if value.type.HasField("tensor_type"))
    return next((v.name for v in tensors if not v.type.tensor_type.HasField("shape")), None)
