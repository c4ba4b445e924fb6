"""Keeps a model's weights in a safetensors file, for IREE and for later runs of eager PyTorch."""

from pathlib import Path
from typing import Any

import safetensors.numpy
import torch
from iree.turbine.aot import ExternalTensorTrait

from ireeharness.export.torch_child.model import Model
from ireeharness.export.torch_request import SCOPE
from ireeharness.reference.torch_child import arrays

# A constant up to this size stays in the program, where the compiler can fold it.
_LARGEST_INLINE = 16
# IREE demotes f64 in the program but not in a parameter file.
_ALWAYS_INLINE = (torch.float64, torch.complex128)


def externalize(model: Model, program: Any, path: Path) -> None:
    """Marks the tensors that become parameters, and writes all that `program` uses, if any."""
    held = {_place(t): name for name, t in reversed(model.tensors().items()) if _is_plain(t)}
    declared = {*program.state_dict, *program.graph_signature.buffers}
    stored: dict[str, Any] = {}
    names: dict[object, str] = {}
    for target, tensor in {**program.state_dict, **program.constants}.items():
        if not _is_plain(tensor) or not tensor.numel():
            continue
        place = _place(tensor)
        name = names.setdefault(place, held.get(place) or f"constant.{target}")
        is_weight = target in declared or tensor.numel() > _LARGEST_INLINE
        if is_weight and tensor.dtype not in _ALWAYS_INLINE:
            ExternalTensorTrait(external_scope=SCOPE, external_name=name).set(tensor)
        array = arrays.to_array(tensor)
        stored[name] = array.reshape(-1).view(array.real.dtype) if tensor.is_complex() else array
    if stored:
        safetensors.numpy.save_file(stored, path)


def _is_plain(tensor: Any) -> bool:
    is_lazy = torch.nn.parameter.is_lazy(tensor)
    return isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided and not is_lazy


def _place(tensor: arrays.Tensor) -> object:
    """The same for tied weights, and for the aliases that exporting makes."""
    return tensor.data_ptr(), tensor.dtype, tuple(tensor.shape), tensor.stride()
