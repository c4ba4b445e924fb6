"""Finds the SDK, the linker and a sanitizer's runtime: as the user names them, or through xcrun."""

import functools
import json
import os
import shutil
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

from ireeharness.apple.platforms import SIMULATOR, Platform
from ireeharness.errors import UsageError
from ireeharness.host import child, releases
from ireeharness.results import Sanitizer

# xcrun's first use after an update of Xcode rebuilds its cache, which takes tens of seconds.
_XCRUN_SECONDS = 120


@dataclass(frozen=True)
class Choices:
    """What the user has named. Each is also a variable, as in `IREEHARNESS_LD_RUNTIME_DIR`."""

    sdk: Path | None = None
    runtime_dir: Path | None = None
    linker: Path | None = None

    @classmethod
    def from_environment(cls) -> Self:
        values = {field.name: os.environ.get(variable(field.name)) for field in fields(cls)}
        return cls(**{name: Path(value) for name, value in values.items() if value})

    def environment(self) -> dict[str, str]:
        return {variable(name): str(path) for name, path in vars(self).items() if path}


def variable(choice: str) -> str:
    return f"IREEHARNESS_LD_{choice.upper()}"


@dataclass(frozen=True)
class Toolchain:
    sdk: Path | None
    runtime: Path | None
    """The sanitizer's dylib."""
    linker: Path | None
    """`None` for the lld in IREE's wheel."""
    notes: tuple[str, ...]

    @property
    def choices(self) -> Choices:
        return Choices(self.sdk, self.runtime and self.runtime.parent, self.linker)

    def linker_command(self) -> list[str]:
        linker = self.linker or releases.get().tool("iree-lld")
        generic = linker.name in ("lld", "iree-lld")
        return [str(linker), *(("-flavor", "darwin") if generic else ())]

    def sdk_version(self) -> str | None:
        if self.sdk is None:
            return None
        try:
            return str(json.loads((self.sdk / "SDKSettings.json").read_bytes())["Version"])
        except (OSError, ValueError, KeyError):
            return None


def xcrun() -> str | None:
    """Its path, also when `PATH` has been emptied."""
    return shutil.which("xcrun") or shutil.which("xcrun", path="/usr/bin")


def has_simulator() -> bool:
    """The Command Line Tools alone have xcrun, but no simctl."""
    return _ask(SIMULATOR, "--find", "simctl") is not None


def find(platform: Platform, sanitizer: Sanitizer, choices: Choices) -> Toolchain:
    """What is missing is left out, with a note. What the user named must be there."""
    platform.require(sanitizer)
    sdk = _chosen_sdk(choices.sdk) if choices.sdk else _ask(platform, "--show-sdk-path")
    linker = _chosen_linker(choices.linker) if choices.linker else _ask(platform, "--find", "ld")
    runtime = None if sanitizer == "plain" else _runtime(platform, sanitizer, choices.runtime_dir)
    notes = []
    if sdk is None:
        using = "" if linker else "IREE's own lld links the kernels, and "
        notes.append(
            f"No {platform.sdk} SDK was found: {using}the system's symbols are left to the loader."
        )
    if sanitizer != "plain" and runtime is None:
        notes.append(
            f"No {platform.runtime_name(sanitizer)} was found: the sanitizer's symbols are left "
            "to the loader, so only a program built with that sanitizer can load these kernels."
        )
    return Toolchain(sdk, runtime, linker, tuple(notes))


def _chosen_sdk(sdk: Path) -> Path:
    if not any((sdk / "usr" / "lib").glob("libSystem.*")):
        raise UsageError(
            f"{sdk} is not an Apple SDK: it has no usr/lib/libSystem.tbd",
            f"Correct --sdk or {variable('sdk')}, or leave it out.",
        )
    return sdk.absolute()


def _chosen_linker(linker: Path) -> Path:
    if found := shutil.which(linker):
        return Path(found).absolute()
    raise UsageError(
        f"The linker {linker} is missing or cannot be executed",
        f"Correct --linker or {variable('linker')}, or leave it out.",
    )


def _runtime(platform: Platform, sanitizer: Sanitizer, folder: Path | None) -> Path | None:
    name = platform.runtime_name(sanitizer)
    if folder is None:
        resources = _ask(platform, "clang", "-print-resource-dir")
        path = resources and resources / "lib" / "darwin" / name
        return path if path and path.is_file() else None
    if not (folder / name).is_file():
        raise UsageError(
            f"{folder} has no {name}",
            f"Give --runtime-dir or {variable('runtime_dir')} clang's lib/darwin folder, or leave "
            "it out.",
        )
    return folder.absolute() / name


def _ask(platform: Platform, *question: str) -> Path | None:
    tool = xcrun()
    return _answer(tool, "--sdk", platform.sdk, *question) if tool else None


@functools.cache
def _answer(*argv: str) -> Path | None:
    """The path that a command prints, among any warnings."""
    ended = child.run(argv, timeout=_XCRUN_SECONDS)
    paths = (Path(line) for line in ended.output.splitlines() if line.startswith("/"))
    return None if ended.returncode else next((path for path in paths if path.exists()), None)
