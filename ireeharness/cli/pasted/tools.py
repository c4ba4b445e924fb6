"""IREE's tools, and the flags that they say they have."""

import enum
import functools
import re
import sysconfig
from collections.abc import Mapping
from pathlib import Path


class Tool(enum.Flag):
    COMPILER = enum.auto()
    RUNTIME = enum.auto()
    TESTER = enum.auto()
    """It calls every function."""


class Takes(enum.Enum):
    VALUE = enum.auto()
    NO_VALUE = enum.auto()
    """Or one that must be attached with `=`."""
    OVER = enum.auto()
    """The tool prints something and exits, in place of its work."""


_TOOLS = {
    "iree-compile": Tool.COMPILER,
    "iree-run-module": Tool.RUNTIME,
    "iree-check-module": Tool.RUNTIME | Tool.TESTER,
    "iree-benchmark-module": Tool.RUNTIME,
    "iree-run-mlir": Tool.COMPILER | Tool.RUNTIME,
}
_COMPILER_HELP = re.compile(r"(?m)^ +--?([\w.-]+)([= ]<)?")
_RUNTIME_HELP = re.compile(r"(?m)^(?:# )?--(\w+)(?:=(\S+|\".*\"))?$")


def tool_named(word: str) -> Tool | None:
    """By its name, its path or its Bazel label. A variable that is set to one does not count."""
    return None if "=" in word else _TOOLS.get(re.split(r"[/\\:]", word)[-1].removesuffix(".exe"))


def is_installed(word: str) -> bool:
    """Whether this path is the installed release's own tool, or pip's wrapper for it."""
    from ireeharness.host import releases

    path = Path(word).resolve()
    wrappers = Path(sysconfig.get_path("scripts")).resolve()
    return path.parent in (wrappers, releases.get().tool("iree-compile").resolve().parent)


def compiler_flags(own: str | None = None) -> Mapping[str, Takes]:
    """The installed release's and those of the user's own, by their names without dashes."""
    if own is None:
        return _installed_flags()
    from ireeharness.compiler.tools import own_compiler

    return {**_installed_flags(), **_flags_in(own_compiler(own).flags_help())}


@functools.cache
def _installed_flags() -> Mapping[str, Takes]:
    return _flags_in(_ask("iree-compile", "--help-list-hidden"))


def _flags_in(listing: str) -> Mapping[str, Takes]:
    found = _COMPILER_HELP.findall(listing)
    return {name: Takes.VALUE if value else Takes.NO_VALUE for name, value in reversed(found)}


@functools.cache
def runtime_flags(tool: str = "iree-run-module") -> Mapping[str, Takes]:
    """The help gives each flag with its default, so a bool is known by that."""
    kinds = {"": Takes.OVER, "true": Takes.NO_VALUE, "false": Takes.NO_VALUE}
    found = _RUNTIME_HELP.findall(_ask(tool, "--help"))
    return {name: kinds.get(default, Takes.VALUE) for name, default in found}


def _ask(tool: str, flag: str) -> str:
    from ireeharness.host import child, releases

    return child.run([releases.get().tool(tool), flag], who=tool).output
