"""Undoes what terminals, CI services and test runners do to a log."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress

# Nothing that we read lies this far into a line, and the patterns stay fast on a binary file.
_LONGEST_LINE = 8192
_MOST_PREFIXES = 16

# Colours and cursor moves, also as `cat -v` and `gh run view --log` spell them.
# A title, a link or a progress code ends at the next escape, so an unended one is not searched far.
_ESCAPE = re.compile(
    r"(?:\x1b|\^\[|\u241b)\[[0-9;:?]*[A-Za-z]|\x1b\(B|\x1b[\]_P][^\x07\x1b\n]*(?:\x07|\x1b\\)"
)
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\ufeff\u200b]")
# Copying from a GitHub Actions page turns any digits that equal the line's number into a link.
_LINE_LINK = re.compile(r"\[(\d+)\]\(https://[^\s)\[]+#step:[\d:]+\)")
_TIME = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_PREFIX = re.compile(
    rf"""(?P<job>[^\t]+)\t[^\t]+\t(?={_TIME.replace(" ", "T")})  # gh run view --log
    |{_TIME}\ (?P<process>[^\s\[]+\[\d+):\w+\](?:\ |$)  # Xcode's console
    |\[(?:{_TIME}|\ *\d+\.\d+)\](?:\ |$) | {_TIME}(?:\ \d\d[OE]\+?)?(?:\ |$)
    |\#\#\[error\] | >(?:\ |$) | E(?:\ {{3}}|$)  # GitHub, a quoted reply, pytest
    |\ *(?P<test>\d+):(?:[\ \t]|$)  # ctest --verbose, srun --label
    |(?P<service>[A-Za-z][\w.-]*)\ +\|(?:\ |$)  # docker compose
    |\[(?P<rank>(?:gw|rank)?\d+)\]:?(?:\ |$)  # pytest-xdist, torchrun
    |(?P<stage>\#\d+)\ \d+\.\d+(?:\ |$)  # docker build
    """,
    re.VERBOSE,
)
# Enough to tell a process that is reporting a fault from one that only prints meanwhile.
_OF_A_REPORT = re.compile(r"#\d+:? |Sanitizer|signal SIG|Assertion|Stack dump| 0x[0-9a-f]{6}")

Writer = tuple[str, ...]
"""The labels in a line's prefixes, outermost first: a CI job, and then a test in it."""


def streams(text: str) -> list[list[str]]:
    """The log's lines without colours or prefixes: a list for each process that a prefix names."""
    text = _INVISIBLE.sub("", _ESCAPE.sub("", text)).replace("\xa0", " ")
    text = _LINE_LINK.sub(r"\1", text)
    lines = [_labelled(line) for row in text.split("\n") for line in row.rstrip("\r").split("\r")]
    by_writer: defaultdict[Writer, list[str]] = defaultdict(list)
    for writer, line in _with_lost_labels(lines):
        by_writer[writer].append(line)
    return list(by_writer.values())


def _labelled(line: str) -> tuple[Writer, str]:
    labels, start = [], 0
    for _ in range(_MOST_PREFIXES):
        if not (prefix := _PREFIX.match(line, start, _LONGEST_LINE)):
            break
        if prefix.lastgroup:
            labels.append(prefix[prefix.lastgroup])
        start = prefix.end()
    return tuple(labels), line[start:].rstrip()


def _with_lost_labels(lines: list[tuple[Writer, str]]) -> Iterator[tuple[Writer, str]]:
    """Copying and wrapping lose labels. Such a line goes to the process that last reported.

    Before any has, it goes to the first that will. If none ever does, it goes to the first of all.
    """
    reporting = [bool(writer and _OF_A_REPORT.search(line[:200])) for writer, line in lines]
    heirs: dict[Writer, Writer] = {}
    for writer, _ in (*compress(lines, reporting), *lines):
        if writer:
            heirs.setdefault(writer[:-1], writer)
    for (writer, line), is_report in zip(lines, reporting, strict=True):
        if is_report:
            heirs[writer[:-1]] = writer
        while writer in heirs:
            writer = heirs[writer]
        yield writer, line


def clipped(lines: list[str]) -> list[str]:
    """The lines, cut to a length that is safe to search."""
    return [line[:_LONGEST_LINE] for line in lines]
