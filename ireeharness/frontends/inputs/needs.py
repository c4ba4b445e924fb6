"""What a function asks of its arguments."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ireeharness.workload.spec import Argument


class Symbol(NamedTuple):
    """A dynamic size that the program bounds, or ties to another: `factor * name + offset`."""

    name: str
    least: int = 1
    most: int = 1 << 62
    factor: int = 1
    offset: int = 0


@dataclass
class Need:
    """What makes the elements of one argument valid."""

    below: int | None = None
    """They index a dimension of this size."""
    unique: bool = False
    ascending: bool = False
    is_mask: bool = False
    """They are integers that end up as floats or booleans, as an attention mask does."""
    above: int | None = None
    """They must be larger than this, as a divisor or the argument of a logarithm must."""
    exactly: tuple[float, ...] | None = None
    """They give a shape that the program also declares."""
    unbounded: str | None = None
    """The op that takes an index from them, if no bound on them follows from that."""
    shapes: str | None = None
    """The op whose shape or axes they decide, if the right values do not follow from that."""


@dataclass
class Declaration:
    function: str
    arguments: list[Argument]
    needs: list[Need]
    results: list[tuple[int | str, ...] | None] = field(default_factory=list)
    """Their dimensions. `None` stands for a result that is not a tensor."""
    symbols: dict[tuple[int, int], Symbol] = field(default_factory=dict)
    """By argument and axis."""
    tied: dict[tuple[int, int], int] = field(default_factory=dict)
    """The dynamic dimensions that must equal a static one, by argument and axis."""
    static_sizes: list[int] = field(default_factory=list)
    """The sizes in the program's types, with the most common first."""

    @property
    def signature(self) -> str:
        """As in `(tokens: {batch}x16xi64, scale: f32)`."""

        def spell(argument: Argument) -> str:
            dims = (f"{{{d}}}" if isinstance(d, str) and d != "?" else d for d in argument.dims)
            return f"{argument.name}: {'x'.join(map(str, [*dims, argument.dtype]))}"

        return f"({', '.join(map(spell, self.arguments))})"
