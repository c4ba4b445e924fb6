"""Lays a report's lanes out as drivers by sanitizers."""

from typing import NamedTuple

from ireeharness.results import SANITIZERS, LaneResult, Sanitizer


class Grid(NamedTuple):
    sanitizers: list[Sanitizer]
    rows: dict[str, list[int | None]]
    """For each driver, the index of its lane under each sanitizer."""


def grid_of(lanes: list[LaneResult]) -> Grid | None:
    """`None` unless there are several lanes, and the driver and sanitizer tell them all apart."""
    cells = {(lane.driver, lane.sanitizer): index for index, lane in enumerate(lanes)}
    if len(lanes) < 2 or len(cells) < len(lanes):
        return None
    sanitizers = [s for s in SANITIZERS if any(lane.sanitizer == s for lane in lanes)]
    rows = {lane.driver: [cells.get((lane.driver, s)) for s in sanitizers] for lane in lanes}
    return Grid(sanitizers, rows)
