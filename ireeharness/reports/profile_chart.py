"""The geometry of the page's plots of each op's range and error, along the model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ireeharness.reports.axes import RIGHT, Tick, round_numbers
from ireeharness.results.report import Reading
from ireeharness.units import count

_LEFT = 64
# Each panel has a title, a row for what is not finite, the logarithmic scale, and a row for zero.
_TITLE, _ROW, _SCALE, _GAP = 30, 20, 130, 14
_PANEL = _TITLE + 2 * _ROW + _SCALE + _GAP
# With more, full-sized dots would run together.
_MOST_LARGE_DOTS = 150


class Panel(NamedTuple):
    title: str
    top: int
    ticks: list[Tick]
    dots: str
    """A path of points, as the next two are. `style.css` gives each its size."""
    nans: str
    infinities: str
    rings: list[float]
    """The heights of the culprit's points."""


class Column(NamedTuple):
    """What the pointer can rest on for one op."""

    x: float
    tooltip: str


class Mark(NamedTuple):
    x: float
    label: str
    is_leftward: bool


class ProfileChart(NamedTuple):
    panels: list[Panel]
    columns: list[Column]
    column_width: float
    x_ticks: list[Tick]
    culprit: Mark | None
    is_dense: bool
    bottom: int
    left: int = _LEFT
    right: int = RIGHT


def lay_out(readings: Sequence[Reading]) -> ProfileChart | None:
    if not readings:
        return None
    width = (RIGHT - _LEFT) / len(readings)
    xs = [round(_LEFT + width * (index + 0.5), 2) for index in range(len(readings))]
    marks = (
        Mark(x, reading.op, x > (_LEFT + RIGHT) / 2)
        for x, reading in zip(xs, readings, strict=True)
        if reading.is_culprit
    )
    mark = next(marks, None)
    guilty = mark.x if mark else 0
    ranges = [(r.largest, bool(r.nans), bool(r.infinities)) for r in readings]
    panels = [_panel("Largest magnitude in the result", 0, xs, ranges, guilty)]
    if any(reading.error is not None for reading in readings):
        errors = [(reading.error, False, False) for reading in readings]
        panels.append(
            _panel("Error, relative to the largest right value", _PANEL, xs, errors, guilty)
        )
    columns = [
        Column(round(x - width / 2, 2), _tooltip(r)) for x, r in zip(xs, readings, strict=True)
    ]
    numbers = (int(n) for n in round_numbers(1, max(len(xs), 2), 8) if n % 1 == 0 and n <= len(xs))
    return ProfileChart(
        panels,
        columns,
        round(width, 2),
        [Tick(xs[number - 1], f"{number:,}") for number in numbers],
        mark,
        len(readings) > _MOST_LARGE_DOTS,
        len(panels) * _PANEL - _GAP // 2,
    )


def _panel(
    title: str,
    top: int,
    xs: Sequence[float],
    values: Sequence[tuple[float | None, bool, bool]],
    guilty: float,
) -> Panel:
    """Each value comes with whether its op also had a NaN, and an infinity.

    `guilty` is the culprit's x, or 0.
    """
    powers = [math.log10(v) for v, _, _ in values if v is not None and 0 < v < math.inf]
    low = math.floor(min(powers, default=0))
    high = max(math.ceil(max(powers, default=0)), low + 1)
    above = top + _TITLE
    zero = above + 2 * _ROW + _SCALE

    def y(power: float) -> float:
        return round(zero - _ROW - _SCALE * (power - low) / (high - low), 1)

    dots, nans, infinities = (dict[float, float]() for _ in range(3))
    for x, (value, has_nan, has_infinity) in zip(xs, values, strict=True):
        if has_nan or (value is not None and math.isnan(value)):
            nans[x] = above
        elif has_infinity or value == math.inf:
            infinities[x] = above
        # A result with no finite element has no magnitude, which must not pass for zero.
        if value is not None and math.isfinite(value) and (value or not (has_nan or has_infinity)):
            dots[x] = y(math.log10(value)) if value > 0 else zero
    labelled = (int(p) for p in round_numbers(low, high, 5) if p % 1 == 0)
    ticks = [Tick(y(power), _power_text(power)) for power in labelled]
    ticks += [Tick(zero, "0"), Tick(above, "NaN, ∞")]
    rings = [points[guilty] for points in (dots, nans, infinities) if guilty in points]
    return Panel(title, top, ticks, _path(dots), _path(nans), _path(infinities), rings)


def _path(points: dict[float, float]) -> str:
    return "".join(f"M{x} {y}h0" for x, y in points.items())


def _power_text(power: int) -> str:
    return f"{10.0**power:g}" if abs(power) < 4 else f"1e{power}"


def _tooltip(reading: Reading) -> str:
    parts = [f"largest {reading.largest:.3g}"]
    if reading.error is not None:
        parts.append(f"error {reading.error:.3g}")
    if reading.nans:
        parts.append(count(reading.nans, "NaN"))
    if reading.infinities:
        parts.append(f"{reading.infinities:,} infinite")
    return "\n".join(filter(None, (reading.op, reading.source, ", ".join(parts))))
