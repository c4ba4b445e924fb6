"""Sizes and durations, as people write them."""

import re
from collections.abc import Sequence

from ireeharness.errors import UsageError

_QUANTITY = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*")
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _parse(text: str, units: dict[str, int], what: str, examples: str) -> float:
    match = _QUANTITY.fullmatch(text.lower())
    if not match or match[2] not in units:
        raise UsageError(f"{text!r} is not a {what}", f"Write it like {examples}.")
    return float(match[1]) * units[match[2]]


def parse_size(text: str) -> int:
    return int(_parse(text, _BYTES, "size", "512MiB, 4G or 2GB"))


def parse_duration(text: str) -> float:
    return _parse(text, _SECONDS, "duration", "90, 30s, 5m, 2h or 7d")


def format_size(size: float) -> str:
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if size >= 1024**power:
            return f"{size / 1024**power:.1f} {unit}"
    return f"{size:.0f} B"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(words: Sequence[str]) -> str:
    """As `a, b and c`."""
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
