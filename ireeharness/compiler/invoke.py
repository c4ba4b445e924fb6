"""Runs iree-compile once, and says what became of it."""

import codecs
import os
import re
import shlex
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from ireeharness.compiler import our_linker
from ireeharness.compiler.diagnostic import first_error, stands_for_many
from ireeharness.compiler.ir.sources import user_source
from ireeharness.compiler.ir.syntax import STDIN
from ireeharness.compiler.own_files import LINKER_VARIABLE
from ireeharness.compiler.tools import Compiler
from ireeharness.diagnostics import dump, ending
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host import cache, sentinel, trouble
from ireeharness.host import scratch as scratch_folders
from ireeharness.host.child import Child, Ended, run, supervise
from ireeharness.host.stamps import Stamps
from ireeharness.host.watchdog import Watchdog
from ireeharness.results import Fault, Finding, Limits
from ireeharness.results.finding import COMPILE
from ireeharness.results.signature import signature

# GPT-2's 2 MB of MLIR compiles in under a minute, and a program of a few lines in a second or two.
# These allow ten times that and more.
_BASE_SECONDS = 60.0
_BYTES_PER_SECOND = 2000
_AGAIN_SECONDS = 4.0
# --timeout is usually meant for the calls, so it never makes a hang of an ordinary compile.
_LEAST_TIMEOUT = 10.0

ANY_DIALECT = "--allow-unregistered-dialect"
"""For iree-opt, which then reads all that iree-compile does."""

_WHO = "iree-compile"
_CRASHES = {getattr(signal, f"SIG{name}") for name in ("SEGV", "ABRT", "BUS", "ILL", "FPE", "TRAP")}
_DIAGNOSTIC_LENGTH = 400
_UNKNOWN_FLAG = re.compile(r"Unknown command line argument '[^']*'|for the --?\S+ option: .*")
_UNLOADABLE = re.compile(r"(?:error while loading shared|symbol lookup error|Library not loaded).*")


class Declined(CannotTest):
    """The compiler refused a flag or the program."""


class Refused(Declined):
    """It refused the program with a diagnostic. `compiler.refusal` says whose fault that is."""

    def __init__(self, compiler: Compiler, program: Path, finding: Finding, located: bool) -> None:
        super().__init__(finding.message, f"The whole message is in {finding.log}")
        self.compiler, self.program, self.finding = compiler, program, finding
        self.is_located = located


def invoke(
    compiler: Compiler,
    program: Path,
    flags: Sequence[str],
    env: Mapping[str, str],
    limits: Limits,
    tool: str = "iree-compile",
) -> None:
    """Raises `Fault`, `Declined`, or `UsageError` for a bad flag or an unreadable program.

    If it is a linker of ours in `env` that fails, the error is a plain `CannotTest`.
    """
    unedited = Stamps.of([program])
    sized = program.stat().st_size / _BYTES_PER_SECOND
    given = limits.timeout if limits.times_compiler and not limits.compile_patience else None
    timeout = given and max(given, _LEAST_TIMEOUT + sized)
    patience = limits.compile_patience or _BASE_SECONDS + sized
    argv = [str(compiler.tool(tool)), "-", *flags]
    with shell_safe_scratch() as scratch, source_of(program) as source:
        stacks = scratch / "stacks"
        env = our_linker.recorded(env, scratch)
        env |= {**sentinel.environment(argv[0], stacks), **environment(compiler, scratch)}
        with Child(argv, env=env, stdin=source, memory_limit=limits.memory) as child:
            watchdog = Watchdog(patience, timeout, limits.deadline)
            watchdog.is_asleep, watchdog.wanted_cores = child.is_asleep, child.wanted_cores
            stopped = supervise(child, watchdog.check)
            if stopped in ending.HANGS:
                sentinel.request_dump(child, stacks)
            ended = child.finish(stopped)
        unedited.require_unchanged()
        compiler.stamps.require_unchanged()
        ended = _as_behind_wrapper(ended) if compiler.is_wrapper else ended
        if ended.returncode == 0:
            trouble.require_room(scratch)  # it says nothing of a dump that it could not write
            return
        if stopped in ending.UNFINISHED:
            raise CannotTest(f"The compiler did not finish. {ending.UNFINISHED[stopped]}")
        dumped = dump.read(stacks)
        unlinked = our_linker.failure(scratch, stopped in ending.HANGS)
        if stopped != "memory":
            output, requested = unlinked + ended.output, dump.largest_request(stacks)
            ending.require_own_fault(child, _WHO, output, scratch, ended, dumped, requested)
        if unlinked:
            raise our_linker.cannot_link(program, unlinked, ended.output)
        if stopped or ended.returncode < 0 or "Stack dump:" in ended.output:
            raise Fault(_fault(ended, dumped, watchdog))
    raise _refusal(compiler, program, ended.output)


