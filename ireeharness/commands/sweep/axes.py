"""Reads what `sweep` is to vary out of `--param NAME=LOW..HIGH` and `--param NAME=A,B,C`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from ireeharness.errors import UsageError

_RANGE = re.compile(r"([^./]*|[-+\d.eE]*?\d)\s*\.\.\s*([^/:]*)(?::(.*))?")
_DECIMAL = re.compile(r"[-+]?\d+(?:\.\d+)?(?:[eE]\+?\d{1,2})?")
_POWER = re.compile(r"(\d{1,3})(?:\^|\*\*)(\d{1,2})([-+]\d+)?")
_LARGEST = 2**63 - 1  # IREE's sizes are 64-bit
_EXAMPLE = "Write it like n=1..2^31, n=8..4096:8 for multiples of 8, or rate=0.1,0.01 for a grid."


@dataclass(frozen=True)
class Axis:
    name: str
    values: range | Sequence[str]


def parse(params: Mapping[str, str]) -> list[Axis]:
    """The parameters that have more than one value. The others are left as they are."""
    axes = []
    for name, text in params.items():
        if match := _RANGE.fullmatch(text.strip()):
            axes.append(Axis(name, _range(name, match)))
        elif "," in text:
            values = [value.strip() for value in text.split(",") if value.strip()]
            if not values:
                raise UsageError(f"--param {name} lists no value", _EXAMPLE)
            axes.append(Axis(name, tuple(dict.fromkeys(values))))
    if not axes:
        raise UsageError("There is nothing to sweep: give --param a range or a list", _EXAMPLE)
    return axes


def _range(name: str, match: re.Match[str]) -> range:
    low, high = _integer(name, match[1]), _integer(name, match[2])
    step = 1 if match[3] is None else _integer(name, match[3])
    if low > high or step < 1:
        raise UsageError(f"The range of {name} must go upwards, and is {match[0]}", _EXAMPLE)
    if high - low >= _LARGEST:
        raise UsageError(f"The range of {name} has more than {_LARGEST:,} values", _EXAMPLE)
    return range(low, high + 1, step)


def _integer(name: str, text: str) -> int:
    plain = re.sub(r"[\s_]", "", text)
    number = None
    if power := _POWER.fullmatch(plain):
        number = Decimal(int(power[1]) ** int(power[2])) + Decimal(power[3] or 0)
    elif _DECIMAL.fullmatch(plain):
        number = Decimal(plain)
    if number is None or number != number.to_integral_value() or abs(number) > _LARGEST:
        raise UsageError(f"{text!r} in the range of {name} is not a 64-bit whole number", _EXAMPLE)
    return int(number)
