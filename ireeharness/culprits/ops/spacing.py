"""Chooses which values to watch where not all of them fit. No I/O.

The suspects for a watched value are the ops between it and the nearest others that are watched. So
the values must cut the data flow into small pieces, which every n-th of them does not: a residual
connection leads past nearly all of those.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping

from ireeharness.culprits.ops.outline import Function

# A value with several users ends a piece for each of them. Beyond so many, it is mostly a constant.
_MOST_USERS = 3
# IREE joins ops on single elements into one dispatch, where each value that is returned takes a
# binding of its own. The runtime refuses a dispatch with more than 32.
_MOST_SCALARS = 16
_STEP = 1.1


def choose(
    function: Function, sizes: Mapping[int, int], known: Collection[int], most: int, room: float
) -> list[int]:
    """At most `most` of the values in `sizes`, and `room` bytes. `known` are watched anyway."""
    scalars = [v for v in sizes if all(size == 1 for size in function.types[v].dims or ())]
    left_out = set(scalars) - set(scalars[:: math.ceil(len(scalars) / _MOST_SCALARS) or 1])
    sizes = {value: size for value, size in sizes.items() if value not in left_out}
    if len(sizes) <= most and sum(sizes.values()) <= room:
        return list(sizes)
    users = Counter(value for step in function.steps for value in set(step.uses))
    prices = {
        value: math.sqrt(1 + size / room * most) / min(users[value] or 1, _MOST_USERS)
        for value, size in sizes.items()
    }
    length = 1 / max(prices.values())  # at which every value is chosen
    while True:
        chosen = _cuts(function, {v: price * length for v, price in prices.items()}, known)
        if len(chosen) <= most and sum(sizes[value] for value in chosen) <= room:
            return chosen or list(sizes)[len(sizes) // 2 :][:1]
        length *= _STEP


def _cuts(function: Function, longest: Mapping[int, float], known: Collection[int]) -> list[int]:
    """Each value whose piece has reached its `longest`, and which so begins new ones."""
    pieces, chosen = dict[int, int](), list[int]()  # a piece has a bit for each of its values
    for step in function.steps:
        before = 0
        for used in step.uses:
            before |= pieces.get(used, 0)
        for value in step.results:
            piece = before | (value in longest) << value
            if value in longest and piece.bit_count() >= longest[value]:
                chosen.append(value)
            elif value not in known:
                pieces[value] = piece
    return chosen
