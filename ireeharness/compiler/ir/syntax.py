"""MLIR's text, as far as every release prints it alike: names, blocks, lists and tensor types."""

import re
from collections.abc import Iterator
from typing import NamedTuple

STDIN = "<stdin>"
"""What the compiler calls the program. It reads it there, so that no path gets into a module."""

SYMBOL = r'(?:"[^"]*"|[\w$.-]+)'
VALUE = r"%[\w$.-]+(?:#\d+)?"
STREAM_DISPATCH = re.compile(rf"stream\.cmd\.dispatch @{SYMBOL}::@({SYMBOL})(\[[^\]]*\])?")
"""The kernel and the workload."""

_TENSOR = re.compile(r"tensor<((?:(?:\d+|\?)x)*)(\w+(?:<\w+>)?)")
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|.)")
_PLACE = re.compile(r'"((?:[^"\\]|\\.)*)"(?::(\d+))?')
_OPENING, _CLOSING = "<([{", ">)]}"


class Truncated(Exception):
    """A brace is never closed."""


class TensorType(NamedTuple):
    dimensions: list[str]
    """Each a number or `?`."""
    element: str


def tensor_types(text: str) -> Iterator[TensorType]:
    for dimensions, element in dict.fromkeys(_TENSOR.findall(text)):
        yield TensorType(dimensions.split("x")[:-1], element)


def indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def opens(line: str) -> bool:
    return line.rstrip().endswith("{")


def body(opening: str, lines: Iterator[str]) -> Iterator[str]:
    """The lines up to the brace that closes `opening`, which is consumed."""
    depth = indent(opening)
    for line in lines:
        if indent(line) == depth and line.lstrip().startswith("}"):
            return
        yield line
    raise Truncated


def split(text: str, separator: str = ",") -> list[str]:
    """At each separator that no bracket encloses."""
    items, depth, start = [], 0, 0
    for index, letter in enumerate(text):
        arrow = text[index - 1 : index + 1] == "->"
        depth += (letter in _OPENING) - (letter in _CLOSING and not arrow)
        if not depth and index >= start and text.startswith(separator, index):
            items.append(text[start:index].strip())
            start = index + len(separator)
    return [*items, text[start:].strip()] if text.strip() else []


def places(location: str) -> list[tuple[str, int]]:
    """Each file in it with its line, and each name with 0. Callees come before their callers."""
    return [(unescape(name), int(line or 0)) for name, line in _PLACE.findall(location)]


def unescape(text: str) -> str:
    """What stands between a string's quotes, as the text that it means."""

    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if len(escape[1]) == 2 else escape[1]

    return _ESCAPE.sub(byte, text.encode()).decode(errors="replace")
