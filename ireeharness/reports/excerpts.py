"""Reads the lines of source around a fault, so that a page still shows them on another machine."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ireeharness.results.wording import split_source

# Pages get shared, so nothing but source code may be copied into one.
_SOURCE_SUFFIXES = (".py", ".mlir", ".c", ".cc", ".cpp", ".h", ".hpp", ".m", ".mm")
_CONTEXT = 2
# A line of MLIR can hold a whole tensor.
_LONGEST_LINE = 300


class Line(NamedTuple):
    number: int
    text: str
    marked: bool


def excerpt(source: str | None, context: int = _CONTEXT) -> list[Line]:
    """The lines around `file:line`, or none if this machine does not have them."""
    file, number = split_source(source or "")
    if number is None or not file.endswith(_SOURCE_SUFFIXES):
        return []
    first = max(number - context, 1)
    try:
        if not Path(file).is_file():
            return []
        with Path(file).open(encoding="utf-8-sig", errors="replace") as stream:
            texts = [_shorten(text) for text in islice(stream, first - 1, number + context)]
    except OSError:
        return []
    lines = [Line(index, text, index == number) for index, text in enumerate(texts, first)]
    return lines if any(line.marked for line in lines) else []


def _shorten(text: str) -> str:
    text = text.rstrip()
    return text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}…"
