"""Builds our own native code in one flavour, a component at a time, and caches the results."""

import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ireeharness import locations
from ireeharness.errors import CannotTest
from ireeharness.host import cache
from ireeharness.host.child import run
from ireeharness.results import Sanitizer
from ireeharness.toolchain import compilers, flags
from ireeharness.toolchain.cmake import BuildFailed, Tree
from ireeharness.toolchain.compilers import NativeCompiler

_INCLUDED_COMPONENT = re.compile(rb'^#include "(\w+)/', re.MULTILINE)


@dataclass(frozen=True)
class Flavour:
    """A compiler with one sanitizer. Nothing is built until it is asked for."""

    sanitizer: Sanitizer
    compiler: NativeCompiler
    runtime: Path | None
    """The sanitizer's shared runtime. To preload it, use `preload`."""

    @property
    def preload(self) -> list[Path]:
        """What a program that is not sanitized must load, before any other library."""
        if self.runtime is None:
            return []
        if (self.compiler.family, self.sanitizer, sys.platform) == ("clang", "tsan", "linux"):
            return [self.runtime, _tsan_starter(self.compiler)]
        if (self.compiler.family, self.sanitizer, sys.platform) == ("gcc", "asan", "linux"):
            # ASan looks for __cxa_throw as it starts, and aborts on an exception if that failed.
            return [self.runtime, *filter(None, [self.compiler.file("libstdc++.so.6")])]
        return [self.runtime]

    def library(self, name: str, component: str | None = None) -> Path:
        """The target `ireeharness_<name>`, which `native/<component or name>` defines."""
        target = f"ireeharness_{name}"
        file = f"lib{target}{'.dylib' if sys.platform == 'darwin' else '.so'}"
        try:
            return product(component or name, target, file, self.sanitizer, self.compiler)
        except BuildFailed as error:
            raise CannotTest(
                f"{self.compiler} cannot build the {self.sanitizer} flavour of {file}:\n{error}",
                "It needs C++20: name GCC 11, Clang 14 or a later one in CC and CXX.",
            ) from error


def flavour(sanitizer: Sanitizer) -> Flavour:
    """Raises `CannotTest`, with what to install, if the compiler or its runtime is missing."""
    flags.refuse_others(sanitizer, flags.in_environment())
    compiler = compilers.find()
    return Flavour(sanitizer, compiler, compiler.runtime(sanitizer))


def product(
    component: str,
    target: str,
    file: str,
    sanitizer: Sanitizer,
    compiler: NativeCompiler | None,
    *,
    platform: Path | None = None,
    definitions: Mapping[str, str] | None = None,
    depends_on: object = None,
) -> Path:
    """Builds `target` of `native/<component>` in a tree of its own, and keeps its output `file`.

    `depends_on` stands, in the cache's key, for inputs that are not our sources.
    Raises `BuildFailed`.
    """

    def build(folder: Path) -> None:
        tree = Tree(folder / "tree", sanitizer, compiler, platform)
        selection = {"IREEHARNESS_COMPONENTS": ";".join(components)}
        tree.configure(root, {**selection, **(definitions or {})})
        tree.build([target])
        built = next((path for path in tree.path.rglob(file) if path.is_file()), None)
        if built is None:
            raise BuildFailed(f"The target {target} did not produce {file}")
        shutil.copy2(built, folder / file)
        shutil.rmtree(tree.path)

    root = locations.sources()
    components = _with_included(root / "native", component)
    folders = [root / "toolchains", *(root / "native" / name for name in components)]
    sources = [root / "CMakeLists.txt", *(path for f in folders for path in _files(f))]
    name = cache.key(
        (target, sanitizer, compiler, platform, definitions, depends_on),
        [os.environ.get(variable) for variable in flags.FLAG_VARIABLES],
        {str(path.relative_to(root)): path for path in sources},
    )
    return cache.fetch("native", name, f"Building {file} ({sanitizer})", build) / file


def _tsan_starter(compiler: NativeCompiler) -> Path:
    source = locations.sources() / "toolchains" / "common" / "start_tsan.cc"
    file = "libireeharness_start_tsan.so"

    def build(folder: Path) -> None:
        options = ["-DIREEHARNESS_PRELOADED", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,initfirst"]
        ended = run([*compiler.cc, *options, source, "-o", folder / file])
        if ended.returncode != 0:
            raise CannotTest(f"{compiler} cannot build {source}:\n{ended.output}")

    return cache.fetch("native", cache.key(source, compiler), f"Building {file}", build) / file


def _with_included(native: Path, component: str) -> list[str]:
    """The component, and those whose headers it includes, directly or not."""
    found = [component]
    for name in found:
        for path in _files(native / name):
            included = {match.decode() for match in _INCLUDED_COMPONENT.findall(path.read_bytes())}
            found += sorted(other for other in included - set(found) if (native / other).is_dir())
    return sorted(found)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
