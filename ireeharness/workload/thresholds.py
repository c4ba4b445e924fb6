"""How `iree-run-module` compares a result with an expected one, and the flags that change it."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ireeharness.errors import UsageError
from ireeharness.workload import dtypes
from ireeharness.workload.compare import Bound, Mismatch, compare
from ireeharness.workload.values import NULL, Value

_MODE, _RELATIVE = "--equality_mode", "--expected_rtol"
_ABSOLUTE = {dtype: f"--expected_{dtype}_threshold" for dtype in ("f16", "bf16", "f32", "f64")}
_DEFAULTS = {
    _ABSOLUTE["f16"]: 1e-3,
    _ABSOLUTE["bf16"]: 1e-2,
    _ABSOLUTE["f32"]: 1e-4,
    _ABSOLUTE["f64"]: 1e-4,
    _RELATIVE: 1e-5,
}
FLAGS = (*_DEFAULTS, _MODE)


class Thresholds:
    """A float matches within its type's absolute threshold plus `--expected_rtol` of the expected
    value. Every other type, and every type with `--equality_mode=exact`, must have the same bits.
    """

    def __init__(self, flags: Sequence[str] = ()) -> None:
        """Of two flags with one name, the later counts."""
        self._exact, self._given = False, dict[str, float]()
        for flag in flags:
            name, _, value = flag.partition("=")
            if name == _MODE and value in ("exact", "approximate"):
                self._exact = value == "exact"
            elif name in _DEFAULTS:
                self._given[name] = _amount(flag, value)
            else:
                raise UsageError(
                    f"{flag} does not say how to compare results",
                    f"Use {', '.join(_DEFAULTS)}, or {_MODE}=approximate or exact.",
                )

    def bound(self, dtype: str) -> Bound | None:
        """`None` where the bits are compared."""
        if self._exact or dtype not in _ABSOLUTE:
            return None
        values = _DEFAULTS | self._given
        absolute = values[_ABSOLUTE[dtype]]
        with np.errstate(over="ignore"):  # the tool keeps all but f64's in single precision
            stored = absolute if dtype == "f64" else float(np.float32(absolute))
        return Bound(stored, values[_RELATIVE])

    def loosens(self, dtype: str) -> bool:
        return not self._exact and any(ratio > 1 for ratio in self._changes(dtype))

    def tightens(self, dtype: str) -> bool:
        return self._exact or any(ratio < 1 for ratio in self._changes(dtype))

    def _changes(self, dtype: str) -> list[float]:
        """What the flags give for this type, over the tool's defaults."""
        names = (_ABSOLUTE[dtype], _RELATIVE) if dtype in _ABSOLUTE else ()
        return [self._given[name] / _DEFAULTS[name] for name in names if name in self._given]

    def compare(self, actual: Value, expected: Value) -> Mismatch | None:
        tensors = not (expected is NULL or expected.scalar or actual.scalar)
        if tensors and dtypes.signless(actual.dtype) != dtypes.signless(expected.dtype):
            return Mismatch(f"is {actual.type}, expected {expected.type}")
        bound = self.bound(actual.dtype)
        return compare(actual, expected, exact=bound is None, tolerance=bound)


def flag_to_allow(dtype: str, mismatch: Mismatch) -> str | None:
    """The flag with which the tool would accept this difference, if there is one."""
    if not (dtype in _ABSOLUTE and mismatch.count):
        return None
    return f"{_ABSOLUTE[dtype]}={mismatch.largest_error * 1.1:.2g}"  # rounding may take off 5%


def _amount(flag: str, text: str) -> float:
    with suppress(ValueError):
        if 0 <= (amount := float(text.removesuffix("f"))) < math.inf:
            return amount
    raise UsageError(f"{flag} needs a number, 0 or more", "Write it like --expected_rtol=1e-3.")
