"""Reads a failed `assert`, as glibc and Darwin word it, also where it was wrapped over lines."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# These two are matched where the word is.
_GLIBC = re.compile(r"Assertion [`'\u2018](?P<test>.*)['\u2019] failed(?P<ends>\.?\s*$)?")
_DARWIN = re.compile(
    r"Assertion failed: \((?P<test>.*)\), (?:function [^,]*, )?file (?P<file>[^,]+), line \d+"
)
_GLIBC_FILE = re.compile(r"(?<![^\s:])([^\s:]+):\d+: ")

_WORD = "Assertion"
# The lines that a function's signature takes before that word, and the test after it.
_BEFORE, _AFTER = 6, 6
# No screen is wider, so a longer line was not wrapped.
_WIDEST = 400


class Assertion(NamedTuple):
    test: str
    file: str
    """Empty if the log has lost it."""


def at(lines: list[str], index: int) -> Assertion | None:
    """The assertion whose word `Assertion` starts on that line."""
    line, following = lines[index], "".join(lines[index + 1 : index + 2])
    if _WORD not in line + following[: len(_WORD) - 1]:
        return None
    bare = None
    for text in _readings(lines, index):
        start = max(0, text.find(f"{_WORD} "))
        if match := _DARWIN.match(text, start):
            return Assertion(match["test"], match["file"])
        if match := _GLIBC.match(text, start):
            if file := _GLIBC_FILE.search(text, 0, start):
                return Assertion(match["test"], file[1])
            if match["ends"] is not None:  # gdb shows libc's format string, which goes on
                bare = bare or Assertion(match["test"], "")
    return bare


def _readings(lines: list[str], index: int) -> Iterator[str]:
    """The line, and then ever more of those around it. Another assertion's are left out."""
    yield lines[index]

    def reach(step: int, most: int) -> int:
        taken = 0
        while taken < most and 0 <= (next_one := index + step * (taken + 1)) < len(lines):
            if not 0 < len(lines[next_one]) <= _WIDEST or _WORD in lines[next_one]:
                break
            taken += 1
        return taken

    if len(lines[index]) > _WIDEST:
        return
    first, last = index - reach(-1, _BEFORE), index + reach(1, _AFTER)
    for start in range(index, first - 1, -1):
        for end in range(index, last + 1):
            pieces = lines[start : end + 1]
            if start > first and abs(len(lines[start - 1]) - max(map(len, pieces))) <= 1:
                continue  # the line before is as full as these, so it was cut, perhaps in the path
            yield _unwrapped(pieces)
            yield "".join(pieces)


def _unwrapped(pieces: list[str]) -> str:
    """A terminal cuts at its width, even inside a word. A mail or an editor cuts at a space."""
    width = max(map(len, pieces))
    full = [len(piece) >= width - 1 for piece in pieces[:-1]]
    if width % 20 == 0 or width == 132 or (len(full) > 1 and all(full)):
        return "".join(piece if len(piece) == width else f"{piece} " for piece in pieces)
    return " ".join(piece.strip() for piece in pieces)
