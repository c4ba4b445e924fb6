"""Splits a flag file, or commands as they were typed into a shell, into arguments."""

import os
import re
import shlex

from ireeharness.cli.pasted.tools import tool_named
from ireeharness.errors import UsageError

END = ";"
"""Stands between two commands."""

_PROMPT = re.compile(r"\$ +")
_BAZEL = re.compile(r"bazel run \S*:(iree-[\w-]+) --(?!\S)")
_CONTINUED = re.compile(r"(?m)[\\^`][ \t]*\n")  # by a POSIX shell, cmd.exe and PowerShell
_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?:^(?:#|//|```)|\s#(?!\S)).*""")
_FLAG = re.compile(r"""(?:"[^"]*"|'[^']*'|(?!\s+-(?!inf|nan)-?[a-z]).)+""", re.IGNORECASE)
_REDIRECTION = re.compile(r"(?<!\S)(?:2>&1|(?:2|&)>>? *\S+)")
_HARMLESS = ("set", "echo")


def is_command(text: str) -> bool:
    """Whether a line of it starts one of IREE's tools."""
    lines = _BAZEL.sub(r"\1", text).splitlines()
    starts = (_PROMPT.sub("", line, count=1).split()[:1] for line in lines)
    return any(tool_named(word.strip("\"'")) for start in starts for word in start)


def arguments_of(text: str, origin: str) -> list[str]:
    """`origin` names the text in errors."""
    lines = [_COMMENT.sub(r"\1", line.strip()).strip() for line in text.splitlines()]
    if is_command("\n".join(lines)):
        return _of_commands(_CONTINUED.sub(" ", "\n".join([*lines, ""])), origin)
    return [argument for line in lines for argument in _of_flag_line(line.removesuffix("\\"))]


def _of_flag_line(line: str) -> list[str]:
    """As for iree-run-module, a value may hold spaces without quotes. It ends at the next flag."""
    arguments = []
    for flag in filter(None, map(str.strip, _FLAG.findall(line))):
        parts = re.fullmatch(r"(-[\w.-]+)(?:(=)|\s+)(.*)", _unquoted(flag))
        if parts is None:
            arguments.append(_unquoted(flag))
        else:
            name, equals, value = parts[1], parts[2], _unquoted(parts[3])
            arguments += [f"{name}={value}"] if equals else [name, value]
    return arguments


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _of_commands(text: str, origin: str) -> list[str]:
    lines = _BAZEL.sub(r"\1", text).splitlines()
    if any(map(_PROMPT.match, lines)):  # from a terminal, so the other lines are output
        lines = [_PROMPT.sub("", line, count=1) for line in lines if _PROMPT.match(line)]
    lexer = shlex.shlex(_REDIRECTION.sub("", "\n".join(lines)), None, True, ";&|>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and not word.strip(";&|\n"):
                commands.append([])
            else:
                commands[-1].append(os.path.expandvars(word))
    except ValueError as error:
        raise UsageError(f"Cannot read {origin}: {error}", "Check its quotes.") from error
    arguments: list[str] = []
    for command in filter(None, commands):
        if tool_named(command[0]):
            arguments += [END, *command]
        elif arguments and command[0].startswith("-"):  # its line lacks the backslash
            arguments += command
        elif command[0] not in _HARMLESS:
            raise UsageError(
                f"{origin} also runs `{command[0]}`, and only the lines of IREE's tools are read",
                "Run that yourself first, and take it out.",
            )
    return [*arguments, END]
