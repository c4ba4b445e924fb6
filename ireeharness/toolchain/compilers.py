"""Finds the C and C++ compilers, and the sanitizer runtimes that come with them."""

import functools
import os
import platform
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ireeharness.errors import CannotTest, UsageError
from ireeharness.host.child import run
from ireeharness.results import Sanitizer

Family = Literal["gcc", "clang"]

# A driver answers a question about itself at once. This only bounds one that is stuck.
_QUERY_SECONDS = 60.0


@dataclass(frozen=True)
class NativeCompiler:
    """A C and a C++ driver of one family. Each is a command, since `CC` may be `ccache gcc`."""

    cc: tuple[str, ...]
    cxx: tuple[str, ...]
    family: Family
    version: str
    machine: str

    def __str__(self) -> str:
        return f"{'GCC' if self.family == 'gcc' else 'Clang'} {self.version}"

    @property
    def environment(self) -> dict[str, str]:
        return {"CC": _for_cmake(self.cc), "CXX": _for_cmake(self.cxx)}

    def file(self, name: str) -> Path | None:
        """One of the libraries that the compiler links with."""
        return _file(self, name)

    def runtime(self, sanitizer: Sanitizer) -> Path | None:
        """The sanitizer's shared runtime, which a process must load before any other library."""
        return None if sanitizer == "plain" else _runtime(self, sanitizer)


def find() -> NativeCompiler:
    """The compiler that `CC` and `CXX` name, or else the system's. Either implies the other."""
    return _find(os.environ.get("CC", ""), os.environ.get("CXX", ""), os.environ.get("PATH", ""))


@functools.cache
def _find(cc: str, cxx: str, path: str) -> NativeCompiler:
    if not cc and not cxx:
        pairs = [("cc", "c++"), ("gcc", "g++"), ("clang", "clang++")]
        usable = (p for p in pairs if all(shutil.which(name, path=path) for name in p))
        cc, cxx = next(usable, pairs[0])
    c_driver = _resolve("CC", cc or _sibling(cxx), path)
    cxx_driver = _resolve("CXX", cxx or _sibling(cc), path)
    family, version = _identify(c_driver)
    if (other := _identify(cxx_driver)[0]) != family:
        raise UsageError(
            f"CC is {family} and CXX is {other}, whose sanitizer runtimes cannot share a process",
            "Set both to the same compiler, or set only one.",
        )
    return NativeCompiler(c_driver, cxx_driver, family, version, _ask(c_driver, "-dumpmachine"))


def _sibling(command: str) -> str:
    """`clang++-18` for `clang-18`, `/opt/bin/gcc` for `/opt/bin/g++`, and so on."""
    swaps = {"clang++": "clang", "clang": "clang++", "g++": "gcc", "gcc": "g++"}
    swaps |= {"c++": "cc", "cc": "c++"}
    pattern = r"(?<![a-z])(clang\+\+|clang|g\+\+|gcc|c\+\+|cc)(?=[-\d.]*(\s|$))"
    return re.sub(pattern, lambda match: swaps[match[1]], command, count=1)


def _resolve(variable: str, command: str, path: str) -> tuple[str, ...]:
    try:
        words = [command] if Path(command).is_file() else shlex.split(command)
    except ValueError as error:
        raise UsageError(f"{variable} is not a command: {error}", "Correct its quotes.") from error
    if not words or not (program := shutil.which(words[0], path=path)):
        raise CannotTest(
            f"This needs a C and a C++ compiler, and `{command}` was not found",
            "Install Xcode's with `xcode-select --install`."
            if sys.platform == "darwin"
            else "Install GCC (`apt install g++`, `dnf install gcc-c++`) or Clang, "
            "or name one in CC and CXX.",
        )
    return (str(Path(program).absolute()), *words[1:])


def _identify(driver: tuple[str, ...]) -> tuple[Family, str]:
    """Goes by the predefined macros, since `gcc` is Clang on a Mac."""
    text = _ask(driver, "-E", "-dM", "-x", "c", os.devnull)
    macros = dict(re.findall(r"^#define (\w+) (\d+)$", text, re.MULTILINE))
    families: dict[Family, tuple[str, ...]] = {
        "clang": ("__clang_major__", "__clang_minor__", "__clang_patchlevel__"),
        "gcc": ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"),
    }
    for family, names in families.items():
        if all(name in macros for name in names):
            return family, ".".join(macros[name] for name in names)
    raise CannotTest(
        f"`{shlex.join(driver)}` is neither GCC nor Clang", "Name one of those in CC and CXX."
    )


@functools.cache
def _file(compiler: NativeCompiler, name: str) -> Path | None:
    path = Path(_ask(compiler.cc, f"-print-file-name={name}"))
    return path.resolve() if path.is_absolute() and path.is_file() else None


def _runtime(compiler: NativeCompiler, sanitizer: Sanitizer) -> Path:
    if sys.platform == "darwin":
        names = [f"libclang_rt.{sanitizer}_osx_dynamic.dylib"]
    elif compiler.family == "clang":
        names = [f"libclang_rt.{sanitizer}{arch}.so" for arch in ("", f"-{platform.machine()}")]
    else:
        # Some distributions make the unversioned name a linker script, which cannot be preloaded.
        names = [f"lib{sanitizer}.so", *(f"lib{sanitizer}.so.{n}" for n in (8, 6, 2, 0))]
    for name in names:
        if (path := compiler.file(name)) and not _is_linker_script(path):
            return path
    major = compiler.version.partition(".")[0]
    debian, fedora = {
        "gcc": (f"libgcc-{major}-dev", f"lib{sanitizer}"),
        "clang": (f"libclang-rt-{major}-dev", "compiler-rt"),
    }[compiler.family]
    raise CannotTest(
        f"{compiler} has no shared {sanitizer} runtime ({names[0]})",
        f"Install it (`apt install {debian}`, `dnf install {fedora}`), "
        "or name another compiler in CC and CXX.",
    )


def _is_linker_script(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5).startswith((b"INPUT", b"GROUP", b"/*"))


def _ask(driver: tuple[str, ...], *arguments: str) -> str:
    ended = run([*driver, *arguments], timeout=_QUERY_SECONDS)
    if ended.returncode != 0:
        raise CannotTest(
            f"`{shlex.join([*driver, *arguments])}` failed: {ended.output.strip()[-500:]}",
            "Name a working GCC or Clang in CC and CXX.",
        )
    return ended.output.strip()


def _for_cmake(command: tuple[str, ...]) -> str:
    """CMake takes a lone path as it is, spaces included, and splits anything longer."""
    return command[0] if len(command) == 1 else shlex.join(command)
