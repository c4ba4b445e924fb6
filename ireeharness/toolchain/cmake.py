"""Runs CMake and Ninja with one of our toolchain files."""

import importlib
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ireeharness import locations
from ireeharness.errors import CannotTest
from ireeharness.host.child import run
from ireeharness.results import Sanitizer
from ireeharness.toolchain.compilers import NativeCompiler

# Enough for a compiler's first error with its notes, and short enough to read in a terminal.
_EXCERPT_LINES = 15
_ERROR = re.compile(r"\berror\b[: ]|undefined (reference|symbol)|CMake Error", re.IGNORECASE)
_FAILED_COMMAND = re.compile(r"^FAILED: .*\n.*\n((?s:.+?))^(?:\[\d+/\d+\]|ninja:) ", re.MULTILINE)


class BuildFailed(Exception):
    """CMake, a compiler or a linker gave up. Whose fault that is depends on what was built."""

    def __init__(self, output: str) -> None:
        # Ninja echoes each failed command, and then its output. The first is enough.
        first = _FAILED_COMMAND.search(output)
        lines = (first[1] if first else output).strip().splitlines()
        errors = (number for number, line in enumerate(lines) if _ERROR.search(line))
        start = 0 if len(lines) <= _EXCERPT_LINES else next(errors, len(lines) - _EXCERPT_LINES)
        super().__init__("\n".join(lines[start : start + _EXCERPT_LINES]))


def program(name: str) -> Path:
    """`cmake`, `ctest` or `ninja`: this Python environment's, whether or not that is on PATH."""
    package, attribute = ("ninja", "BIN_DIR") if name == "ninja" else ("cmake", "CMAKE_BIN_DIR")
    try:
        folder = getattr(importlib.import_module(package), attribute)
    except (ImportError, AttributeError):
        folder = None
    if found := shutil.which(name, path=folder) or shutil.which(name):
        return Path(found)
    raise CannotTest(f"`{name}` was not found", f"Run `python -m pip install {package}`.")


def toolchain_file(sanitizer: Sanitizer) -> Path:
    return locations.sources() / "toolchains" / f"{sanitizer}.cmake"


def cache_entries(tree: Path) -> dict[str, str]:
    """The variables in a build tree's `CMakeCache.txt`; none if it is not a build tree."""
    file = tree / "CMakeCache.txt"
    text = file.read_text(errors="replace") if file.is_file() else ""
    return dict(re.findall(r"^([\w.+-]+):\w+=(.*)$", text, re.MULTILINE))


@dataclass(frozen=True)
class Tree:
    """A build tree of one flavour."""

    path: Path
    sanitizer: Sanitizer
    compiler: NativeCompiler | None
    """`None` when `platform` chooses it."""
    platform: Path | None = None
    """A toolchain file for cross-compiling, which the flavour's own file loads first."""

    def configure(
        self, source: Path, definitions: Mapping[str, object], arguments: Sequence[str] = ()
    ) -> None:
        settings = {
            "CMAKE_TOOLCHAIN_FILE": toolchain_file(self.sanitizer),
            "CMAKE_MAKE_PROGRAM": program("ninja"),
            "CMAKE_BUILD_TYPE": "RelWithDebInfo",
            **({"IREEHARNESS_PLATFORM": self.platform} if self.platform else {}),
            **definitions,
        }
        defines = [f"-D{name}={value}" for name, value in settings.items()]
        self._cmake("-S", str(source), "-B", str(self.path), "-GNinja", *defines, *arguments)

    def build(self, targets: Sequence[str] = ()) -> None:
        """Builds `targets`, or the default ones. CMAKE_BUILD_PARALLEL_LEVEL limits the jobs."""
        self._cmake("--build", str(self.path), *(("--target", *targets) if targets else ()))

    def _cmake(self, *arguments: str) -> None:
        # CMake's try_compile would load the file in this variable in place of ours.
        environment = {"CMAKE_TOOLCHAIN_FILE": ""}
        environment |= self.compiler.environment if self.compiler else {}
        ended = run([str(program("cmake")), *arguments], env=environment)
        if ended.returncode != 0:
            raise BuildFailed(ended.output)