def patience_after_hang(program: Path, limits: Limits) -> float:
    """For `Limits.compile_patience`: still a few times what a program of that size needs."""
    sized = program.stat().st_size / _BYTES_PER_SECOND
    return max(limits.timeout or 0, _AGAIN_SECONDS + sized / 2)


def environment(compiler: Compiler, scratch: Path) -> dict[str, str]:
    """`scratch` is from `shell_safe_scratch`. LLVM would take seconds to symbolize a crash."""
    return {"TMPDIR": str(scratch), "LLVM_DISABLE_SYMBOLIZATION": "1", **_quoted_linker(compiler)}


def _as_behind_wrapper(ended: Ended) -> Ended:
    """A shell exits with 128 plus the signal that ended its child, and Python with 256 less it."""
    number = min(ended.returncode - 128, 256 - ended.returncode)
    return replace(ended, returncode=-number) if number in _CRASHES else ended


def shell_safe_scratch() -> AbstractContextManager[Path]:
    """A folder for TMPDIR. The compiler gives its temporary files' names to a shell, unquoted."""
    if _is_one_word(cache.root()):
        return cache.scratch()
    usual = Path(tempfile.gettempdir())
    parent = usual if _is_one_word(usual) else Path("/tmp")
    scratch_folders.sweep(parent, "ireeharness-")
    return scratch_folders.folder(parent, "ireeharness-")


def _quoted_linker(compiler: Compiler) -> dict[str, str]:
    """It does the same with the path of its own linker."""
    if LINKER_VARIABLE in os.environ or _is_one_word(compiler.tool("iree-compile")):
        return {}
    return {LINKER_VARIABLE: shlex.quote(str(compiler.tool("iree-lld")))}


def _is_one_word(path: Path) -> bool:
    return shlex.quote(str(path)) == str(path)


@contextmanager
def source_of(program: Path) -> Iterator[IO[bytes]]:
    """For the compiler's standard input."""
    with program.open("rb", buffering=0) as file:
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            file.seek(0)
        yield file


def _fault(ended: Ended, stacks: dump.Dump | None, watchdog: Watchdog) -> Finding:
    if ended.stopped == "memory":
        finding = ending.too_large(_WHO, ended.peak_memory, ended.memory_limit, "compiler")
    elif ended.stopped:
        finding = ending.hang(ended, stacks, _WHO, watchdog)
    else:
        finding = ending.crash(ended, stacks, _WHO)
        if last_words := re.search(
            r"LLVM ERROR: .*|Assertion .* failed|UNREACHABLE.*", ended.output
        ):
            message = f"{finding.message}: {last_words[0][:_DIAGNOSTIC_LENGTH]}"
            finding = finding.replace(message=message)
    log = str(cache.store("log", "iree-compile.log", ended.output.encode()))
    return finding.replace(site="compiler", step=COMPILE, log=log)


def _refusal(compiler: Compiler, program: Path, output: str) -> CannotTest | UsageError:
    output = output.replace(STDIN, str(program))
    if flag := _UNKNOWN_FLAG.search(output):
        # An older release may simply lack a flag that is spelled right.
        kind = UsageError if compiler.is_current else Declined
        return kind(
            f"iree-compile {compiler.name}: {flag[0]}",
            "Check its spelling, and that this release has it.",
        )
    if unloadable := _UNLOADABLE.search(output):
        return CannotTest(
            f"iree-compile {compiler.name} does not start: {unloadable[0][:_DIAGNOSTIC_LENGTH]}",
            "Check that its build is whole, and that it finds its libraries.",
        )
    log = cache.store("log", "iree-compile.log", output.encode())
    error = first_error(output)
    source = user_source(error.places)
    said = f"{f'{source}: ' if source else ''}error: {error.text}"
    said = f"{said[:_DIAGNOSTIC_LENGTH]}…" if len(said) > _DIAGNOSTIC_LENGTH else said
    if compiler.is_current and not parses(compiler, program):
        return UsageError(f"{program} is not valid MLIR: {said}", f"The whole message is in {log}")
    finding = Finding(
        kind="compile-error",
        message=f"iree-compile {compiler.name} declines the program: {said}",
        signature=signature("compile-error", error.gist),
        site="compiler",
        step=COMPILE,
        source=None if stands_for_many(error.op) else source,
        log=str(log),
    )
    return Refused(compiler, program, finding, located=source is not None)


def parses(compiler: Compiler, program: Path) -> bool:
    """Whether its iree-opt reads and verifies the program.

    Like iree-compile, it lets attributes of unknown dialects pass, such as those that JAX leaves.
    """

    def read(*flags: str) -> Ended:
        argv = [str(compiler.tool("iree-opt")), "-", *flags, "-o", os.devnull]
        with source_of(program) as source:
            return run(argv, stdin=source, who="iree-opt")

    ended = read()
    if "attribute created with unregistered dialect" in ended.output:
        ended = read(ANY_DIALECT)
    return ended.returncode == 0
