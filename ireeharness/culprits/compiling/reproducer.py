"""Keeps the input of the pass that fails, and tries it with iree-opt."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from ireeharness.compiler import invoke
from ireeharness.culprits.compiling import guilty, pipeline
from ireeharness.culprits.compiling.job import Job
from ireeharness.culprits.compiling.trace import Position, Run, Trace
from ireeharness.errors import CannotTest, MachineTrouble, UsageError
from ireeharness.host import cache, stopping
from ireeharness.results import Fault, Finding

_FILE = "reproducer.mlir"
_HEADER = b"// -----// IR Dump Before"
_WITHOUT_WEIGHTS = (
    "--mlir-elide-elementsattrs-if-larger=1024",
    "--mlir-elide-resource-strings-if-larger=8192",
)
# The passes of a program of a few kernels.
_FEW_PASSES = 1500


@dataclass(frozen=True)
class Reproducer:
    path: Path
    flags: tuple[str, ...]
    """For iree-opt."""
    fails_alike: bool = False

    def command(self, tool: Path | str) -> str:
        return shlex.join([str(tool), str(self.path), *self.flags])


def make(job: Job, found: Position, finding: Finding) -> Reproducer:
    """The first that fails alike, or else one that does not. Raises `CannotTest` for none."""
    made = None
    with cache.scratch() as folder:
        job, found = _one_executable(job, found, finding, folder) or (job, found)
        try:
            for candidate in _candidates(job, found, finding, folder):
                made = made or candidate
                if not job.compiler.has_own("iree-opt"):
                    made = candidate if candidate.path == made.path else made
                elif flags := _flags_that_fail_alike(job, candidate, finding):
                    return Reproducer(candidate.path, flags, fails_alike=True)
        except CannotTest as error:
            if made is None or isinstance(error, MachineTrouble):
                raise
    if made is None:
        raise CannotTest("The compiler did not print the pass's input")
    return made


def _one_executable(
    job: Job, found: Position, finding: Finding, folder: Path
) -> tuple[Job, Position] | None:
    """Of a large program, the failing executable alone, if it fails in the same pass by itself."""
    if not found.executable or found.innermost.number < _FEW_PASSES:
        return None
    dumping = job.with_flags(
        "--compile-to=executable-sources", f"--iree-hal-dump-executable-sources-to={folder}"
    )
    dumping.run(_WITHOUT_WEIGHTS, Trace())
    if not (source := folder / f"module_{found.executable}.mlir").is_file():
        source = next(folder.glob(f"*_{found.executable}.mlir"), source)
    if not source.is_file():
        return None
    alone = replace(job, program=source).with_flags("--compile-mode=hal-executable")
    with suppress(CannotTest):
        if (there := guilty.position(alone, finding)) and (
            there.innermost.name == found.innermost.name
        ):
            return alone, there
    return None


def _candidates(job: Job, found: Position, finding: Finding, folder: Path) -> Iterator[Reproducer]:
    """Large constants are left out at first, and the pass's options where they are not known."""
    run, known = found.innermost, list[str]()
    for eliding in (_WITHOUT_WEIGHTS, ()):
        if not (path := _input_of(job, run, eliding, folder)):
            return
        if not known:
            with path.open(errors="replace") as lines:
                known.append(pipeline.from_dump(lines, run, found.executable is not None))
            yield Reproducer(path, (f"--pass-pipeline={known[0]}",))
            is_quick = finding.kind not in ("hang", "memory-limit") and not run.options
            whole = _pipeline_with_options(job, run, folder) if is_quick else None
            if whole and whole not in known:
                known.append(whole)
                yield Reproducer(path, (f"--pass-pipeline={whole}",))
        else:
            yield Reproducer(path, (f"--pass-pipeline={known[-1]}",))
        if b"__elided__" not in path.read_bytes():
            return


class _Dump:
    """Keeps one of the dumps, which is over after two empty lines."""

    def __init__(self, wanted: int, file: IO[bytes]) -> None:
        self._before, self._file = wanted + 1, file
        self._end = b""
        self.is_whole = False

    def read(self, line: bytes) -> None:
        if self._before:
            self._before -= _HEADER in line
        elif not self.is_whole:
            self._end = (self._end + line)[-3:]
            self.is_whole = self._end == b"\n\n\n"
            self._file.write(b"" if self.is_whole else line)

    def has_enough(self, seconds: float) -> bool:
        return self.is_whole


def _input_of(job: Job, run: Run, eliding: tuple[str, ...], folder: Path) -> Path | None:
    """The compiler is stopped as soon as it has printed that, so a hang is not waited for."""
    flags = [f"--mlir-print-ir-before={run.name}", "--mlir-print-ir-module-scope", *eliding]
    with (folder / _FILE).open("wb") as file:
        job.run(flags, dump := _Dump(run.repeat, file))
    if not dump.is_whole:
        return None
    return cache.store("reproducer", _FILE, (folder / _FILE).read_bytes())


def _pipeline_with_options(job: Job, run: Run, folder: Path) -> str | None:
    """MLIR's own reproducer has them. It copies the module before every pass, which is slow."""
    file = folder / "with-options.mlir"
    flags = [
        "--mlir-pass-pipeline-local-reproducer",
        f"--mlir-pass-pipeline-crash-reproducer={file}",
    ]
    with suppress(stopping.OutOfTime), stopping.within(stopping.seconds_left() / 2):
        job.run([*flags, *_WITHOUT_WEIGHTS], Trace())
    found = pipeline.from_reproducer(file.read_text(errors="replace")) if file.exists() else None
    return found if found and f"({run.name}" in found else None


def _flags_that_fail_alike(job: Job, bare: Reproducer, finding: Finding) -> tuple[str, ...] | None:
    """Some passes read the compiler's flags, so those are added if it does not fail without."""
    shared = job.compiler.known_flags(job.flags, "iree-opt")
    limits = job.limits.replace(compile_patience=job.patience if finding.kind == "hang" else None)
    for flags in dict.fromkeys([bare.flags, (*bare.flags, *shared)]):
        argv = [*flags, "-o", os.devnull]
        try:
            invoke.invoke(job.compiler, bare.path, argv, job.env, limits, "iree-opt")
        except (Fault, invoke.Refused) as failed:
            if _are_alike(failed.finding, finding):
                return flags
        except (invoke.Declined, UsageError):
            pass
    return None


def _are_alike(one: Finding, other: Finding) -> bool:
    """A pass that follows a bad pointer need not die in the same function in both tools."""
    if one.kind == other.kind == "crash" and one.signal == other.signal:
        frames, others = (set(f.signature.rpartition(" | ")[2].split(" < ")) for f in (one, other))
        return bool(frames & others) or not (one.stacks and other.stacks)
    return one.signature == other.signature
