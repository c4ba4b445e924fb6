"""Turns pasted arguments into our own options."""

import os
import re
import shutil
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from ireeharness.cli.pasted import flag_files, shell
from ireeharness.cli.pasted.lines import CompileLine, programs
from ireeharness.cli.pasted.tools import (
    Takes,
    Tool,
    compiler_flags,
    is_installed,
    runtime_flags,
    tool_named,
)
from ireeharness.errors import UsageError
from ireeharness.locations import with_home

_FLAG = re.compile(r"--?([A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)
_ENDS = (shell.END, "&&", "|")
_FILLERS = ("$", "\\")
_FLAG_FILES = (".sh", ".txt", ".flags", ".bat", ".cmd", ".ps1")

# iree-run-module had the first three until 2023.
_RENAMED = {"entry_function": "function", "function_input": "input", "module_file": "module"}
_WORKERS = "task_topology_group_count"

_NOT_TIMED = "nothing is timed"
# Flags that do not change what the program computes, and why they cannot be kept.
_LEFT_OUT = {
    r"compile-to|output-format|emit-mlir-bytecode|split-input-file": "one whole module is run",
    r"mlir-(print|elide)-(?!.*diagnostic).*": "the compiler's IR is not shown",
    r"benchmark_.*": _NOT_TIMED,
    r"gtest_.*|expect_failure": "every test is run, and one that fails is a finding",
}
# The options that choose another release, whose flags the installed tools do not know.
_OTHER_RELEASE = ("--iree", "--iree-runtime", "--runtime", "--from", "--to")


@dataclass(frozen=True)
class Command:
    """What the command that is given the arguments takes itself."""

    options: Mapping[str, bool]
    """Whether each takes a value, by its name with dashes."""
    most_workers: int
    writes_results: bool = False
    """Whether its `--output` is iree-run-module's."""
    writes_module: bool = False
    """Whether its `-o` is iree-compile's."""
    compares_drivers: bool = False
    """Whether several `--device`s mean several lanes, and not one lane with several devices."""
    varies_releases: bool = False


@dataclass
class Translation:
    arguments: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """On what was left out."""


def translate(arguments: Sequence[str], command: Command) -> Translation:
    """What it returns translates to itself."""
    return _Translator(arguments, command).run()


def _value_of(option: str, arguments: Sequence[str]) -> str | None:
    value = None
    for before, argument in pairwise(["", *arguments]):
        if before == option or argument.startswith(f"{option}="):
            value = argument.removeprefix(f"{option}=")
    return value


class _Translator:
    def __init__(self, arguments: Sequence[str], command: Command) -> None:
        self._command, self._result = command, Translation()
        self._pending = deque((argument, tuple[Path, ...]()) for argument in arguments)
        """Each with the flag files that it lies within."""
        self._within: tuple[Path, ...] = ()
        self._other_release = any(a.partition("=")[0] in _OTHER_RELEASE for a in arguments)
        self._compiler = _value_of("--compiler", arguments)
        """The user's own."""
        self._is_chosen = bool(self._compiler or _value_of("--iree", arguments))
        """Whether our own options say which compiler to test."""
        self._tool = Tool(0)
        """The one whose line is being read."""
        self._loose = CompileLine()
        """What is outside any tool's line."""
        self._compile_lines: list[CompileLine] = []
        self._modules: list[str] = []
        self._devices = self._run_lines = 0
        self._needs_program: str | None = None
        """What it would be a surprise to see run the default workload."""

    def run(self) -> Translation:
        while self._pending:
            argument, self._within = self._pending.popleft()
            # A backslash that is pasted into the middle of a line leaves a space.
            self._read(re.sub(r"^\s+(?=-|$)", "", argument))
        named, notes = programs(self._loose, self._compile_lines, self._modules)
        has_program = self._modules or any(line.sources for line in self._lines)
        if self._needs_program and not has_program:
            raise UsageError(
                f"{self._needs_program}, and no program is named",
                "Add the .mlir file, or --module=FILE.",
            )
        return Translation([*named, *self._result.arguments], [*self._result.notes, *notes])

    @property
    def _lines(self) -> list[CompileLine]:
        return [self._loose, *self._compile_lines]

    @property
    def _line(self) -> CompileLine:
        return self._compile_lines[-1] if Tool.COMPILER in self._tool else self._loose

    def _read(self, argument: str) -> None:
        is_file = os.path.isfile(argument)  # noqa: PTH113 - it also says no to a name that is too long
        if argument in _ENDS:
            self._tool = Tool(0)
        elif argument in _FILLERS or not argument or (argument in ("-", "<") and self._tool):
            return
        elif argument == ">" and self._tool:
            if self._pending and self._pending[0][0].startswith("--"):
                return  # it is the prompt of a continued line
            output = self._value(argument, None)
            self._line.output = output if self._tool is Tool.COMPILER else self._line.output
        elif argument.startswith(("--Xcompiler", "--Xruntime")):  # iree-run-mlir's
            passed = argument.partition(",")[2].lstrip("-")
            self._insert([f"--{passed}"] if passed else [], self._within)
        elif flag := _FLAG.fullmatch(argument):
            self._flag(argument, _RENAMED.get(flag[1], flag[1]), flag[2])
        elif argument.startswith("-"):
            self._keep(argument)
        elif tool := tool_named(argument):
            self._start(tool, argument)
        elif not is_file and " " in argument and shell.has_command(argument):
            self._insert(self._of_script(argument, "The pasted command"), self._within)
        elif not is_file and argument.startswith("@"):
            self._flag_file(argument[1:])
        elif re.fullmatch(r"[\d.,\[\]]+", argument):
            raise UsageError(
                f"{argument} stands by itself among the arguments",
                'Put quotes around a value that has spaces, as in --input="2xf32=1 2".',
            )
        elif not self._tool and argument.lower().endswith(_FLAG_FILES):
            self._flag_file(argument)
        elif self._tool and Tool.COMPILER not in self._tool:
            self._modules.append(argument)
        else:
            self._line.sources.append(argument)

    def _start(self, tool: Tool, name: str) -> None:
        self._tool, self._needs_program = tool, f"A line of {name} is given"
        if Tool.COMPILER in tool:
            self._compile_lines.append(CompileLine())
        if tool is Tool.COMPILER:
            self._choose_compiler(name)
        if Tool.TESTER in tool:
            self._keep("--function=*")
        self._run_lines += Tool.RUNTIME in tool
        if self._run_lines > 1:
            raise UsageError(
                "Two of the pasted commands run a module",
                "Give one at a time, or list the calls in a workload file (docs/workloads.md).",
            )

    def _choose_compiler(self, word: str) -> None:
        """A line that gives the path of a compiler on this machine means that very one."""
        found = shutil.which(with_home(word) if word.startswith("~") else word)
        is_path = word != "iree-compile"
        if (is_installed(found) if found else not is_path) or self._is_same_compiler(found):
            return
        if self._is_chosen or self._command.varies_releases:
            why = "the compiler is chosen by this command" if is_path else None
        elif not found:
            why = "it is not on this machine, so the installed release compiles"
        elif not is_path:
            why = f"the installed release compiles. For the one on PATH, add --compiler={found}"
        elif self._compiler:
            raise UsageError(
                f"The pasted lines name two compilers, {self._compiler} and {found}",
                "Choose one with --compiler.",
            )
        else:
            self._compiler, why = found, None
            self._keep(f"--compiler={found}")
        if why and (note := f"The pasted {word} was not run: {why}.") not in self._result.notes:
            self._result.notes.append(note)

    def _is_same_compiler(self, path: str | None) -> bool:
        if not (path and self._compiler):
            return False
        from ireeharness.compiler.own_files import locate

        return locate(self._compiler).resolve() == Path(path).resolve()

    def _flag(self, argument: str, name: str, value: str | None) -> None:
        ours = f"--{name.replace('_', '-')}"
        if name == "flagfile":
            self._flag_file(self._value(argument, value))
        elif name == "o":
            self._dash_o(self._value(argument, value))
        elif name == "output" and not self._command.writes_results:
            self._output(self._value(argument, value))
        elif name == "module":
            self._modules.append(self._value(argument, value))
        elif name == "device":
            self._device(self._value(argument, value))
        elif name == "tolerance":
            self._tolerance(self._value(argument, value))
        elif name == _WORKERS:
            count = self._value(argument, value)
            is_ours = count in map(str, range(1, self._command.most_workers + 1))
            self._keep(f"--workers={count}" if is_ours else f"--run-flag=--{name}={count}")
        elif ours in self._command.options:
            attached = value is not None or (self._command.options[ours] and self._pending)
            self._keep(f"{ours}={self._value(argument, value)}" if attached else ours)
        elif argument in self._command.options:
            self._keep(argument)
        elif re.fullmatch(r"O[0-3]", name):
            self._line.flags.append(f"--iree-opt-level={name}")
        else:
            self._tools_flag(argument, name, value)

    def _tools_flag(self, argument: str, name: str, value: str | None) -> None:
        why = next((why for like, why in _LEFT_OUT.items() if re.fullmatch(like, name)), None)
        if takes := runtime_flags().get(name):
            for_runtime = True
        elif takes := compiler_flags(self._compiler).get(name):
            for_runtime = False
        elif takes := runtime_flags("iree-benchmark-module").get(name):
            for_runtime, why = True, _NOT_TIMED
        elif self._tool or self._other_release or name.startswith("iree-"):
            # Another release may know it. If not, its tool will say so.
            for_runtime = "_" in name and not name.startswith("iree-")
        else:
            return self._keep(argument)
        if takes is Takes.OVER:
            raise UsageError(
                f"With {argument}, iree-run-module prints something and runs nothing",
                "Leave it out. `ireeharness doctor` says which drivers work here.",
            )
        if takes is Takes.VALUE:
            value = self._value(argument, value)
        flag = f"--{name}" if value is None else f"--{name}={value}"
        if why:
            self._result.notes.append(f"{flag} was left out: {why}.")
        elif name == "output_max_element_count":
            pass  # results are always shortened, and compared whole
        elif for_runtime:
            self._keep(f"--run-flag={flag}")
        else:
            self._line.flags.append(flag)
        return None

    def _dash_o(self, file: str) -> None:
        compilers = Tool.COMPILER in self._tool and self._line.output is None
        is_ours = "-o" in self._command.options and not (compilers or file.endswith(".vmfb"))
        if is_ours or self._command.writes_module:
            self._keep(f"--output={file}")
        else:
            self._line.output = file

    def _output(self, spec: str) -> None:
        stocks = spec in ("", "-") or spec.startswith(("@", "+"))
        if stocks:
            self._result.notes.append(f"--output={spec} was left out: only `run` writes results.")
        else:
            self._keep(f"--output={spec}")

    def _tolerance(self, amount: str) -> None:
        """It replaces the thresholds that come before it."""
        from ireeharness.workload.thresholds import FLAGS

        thresholds = tuple(f"--run-flag={name}=" for name in FLAGS)
        kept = self._result.arguments
        kept[:] = [argument for argument in kept if not argument.startswith(thresholds)]
        self._keep(f"--tolerance={amount}")

    def _device(self, name: str) -> None:
        self._devices += 1
        is_lane = self._devices == 1 or (self._command.compares_drivers and not self._tool)
        self._keep(f"--driver={name}" if is_lane else f"--run-flag=--device={name}")

    def _flag_file(self, name: str) -> None:
        from ireeharness.workload import files

        path = files.existing(Path(name), "flag file")
        if path.resolve() in self._within:
            raise UsageError(f"The flag file {path} names itself", "Take that --flagfile out.")
        text = files.read_text(path)
        is_script = shell.has_command(text)
        arguments = self._of_script(text, str(path)) if is_script else flag_files.read(text)
        if not arguments:
            self._needs_program = f"The flag file {path} has no flag"
        self._insert(arguments, (*self._within, path.resolve()))

    def _of_script(self, text: str, origin: str) -> list[str]:
        script = shell.Script(text, origin)
        self._needs_program = f"{origin} is read"
        if others := ", ".join(f"`{words}`" for words in dict.fromkeys(script.left_out)):
            self._result.notes.append(f"Only IREE's tools were run, and not {others}.")
        return script.arguments

    def _insert(self, arguments: Sequence[str], within: tuple[Path, ...]) -> None:
        self._pending.extendleft((argument, within) for argument in reversed(arguments))

    def _value(self, argument: str, attached: str | None) -> str:
        if attached is not None:
            return attached
        if not self._pending or (self._tool and self._pending[0][0] in _ENDS):
            raise UsageError(f"{argument} needs a value", f"Write {argument}=VALUE.")
        return self._pending.popleft()[0]

    def _keep(self, argument: str) -> None:
        self._result.arguments.append(argument)
