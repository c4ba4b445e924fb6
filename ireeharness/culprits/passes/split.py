"""Compiles a program one phase at a time, so that its IR can be changed between two phases."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ireeharness.compiler import flags as compile_flags
from ireeharness.compiler.compile import compile_workload
from ireeharness.compiler.invoke import environment, source_of
from ireeharness.compiler.tools import compiler_of
from ireeharness.culprits.search import Failure
from ireeharness.errors import CannotTest
from ireeharness.host import child
from ireeharness.results import Lane

START = "start"
CODEGEN = ("executable-configurations", "executable-targets")
"""The phases in which MLIR lowers the kernels. LLVM runs in `hal`, among other things."""

_PHASES = (
    *("input", "abi", "preprocessing", "global-optimization", "dispatch-creation", "flow"),
    *("stream", "executable-sources", *CODEGEN, "hal", "vm"),
)
# They would mix with the IR that we ask for, or write over the user's own files.
_PRINTS_OR_DUMPS = re.compile(r"mlir-(?:print|elide|timing|pass-|disable-threading)|dump-")


class PhaseFails(CannotTest):
    """A phase does not compile by itself."""


class SplitCompile:
    """Of the failure's main program, in one lane. It makes a folder for its files in `parent`."""

    def __init__(self, failure: Failure, lane: Lane, parent: Path) -> None:
        self.compiler = compiler_of(lane)
        compiled = compile_workload(failure.workload, lane, failure.limits_now)
        probe = compiled.probe and replace(compiled.probe, dumps=False)
        probing = probe.compile_flags(parent) if probe else []
        flags = compile_flags.override(compiled.flags, probing)
        first = compile_flags.value_of(flags, "compile-from") or START
        self.flags = [f for f in flags if _is_passed_on(compile_flags.name_of(f))]
        listed = self.compiler.flags_help()
        later = _PHASES[_PHASES.index(first) + 1 :] if first in _PHASES else _PHASES
        known = [phase for phase in later if f"={phase} " in listed and "--compile-from" in listed]
        self.phases = [first, *known]
        """The first stands for the program as it was given."""
        self.needs_probe = bool(probing)
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        self._irs = [failure.workload.program]
        self._memory = failure.limits.memory
        self._env = {**(probe.compile_env if probe else {}), **environment(self.compiler, parent)}

    def ir(self, index: int) -> Path:
        """The program at the end of that phase. Raises `PhaseFails`."""
        while (made := len(self._irs)) <= index:
            out = self.folder / f"{self.phases[made]}.mlir"
            self.run_phase(made, "-o", str(out))
            self._irs.append(out)
        return self._irs[index]

    def run_phase(self, index: int, *flags: str) -> str:
        """Runs that phase alone, and returns what the compiler printed."""
        span = [*self.starting_after(index - 1), f"--compile-to={self.phases[index]}"]
        ended = self.compile(self.ir(index - 1), *span, *flags)
        if ended.returncode:
            raise PhaseFails(f"The phase {self.phases[index]} does not compile by itself")
        return ended.output

    def starting_after(self, index: int) -> list[str]:
        return [] if self.phases[index] == START else [f"--compile-from={self.phases[index]}"]

    def compile(self, program: Path, *flags: str) -> child.Ended:
        """With the lane's flags. It writes nothing unless `flags` has `-o`."""
        nowhere = [] if "-o" in flags else ["-o", os.devnull]
        ours = compile_flags.override(self.flags, flags)
        return self._run("iree-compile", program, [*ours, *nowhere])

    def optimize(self, program: Path, flag: str, out: Path) -> bool:
        """Runs iree-opt with a flag that gives it a pipeline, and says whether that succeeded."""
        flags = [*self.opt_flags, flag, "-o", str(out)]
        return self._run("iree-opt", program, flags).returncode == 0

    @property
    def opt_flags(self) -> list[str]:
        """Those of the lane's flags that iree-opt has too. Some passes read them."""
        return self.compiler.known_flags(self.flags, "iree-opt")

    def _run(self, tool: str, program: Path, flags: Sequence[str]) -> child.Ended:
        argv: child.Argv = [self.compiler.tool(tool), "-", *flags]
        with source_of(program) as source:
            return child.run(argv, env=self._env, stdin=source, memory_limit=self._memory, who=tool)


def _is_passed_on(name: str) -> bool:
    return name != "compile-from" and not _PRINTS_OR_DUMPS.search(name)
