"""Finds the source and the flags of a recorded module: the application's own, or the user's."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ireeharness.commands.capture import records
from ireeharness.compiler import devices
from ireeharness.compiler.flags import NAMES_A_CPU, name_of
from ireeharness.errors import UsageError
from ireeharness.host import child, releases
from ireeharness.workload import files, vmfb
from ireeharness.workload.spec import is_module

# These say where output goes and how it looks, or name the application's own tools.
_NOT_KEPT = re.compile(
    r"o|compile-to|output-format|mlir-(print|elide|pass-pipeline).*|iree-.*-dump-.*"
    r"|iree-llvm(cpu)?-embedded-linker-path|iree-vm-bytecode-module-output-format"
)
_LARGEST_AS_TEXT = 32 << 20


@dataclass(frozen=True)
class Source:
    file: Path
    flags: tuple[str, ...]
    compiled: records.Compile | None = None
    """`None` for one that the user has given."""


def parse_given(texts: Sequence[str | Path], flags: Sequence[str]) -> list[tuple[str, Path]]:
    """Each `[MODULE=]FILE` as a name, which may be empty, and a file."""
    if bad := [flag for flag in flags if not flag.startswith("-")]:
        raise UsageError(f"{bad[0]!r} is not a flag", "Write --compile-flag=--name=value.")
    if flags and not texts:
        raise UsageError("--compile-flag is for the --source", "Give the module's source too.")
    given = []
    for text in map(str, texts):
        name, _, file = text.partition("=")
        name, file = ("", text) if not file or os.path.isfile(text) else (name, file)  # noqa: PTH113
        if is_module(path := files.program(Path(file), {})):
            raise UsageError(f"--source {file} is a compiled module", "Give its .mlir file.")
        given.append((name, path.absolute()))
    return given


class Sources:
    def __init__(
        self, recording: records.Recording, given: list[tuple[str, Path]], flags: Sequence[str]
    ) -> None:
        self._folder, self._given, self._flags = recording.folder, given, flags
        self._compiled = {one.module: one for one in recording.compiles if one.module}
        self._chosen: dict[str | None, Path] = {}
        modules = [m for context in recording.contexts for m in context.modules if m.file]
        for name, file in given:
            fitting = {m.file for m in modules if _is_called(m, name or file.stem)}
            if not (fitting or name):
                fitting = {m.file for m in modules if self._could_be_of(m, file)}
            if len(fitting) == 1:
                self._chosen[fitting.pop()] = file

    def notes(self) -> list[str]:
        """On the user's sources that are not used."""
        return [
            f"--source {file.name} was not used, as it does not fit exactly one of the modules. "
            "Write --source MODULE.vmfb=FILE, or change `program` in the workload file."
            for _, file in self._given
            if file not in self._chosen.values()
        ]

    def of_module(self, module: records.Module) -> Source | None:
        assert module.file
        if file := self._chosen.get(module.file):
            flags = _with_cpu(self._flags)
            if not devices.backends_asked(flags):
                backends = vmfb.read(self._folder / module.file).backends
                flags += [f"--{devices.BACKENDS}={name}" for name in backends[:1]]
            return Source(file, tuple(flags))
        compiled = self._compiled.get(Path(module.file).stem)
        return self.of_compile(compiled) if compiled else None

    def of_compile(self, compiled: records.Compile) -> Source:
        flags = _with_cpu(_kept(compiled.flags, Path(compiled.folder)))
        return Source(_as_text(self._folder / compiled.source, compiled), tuple(flags), compiled)

    def _could_be_of(self, module: records.Module, source: Path) -> bool:
        """Skimming may miss a function, so one in common is enough."""
        if Path(module.file or "").stem in self._compiled:
            return False
        declared = files.public_functions(source)
        exported = vmfb.read(self._folder / (module.file or "")).functions
        return not declared or bool(declared.keys() & exported.keys())


def _is_called(module: records.Module, name: str) -> bool:
    path = Path(module.path or module.name)
    return name in (module.name, path.name, path.stem) or Path(name).absolute() == path


def _kept(words: Sequence[str], folder: Path) -> list[str]:
    """Each as `--name=value`, with a file's path made absolute. The last of a name counts."""
    joined: list[str] = []
    for word in words:
        if word.startswith("-") or not joined:
            joined.append(word)
        else:
            joined[-1] += f"={word}"
    kept = {}
    for flag in joined:
        head, _, value = flag.partition("=")
        if value and os.path.isfile(folder / value):  # noqa: PTH113 - any length
            flag = f"{head}={folder / value}"
        if not _NOT_KEPT.fullmatch(name := name_of(flag)) and flag != "--iree-input-type=auto":
            may_repeat = name in (devices.BACKENDS, devices.LOCAL_BACKENDS, devices.DEVICE)
            kept[flag if may_repeat else name] = flag
    return list(kept.values())


def _with_cpu(flags: Sequence[str]) -> list[str]:
    """iree-compile takes a generic CPU unless it is told another. A lane takes this machine's."""
    is_generic = "llvm-cpu" in devices.backends_asked(flags) and not NAMES_A_CPU & {
        name_of(flag) for flag in flags
    }
    return [*flags, "--iree-llvmcpu-target-cpu=generic"] if is_generic else list(flags)


def _as_text(source: Path, compiled: records.Compile) -> Path:
    """People can read that, and findings can name its lines. Only its own release may print it."""
    text = source.with_suffix(".mlir")
    is_ours = compiled.release == releases.installed_version()
    if is_ours and not text.exists() and source.stat().st_size <= _LARGEST_AS_TEXT:
        printing = ["--mlir-print-debuginfo", "--mlir-print-local-scope", "-o", str(text)]
        child.run([releases.get().tool("iree-opt"), source, *printing])
    return text if text.exists() else source
