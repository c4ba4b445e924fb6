"""A compiler: its tools, a fingerprint of their contents, and what it can do."""

import functools
import os
import re
import sys
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from ireeharness.compiler import abilities, own_files
from ireeharness.compiler.abilities import Ability as Ability
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache, child, releases
from ireeharness.host.stamps import Stamps, stamp
from ireeharness.results import Lane
from ireeharness.workload import Workload
from ireeharness.workload.spec import is_module

Answer = TypeVar("Answer")

_WIDE_TYPES = ("f64", "i64")
_WIDE_PROGRAM = "".join(
    f"func.func @of_{name}(%x: tensor<3x{name}>) -> tensor<3x{name}> {{\n"
    f"  %y = stablehlo.multiply %x, %x : tensor<3x{name}>\n"
    f"  return %y : tensor<3x{name}>\n}}\n"
    for name in _WIDE_TYPES
)

_LARGE_BYTES = 16 << 20
_SETTLED_SECONDS = 3.0  # some file systems keep times to two seconds
_SYSTEMS_OWN = re.compile(r"/(?:usr/)?(?:s?bin|lib(?:64)?)/(?!.*(?:iree|IREE|LLVM|MLIR|lld)).*")
# From iree-compile's folder: in a wheel, a build tree and an install prefix.
_PYTHON_PLACES = ("../../..", "../compiler/bindings/python", "../python_packages/iree_compiler")
# These decide which libraries and which linker it takes.
_FINDING_VARIABLES = (
    *("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "DYLD_LIBRARY_PATH", "IREE_TOOL_PATH"),
    own_files.LINKER_VARIABLE,
)


class Compiler(ABC):
    name: str
    """For messages, such as `3.14.0`."""
    is_current: bool
    """Whether a program or a flag that it cannot read is the user's mistake, not its own age."""
    is_wrapper = False
    """Whether it is a script, which passes a crash on as an exit status."""
    stamps = Stamps()
    """Of the files that may be rebuilt. What it says after one has changed must not be kept."""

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

    def remember(self, about: str, details: object, ask: Callable[[], Answer]) -> Answer:
        """Its answer to a question, which is asked only once."""

        def checked() -> Answer:
            answer = ask()
            self.stamps.require_unchanged()
            return answer

        name = cache.key(self.fingerprint, about, details)
        return cache.remember("compiler", name, f"Asking iree-compile {self.name} {about}", checked)

    def flags_help(self, tool: str = "iree-compile") -> str:
        """That tool's list of every flag."""

        def ask() -> str:
            argv: child.Argv = [self.tool(tool), "--help-list-hidden"]
            return child.run(argv, timeout=abilities.ASKING_SECONDS, who=tool).output

        return self.remember("for its flags", tool, ask)

    def known_flags(self, flags: Sequence[str], tool: str = "iree-compile") -> list[str]:
        """Those of these that the tool has."""
        known = set(re.findall(r"(?m)^  --?([\w-]+)", self.flags_help(tool)))
        return [flag for flag in flags if flag.lstrip("-").partition("=")[0] in known]

    def has_own(self, tool: str) -> bool:
        """Whether the tool comes with this compiler. Old releases have no iree-opt."""
        self.tool("iree-compile")  # so that a release which cannot be installed raises
        try:
            return bool(self.tool(tool))
        except CannotTest:
            return False

    @functools.cached_property
    def _asked_abilities(self) -> frozenset[Ability]:
        program, flags = self.tool("iree-compile"), self.flags_help()
        return self.remember("what it can do", None, lambda: abilities.ask(program, flags))

    def demoted_types(self, flags: Sequence[str]) -> list[str]:
        """The types that it narrows under these flags. It is asked, as releases differ."""
        # Only a flag halves f32, which would also hide what becomes of f64.
        halving = [flag for flag in flags if "demote-f32-to-f16" in flag]
        halves = bool(halving) and not halving[-1].lower().endswith(("=false", "=0"))
        flags = [flag for flag in flags if "demote" in flag and flag not in halving]

        def ask() -> list[str]:
            program = cache.store("program", "wide.mlir", _WIDE_PROGRAM.encode())
            to_flow = ["--iree-hal-target-backends=vmvx", "--compile-to=flow"]
            argv: child.Argv = [self.tool("iree-compile"), program, *to_flow, *flags]
            ended = child.run(argv, who="iree-compile")
            if ended.returncode:  # releases too old to read this demote unless told not to
                kept = " ".join(flag for flag in flags if flag.lower().endswith(("=false", "=0")))
                return [name for name in _WIDE_TYPES if name not in kept]
            return [name for name in _WIDE_TYPES if f"tensor<3x{name[0]}32>" in ended.output]

        return [*self.remember("what it demotes", flags, ask), *(["f32"] if halves else [])]


class ReleasedCompiler(Compiler):
    """A release or a release candidate. It is installed when a tool is first asked for."""

    def __init__(self, release: releases.Release) -> None:
        self._release, self.name, self.is_current = release, release.version, release.is_installed

    def tool(self, name: str) -> Path:
        return self._release.tool(name)

    def can(self, ability: Ability) -> bool:
        if self._release.is_dated_candidate and ability is not Ability.EDITABLE_FROM_PYTHON:
            return ability in self._asked_abilities  # the abilities came between two releases
        return self._release.at_least(ability.value)

    def python_packages(self) -> Path | None:
        usable = self.can(Ability.EDITABLE_FROM_PYTHON) and self._release.has_python_runtime()
        return self._release.site("compiler") if usable else None


class OwnCompiler(Compiler):
    """One that the user has built, as it was when this object was made."""

    # It may be of any age, and `git bisect run` must skip a commit that lacks a flag.
    is_current = False

    def __init__(self, program: Path) -> None:
        first = Stamps.of([program])
        self._survey = survey = own_files.survey(program)
        self.name = f"at {program}"
        self.stamps = Stamps(first.files + Stamps.of([*survey.files, *survey.absent]).files)
        self.is_wrapper = own_files.is_script(survey.program)

    @property
    def version(self) -> str | None:
        """What it says of itself, such as `3.15.0rc20270105 @ 5332c68`."""
        said = re.search(r"compiler version (\d[\w.+]*(?: @ \w+)?)", self._survey.version or "")
        return said[1] if said else None

    @property
    def files(self) -> list[Path]:
        """Without the system's own libraries and programs, which differ between machines."""
        given, *others = self._survey.files
        return [given, *(file for file in others if not _SYSTEMS_OWN.fullmatch(str(file)))]

    @functools.cached_property
    def identity(self) -> str:
        """Stands for its contents, wherever it lies and on any machine."""
        return cache.key(sorted(set(map(_digest, self.files))))

    @functools.cached_property
    def fingerprint(self) -> str:
        """What a wrapper script runs cannot be known for certain, so no later run shares its."""
        once = None if self._survey.is_whole else uuid.uuid4().hex
        return cache.key(list(map(_digest, self._survey.files)), once)

    def tool(self, name: str) -> Path:
        """A build need not have the lesser tools. The installed release's then stand in."""
        if name == own_files.PROGRAM:
            return self._survey.program
        own = (folder / name for folder in self._survey.folders)
        return next(filter(Path.is_file, own), None) or releases.get().tool(name)

    def has_own(self, tool: str) -> bool:
        return any((folder / tool).is_file() for folder in self._survey.folders)

    def can(self, ability: Ability) -> bool:
        if ability is Ability.EDITABLE_FROM_PYTHON:
            return self.python_packages() is not None
        return self._survey.version is None or ability in self._asked_abilities

    def python_packages(self) -> Path | None:
        ours = f"_mlir.cpython-{sys.version_info.major}{sys.version_info.minor}*"
        for place in _PYTHON_PLACES:
            site = (self._survey.program.resolve().parent / place).resolve()
            libraries = site / "iree/compiler/_mlir_libs"
            if any([*libraries.glob(ours), *libraries.glob("_mlir.abi3*")]):
                return site
        return None


def _digest(file: Path) -> str:
    """A large file is read once, unless it is so new that a further write might keep its stamp."""
    try:
        status = file.stat()
        if status.st_size < _LARGE_BYTES or time.time() - status.st_ctime < _SETTLED_SECONDS:
            return cache.digest(file)
        name = cache.key("digest", stamp(file), status.st_mtime_ns)
        return cache.remember("compiler", name, f"Reading {file.name}", lambda: cache.digest(file))
    except OSError as error:
        raise CannotTest(
            f"Cannot read {file}, a part of the compiler: {error.strerror}",
            "Let its build finish, and check the file's permissions.",
        ) from error


_own: dict[tuple[object, ...], OwnCompiler] = {}


def own_compiler(path: str | Path) -> OwnCompiler:
    """It is looked at anew once any of its files has changed."""
    program = own_files.locate(path)
    name = (program, *map(os.environ.get, _FINDING_VARIABLES))
    known = _own.get(name)
    if known is None or any(stamp(file) != was for file, was in known.stamps.files):
        known = _own[name] = OwnCompiler(program)
    return known


@functools.cache
def _released(release: releases.Release) -> Compiler:
    return ReleasedCompiler(release)


def compiler_of(lane: Lane) -> Compiler:
    return own_compiler(lane.compiler) if lane.compiler else _released(releases.get(lane.iree))


def require_used(workload: Workload, lane: Lane) -> None:
    """Or a pass would seem to clear a compiler that had no part in it."""
    if lane.compiler and (workload.is_executable or all(map(is_module, workload.programs))):
        raise UsageError(
            f"{workload.name} is already compiled, so --compiler would not be tested",
            "Give the program's MLIR source, or leave out --compiler.",
        )
