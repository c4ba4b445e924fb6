"""Undoes what terminals, CI services and test runners do to a log."""

import re
from collections import defaultdict

# Nothing that we read lies this far into a line, and the patterns stay fast on a binary file.
_LONGEST_LINE = 8192

# Colours and cursor moves, also as `cat -v` and `gh run view --log` spell them.
_ESCAPE = re.compile(r"(?:\x1b|\^\[|\u241b)\[[0-9;?]*[A-Za-z]|\x1b\(B|\x1b[\]_][^\x07\n]*\x07")
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\ufeff\u200b]")
# Copying from a GitHub Actions page turns any digits that equal the line's number into a link.
_LINE_LINK = re.compile(r"\[(\d+)\]\(https://[^\s)]+#step:[\d:]+\)")
_TIME = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_PREFIX = re.compile(
    rf"""(?P<job>[^\t]+)\t[^\t]+\t(?={_TIME.replace(" ", "T")})  # gh run view --log
    |{_TIME}\ (?P<process>[^\s\[]+\[\d+):\w+\](?:\ |$)  # Xcode's console
    |\[(?:{_TIME}|\ *\d+\.\d+)\](?:\ |$) | {_TIME}(?:\ \d\d[OE]\+?)?(?:\ |$)
    |\#\#\[error\] | >(?:\ |$) | E(?:\ {{3}}|$)  # GitHub, a quoted reply, pytest
    |(?P<test>\d+):(?:\ |$)  # ctest --verbose, srun --label
    |(?P<service>[A-Za-z][\w.-]*)\ +\|(?:\ |$)  # docker compose
    |\[(?P<rank>(?:gw|rank)?\d+)\]:?(?:\ |$)  # pytest-xdist, torchrun
    |(?P<stage>\#\d+)\ \d+\.\d+(?:\ |$)  # docker build
    """,
    re.VERBOSE,
)


def streams(text: str) -> list[list[str]]:
    """The log's lines without colours or prefixes: a list for each process that a prefix names."""
    text = _INVISIBLE.sub("", _ESCAPE.sub("", text)).replace("\xa0", " ")
    text = _LINE_LINK.sub(r"\1", text)
    by_writer: defaultdict[str, list[str]] = defaultdict(list)
    for line in re.split(r"\r*\n|\r", text):
        writer, start = "", 0
        while prefix := _PREFIX.match(line, start, _LONGEST_LINE):
            if prefix.lastgroup:
                writer += f"{prefix[prefix.lastgroup]}/"
            start = prefix.end()
        by_writer[writer].append(line[start:].rstrip())
    return list(by_writer.values())


def clipped(lines: list[str]) -> list[str]:
    """The lines, cut to a length that is safe to search."""
    return [line[:_LONGEST_LINE] for line in lines]
