"""Says in few numbers what a tensor holds, and what a run's ops computed."""

import math

import numpy as np

from ireeharness.culprits.ops.narrowing import Blame
from ireeharness.reference.account import wide
from ireeharness.results.report import Reading
from ireeharness.units import count
from ireeharness.workload import NULL, Array, Value, dtypes

_SPELLED_ELEMENTS = 6
_MOST_READINGS = 2000


def count_non_finite(value: Value) -> tuple[int, int]:
    """The NaNs, and the infinities."""
    if not dtypes.is_float(value.dtype):
        return 0, 0
    return int(np.isnan(value.array).sum()), int(np.isinf(value.array).sum())


def of_value(value: Value) -> str:
    """Such as `2x16xf32, from -0.99 to 0.98, with 3 NaNs`."""
    if value is NULL or value.array.size <= _SPELLED_ELEMENTS:
        return value.spell()
    parts, (nans, infinities) = [value.type], count_non_finite(value)
    if (finite := _finite(value)).size:
        low, high = (f"{end:.6g}" for end in (finite.min(), finite.max()))
        sized = "magnitudes " if value.array.dtype.kind == "c" else ""
        parts.append(f"all {low}" if low == high else f"{sized}from {low} to {high}")
    if nans:
        parts.append(count(nans, "NaN"))
    if infinities:
        parts.append(f"{infinities:,} infinite")
    return ", ".join(parts)


def profile(blame: Blame) -> list[Reading]:
    """Of the blamed call. Where there are too many, the worst of each stretch stands for it."""
    readings = []
    for number, value in sorted(blame.seen.values[blame.call].items()):
        step = blame.function.maker(number)
        if step and value is not NULL and (step.role == "computes" or number == blame.value):
            nans, infinities = count_non_finite(value)
            readings.append(
                Reading(
                    op=step.place.op,
                    source=step.place.source,
                    largest=float(np.abs(_finite(value)).max(initial=0)),
                    error=blame.errors.get(number),
                    nans=nans,
                    infinities=infinities,
                    is_culprit=number == blame.value,
                )
            )
    stride = math.ceil(len(readings) / _MOST_READINGS) or 1
    return [max(readings[at : at + stride], key=_weight) for at in range(0, len(readings), stride)]


def _weight(reading: Reading) -> tuple[float, ...]:
    return reading.is_culprit, reading.nans, reading.infinities, reading.error or 0, reading.largest


def _finite(value: Value) -> Array:
    numbers = wide(value.array)
    numbers = np.abs(numbers) if numbers.dtype.kind == "c" else numbers.astype(np.float64)
    return np.asarray(numbers[np.isfinite(numbers)])
