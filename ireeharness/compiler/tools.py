"""A compiler: its tools, a fingerprint of their contents, and what it can do."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from ireeharness.host import cache, child, releases
from ireeharness.results import Lane


class Ability(enum.Enum):
    """What a current compiler does and an old one does not. The value is the first release."""

    LLVMCPU_FLAGS = "20230404.479"  # they were --iree-llvm-*
    DETECTS_INPUT_TYPE = "20230815.614"
    CPU_IMPLIES_FEATURES = "20231004.665"
    PROBED_LIBRARIES = "20240828.999"  # version 5 of the library ABI, or a later one
    EDITABLE_FROM_PYTHON = "3.0.0"


_WIDE_TYPES = ("f64", "i64")
_WIDE_PROGRAM = "".join(
    f"func.func @of_{name}(%x: tensor<3x{name}>) -> tensor<3x{name}> {{\n"
    f"  %y = stablehlo.multiply %x, %x : tensor<3x{name}>\n"
    f"  return %y : tensor<3x{name}>\n}}\n"
    for name in _WIDE_TYPES
)


class Compiler(ABC):
    name: str
    """For messages, such as `3.14.0`."""
    is_current: bool
    """Whether a program or a flag that it cannot read is the user's mistake, not its own age."""

    @abstractmethod
    def tool(self, name: str) -> Path:
        """`iree-compile`, `iree-opt` or `iree-lld`. Raises `CannotTest` if it cannot be had."""

    @abstractmethod
    def can(self, ability: Ability) -> bool: ...

    def python_packages(self) -> Path | None:
        """The folder of its `iree.compiler`, if this Python can edit programs with that."""
        return None

    @property
    def fingerprint(self) -> str:
        """Stands for it in cache keys. Its files are hashed again whenever one has been touched."""
        program = self.tool("iree-compile")
        files = [program, *sorted(program.parent.glob("libIREECompiler*"))]
        stamps = [(s.st_ino, s.st_size, s.st_ctime_ns) for s in map(Path.stat, files)]
        name, label = cache.key(str(program), stamps), f"Reading iree-compile {self.name}"
        return cache.remember("compiler", name, label, lambda: cache.key(files))

    def demoted_types(self, flags: Sequence[str]) -> list[str]:
        """The 64-bit types that it narrows under these flags. It is asked, as releases differ."""
        flags = [flag for flag in flags if "demote" in flag]

        def ask() -> list[str]:
            program = cache.store("program", "wide.mlir", _WIDE_PROGRAM.encode())
            to_flow = ["--iree-hal-target-backends=vmvx", "--compile-to=flow"]
            argv: child.Argv = [self.tool("iree-compile"), program, *to_flow, *flags]
            ended = child.run(argv, who="iree-compile")
            if ended.returncode:  # releases too old to read this demote unless told not to
                kept = " ".join(flag for flag in flags if flag.lower().endswith(("=false", "=0")))
                return [name for name in _WIDE_TYPES if name not in kept]
            return [name for name in _WIDE_TYPES if f"tensor<3x{name[0]}32>" in ended.output]

        label = f"Asking iree-compile {self.name} what it demotes"
        return cache.remember("compiler", cache.key(self.fingerprint, flags), label, ask)


class ReleasedCompiler(Compiler):
    """One from PyPI. It is installed when a tool is first asked for."""

    def __init__(self, release: releases.Release) -> None:
        self._release, self.name, self.is_current = release, release.version, release.is_installed

    def tool(self, name: str) -> Path:
        return self._release.tool(name)

    def can(self, ability: Ability) -> bool:
        return self._release.at_least(ability.value)

    def python_packages(self) -> Path | None:
        usable = self.can(Ability.EDITABLE_FROM_PYTHON) and self._release.has_python_runtime()
        return self._release.site("compiler") if usable else None


def compiler_of(lane: Lane) -> Compiler:
    return ReleasedCompiler(releases.get(lane.iree))
