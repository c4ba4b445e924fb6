"""Keeps the input of the pass that fails, and tries it with iree-opt."""

import os
import shlex
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ireeharness.compiler import invoke
from ireeharness.culprits.compiling import pipeline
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
_EXACT = ("--mlir-print-op-generic",)
"""For a failure that needs a large constant, or an op whose usual form cannot be read back."""


@dataclass(frozen=True)
class Reproducer:
    path: Path
    flags: tuple[str, ...]
    """For iree-opt."""
    fails_alike: bool | None = None
    """`None` if there was no iree-opt to try it with, or no time."""

    def command(self, tool: Path | str) -> str:
        return shlex.join([str(tool), str(self.path), *self.flags])


def make(job: Job, found: Position, finding: Finding) -> Reproducer:
    """The first that fails alike, or else one that does not. Raises `CannotTest` for none."""
    run = found.innermost
    if not (path := _input_of(job, run, _WITHOUT_WEIGHTS)):
        raise CannotTest("The compiler did not print the pass's input")
    with path.open(errors="replace") as lines:
        passes = pipeline.from_dump(lines, run, found.executable is not None)
    made = Reproducer(path, (f"--pass-pipeline={passes}",))
    with suppress(stopping.OutOfTime):
        made = _tried(job, made, finding)
        if not (made.fails_alike or run.options or finding.kind in ("hang", "memory-limit")):
            whole = _with_options(job, run) or passes
            if whole != passes:
                made = _tried(job, Reproducer(path, (f"--pass-pipeline={whole}",)), finding)
        if made.fails_alike is False and (exact := _input_of(job, run, _EXACT)):
            again = _tried(job, replace(made, path=exact), finding)
            made = again if again.fails_alike else made
    return made


class _Dump:
    """Keeps one of the dumps, which is over after two empty lines."""

    def __init__(self, wanted: int) -> None:
        self._before, self._end = wanted + 1, b""
        self.lines: list[bytes] = []
        self.is_whole = False

    def read(self, line: bytes) -> None:
        if self._before:
            self._before -= _HEADER in line
        elif not self.is_whole:
            self._end = (self._end + line)[-3:]
            self.is_whole = self._end == b"\n\n\n"
            self.lines += [] if self.is_whole else [line]

    def has_enough(self, seconds: float) -> bool:
        return self.is_whole


def _input_of(job: Job, run: Run, printing: tuple[str, ...]) -> Path | None:
    """The compiler is stopped as soon as it has printed that, so a hang is not waited for."""
    flags = [f"--mlir-print-ir-before={run.name}", "--mlir-print-ir-module-scope", *printing]
    job.run(flags, dump := _Dump(run.repeat))
    return cache.store("reproducer", _FILE, b"".join(dump.lines)) if dump.is_whole else None


def _with_options(job: Job, run: Run) -> str | None:
    """The pipeline of MLIR's own reproducer, for which it copies the module before every pass."""
    with cache.scratch() as folder:
        flags = [f"--mlir-pass-pipeline-crash-reproducer={folder / _FILE}", *_WITHOUT_WEIGHTS]
        job.run([*flags, "--mlir-pass-pipeline-local-reproducer"], Trace())
        text = (folder / _FILE).read_text(errors="replace") if (folder / _FILE).exists() else ""
    found = pipeline.from_reproducer(text)
    return found if found and f"({run.name}" in found else None


def _tried(job: Job, bare: Reproducer, finding: Finding) -> Reproducer:
    """Some passes read the compiler's flags, so those are added if it does not fail without."""
    if not job.compiler.has_own("iree-opt"):
        return bare
    shared = job.compiler.known_flags([*job.flags, invoke.ANY_DIALECT], "iree-opt")
    limits = job.limits.replace(
        compile_patience=job.patience if finding.kind == "hang" else None,
        deadline=time.monotonic() + stopping.seconds_left(),
    )
    for flags in dict.fromkeys([bare.flags, (*bare.flags, *shared)]):
        argv = [*flags, "-o", os.devnull]
        try:
            invoke.invoke(job.compiler, bare.path, argv, job.env, limits, "iree-opt")
        except (Fault, invoke.Refused) as failed:
            if _are_alike(failed.finding, finding):
                return Reproducer(bare.path, flags, fails_alike=True)
        except MachineTrouble:
            raise
        except (CannotTest, UsageError):  # it cannot read the input or a flag, or the time is over
            stopping.check_deadline()
    return replace(bare, fails_alike=False)


def _are_alike(one: Finding, other: Finding) -> bool:
    """A pass that follows a bad pointer need not die in the same function in both tools."""
    if one.kind == other.kind == "crash" and one.signal == other.signal:
        frames, others = (set(f.signature.rpartition(" | ")[2].split(" < ")) for f in (one, other))
        return bool(frames & others) or not (one.stacks and other.stacks)
    return one.signature == other.signature
