"""Finds the commands of IREE's tools in a script, or in text copied from a terminal.

Nothing is executed. `shlex` does not serve, as it loses which parts of a word were quoted, and
with that where variables are expanded and split; it also drops the backslashes of Windows paths.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ireeharness.cli.pasted.flag_files import lines_of
from ireeharness.cli.pasted.tools import tool_named
from ireeharness.errors import UsageError

END = ";"
"""Stands between two commands."""

_PROMPT = re.compile(
    r"(?:\([^)]*\) *)?"  # a virtual environment's name
    r"(?:[\w\[][^\s@=]*@[^$#%]*[$#%] +|[$%>\u276f] +|(?:PS |[A-Z]:\\)[^>]*> *)"
)
# How a POSIX shell, cmd.exe and PowerShell continue a line, and the prompts that they then show.
_CONTINUED, _MORE = r"[\\^`]\n", r"(?:>+ |More\? )?"
_PART = re.compile(
    r"""'[^']*'|"(?:\\.|[^"\\])*"|\$\([^)]*\)|\$\{[^}]*\}|\\.|(?:[^\s'"\\;&|<>$]|\$(?![({]))+""",
    re.DOTALL,
)
_TOKEN = re.compile(
    rf"#[^\n]*|(?P<array>\w+)=\((?P<items>[^)]*)\)|(?P<log>\d?>&\d|[2&]>>? *[^\s;&|]+)"
    rf"|(?P<end>[;&|\n]+)|(?P<redirect>>>?|<<?)|(?P<word>(?:{_PART.pattern})+)|(?P<open>\S)",
    re.DOTALL,
)
_VARIABLE = re.compile(r"\\([\"$\\])|\$(?:(\w+|@)|\{(\w+)(?:\[[@*]\])?(?::?-([^}]*))?\}|\(pwd\))")
_SPLIT = "\0"  # where an expansion parts one word from the next
_HARMLESS = ("set", "echo", "@echo", "exit", "true", "tee", "mkdir", "time", "do", "done")


def has_command(text: str) -> bool:
    lines = (line for line in lines_of(text) if not line.startswith("-"))
    return any(tool_named(word) for line in lines for word in re.split(r"""[\s>"'}=]""", line))


class Script:
    def __init__(self, text: str, origin: str) -> None:
        """`origin` names the text in errors."""
        self._origin = origin
        self._variables = {"@": "", "PWD": str(Path.cwd())}
        self.arguments: list[str] = []
        """Of the tools' commands, each from the tool's name up to an `END`."""
        self.left_out: list[str] = []
        """The other commands, and what stood before a tool's name."""
        for command in self._commands(_typed(text)):
            self._take(command)
        self.arguments.append(END)

    def _commands(self, text: str) -> Iterator[list[str]]:
        """Each is read only once those before it have set their variables."""
        words: list[str] = []
        for token in _TOKEN.finditer(f"{text}\n"):
            if token["open"] or token["redirect"] == "<<":
                what = "a quote that is not closed" if token["open"] else "a here-document"
                raise UsageError(
                    f"{self._origin} has {what}", "Keep only the lines of IREE's tools."
                )
            if token["array"]:
                items = (word for command in self._commands(token["items"]) for word in command)
                self._variables[token["array"]] = _SPLIT.join(items)
            elif token["word"]:
                is_assignment = words in ([], ["export"]) and re.match(r"\w+=", token["word"])
                words += self._expand(token["word"], split=not is_assignment)
            elif token["redirect"]:
                words.append(token["redirect"][0])
            elif token["end"] and words:
                yield words
                words = []

    def _expand(self, word: str, split: bool) -> list[str]:
        text = ""
        for part in _PART.findall(word):
            if part[0] == "'":
                text += part[1:-1]
            elif part[0] == "\\":
                text += part if re.match(r"[\w.]", part[1]) else part[1]
            elif part[0] == '"':
                text += _VARIABLE.sub(self._value, part[1:-1])
            else:
                value = _VARIABLE.sub(self._value, part)
                text += re.sub(r"\s+", _SPLIT, value) if split and value != part else value
        return list(filter(None, text.split(_SPLIT)))

    def _value(self, match: re.Match[str]) -> str:
        """One that has no value stays as it is, since `${name}` may be meant for `--param`."""
        escaped, bare, braced, default = match.groups()
        name = bare or braced or "PWD"
        value = self._variables.get(name, os.environ.get(name))
        if escaped or (default is not None and not value):
            return escaped or default
        return match[0] if value is None else value

    def _take(self, command: list[str]) -> None:
        first = command[0]
        start = next((n for n, word in enumerate(command) if tool_named(word)), None)
        if first.startswith("-") and self.arguments:  # the line before lacks its backslash
            self.arguments += command
        elif start is not None and (start == 0 or command[start + 1 :]) and "echo" not in first:
            self.arguments += [END, *(word for word in command[start:] if word != "--")]
            before = [word for word in command[:start] if word not in _HARMLESS]
            self.left_out += [" ".join(before)] if before else []
        elif all(re.match(r"\w+=", word) for word in command[first == "export" :]):
            self._variables.update(word.partition("=")[::2] for word in command)
            self.left_out += [" ".join(command)] if first == "export" else []
        elif first in ("cd", "pushd"):
            raise UsageError(
                f"{self._origin} changes the folder, and paths are found from the current one",
                f"Go there yourself, and take the `{first}` out.",
            )
        elif first not in _HARMLESS:
            self.left_out.append(first)


def _typed(text: str) -> str:
    """Where there are prompts, the text has the commands' output too, which is dropped."""
    text = "\n".join([*lines_of(text), ""])
    script = re.sub(_CONTINUED, " ", text)
    if not any(map(_PROMPT.match, script.splitlines())):
        return script
    typed = []
    for line in re.sub(_CONTINUED + _MORE, " ", text).splitlines():
        if prompt := _PROMPT.match(line):
            typed.append(line[prompt.end() :])
        elif re.match(r"--?[A-Za-z]", line) or tool_named(line.partition(" ")[0]):
            typed.append(line)
    return "\n".join(typed)
