"""IREE's releases on PyPI: the installed one, and any other, fetched into the cache on demand."""

import functools
import importlib.metadata
import importlib.util
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.version import InvalidVersion, Version

from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache, child

KNOWN = (
    *("20230209.425", "20230228.444", "20230404.479", "20230419.494", "20230524.529"),
    *("20230815.614", "20231004.665", "20231113.707", "20231218.742", "20240129.785"),
    *("20240226.813", "20240410.859", "20240621.931", "20240724.964", "20240828.999"),
    *("20241104.1068", "2.9.0", "3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "3.5.0", "3.6.0"),
    *("3.7.0", "3.8.0", "3.9.0", "3.10.0", "3.11.0", "3.12.0", "3.13.0", "3.14.0"),
)
"""The releases that have both a compiler and a runtime, oldest first. Later ones work too."""

Part = Literal["compiler", "runtime"]

_COMPILER_TOOLS = ("iree-compile", "iree-lld", "iree-opt", "iree-link")
_TOOL_FOLDERS = ("compiler/_mlir_libs", "_runtime_libs", "runtime", "compiler/tools")

# Every release has wheels for this version. Their programs run whatever our own Python is.
_UNIVERSAL_PYTHON = "3.11"


def order(version: str) -> tuple[bool, Version]:
    """A sort key: the dated releases came before the numbered ones."""
    parsed = Version(version)
    return parsed.major < 20000000, parsed


@dataclass(frozen=True)
class Release:
    version: str

    @property
    def is_installed(self) -> bool:
        return self.version == installed_version()

    def at_least(self, version: str) -> bool:
        return order(self.version) >= order(version)

    def requirement(self, part: Part) -> str:
        """As for pip. The packages were renamed with the first numbered release."""
        return f"iree-{'base-' if self.at_least('2.9.0') else ''}{part}=={self.version}"

    def site(self, part: Part) -> Path:
        """The folder that holds this part's `iree` package. It is fetched if need be."""
        if self.is_installed and (site := _installed_site(part)):
            return site
        name = self.requirement(part)
        key = cache.key(name, sys.implementation.cache_tag)
        return cache.fetch("release", key, f"Installing {name}", lambda to: _install(name, to))

    def tool(self, name: str) -> Path:
        """The real program, not the wheel's wrapper, which turns a crash into an exit status."""
        site = self.site("compiler" if name in _COMPILER_TOOLS else "runtime")
        for folder in _TOOL_FOLDERS:
            if (path := site / "iree" / folder / name).is_file():
                return path
        raise CannotTest(f"IREE {self.version} has no {name}", "Use a later release.")

    def has_python_runtime(self) -> bool:
        """Whether this Python can import the release's `iree.runtime`."""
        modules = (self.site("runtime") / "iree" / "_runtime_libs").glob("_runtime.*")
        ours = f".cpython-{sys.version_info.major}{sys.version_info.minor}"
        return any(ours in m.name or ".abi3" in m.name for m in modules)


@functools.cache
def installed_version() -> str:
    try:
        return importlib.metadata.version("iree-base-compiler")
    except importlib.metadata.PackageNotFoundError:
        return KNOWN[-1]


def get(version: str | None = None) -> Release:
    """The release of that version, or the installed one."""
    if version is None:
        return Release(installed_version())
    version = version.strip().removeprefix("v")
    try:
        for known in (*KNOWN, installed_version()):
            if Version(version) == Version(known):
                return Release(known)
        if order(version) > order(KNOWN[-1]):
            return Release(version)
    except InvalidVersion:
        pass
    raise UsageError(f"{version!r} is not an IREE release", f"Choose from {', '.join(KNOWN)}.")


@functools.cache
def _installed_site(part: Part) -> Path | None:
    try:
        distribution = importlib.metadata.distribution(f"iree-base-{part}")
    except importlib.metadata.PackageNotFoundError:
        return None
    same = distribution.version == installed_version()
    return Path(str(distribution.locate_file(""))) if same else None


def _install(requirement: str, folder: Path) -> None:
    pip = [sys.executable, "-P", "-m", "pip", "install", "--no-deps", "--no-compile", "--no-input"]
    pip += ["--only-binary=:all:", "--disable-pip-version-check", "--retries=2", "--no-cache-dir"]
    pip += ["--target", str(folder), requirement]
    with cache.scratch() as temporary:  # on the cache's disk, so that pip renames, not copies
        env = {"TMPDIR": str(temporary), "PIP_USER": "0"}
        ended = child.run(pip, env=env)
        offline = "Retrying" in ended.output
        if ended.returncode and not offline:
            ended = child.run([*pip, f"--python-version={_UNIVERSAL_PYTHON}"], env=env)
    if ended.returncode and offline:
        raise CannotTest(
            f"Cannot install {requirement}: the package index cannot be reached",
            "Check the network and pip's settings, or leave out --iree.",
        )
    if ended.returncode:
        reason = (ended.output.strip().splitlines() or ["pip was killed"])[-1]
        raise CannotTest(f"Cannot install {requirement}: {reason}", "Try another release.")
