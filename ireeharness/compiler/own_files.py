"""Finds a compiler that the user has built, and every file that it consists of.

iree-compile is a few kilobytes, and nearly all of the compiler is a shared library. Which one is
loaded depends on RUNPATH, LD_LIBRARY_PATH and links, so the system's loader is asked.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ireeharness.errors import UsageError
from ireeharness.host import cache, child
from ireeharness.locations import with_home

PROGRAM = "iree-compile"
LINKER_VARIABLE = "IREE_LLVM_EMBEDDED_LINKER_PATH"

# Its folder, a build tree, an install prefix, and where pip's --target has put a wheel.
_PLACES = (".", "tools", "bin", "iree/compiler/_mlir_libs")
# From the program or its library to the other tools.
_TOOL_PLACES = (".", "../bin", "../tools", "../llvm-project/bin")
_LINKERS = ("iree-lld", "lld", "ld.lld")

_VERSION_SECONDS = 20.0
_SCRIPT_BYTES = 1 << 16
_MOST_SCRIPTS = 32

# What glibc's loader and Apple's print.
_LOADED = re.compile(r"(?m)(?:calling init: |^dyld(?:\[\d+\]: <[\w-]+>|: loaded:) )(.+)$")
_STARTED = re.compile(r"(?m)transferring control: (.+)$")
_TRIED = re.compile(r"(?m)trying file=(.*IREE.*)$")

# Every line of the script that pip, or uv, writes for the wheel's iree-compile.
_WHEEL_LINE = re.compile(
    r"#.*|'''exec' .*|' '''|import (?:re|sys)|if __name__ == .__main__.:|sys\.exit\(main\(\)\)"
    r"|from iree\.compiler\.tools\.scripts\.\w+\.__main__ import main"
    r"|sys\.argv\[0\] = .*|(?:el)?if sys\.argv\[0\]\.endswith\(.*\):|"
)
_IN_WHEEL = "lib/python*/site-packages/iree/compiler/_mlir_libs"


@dataclass(frozen=True)
class Survey:
    program: Path
    """What to run: the given file, or the program behind a wheel's wrapper."""
    version: str | None
    """What it printed for `--version`. `None` if that failed."""
    files: tuple[Path, ...]
    """Its programs, libraries and linkers, the system's own included."""
    absent: tuple[Path, ...]
    """Where a new file would take the place of one of those."""
    folders: tuple[Path, ...]
    """Where its other tools may be."""
    is_whole: bool
    """Whether `files` decide what it does. A script may depend on anything."""


def locate(given: str | Path) -> Path:
    """The iree-compile that a `--compiler` names. Links are kept, as they may be moved later."""
    path = with_home(given).absolute()
    if not os.path.lexists(path) and os.sep not in str(given):
        path = Path(shutil.which(given) or path).absolute()
    if str(given) and os.path.isdir(path):  # noqa: PTH112 - it also says no to a name that is too long
        if found := [file for place in _PLACES if (file := path / place / PROGRAM).is_file()]:
            return locate(found[0])
        raise UsageError(
            f"There is no {PROGRAM} in {given}, nor in its tools or bin folder",
            "Build it first, or give --compiler the program's own path.",
        )
    if not os.path.isfile(path):  # noqa: PTH113
        raise UsageError(
            f"The compiler {str(given)!r} does not exist",
            f"Give --compiler an {PROGRAM}, its folder, a build tree or an install prefix.",
        )
    if not os.access(path, os.X_OK | os.R_OK):
        raise UsageError(f"The compiler {given} is not executable", "Check its permissions.")
    return path


