"""Finds out what the path given to `--runtime` holds."""

import functools
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.locations import with_home
from ireeharness.results import Sanitizer
from ireeharness.toolchain import binaries, cmake, detect, flags

_CONFIG = "IREERuntimeConfig.cmake"
_CONFIG_FOLDERS = (".", "lib*/cmake/IREE", "lib/*/cmake/IREE")
_TOOL = "iree-run-module"
_TOOL_FOLDERS = ("bin", "tools", ".", *(f"{f}/{_TOOL}.app" for f in ("bin", "tools", ".")))
_LOCATION = re.compile(r'^\s*IMPORTED_LOCATION\w* "([^"]+)"', re.MULTILINE)
_INCLUDES = re.compile(r'\(iree_defs PROPERTIES[^)]*?INTERFACE_INCLUDE_DIRECTORIES "([^"]+)"')
# The scheduler, the HAL and the base: every runtime has the last two, and links all it has.
_CORE_LIBRARY = re.compile(r"libiree_(task_task|hal_hal|base_base)\.")
_ACCEPTED = (
    f"Give an installed prefix or a build tree that holds lib/cmake/IREE/{_CONFIG}, or an {_TOOL}."
)


@dataclass(frozen=True)
class UserRuntime:
    path: Path
    sanitizer: Sanitizer
    version: str
    """IREE stamps no release into its binaries, so this is what the files beside them tell."""
    tool: Path | None
    """Its `iree-run-module`."""
    cmake_dir: Path | None
    """For `find_package(IREERuntime)`. Without it, only the `tool` engine can use this runtime."""
    libraries: tuple[Path, ...] = ()
    toolchain_file: Path | None = None
    """The one that a build tree was configured with."""


def inspect(path: str | Path) -> UserRuntime:
    """Reads an installed prefix, a build tree or an `iree-run-module`. It runs nothing."""
    return _inspect(with_home(path).absolute())


def require(path: str | Path, sanitizer: Sanitizer) -> UserRuntime:
    """Like `inspect`, but refuses a runtime that is not of the lane's flavour."""
    runtime = inspect(path)
    if runtime.sanitizer != sanitizer:
        raise detect.mismatch("runtime", runtime.path, runtime.sanitizer, sanitizer)
    return runtime


def by_flavour(paths: Iterable[str | Path]) -> dict[Sanitizer, UserRuntime]:
    """Sorts the values of a repeated `--runtime` by what each turns out to be."""
    found: dict[Sanitizer, UserRuntime] = {}
    for runtime in map(inspect, paths):
        if (other := found.setdefault(runtime.sanitizer, runtime)).path != runtime.path:
            raise UsageError(
                f"{other.path} and {runtime.path} are both built "
                f"{detect.describe(runtime.sanitizer)}",
                "Give --runtime once for each of plain, asan and tsan.",
            )
    return found


@functools.cache
def _inspect(path: Path) -> UserRuntime:
    if not path.exists():
        raise UsageError(f"There is no runtime at {path}", _ACCEPTED)
    if path.is_file() and path.name != _CONFIG:
        return _lone_tool(path, path)
    folder = path.parent if path.is_file() else path
    _refuse_two_sanitizers(folder)
    tool = _first(folder, _TOOL_FOLDERS, _TOOL)
    if config := _first(folder, _CONFIG_FOLDERS, _CONFIG):
        return _package(path, config.parent, tool)
    if tool is None:
        raise UsageError(f"{path} is not an IREE runtime", _ACCEPTED)
    return _lone_tool(path, tool)


def _lone_tool(path: Path, tool: Path) -> UserRuntime:
    sanitizer = detect.flavour_of(tool)
    # Its help text survives stripping.
    if not os.access(tool, os.X_OK) or not binaries.mentions(tool, b"expected_output"):
        raise UsageError(f"{tool} is not an executable {_TOOL}", _ACCEPTED)
    version = _source_version(tool.parent.parent) or "unknown"
    return UserRuntime(path, sanitizer, version, tool, None)


def _package(path: Path, cmake_dir: Path, tool: Path | None) -> UserRuntime:
    exports = _exports(cmake_dir)
    libraries = tuple(
        p for p in map(Path, dict.fromkeys(_LOCATION.findall(exports))) if p.is_file()
    )
    core = [library for library in libraries if _CORE_LIBRARY.match(library.name)]
    if not core:
        if tool:
            return _lone_tool(path, tool)
        raise UsageError(
            f"The runtime at {path} is configured, but its libraries are missing",
            "Finish its build, or install its development libraries too.",
        )
    parts = {part: detect.flavour_of(part) for part in (*core, *([tool] if tool else []))}
    sanitizer = parts[core[0]]
    if odd := next((part for part, flavour in parts.items() if flavour != sanitizer), None):
        raise UsageError(
            f"The runtime at {path} mixes flavours: {core[0].name} is {sanitizer}, "
            f"and {odd.name} is {parts[odd]}",
            "Give each flavour a build tree and a prefix of its own.",
        )
    tree = cmake_dir.parent.parent.parent
    facts = [_source_version(tree), _bytecode_version(exports)]
    version = ", ".join(filter(None, facts)) or "unknown"
    entries = cmake.cache_entries(tree)
    toolchain = tree / entries.get("IREEHARNESS_PLATFORM", entries.get("CMAKE_TOOLCHAIN_FILE", ""))
    toolchain_file = toolchain if toolchain.is_file() else None
    return UserRuntime(path, sanitizer, version, tool, cmake_dir, libraries, toolchain_file)


def _first(root: Path, folders: Iterable[str], name: str) -> Path | None:
    matches = (match for folder in folders for match in sorted(root.glob(f"{folder}/{name}")))
    return next((match for match in matches if match.is_file()), None)


def _refuse_two_sanitizers(tree: Path) -> None:
    entries = flags.in_cmake_cache(tree)
    if len(asked := flags.requested(" ".join(entries.values()))) > 1:
        raise UsageError(
            f"{tree / 'CMakeCache.txt'} turns on {' and '.join(sorted(asked))} at once, "
            f"but {flags.WHY_EXCLUSIVE}",
            "Give each sanitizer a build tree of its own, and pass --runtime for each.",
        )


def _exports(cmake_dir: Path) -> str:
    """The package's target files, with an installed one's prefix filled in."""
    files = sorted(cmake_dir.glob("IREETargets-Runtime*.cmake"))
    text = "".join(file.read_text(errors="replace") for file in files)
    depth = text.count('get_filename_component(_IMPORT_PREFIX "${_IMPORT_PREFIX}" PATH)')
    prefix = cmake_dir.resolve().joinpath(*[".."] * depth).resolve()
    return text.replace("${_IMPORT_PREFIX}", str(prefix))


def _source_version(tree: Path) -> str | None:
    """A build tree knows its sources, and those their release."""
    entries = cmake.cache_entries(tree)
    with suppress(KeyError, OSError, ValueError, TypeError):
        file = Path(entries["IREE_SOURCE_DIR"], "runtime", "version.json")
        return str(json.loads(file.read_text())["package-version"])
    return None


def _bytecode_version(exports: str) -> str | None:
    """The version of vmfb that it loads, which is what must agree with the compiler."""
    includes = (Path(f) for folders in _INCLUDES.findall(exports) for f in folders.split(";"))
    for header in (h for folder in includes for h in folder.glob("iree/vm/bytecode/*/isa.h")):
        text = header.read_text(errors="replace")
        if numbers := re.findall(r"#define IREE_VM_BYTECODE_VERSION_M\w+OR (\d+)", text):
            return f"bytecode {'.'.join(numbers)}"
    return None
