"""The geometry of the page's loss curves."""

import math
from typing import NamedTuple

from ireeharness.reports.axes import RIGHT, Tick, round_numbers
from ireeharness.results import LaneResult

_HEIGHT = 250
_LEFT = 56
# With few steps, each gets a dot. With more, the dots would hide the line.
_MOST_DOTS = 40


class Curve(NamedTuple):
    labels: list[str]
    """The lanes that gave exactly these losses."""
    path: str
    dots: list[tuple[float, float]]
    gaps: list[float]
    """Where the loss was not finite."""
    last: str


class LossChart(NamedTuple):
    curves: list[Curve]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    left: int = _LEFT
    right: int = RIGHT
    bottom: int = _HEIGHT


def lay_out(lanes: list[LaneResult]) -> LossChart | None:
    series: dict[tuple[float | None, ...], list[str]] = {}
    for lane in lanes:
        if lane.losses:
            finite = (v if v is not None and math.isfinite(v) else None for v in lane.losses)
            series.setdefault(tuple(finite), []).append(lane.label)
    if not series:
        return None
    values = [value for losses in series for value in losses if value is not None]
    # Halved, so that the range of a diverging run cannot overflow.
    low, high = min([0.0, *values]) / 2, max([0.0, *values]) / 2
    high = high if high - low > 1e-300 else low + 0.5
    steps = max(map(len, series))

    def x(step: float) -> float:
        return round(_LEFT + (RIGHT - _LEFT) * (step - 1) / max(steps - 1, 1), 1)

    def y(value: float) -> float:
        return round(_HEIGHT - (_HEIGHT - 14) * ((value / 2 - low) / (high - low)), 1)

    curves = []
    for losses, labels in series.items():
        points = {step: (x(step), y(v)) for step, v in enumerate(losses, 1) if v is not None}
        path = "".join(f"{'L' if s - 1 in points else 'M'}{p[0]} {p[1]}" for s, p in points.items())
        gaps = sorted({x(step) for step in range(1, len(losses) + 1) if step not in points})
        last = "not finite" if losses[-1] is None else f"{losses[-1]:.6g}"
        dots = list(points.values()) if steps <= _MOST_DOTS else []
        curves.append(Curve(list(dict.fromkeys(labels)), path, dots, gaps, last))
    x_ticks = [Tick(x(t), f"{t:,.0f}") for t in round_numbers(1, max(steps, 2), 8) if t % 1 == 0]
    y_ticks = [Tick(y(2 * t), f"{2 * t:.3g}") for t in round_numbers(low, high, 5, (1, 2.5, 5, 10))]
    return LossChart(curves, x_ticks[:steps], y_ticks)
