"""Reads the MLIR types that an input can be made for."""

import re

from ireeharness.workload import dtypes
from ireeharness.workload.spec import Argument

_BUILTIN = re.compile(r"tensor<((?:(?:\d+|\?)x)*)(\w+(?:<\w+>)?)(?:,.*)?>")
_TORCH = re.compile(r"!torch\.v?tensor<\[([\d?, ]*)\], ?(\w+(?:<\w+>)?)(?:,.*)?>")
_SCALARS = {"index": "i64", "!torch.int": "i64", "!torch.float": "f64", "!torch.bool": "i1"}


def read(text: str, name: str = "") -> Argument | None:
    """`None` unless it is a number, or a ranked tensor of an element type that IREE can take."""
    tensor = _BUILTIN.fullmatch(text) or _TORCH.fullmatch(text)
    element = tensor[2] if tensor else _SCALARS.get(text, text)
    dtype = re.sub(r"^si", "i", dtypes.OF_MLIR.get(element, element))
    if dtype not in dtypes.NAMES:
        return None
    sizes = re.findall(r"\d+|\?", tensor[1]) if tensor else []
    return Argument(name, tuple(s if s == "?" else int(s) for s in sizes), dtype, not tensor)
