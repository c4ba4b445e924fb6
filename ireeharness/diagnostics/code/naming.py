"""Names the functions of the wheel's stripped Python module, from the tool that ships beside it.

Both are linked from the same objects, but not to the same bytes: the module is relocatable, and
the linker inlines a little differently. So two functions are one if each is by far the most
like the other, going by their operations and constants and not by their registers or addresses.
"""

import functools
import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ireeharness.diagnostics.code import binary as binaries
from ireeharness.diagnostics.code.binary import Binary, Function
from ireeharness.diagnostics.code.instructions import outline
from ireeharness.host import cache

TOOL = "iree-run-module"

# As cosines. A wrong name misleads more than none, so a close second leaves a function nameless.
_LEAST_LIKENESS, _LEAST_LEAD = 0.5, 0.1
# Field offsets and flags. A longer number may be an address.
_CONSTANT = re.compile(r"(?<![\w])(?:0x[0-9a-f]{1,4}|\d)\b")
_ADDRESSED = re.compile(r"j\w+|call|b|bl|b\.\w+|[ct]bn?z|adrp?")


def read(path: Path) -> Binary:
    """As `binary.read`, with the names that the tool beside a stripped file gives."""
    return _named(binaries.read(path))


@functools.lru_cache(maxsize=4)
def _named(own: Binary) -> Binary:
    beside = own.path.with_name(TOOL)
    if not own.is_stripped or binaries.machine_of(beside) != own.machine:
        return own
    if (tool := binaries.read(beside)).is_stripped:
        return own
    key, label = cache.key(own.path, beside, Path(__file__)), f"Naming {own.path.name}'s functions"
    names = cache.remember("names", key, label, lambda: match(own, tool))
    functions = tuple(f._replace(name=f.name or names.get(f.address)) for f in own.functions)
    return replace(own, functions=functions)


def match(stripped: Binary, named: Binary) -> dict[int, str]:
    """By the addresses in `stripped`."""
    ours, theirs = _vectors(stripped, named)
    likeness = (ours @ theirs.T).toarray()
    names = {}
    for row, column in enumerate(likeness.argmax(axis=1)):
        rivals = np.concatenate(
            [np.delete(likeness[row], column), np.delete(likeness[:, column], row)]
        )
        needed = max(_LEAST_LIKENESS, rivals.max(initial=0) + _LEAST_LEAD)
        if likeness[row, column] >= needed and (name := named.functions[column].name):
            names[stripped.functions[row].address] = name
    return names


def _vectors(first: Binary, second: Binary) -> tuple[Any, Any]:
    """A row of length 1 for each function. A feature weighs more the fewer functions have it."""
    from scipy import sparse

    bags = [_features(binary, f) for binary in (first, second) for f in binary.functions]
    numbers: dict[object, int] = {}
    rows = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
    columns = np.array(
        [numbers.setdefault(feature, len(numbers)) for bag in bags for feature in bag]
    )
    weights = np.sqrt([count for bag in bags for count in bag.values()])
    weights *= np.log1p(len(bags) / np.bincount(columns))[columns]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    matrix = sparse.csr_array(
        (weights.astype(np.float32), (rows, columns)), (len(bags), len(numbers))
    )
    return matrix[: len(first.functions)], matrix[len(first.functions) :]


def _features(binary: Binary, function: Function) -> Counter[object]:
    words = [
        (mnemonic, *_constants(mnemonic, operands))
        for _, _, mnemonic, operands in outline(binary, function)
    ]
    return Counter([*words, *pairwise(words)])


def _constants(mnemonic: str, operands: str) -> list[str]:
    addressed = "rip" in operands or _ADDRESSED.fullmatch(mnemonic)
    return [] if addressed else _CONSTANT.findall(operands)
