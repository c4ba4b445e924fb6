"""Splits a file of flags into arguments."""

import re

_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?:^(?:#|//|```)|\s#(?!\S)).*""")
_NEXT_FLAG = r"\s+(?:--[a-z]|-(?!inf|nan)[a-z][\w-]*(?:[=\s]|$))"
_FLAG = re.compile(rf"""(?:"[^"]*"|'[^']*'|(?!{_NEXT_FLAG}).)+""", re.IGNORECASE)
_INLINE_CODE = re.compile(r"^`([^`]+)`$")
_TYPESET = str.maketrans("\u201c\u201d\u2018\u2019\u00a0", "\"\"'' ")


def lines_of(text: str) -> list[str]:
    """Without comments, margins and Markdown's marks, and with plain quotes and spaces."""
    lines = map(str.strip, text.translate(_TYPESET).splitlines())
    return [_COMMENT.sub(r"\1", _INLINE_CODE.sub(r"\1", line)).strip() for line in lines]


def read(text: str) -> list[str]:
    """As for iree-run-module, a value may hold spaces without quotes. It ends at the next flag."""
    flags = (flag for line in lines_of(text) for flag in _FLAG.findall(line.removesuffix("\\")))
    arguments = []
    for flag in filter(None, map(str.strip, flags)):
        parts = re.fullmatch(r"(-[\w.-]+)(?:(=)|\s+)(.*)", _unquoted(flag))
        if parts is None:
            arguments.append(_unquoted(flag))
        else:
            name, equals, value = parts[1], parts[2], _unquoted(parts[3])
            arguments += [f"{name}={value}"] if equals else [name, value]
    return arguments


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