def survey(given: Path) -> Survey:
    version, trace = _trace(given, "--version")
    program = _behind_wheel_wrapper(given, trace) or given
    if program != given:
        version, trace = _trace(program, "--version")
    started = [*_named_in_scripts(program), *_existing(_STARTED.findall(trace))]
    loaded = _existing(_LOADED.findall(trace))
    ours = [program, *(path for path in started if path.name == PROGRAM)]
    ours += [path for path in loaded if "IREECompiler" in path.name]
    homes = dict.fromkeys(form.parent for path in ours for form in (path, path.resolve()))
    folders = tuple(dict.fromkeys(_from(home, place) for home in homes for place in _TOOL_PLACES))
    nearby = [folder / name for folder in folders for name in _LINKERS]
    chosen = os.environ.get(LINKER_VARIABLE, "").strip("'\"")
    linkers = _existing([chosen, *map(str, nearby)]) or _existing(_LINKERS)
    if linkers:
        started += _named_in_scripts(linkers[0])
        loaded += _existing(_LOADED.findall(_trace(linkers[0], "-flavor", "gnu", "--version")[1]))
    if not loaded:  # it is linked statically, or its loader does not tell
        places = [_from(home, place) for home in homes for place in (".", "../lib", "../lib64")]
        loaded = [file for place in places for file in sorted(place.glob("libIREECompiler*"))]
    is_traced = bool(trace) or not loaded
    return Survey(
        program,
        version,
        tuple(dict.fromkeys([given, program, *started, *loaded, *linkers])),
        tuple(path for path in (*map(Path, _TRIED.findall(trace)), *nearby) if not path.exists()),
        folders,
        version is not None and is_traced and not any(map(is_script, [program, *linkers[:1]])),
    )


def is_script(path: Path) -> bool:
    return _script_text(path) is not None


def _trace(program: Path, *arguments: str) -> tuple[str | None, str]:
    """What it prints, unless it fails, and what the loader says of it and its children."""
    with cache.scratch() as folder:
        env = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(folder / "trace")}
        env["DYLD_PRINT_LIBRARIES"] = "1"
        ended = child.run([program, *arguments], env=env, timeout=_VERSION_SECONDS)
        files = sorted(folder.iterdir(), key=lambda file: (len(file.name), file.name))
        traces = [os.fsdecode(file.read_bytes()) for file in files]
    traces += re.findall(r"(?m)^dyld.*", ended.output)
    return None if ended.returncode else ended.output, "\n".join(traces)


def _behind_wheel_wrapper(script: Path, trace: str) -> Path | None:
    """That wrapper adds nothing, and turns a crash into an exit status."""
    lines = [line.strip() for line in (_script_text(script) or "").splitlines()]
    if "sys.exit(main())" not in lines or not all(map(_WHEEL_LINE.fullmatch, lines)):
        return None
    started = [path for path in _existing(_STARTED.findall(trace)) if path.name == PROGRAM]
    beside = list(script.resolve().parent.parent.glob(f"{_IN_WHEEL}/{PROGRAM}"))
    found = started if trace else beside
    return found[-1].resolve() if found else None


def _named_in_scripts(first: Path) -> Iterator[Path]:
    """The programs that a script names, and those that they name. The loader sees no script."""
    found = [first]
    for script in found:
        if len(found) > _MOST_SCRIPTS or (text := _script_text(script)) is None:
            continue
        words = re.findall(r"[^\s\"'();|&<>=,\[\]]+", text) + re.findall(r"[\"'](/.*?)[\"']", text)
        for word in dict.fromkeys(words):
            # As in "$(dirname "$0")/real" or "$HERE/real".
            beside = script.parent / re.sub(r"^(?:\$\{?\w+\}?)?/", "", word)
            for path in (Path(os.path.expandvars(word)), beside):
                if path.is_absolute() and path not in found and _is_program(path):
                    found.append(path)
                    yield path


def _script_text(path: Path) -> str | None:
    with suppress(OSError), path.open("rb") as file:
        if file.read(2) == b"#!":
            return "#!" + os.fsdecode(file.read(_SCRIPT_BYTES)).replace("\0", "")
    return None


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)  # noqa: PTH113 - any text is tried


def _existing(names: Iterable[str]) -> list[Path]:
    """A name without a folder is a command's."""
    paths = (name if os.sep in name else shutil.which(name) for name in names if name)
    return [Path(path).absolute() for path in paths if path and os.path.isfile(path)]  # noqa: PTH113


def _from(home: Path, place: str) -> Path:
    return home.parent / place[3:] if place.startswith("../") else home / place
