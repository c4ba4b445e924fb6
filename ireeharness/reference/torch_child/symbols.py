"""Holds dynamic dimensions to what `torch.bind_symbolic_shape` promises of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# The sizes 0 and 1 are exported as if they were at least this, and are legal all the same.
_SMALLEST = 2


@dataclass
class Symbol:
    """A `torch.symbolic_int`: one size that several dimensions must share."""

    least: int
    most: int
    size: int | None = None


def bind(shape: Sequence[int], expressions: Sequence[Any], symbols: Sequence[Any]) -> str | None:
    """Why the shape breaks the promise, if it does. Only plain symbols are looked at."""
    for size, expression in zip(shape, map(str, expressions), strict=False):
        plain = re.fullmatch(r"s(\d+)", expression)
        if not plain or not isinstance(symbol := symbols[int(plain[1])], Symbol):
            continue
        if symbol.size not in (None, size):
            return f"two dimensions that must be equal are {symbol.size} and {size}"
        if max(size, _SMALLEST) < symbol.least or size > symbol.most:
            return f"the size {size} is not between {symbol.least} and {symbol.most}"
        symbol.size = size
    return None
