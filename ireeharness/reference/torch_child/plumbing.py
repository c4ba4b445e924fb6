"""The ops that only pass values around, for which PyTorch has no operator that Python can call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

CASTS = (
    *("torch.tensor_static_info_cast", "torch.derefine", "torch.prim.unchecked_cast"),
    *("tensor.cast", "arith.index_cast", "util.optimization_barrier"),
    *("flow.tensor.transfer", "flow.tensor.barrier"),
)

_ONE_RESULT: dict[str, Callable[..., Any]] = {
    "torch.constant.none": lambda: None,
    "torch.prim.Uninitialized": lambda: None,
    "torch.prim.ListConstruct": lambda *items: list(items),
    "torch.prim.TupleConstruct": lambda *items: list(items),
    "torch.prim.TupleIndex": lambda items, index: items[index],
    "torch.prim.NumToTensor.Scalar": lambda number: torch.from_numpy(np.array(number)),
    "torch.copy.to_vtensor": torch.clone,
    "torch.copy.to_tensor": torch.clone,
    "torch.aten.__getitem__.t": lambda items, index: items[index],
    "torch.aten.__is__": lambda a, b: a is b,
    "torch.aten.__isnot__": lambda a, b: a is not b,
    "torch.aten.add.t": lambda a, b: a + b,
    "torch.aten.len.t": len,
    "torch.aten.list.t": list,
    "torch.aten.slice.t": lambda items, *bounds: items[slice(*bounds)],
}


def results(name: str, operands: list[Any]) -> list[Any] | None:
    """`None` if it is no such op."""
    if name in _ONE_RESULT:
        return [_ONE_RESULT[name](*operands)]
    if name in ("torch.prim.ListUnpack", "torch.prim.TupleUnpack"):
        return list(operands[0])
    if name in ("torch.aten._assert_tensor_metadata", "torch.prim.Print"):
        return []
    return operands if name in CASTS or name.startswith("torch_c.") else None
