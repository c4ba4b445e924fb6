"""Chooses the sizes of dynamic dimensions."""

import difflib
from collections.abc import Iterator, Mapping, Sequence

from ireeharness.errors import UsageError
from ireeharness.frontends.inputs.needs import Declaration, Symbol

Sizes = dict[str, int]

_USUAL = 4
_BY_NAME = {"batch": 2, "channel": 3, "height": 32, "width": 32, "seq": 8}
_IMAGE = 224


def symbols(declaration: Declaration) -> dict[tuple[int, int], Symbol]:
    """Each dynamic dimension, by argument and axis. One with no name is called `argument.axis`."""
    found = {}
    for number, argument in enumerate(declaration.arguments):
        for axis, size in enumerate(argument.dims):
            if isinstance(size, str):
                own = Symbol(f"{argument.name}.{axis}" if size == "?" else size)
                known = declaration.symbols.get((number, axis), own)
                is_plain = size != "?" and (known.factor, known.offset) == (1, 0)
                found[number, axis] = known._replace(name=size) if is_plain else known
    return found


def check_names(given: Mapping[str, int], names: Sequence[str], function: str) -> None:
    for name in given.keys() - set(names):
        close = difflib.get_close_matches(name, names, 1)
        raise UsageError(
            f"{function} has no dynamic dimension {name!r}; it has {', '.join(names) or 'none'}",
            f"Did you mean {close[0]}?" if close else "Correct --dim, or leave it out.",
        )


def choices(declaration: Declaration, fixed: Mapping[str, int]) -> Iterator[Sizes]:
    """Sizes to try, from the likeliest. `fixed` has those that the user has decided."""
    dynamic = symbols(declaration)
    tied = {
        dynamic[place].name: size for place, size in declaration.tied.items() if place in dynamic
    }

    def fill(default: int, by_name: Mapping[str, int]) -> Sizes:
        sizes: Sizes = {}
        for symbol in sorted(dynamic.values(), key=lambda symbol: "+" in symbol.name):
            parts = [sizes.get(part.strip()) for part in symbol.name.split("+")]
            # What is named after its argument says nothing of itself.
            words = "" if symbol.name[-1:].isdigit() else symbol.name.lower()
            size = next((size for word, size in by_name.items() if word in words), default)
            size = min(max(size, symbol.least), symbol.most)
            size = sum(filter(None, parts)) if all(parts) else size
            sizes[symbol.name] = {**tied, **fixed}.get(symbol.name, size)
        return sizes

    large = _BY_NAME | {"height": _IMAGE, "width": _IMAGE}
    tries = [fill(_USUAL, _BY_NAME), fill(_USUAL, {}), fill(_IMAGE, large), fill(1, {})]
    tries += [fill(size, {}) for size in declaration.static_sizes]
    for number, sizes in enumerate(tries):
        if sizes not in tries[:number]:
            yield sizes


def shape_of(declaration: Declaration, number: int, sizes: Sizes) -> tuple[int, ...]:
    dynamic = symbols(declaration)

    def size(axis: int) -> int:
        symbol = dynamic[number, axis]
        return symbol.factor * sizes[symbol.name] + symbol.offset

    dims = declaration.arguments[number].dims
    return tuple(dim if isinstance(dim, int) else size(axis) for axis, dim in enumerate(dims))
