"""Builds the user's own CMake project, such as a reproducer program, in one flavour."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.progress import activity
from ireeharness.results import Sanitizer
from ireeharness.toolchain import detect, flags
from ireeharness.toolchain.build import flavour
from ireeharness.toolchain.cmake import BuildFailed, Tree, cache_entries, toolchain_file

_FILE_API = Path(".cmake/api/v1")


@dataclass(frozen=True)
class BuiltProject:
    tree: Path
    programs: tuple[Path, ...]


def build_project(
    source: Path,
    sanitizer: Sanitizer,
    *,
    tree: Path | None = None,
    definitions: Mapping[str, str] | None = None,
    cmake_arguments: Sequence[str] = (),
) -> BuiltProject:
    """Builds `source` in `tree`, by default `build-<sanitizer>` inside it, incrementally."""
    if not (source / "CMakeLists.txt").is_file():
        raise UsageError(
            f"There is no CMakeLists.txt in {source}", "Give --project the folder that holds one."
        )
    path = (tree or source / f"build-{sanitizer}").absolute()
    flags.refuse_others(sanitizer, {"--cmake-flag": " ".join(cmake_arguments)})
    flags.refuse_others(sanitizer, flags.in_cmake_cache(path))
    compiler = flavour(sanitizer).compiler
    settings = {
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        "IREEHARNESS_BUILT_WITH": f"{sanitizer} with {compiler}",
        **(definitions or {}),
    }
    fresh = _needs_fresh_cache(path, sanitizer, settings["IREEHARNESS_BUILT_WITH"])
    _ask_for_targets(path)
    built = Tree(path, sanitizer, compiler)
    with activity(f"Building {source} ({sanitizer})"):
        try:
            arguments = ["--no-warn-unused-cli", *(["--fresh"] if fresh else []), *cmake_arguments]
            built.configure(source.absolute(), settings, arguments)
            # The project may have turned one on itself.
            flags.refuse_others(sanitizer, {**flags.in_cmake_cache(path), **_commands(path)})
            built.build()
        except BuildFailed as error:
            raise UsageError(f"The project {source} does not build:\n{error}") from error
    programs = _programs(path)
    for program in programs:
        detect.require(sanitizer, {"program": program})
    return BuiltProject(path, programs)


def _needs_fresh_cache(tree: Path, sanitizer: Sanitizer, built_with: str) -> bool:
    """CMake keeps a tree's first compiler and toolchain file, whatever it is told later."""
    if not (entries := cache_entries(tree)):
        return False
    previous = entries.get("IREEHARNESS_BUILT_WITH", "")
    if not previous.startswith(sanitizer):
        raise UsageError(
            f"{tree} is already a build tree, but not one of the {sanitizer} flavour",
            "Give each flavour a folder of its own with --build-dir.",
        )
    moved = entries.get("CMAKE_TOOLCHAIN_FILE") != str(toolchain_file(sanitizer))
    return moved or previous != built_with


def _ask_for_targets(tree: Path) -> None:
    try:
        (tree / _FILE_API / "query").mkdir(parents=True, exist_ok=True)
        (tree / _FILE_API / "query" / "codemodel-v2").touch()
    except OSError as error:
        raise UsageError(
            f"Cannot write to {tree}: {error.strerror}", "Name another folder with --build-dir."
        ) from error


def _commands(tree: Path) -> dict[str, str]:
    file = tree / "compile_commands.json"
    entries = json.loads(file.read_text(errors="replace")) if file.is_file() else []
    return {f"The project's command for {entry['file']}": entry["command"] for entry in entries}


def _programs(tree: Path) -> tuple[Path, ...]:
    reply = tree / _FILE_API / "reply"
    targets = (json.loads(file.read_bytes()) for file in reply.glob("target-*.json"))
    programs = (t for t in targets if t["type"] == "EXECUTABLE" and not t.get("imported"))
    paths = (tree / target["artifacts"][0]["path"] for target in programs)
    return tuple(sorted(path for path in paths if path.is_file()))
