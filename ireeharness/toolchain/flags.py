"""The flags that turn a sanitizer on. A second one is refused before anything is built."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.results import Sanitizer
from ireeharness.toolchain.cmake import cache_entries

# UBSan is absent because it goes with any of these.
_EXCLUSIVE = {"address": "asan", "thread": "tsan", "memory": "msan", "hwaddress": "hwasan"}
_FLAG = re.compile(r"-(f|fno-|-iree-llvm(?:cpu)?-)sanitize[= ]([\w,-]+)")
_IREE_OPTION = re.compile(r"IREE_ENABLE_([ATM]SAN)(?::\w+)?=(?i:on|1|true|yes|y)\b")

FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "LDFLAGS")
WHY_EXCLUSIVE = "each sanitizer lays out memory in its own way, so a process can have only one"


def for_kernels(sanitizer: Sanitizer) -> list[str]:
    """What has iree-compile instrument the kernels."""
    if sanitizer == "plain":
        return []
    name = next(full for full, short in _EXCLUSIVE.items() if short == sanitizer)
    return ["--iree-llvmcpu-link-embedded=false", f"--iree-llvmcpu-sanitize={name}"]


def requested(text: str) -> set[str]:
    """The exclusive sanitizers that compiler flags, iree-compile flags or CMake options turn on."""
    found = {name.lower() for name in _IREE_OPTION.findall(text)}
    for prefix, names in _FLAG.findall(text):
        named = {short for full, short in _EXCLUSIVE.items() if full in names.split(",")}
        if prefix != "fno-":
            found |= named
        else:
            found -= set(_EXCLUSIVE.values()) if "all" in names.split(",") else named
    return found


def single(sanitizers: Iterable[Sanitizer]) -> Sanitizer:
    """The one flavour of a build or a lane, from all that the user named for it."""
    distinct = list(dict.fromkeys(sanitizers))
    if len(distinct) > 1:
        raise UsageError(
            f"{' and '.join(distinct)} were asked for at once, but {WHY_EXCLUSIVE}",
            "Give one --sanitizer, or use `ireeharness matrix` to run each in turn.",
        )
    return distinct[0] if distinct else "plain"


def refuse_others(sanitizer: Sanitizer, settings: Mapping[str, str]) -> None:
    """`settings` maps the place where the user can change a setting to its text."""
    for place, text in settings.items():
        if others := sorted(requested(text) - {sanitizer}):
            reason = (
                f"but {WHY_EXCLUSIVE}"
                if sanitizer != "plain" or len(others) > 1
                else "which would leave it half sanitized"
            )
            raise UsageError(
                f"{place} turns on {' and '.join(others)} in the {sanitizer} flavour, {reason}",
                "Remove it there and choose with --sanitizer; `ireeharness matrix` runs each.",
            )


def in_environment() -> dict[str, str]:
    return {f"${name}": os.environ.get(name, "") for name in ("CC", "CXX", *FLAG_VARIABLES)}


def in_cmake_cache(tree: Path) -> dict[str, str]:
    """The entries of a build tree's `CMakeCache.txt` that turn on a sanitizer."""
    entries = {name: f"{name}={value}" for name, value in cache_entries(tree).items()}
    return {f"{n} in {tree / 'CMakeCache.txt'}": e for n, e in entries.items() if requested(e)}
