"""What is held in one trial, as a value. Workers import this, so it imports little."""

from typing import NamedTuple


class Site(NamedTuple):
    """An instruction before which a thread can be held."""

    name: str
    """As `--hold` takes it."""
    address: int
    """As linked."""
    step: int = 0
    """The distance to the next instruction; 0 if no trap may go there."""
    operand: tuple[int, int, int, int] = (-1, -1, 0, 0)
    """The memory that it touches, as `instructions.Operand`."""


class Hold(NamedTuple):
    """native/holds/table.h says what the fields do. Times are in seconds.

    With only sites it is a survey, which holds nothing and sees which of them are executed.
    """

    image: str
    sites: tuple[Site, ...]
    shortest: float = 0.0
    longest: float = 0.0
    budget: float = 0.0
    rest: float = 0.0
    together: int = 1
    skips: int = 0
